"""Every example in the manual runs."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

import fem_relu
from fem_relu.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    """Blocks run in order. A TOML block is saved if its first line is a comment naming a file."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "toml":
            problem = tomllib.loads(text)
            if named := re.match(r"# (\S+\.toml)\n", text):
                Path(named[1]).write_text(text, encoding="utf-8")
            if "box" in problem.get("domain", {}):
                assert fem_relu.solve(problem).misses == []
        elif language == "console":
            for command in re.findall(r"^\$ fem-relu (.*)", text, re.MULTILINE):
                with pytest.raises(SystemExit, match="0"):
                    main(shlex.split(command, comments=True))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", re.sub(r"`[^`]*`", "", text))
    assert [target for target in targets if not (page.parent / target).exists()] == []
