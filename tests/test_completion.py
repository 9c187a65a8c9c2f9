"""Tab completion, through the scripts that the shells are given."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fem_relu

# Each loads the script, and prints what is offered at the end of the line in $LINE.
SHELLS = {
    "bash": """eval "$(fem-relu --show-completion)"; read -a COMP_WORDS <<< "$LINE"
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _fem_relu_completion fem-relu
        printf '%s\\n' "${COMPREPLY[@]}"
    """,
    "fish": "fem-relu --show-completion | source; complete -C $LINE | cut -f 1",
}


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("so", ["solve"]),
        ("solve paper-2", ["paper-2d", "paper-2d-polynomial", "paper-2d.toml", "paper-2s/"]),
        ("solve disc --format x", ["xdmf"]),
        ("study disc --deg", ["--degrees"]),
        ("new mine --from cook", ["cook-membrane"]),
        ("approximate x --basis sig", ["sigmoid"]),
    ],
)
def test_what_tab_offers(shell, line, offered, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (tmp_path / "paper-2d.toml").touch()
    (tmp_path / "paper-2d.png").touch()
    (tmp_path / "paper-2s").mkdir()
    settings = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(Path(fem_relu.__file__).parents[1]),
        "HOME": str(tmp_path),
        "LINE": f"fem-relu {line}",
    }
    command = [shell, "-c", SHELLS[shell]]
    output = subprocess.check_output(command, cwd=tmp_path, env=settings, text=True)
    assert sorted(output.split()) == offered
