"""Every example in the manual runs, and every command that it mentions exists."""

import re
import shlex
import tomllib
from importlib.metadata import metadata
from pathlib import Path

import pytest

import fem_relu
from fem_relu.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(language, text):
    """The words of each command in a block. In a console, lines without a prompt are output."""
    lines = re.findall(r"^\$ (.*)" if language == "console" else ".+", text, re.MULTILINE)
    parts = [shlex.split(part, comments=True) for line in lines for part in line.split(" && ")]
    return [[Path(words[0]).name, *words[1:]] for words in parts if words]


def mentioned(page):
    """Also those that need a network, MPI or minutes, and those in the running text."""
    text = page.read_text(encoding="utf-8")
    blocks = [block for block in BLOCK.findall(text) if block[0] in ("sh", "console")]
    inline = r"(?:^ {4}|`)((?:fem-relu|mpiexec|python|pip) [^`\n]*)"
    blocks += [("sh", own) for own in re.findall(inline, BLOCK.sub("", text), re.MULTILINE)]
    return [words for block in blocks for words in commands(*block)]


def long_options(words):
    return {word.partition("=")[0] for word in words if word.startswith("--")}


def run(arguments):
    with pytest.raises(SystemExit) as exit_:
        main(arguments)
    assert exit_.value.code == 0, arguments


@each_page
def test_examples_run(page, tmp_path, monkeypatch):
    """Blocks run in order. A block is saved if its first line is a comment naming a file."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if named := re.match(rf"# (\S+\.{language})\n", text):
            Path(named[1]).write_text(text, encoding="utf-8")
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "toml":
            problem = tomllib.loads(text)
            if "box" in problem.get("domain", {}):
                assert fem_relu.solve(problem).misses == []
        elif language in ("sh", "console"):
            for program, *arguments in commands(language, text):
                if program == "fem-relu":
                    run(arguments)


@each_page
def test_commands_and_their_options_exist(page, capsys):
    for words in mentioned(page):
        if words[0] in ("fem-relu", "mpiexec") and "fem-relu" in words:
            arguments = words[words.index("fem-relu") + 1 :]
            run([word for word in arguments[:1] if not word.startswith("-")] + ["--help"])
            assert long_options(arguments) <= set(capsys.readouterr().out.split()), words
        elif words[0] == "pip":
            extras = re.findall(r"[\[,](\w+)", " ".join(words))
            assert set(extras) <= set(metadata("fem-relu").get_all("Provides-Extra")), words


@each_page
@pytest.mark.skipif(not (ROOT / "benchmarks").is_dir(), reason="needs a checkout")
def test_scripts_and_their_options_exist(page):
    for program, *arguments in mentioned(page):
        if program.startswith("python") and arguments[0].endswith(".py"):
            source = (ROOT / arguments[0]).read_text(encoding="utf-8")
            assert [own for own in long_options(arguments) if f'"{own}"' not in source] == []


@each_page
def test_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", re.sub(r"`[^`]*`", "", text))
    assert [target for target in targets if not (page.parent / target).exists()] == []
