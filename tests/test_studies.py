import csv
import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fem_relu.cli import main
from fem_relu.errors import InputError, ShortfallError
from fem_relu.problem.observer import Observer
from fem_relu.studies import convergence
from fem_relu.studies.convergence import Study, study
from fem_relu.studies.extrapolation import extrapolate
from fem_relu.studies.tables import with_bar

SMOOTH = {1: "sin(3*x + 1)", 2: "sin(3*x + 1)*exp(y)", 3: "sin(3*x + 1)*exp(y)*cos(2*z)"}


def problem(dimension, exact=None, tables=None, **equation):
    if exact:
        equation = {"exact": exact, "source": "manufactured", **equation}
    return {
        "domain": {"box": {name: [0, 1] for name in "xyz"[:dimension]}},
        "equation": equation,
        "boundary": [{"on": "all", "value": "exact" if exact else 0}],
        **(tables or {}),
    }


def run(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["study", *map(str, arguments)])
    return stop.value.code


@pytest.mark.parametrize(("dimension", "cells"), [(1, [16, 32]), (2, [12, 18]), (3, [8, 12])])
def test_orders_are_those_of_the_theory(dimension, cells):
    rows = study(problem(dimension, SMOOTH[dimension]), cells, range(1, 6)).rows
    assert all(order is None for row in rows[::2] for order in row.orders.values())
    for degree, row in enumerate(rows[1::2], start=1):
        assert row.expected == {"l2": degree + 1, "h1": degree, "max": degree + 1}
        assert row.orders["l2"] == pytest.approx(degree + 1, abs=0.25)
        assert row.orders["h1"] == pytest.approx(degree, abs=0.25)


def test_errors_are_true_integrals():
    """Linear elements are exact at the knots, and miss x (1 - x) / 2 by h^2 / sqrt(120) in L2."""
    (row,) = study(problem(1, "x*(1 - x)/2"), [8], [1]).rows
    assert row.errors["l2"] == pytest.approx(8**-2 / 120**0.5)
    assert row.errors["max"] == pytest.approx(8**-2 / 8, rel=1e-3)


@pytest.mark.parametrize("exact", ["x*y^2", "300 + 1e-3*x*y^2", "1e-20*x*y^2", "0*x"])
def test_rows_at_round_off_are_marked_and_give_no_order(exact):
    found = study(problem(2, exact), [4, 8, 32], [2, 3])
    assert all(row.round_off == ["l2", "h1", "max"] for row in found.rows)
    assert not any(order for row in found.rows for order in row.orders.values())
    assert "round-off" in repr(found)
    found.plot()


def test_the_rounding_of_a_reference_is_not_taken_for_an_error():
    source = {"point_source": [{"at": [0.75], "strength": 1}]}
    assert all(row.round_off for row in study(problem(1, tables=source), [8, 128], [2]).rows)


def test_a_reference_gives_the_errors_that_the_exact_solution_does():
    known = problem(2, "sin(pi*x)*sin(pi*y)", {"boundary": [{"on": "all", "value": 0}]})
    hidden = problem(2, source="2*pi^2*sin(pi*x)*sin(pi*y)")
    pairs = zip(*(study(own, [4, 8], [1, 3]).rows for own in (known, hidden)), strict=True)
    for exact, referred in pairs:
        assert referred.errors == pytest.approx(exact.errors, rel=0.02)


def test_a_corner_shows_its_own_orders_and_the_limit_is_still_found():
    found = study("l-shape-to-tolerance", [8, 16, 32], [2])
    assert found.rows[-1].orders["h1"] == pytest.approx(2 / 3, abs=0.03)
    (limit,) = found.extrapolated
    last = abs(found.rows[-1].report["energy"] - 0.2140758)
    assert abs(limit["value"] - 0.2140758) < min(limit["error"], last / 5)
    assert any("singularity" in note for note in found.notes)


def test_a_quantity_that_diverges_gets_no_limit():
    report = {"peak": {"at": [0.5, 0.5]}, "odd": {"integral": "(x - 0.5)*u"}}
    tables = {"point_source": [{"at": [0.5, 0.5], "strength": 1}], "report": report}
    found = study(problem(2, tables=tables), [8, 16, 32], [1])
    assert [own["status"] for own in found.extrapolated] == ["not yet converging", "at round-off"]
    assert found.rows[-1].orders["l2"] == pytest.approx(1, abs=0.1)


def test_a_staircase_is_of_first_order_and_its_bar_holds():
    disc = problem(2, source=1, tables={"report": {"total": {"integral": "u"}}})
    found = study(disc, [8, 16, 32], changes={"domain.keep": "hypot(x - 0.5, y - 0.5) < 0.45"})
    assert found.rows[-1].expected["l2"] == 1
    (limit,) = found.extrapolated
    assert abs(limit["value"] - np.pi * 0.45**4 / 8) < limit["error"]


def test_steps_refine_in_time():
    heat = problem(1, tables={"time": {"end": 0.1, "initial": "sin(pi*x)"}})
    heat["report"] = {"middle": {"at": [0.5]}}
    found = study(heat, steps=[5, 10, 20, 40])
    assert found.rows[-1].orders == pytest.approx(found.rows[-1].expected, abs=0.1)
    assert found.rows[-1].width == pytest.approx(0.1 / 40)
    (limit,) = found.extrapolated
    assert abs(limit["value"] - np.exp(-0.1 * np.pi**2)) < limit["error"] < 1e-5


def test_cells_show_their_order_in_time_too():
    heat = problem(1, "sin(5*t)*sin(pi*x)", {"time": {"end": 1}})
    heat["boundary"][0]["value"] = 0
    assert study(heat, [16, 32], [4]).rows[-1].orders["l2"] == pytest.approx(5, abs=0.2)


def test_modes_are_compared_whatever_their_signs_and_repeats():
    found = study(problem(2, tables={"eigen": {"count": 2}}), [6, 12, 24], [2])
    assert found.rows[-1].orders["l2"] == pytest.approx(3, abs=0.1)
    for limit, value in zip(found.extrapolated, [2, 5], strict=True):
        assert abs(limit["value"] - value * np.pi**2) < limit["error"]


def test_parameters_and_other_keys_can_be_swept():
    bar = problem(1, "x*(1 - x)/(2*k)", {"parameters": {"k": 1}}, diffusion="k", source=1)
    bar["report"] = {"middle": {"at": [0.5]}}
    found = study(bar, vary={"k": [1, 4], "grid.tolerance": [1e-3]})
    assert [row.report["middle"] for row in found.rows] == pytest.approx([1 / 8, 1 / 32])
    assert found.rows[1].parameters == {"k": 4, "grid.tolerance": 1e-3}
    assert found.plot().axes[0].get_xlabel() == "k"


@given(st.floats(0.5, 6), st.floats(1.3, 3), st.floats(1.3, 3), st.sampled_from([-1, 1]))
def test_a_pure_power_is_extrapolated_exactly(order, first, second, sign):
    widths = np.array([first * second, second, 1])
    limit = extrapolate(widths, 7 + sign * widths**order)
    assert (limit.value, limit.order) == pytest.approx((7, order))


def test_a_bar_is_rounded_up_and_sets_the_digits():
    assert with_bar(0.07367135, 2.11e-5) == "0.073671 +- 2.2e-05"
    assert with_bar(1e-17, 1.05e-13) == "0 +- 1.1e-13"


def test_the_command_writes_every_format_and_keeps_names_as_text(tmp_path, capsys):
    name = "=a_1|<b>&$\\x"
    path = tmp_path / "bar.toml"
    path.write_text(
        "[domain]\nbox = { x = [0, 1], y = [0, 1] }\n[equation]\nsource = 1\nreaction = 'x'\n"
        f"[report]\n'{name}' = {{ at = [0.5, 0.5] }}\n"
    )
    assert not run(path, "--cells", "4x2,8x4,16x8", "--degrees", "1", "--out", tmp_path, "--json")
    printed = capsys.readouterr()
    rows = json.loads(printed.out)["rows"]
    assert not printed.err
    assert {"degree", "cells", "unknowns", "errors", "orders", "report"} <= rows[0].keys()
    written = {own.suffix: own for own in tmp_path.glob("bar-study.*")}
    assert json.loads(written[".json"].read_text())["rows"] == rows
    last = list(csv.DictReader(written[".csv"].read_text().splitlines()))[-1]
    assert (last["cells"], float(last["l2"])) == ("16x8", rows[-1]["errors"]["l2"])
    assert float(last[f"report.{name}"]) == rows[-1]["report"][name]
    assert r"=a\_1\|\<b\>\&\$\\x" in written[".md"].read_text()
    assert r"=a\_1\textbar{}\textless{}b\textgreater{}\&\$" in written[".tex"].read_text()
    assert written[".png"].read_bytes().startswith(b"\x89PNG")
    assert "&lt;b&gt;&amp;" in study(path, [2], [1])._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cells 8,,16", "--cells"),
        ("--cells 0", "cells: must be"),
        ("--cells 2x2x2", "one for each of x, y"),
        ("--degrees 11", "degrees: must be"),
        ("--steps 4,8", r"no \[time\]"),
        ("--vary k=1,2", "no such parameter"),
        ("--vary k", "KEY=A,B"),
        ("--vary grid.cells=4,8", "`cells`"),
        ("--cells 4,8 --set grid.tolerance=1e-3", "no effect"),
        ("--cells 8,100000000", "memory"),
    ],
)
def test_bad_sweeps_are_refused_before_any_work(arguments, message, capsys):
    assert run("paper-2d", "--no-files", *arguments.split()) == 2
    printed = capsys.readouterr()
    assert re.search(message, printed.err)
    assert not printed.out


def test_from_python_cells_must_be_whole():
    with pytest.raises(InputError, match="cells"):
        study("paper-1d", [4.5])


def test_a_row_that_fails_leaves_the_others():
    bratu = problem(1, tables={"parameters": {"c": 1}}, source="c*exp(u)")
    with pytest.raises(ShortfallError, match="c = 4") as shortfall:
        study(bratu, 8, 2, vary={"c": [1, 4, 2]})
    assert [row.parameters["c"] for row in shortfall.value.result.rows] == [1, 2]


def test_an_interrupted_study_keeps_its_rows_and_can_go_on():
    class Impatient(Observer):
        def progress(self, label, fraction=None):
            if label.startswith("row 3"):
                raise KeyboardInterrupt

    found = Study("paper-1d", [4, 8, 16], [1])
    with pytest.raises(KeyboardInterrupt):
        found.run(Impatient())
    assert (len(found.rows), found.is_finished) == (2, False)
    assert (len(found.run().rows), found.is_finished) == (3, True)


def test_the_interrupted_command_writes_its_rows(tmp_path, monkeypatch, capsys):
    def solve_on(setup, mesh, observer):
        if mesh.space.cells == (16,):
            raise KeyboardInterrupt
        return original(setup, mesh, observer)

    original = convergence.solve_on
    monkeypatch.setattr(convergence, "solve_on", solve_on)
    assert run("paper-1d", "--cells", "4,8,16", "--out", tmp_path) == 130
    assert "stopped before its end" in capsys.readouterr().out
    assert len((tmp_path / "paper-1d-study.csv").read_text().splitlines()) == 3


def test_a_study_is_not_saved_over_its_input(tmp_path):
    from PIL import Image

    Image.fromarray(np.uint8([[1, 2], [3, 4]])).save(path := tmp_path / "k.png")
    before = path.read_bytes()
    found = study(problem(2, diffusion={"image": str(path)}, source=1), cells=[2, 4], degrees=[1])
    with pytest.raises(InputError, match="is an input"):
        found.save(path)
    assert path.read_bytes() == before
