import gc
import json
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest

from fem_relu import solve
from fem_relu.cli import main
from fem_relu.export.formats import write
from fem_relu.export.pictures import plot_result
from fem_relu.export.saved import load_solution
from fem_relu.export.series import Series

HEAT = """
domain.box = { x = [0, 1] }
grid = { degree = 3, cells = 16 }
time = { end = 0.1, initial = "sin(pi*x)", frames = 4 }
boundary = [{ on = "all", value = 0 }]
report."=a, $b" = { at = [0.5] }
"""


@pytest.fixture
def heat(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a & é.toml").write_text(HEAT)

    def run(*options):
        with pytest.raises(SystemExit) as exit_:
            main(["solve", "a & é.toml", *options])
        return exit_.value.code

    return run


def frames():
    entries = ElementTree.parse("out/a & é.pvd").iter("DataSet")
    return {float(entry.get("timestep")): Path("out", entry.get("file")) for entry in entries}


def test_frames_and_history_follow_the_decay(heat, capsys):
    assert heat("--json") == 0
    files = json.loads(capsys.readouterr().out)["files"]
    assert all(Path(file).is_file() for file in files)
    assert list(frames()) == pytest.approx(np.linspace(0, 0.1, 5))
    for time, path in frames().items():
        mesh = meshio.read(path)
        exact = np.exp(-(np.pi**2) * time) * np.sin(np.pi * mesh.points[:, 0])
        assert mesh.point_data["u"] == pytest.approx(exact, abs=1e-4)
    table = Path("out/a & é-history.csv")
    assert table.read_text().startswith('t,"\'=a, $b"\n')
    times, values = np.loadtxt(table, delimiter=",", skiprows=1).T
    assert values == pytest.approx(np.exp(-(np.pi**2) * times), abs=1e-4)
    saved = load_solution(files[0])
    assert (saved.time, saved.history) == (0.1, {"t": times.tolist(), "=a, $b": values.tolist()})


def test_a_series_is_replaced_whole_or_not_at_all(heat, monkeypatch):
    heat()
    Path("out/a & é-frames/notes.txt").touch()
    heat("--set", "time.frames=2", "--format", "vtr")
    before = {path: path.is_file() and path.read_bytes() for path in Path("out").rglob("*")}
    left = sorted(path.name for path in Path("out/a & é-frames").iterdir())
    assert left == [*(path.name for path in frames().values()), "notes.txt"]
    assert len(left) == 4

    def interrupt(series, label, fraction=None):
        if len(series.frames) > 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Series, "progress", interrupt)
    assert heat() == 130
    assert {path: path.is_file() and path.read_bytes() for path in Path("out").rglob("*")} == before


def test_frames_are_not_held_in_memory(tmp_path):
    held = []

    class Watched(Series):
        def frame(self, result):
            super().frame(result)
            if len(self.frames) in (3, 12):
                gc.collect()
                tracemalloc.start()
                held.append(tracemalloc.get_traced_memory()[0])

    problem = {
        "domain": {"box": {"x": [0, 1], "y": [0, 1]}},
        "grid": {"cells": 100},
        "time": {"end": 1, "steps": 12, "frames": 12, "initial": "x*y"},
    }
    try:
        solve(problem, observer=Watched(tmp_path / "frames"))
    finally:
        tracemalloc.stop()
    # Nine frames' coefficients alone would be nine such arrays.
    assert held[1] - held[0] < 8 * (8 * 101**2)


def test_modes_are_drawn_saved_and_named_by_their_eigenvalues(tmp_path):
    result = solve(
        {
            "domain": {"box": {"x": [0, "pi"]}},
            "grid": {"cells": 16, "degree": 5},
            "boundary": [{"on": "all", "value": 0}],
            "eigen": {"count": 2},
        }
    )
    titles = [panel.get_title() for panel in plot_result(result).axes]
    assert titles == ["mode_1, eigenvalue 1", "mode_2, eigenvalue 4"]
    write(result, tmp_path / "modes.npz")
    saved = load_solution(tmp_path / "modes.npz")
    assert saved.eigenvalues == result.eigenvalues
    assert saved.fields["mode_2"](1.0) == result.fields["mode_2"](1.0)
