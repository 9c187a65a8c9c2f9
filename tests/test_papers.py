import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest

from fem_relu.cli import main
from fem_relu.studies.papers import bessi, conditioning, softswish

RESULTS = Path(__file__).parents[1] / "results"


def ours(rows):
    return [row.ours for row in rows]


def test_table_1_is_reproduced_to_round_off():
    rows = bessi.table_1()
    assert len(rows) == 10
    np.testing.assert_allclose(ours(rows), [row.printed for row in rows], rtol=0, atol=5e-16)


def test_the_printed_rule_lacks_a_half():
    as_printed, mended = ours(bessi.quadrature_1d())
    assert as_printed == pytest.approx(1.1245, abs=5e-5)
    assert mended == pytest.approx(0.7462107961317493, abs=1e-14)


def test_the_printed_double_integral_runs_past_the_square():
    assert ours(bessi.quadrature_2d()) == pytest.approx([0.2600999999560096, 0.25], abs=1e-10)


def test_the_printed_maximum_errors_are_euclidean_norms():
    expected = [0.009082951015014192, 0.1**2 / 8, 0.0003633180406232603, 0.02**2 / 8]
    assert ours(bessi.elements_1d()) == pytest.approx(expected, abs=1e-12)


def test_the_printed_solution_on_the_square_has_another_source():
    unit, matching, series, in_hats, in_relu = ours(bessi.elements_2d())
    assert unit == pytest.approx(0.058, abs=5e-4)
    assert matching == pytest.approx(4.73e-5, abs=5e-8)
    assert series == pytest.approx(0.0736713532815, abs=1e-13)
    assert in_hats == pytest.approx(0.0738169659426845, abs=1e-11)
    assert in_relu == pytest.approx(in_hats, abs=1e-9)


def test_the_ranking_that_the_page_states():
    relu, chebyshev, heaviside, hinge = (
        np.array([bessi.runge_error(basis, n, np.inf, points) for n in (10, 20, 100)])
        for basis, points in [
            ("relu", "equispaced"),
            ("relu", "chebyshev"),
            ("heaviside", "equispaced"),
            ("hinge", "equispaced"),
        ]
    )
    assert (relu < heaviside).all()
    assert (relu < chebyshev)[1:].all()
    assert hinge / relu == pytest.approx([3, 1, 2 / 3], rel=0.1)


def test_softswish_properties():
    assert ours(softswish.properties()) == pytest.approx([1, 1.0998, 1.5], abs=5e-5)
    printed, classical = softswish.moduli(1000)
    assert printed == pytest.approx(1)
    assert classical == pytest.approx(1e-3 * 15 * 3**0.5 / 8, rel=1e-4)  # t max |f'|


@pytest.mark.parametrize("degree", conditioning.DEGREES)
def test_the_bases_agree_while_their_condition_numbers_part(degree):
    coarse, fine = (conditioning.compare_bases(n, degree, 1) for n in (8, 64))
    splines = coarse["B-splines"]
    assert coarse["ReLU units"].error == pytest.approx(splines.error, rel=1e-3)
    assert fine["B-splines"].error == pytest.approx(splines.error / 8 ** (degree + 1), rel=0.1)
    assert fine["B-splines"].condition < 8**2 * splines.condition
    assert fine["ReLU units"].condition > 8 ** (2 * degree - 1) * coarse["ReLU units"].condition


def test_round_off_spoils_quartic_relu_units_on_the_square():
    units, splines = conditioning.compare_bases(20, 4, 2).values()
    assert splines.condition < 1e4 < 1e16 < units.condition
    assert splines.error < units.error


def test_the_command_writes_what_is_committed(tmp_path, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["paper", "--out", str(tmp_path), "--json"])
    names = {Path(name).name for name in json.loads(capsys.readouterr().out)["files"]}
    assert names == {path.name for path in RESULTS.iterdir()}
    fresh, committed = ((folder / "README.md").read_text() for folder in (tmp_path, RESULTS))
    assert set(re.findall(r"\]\((\S+)\.png\)", fresh)) == {
        own.stem for own in tmp_path.glob("*.png")
    }
    number = re.compile(r"\d[\d.]*(e[-+]\d+)?")
    assert number.sub("", fresh) == number.sub("", committed)
    for name in ("table-1.csv", "finite-element-errors.csv"):
        fresh, committed = (
            [float(row["ours"]) for row in csv.DictReader((folder / name).read_text().splitlines())]
            for folder in (tmp_path, RESULTS)
        )
        assert fresh == pytest.approx(committed, abs=1e-9)
