import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fem_relu import InputError, solve
from fem_relu.export.dataset import Dataset
from fem_relu.export.saved import STAND_IN_NOTE, VERSION, load_solution, save_solution

FIXTURE = Path(__file__).parent / "data" / "solution-1.npz"
"""Saved by version 1 of the format. Never regenerate it: later versions must still read it."""
SQUARE = {
    "domain": {"box": {"x": [0, 1], "y": [0, 1]}},
    "grid": {"cells": 4, "degree": 2},
    "equation": {"source": 1},
    "boundary": [{"on": "all", "value": 0}],
    "report": {"out": {"flux": "xmax"}, "top": {"max": "u"}},
}


def reloaded(result, folder):
    save_solution(result, folder / "saved.npz")
    return load_solution(folder / "saved.npz")


def assert_same(result, copy):
    assert copy.summary() == result.summary()
    assert (copy.time, copy.history) == (result.time, result.history)
    first, second = Dataset.of(result), Dataset.of(copy)
    np.testing.assert_equal(
        [second.scalars, second.vectors, second.cell_data],
        [first.scalars, first.vectors, first.cell_data],
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"domain.periodic": "y", "grid.degree": 5},
        {"equation.diffusion": "where(x < 0.3, 1, 9)", "domain.keep": "x < 0.5 or y < 0.5"},
        {"domain.map": {"p": "x + y/3", "q": "-y"}, "equation.exact": "p*q"},
        {"grid.knots": {"x": np.array([0, 0.1, 1])}, "grid.cells": np.int64(3)},
        {"equation.diffusion": np.arange(1, 7).reshape(2, 3)},
        {"constraint": [{"upper": 0.03}]},
        {"constraint": [{"matrix": lambda space: np.ones((1, space.size)), "upper": [0.1]}]},
        {
            "equation": {"type": "elasticity", "young": 1, "poisson": 0.3, "force": [0, "x"]},
            "boundary": [{"on": "xmin", "value": [0, 0]}],
            "report": {"<a> $b": {"max": "von_mises"}},
        },
    ],
    ids=["periodic", "cut", "mapped", "NumPy", "array", "contact", "rows", "elastic"],
)
def test_a_solution_comes_back_exactly(changes, tmp_path):
    result = solve(SQUARE, changes)
    copy = reloaded(result, tmp_path)
    assert_same(result, copy)
    if "flux" in result.fields:
        assert copy.fluxes == result.fluxes


def test_a_field_as_a_coefficient_is_kept_exactly_and_the_problem_solves_again(tmp_path):
    first = solve(SQUARE, {"grid.cells": 3})
    result = solve(SQUARE, {"equation.diffusion": 1 + first.u.derivative("x") ** 2})
    copy = reloaded(result, tmp_path)
    assert_same(result, copy)
    assert solve(copy.problem).report == pytest.approx(result.report, rel=1e-12)


def test_python_functions_are_sampled_and_the_note_says_so(tmp_path):
    changes = {
        "equation.diffusion": lambda x, y: 2 + np.sin(9 * x * y),
        "equation.exact": lambda x, y: np.exp(x),
        "domain.keep": lambda x, y: (x < 0.5) | (y < 0.5),
    }
    result = solve(SQUARE, changes)
    copy = reloaded(result, tmp_path)
    assert copy.notes == [*result.notes, STAND_IN_NOTE]
    assert (copy.report, copy.errors) == (result.report, result.errors)
    assert np.array_equal(copy.u.spline.coefficients, result.u.spline.coefficients)
    assert np.array_equal(copy.mesh.kept, result.mesh.kept)
    assert list(copy.fields) == ["u", "flux"]
    flux = result.fields["flux"][0](0.21, 0.33)
    assert copy.fields["flux"][0](0.21, 0.33) == pytest.approx(flux, rel=1e-3)
    save_solution(copy, tmp_path / "again.npz")
    assert list(load_solution(tmp_path / "again.npz").fields) == ["u", "flux"]


def test_version_1_still_opens_without_its_image():
    """Layers of diffusion 1 and 4 in series, from 0 to 5, carry a flux of 4."""
    result = load_solution(FIXTURE)
    assert result.u([0.5, 1, 1.5], 0.3) == pytest.approx([2, 4, 4.5])
    assert result.fields["flux"][0](1.5, 0.3) == pytest.approx(-4)
    assert result.report == {"through": pytest.approx(4)}


def rewritten(path, **changes):
    with np.load(FIXTURE, allow_pickle=False) as file:
        arrays = dict(file)
    header = json.loads(str(arrays["header"]))
    header |= {key: changes.pop(key) for key in list(changes) if key in header}
    np.savez(path, **{**arrays, "header": json.dumps(header), **changes})
    return path


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": VERSION + 1}, "version 2 .* install a newer"),
        ({"format": "other"}, "is not a solution"),
        ({"state_0": np.zeros(3)}, "do not fit its grid"),
        ({"state_0": np.array([{}])}, "damaged"),
        ({"nodes": [{"call": "system", "on": []}]}, "unknown part"),
        ({"space": []}, "damaged"),
    ],
)
def test_newer_or_foreign_files_are_named_as_such(changes, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load_solution(rewritten(tmp_path / "bad.npz", **changes))


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_damaged_file_is_refused_or_unharmed(tmp_path_factory, share, flip):
    """The file is cut short if `flip` is 0, and else one byte of it changes."""
    data, path = bytearray(FIXTURE.read_bytes()), tmp_path_factory.getbasetemp() / "damaged.npz"
    place = int(share * len(data))
    data[place] ^= flip
    path.write_bytes(data if flip else data[:place])
    try:
        result = load_solution(path)
    except InputError:
        return
    assert result.u(1.5, 0.3) == pytest.approx(4.5)
