import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import meshio
import numpy as np
import onnxruntime
import psutil
import pytest
from PIL import Image

import fem_relu
from fem_relu.cli import main, progress
from fem_relu.errors import ShortfallError
from fem_relu.export import formats, painter
from fem_relu.export.saved import load_solution
from fem_relu.problem.observer import Observer
from fem_relu.studies import solving

LAYERS = """
domain.box = { x = [0, 2], y = [0, 1] }
equation.diffusion = { image = "layers.png", values = { 0 = 1, 255 = 4 } }
boundary = [{ on = "xmin", value = 0 }, { on = "xmax", value = 5 }]
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_:
            main(list(arguments))
        output = capsys.readouterr()
        assert exit_.value.code == status, output.err
        return output

    return run


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def test_solve_writes_its_files_and_export_converts(run):
    output = run("solve", "paper-2d", "--json")
    files = json.loads(output.out)["files"]
    assert files == [f"out/paper-2d.{suffix}" for suffix in ("npz", "vtu", "png")]
    assert (sorted(map(str, contents("out"))), output.err) == (sorted(files), "")
    assert set(meshio.read(files[1]).point_data) == {"u", "flux", "exact", "error"}

    run("export", files[0], "again.VTU")
    assert Path("again.VTU").read_bytes() == Path(files[1]).read_bytes()
    run("export", files[0], "line.csv", "--slice", "y=1/2", "--field", "2*u")
    lines = Path("line.csv").read_text().splitlines()
    u = load_solution(files[0]).u
    assert (lines[0], lines[11]) == ("x,y,2*u", f"0.5,0.5,{2 * u(0.5, 0.5)}")
    assert "mesh.h5" in run("export", files[0], "mesh.xdmf", "--mesh").out
    assert meshio.read("mesh.xdmf").point_data == {}
    run("export", files[0], "u.onnx")
    (values,) = onnxruntime.InferenceSession("u.onnx").run(None, {"points": [[0.3, 0.6]]})
    assert values == pytest.approx([u(0.3, 0.6)], rel=1e-12)
    assert "no [time]" in run("export", files[0], "h.csv", "--history", status=2).err


def test_a_name_of_dots_stays_in_the_folder(run):
    run("new", "paper-1d")
    Path("paper-1d.toml").rename("...toml")
    run("solve", "...toml")
    assert sorted(map(str, contents("out"))) == [f"out/...toml.{x}" for x in ("npz", "png", "vtu")]


def test_no_files_writes_nothing_and_loads_no_writer(tmp_path):
    script = (
        "import atexit, sys; from fem_relu.cli import main; "
        "atexit.register(lambda: print({'rich', 'meshio', 'matplotlib'} & set(sys.modules))); "
        "main(['solve', 'paper-1d', '--no-files'])"
    )
    paths = {**os.environ, "PYTHONPATH": str(Path(fem_relu.__file__).parents[1])}
    output = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=paths, capture_output=True, text=True
    )
    assert (output.stdout.splitlines()[-1], output.stderr, contents(tmp_path)) == ("set()", "", {})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--out", "taken/below"], "cannot write in the folder"),
        (["--slice", "z=1"], "no axis"),
        (["--slice", "x"], "AXIS=PLACE"),
        (["--samples", "0"], "samples"),
        (["--no-files", "--format", "vtr"], "no effect"),
        (["--format", "vtr", "--set", "domain.map={p='x', q='2*y'}"], "not rectilinear"),
    ],
)
def test_faults_of_the_output_are_found_before_the_solve(run, monkeypatch, options, cause):
    Path("taken").touch()
    monkeypatch.setattr(solving, "solve", None)
    assert cause in run("solve", "paper-2d", *options, status=2).err


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
def test_a_write_that_fails_leaves_the_old_file(run, monkeypatch, fault):
    run("solve", "paper-1d")
    before = contents("out")

    def fail(dataset, path):
        path.write_text("half")
        raise fault

    monkeypatch.setitem(formats.GRID_WRITERS, ".vtu", fail)
    output = run("solve", "paper-1d", status=1 if isinstance(fault, OSError) else 130)
    after = contents("out")
    assert after.keys() == before.keys()
    assert after[Path("out/paper-1d.vtu")] == before[Path("out/paper-1d.vtu")]
    if isinstance(fault, OSError):
        assert "unknowns" in output.out
        assert "cannot write out/paper-1d.vtu: No space left on device" in output.err


def test_no_output_overwrites_an_input(run):
    Image.fromarray(np.array([[0, 255]], np.uint8)).save("layers.png")
    Path("layers.toml").write_text(LAYERS)
    image = Path("layers.png").read_bytes()
    assert "layers-solution.png" in run("solve", "layers.toml", "--out", ".").out
    shutil.copy("layers.png", "moved.png")
    for target in ("layers.png", "moved.png", "layers-solution.npz"):
        assert "is an input" in run("export", "layers-solution.npz", target, status=2).err
    assert Path("layers.png").read_bytes() == image


def test_a_missed_tolerance_keeps_its_solution_and_exits_with_1(run, monkeypatch):
    result = fem_relu.solve("paper-1d")

    def fall_short(*arguments, **options):
        raise ShortfallError("out of reach", result)

    monkeypatch.setattr(solving, "solve", fall_short)
    output = run("solve", "paper-1d", "--json", status=1)
    assert "out of reach" in output.err
    assert load_solution(json.loads(output.out)["files"][0]).report == result.report


def test_progress_shows_on_a_terminal_only(capsys, monkeypatch):
    with progress.progress_on_terminal() as observer:
        assert type(observer) is Observer
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "PATIENCE", 0)
    seen = ""
    with progress.progress_on_terminal("[red]step\x07") as observer:
        for _ in range(200):
            observer.finished.wait(0.05)
            if "step" in (seen := seen + capsys.readouterr().err):
                break
    assert "[red]step\\x07" in seen


@pytest.fixture
def apart(monkeypatch):
    """As in a new process on two cores, where the picture is drawn by a second process."""
    monkeypatch.setattr(painter, "WORKERS", 2)
    monkeypatch.setattr(painter, "sys", SimpleNamespace(**{**vars(sys), "modules": {}}))


def test_a_second_process_draws_the_same_pictures(run, apart):
    Path("numpy.py").write_text("raise SystemExit('a file of the user was run')")
    run("solve", "nafems-t3")
    run("export", "out/nafems-t3.npz", "u.png")
    run("export", "out/nafems-t3.npz", "history.png", "--history")
    assert Path("u.png").read_bytes() == Path("out/nafems-t3.png").read_bytes()
    assert Path("history.png").read_bytes() == Path("out/nafems-t3-history.png").read_bytes()


def test_a_painter_that_fails_says_why_and_costs_only_the_picture(run, apart, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "crayon")
    output = run("solve", "paper-2d", status=1)
    assert "cannot draw the picture" in output.err
    assert "crayon" in output.err
    assert sorted(path.suffix for path in contents("out")) == [".npz", ".vtu"]


def test_bad_input_leaves_no_painter_behind(run, apart):
    before = psutil.Process().children()
    run("solve", "no-such-problem", status=2)
    assert psutil.Process().children() == before
