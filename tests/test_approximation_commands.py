import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from fem_relu.approximation import approximate, read_samples, sigmoid, tables
from fem_relu.cli import main
from fem_relu.errors import InputError

CLEAN = "t,T\n0,1.5\n0.5,-2\n2,1234.5\n"
SAME = {
    "clean": CLEAN,
    "no heading": CLEAN[4:],
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "byte-order mark on a number": "\ufeff" + CLEAN[4:],
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", "  ").replace(".", ","),
    "quoted decimal commas": 't,T\n0,"1,5"\n"0,5",-2\n2,"1234,5"',
    "thousands": "0;1,5\n0,5;\N{MINUS SIGN}2\n2;1.234,5",
    "title and blank lines": "Run 7, 2024,\n\n" + CLEAN.replace("\n", "\n\n,\n"),
    "units": CLEAN.replace("T", "T\n(s),(K)"),
    "comments": "# t T\n0 1.5\n# paused\n5e-1\t-2\n2 1.2345D+03",
    "row numbers": ",t,T\n0,0,1.5\n1,0.5,-2\n2,2,1234.5",
    "remarks": 't,T,note\n0,1.5,"fine\n0.5,-2\n2,1234.5,hot',
    "unsorted, with a repeat": "t,T\n2,1234.5\n0,1.5\nt,T\n0.5,-2\n0,1.5",
}


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text):
    Path("data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "data.csv"


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(arguments))
    printed = capsys.readouterr()
    return stop.value.code, printed.out or printed.err


@pytest.mark.parametrize("form", SAME)
def test_tables_as_people_save_them(form):
    samples = read_samples(saved(SAME[form]))
    assert [x.tolist() for x in samples.positions.values()] == [[0, 0.5, 2]]
    assert samples.values.tolist() == [1.5, -2, 1234.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0;1,234\n1;2", "line 1: 1,234 may have decimals or thousands"),
        ("0;1.234\n1;2", "line 1: 1.234 may have decimals or thousands"),
        ("0;1,5\n1;2.5", "line 2, column f: 2.5 does not have the decimal mark ','"),
        ("t,T\n0,1..5\n1,2\n2,3", "line 2, column T: '1..5' is not a number"),
        ("t,T\n#N/A,1\n1,2\n2,3", "line 2, column t: '#N/A' is not a number"),
        ("t,T\n0,\n1,2\n2,3", "line 2, column T: the number is missing"),
        ("t,T\n0,1\n1,NaN", "line 3, column T: NaN is not a finite number"),
        ("t,T\n0,1\n1,2,5", "line 3 has 3 columns"),
        ("t,T\n0,1,5\n1,2,5", "line 2 has 3 columns"),
        ("t,T\n0,1\n1,2\nTotal,3", "line 4, column t: 'Total'"),
        ("t,T\n0,1\n1,2\n1,3", "two samples at t = 1 disagree"),
        ("t,a,b\n0,1,2\n1,2,3\n2,3,4", "b against t, a; --columns"),
        ("", "no line holds"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_doubtful_table_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_samples(saved(text))


def test_columns_and_the_decimal_mark_can_be_chosen(capsys):
    saved("a;t;b\n9;0;1,500\n9;2;2,500")
    for columns, mark, expected in [("t,b", ",", 4), ("2, 3", ".", 4000)]:
        options = ["--columns", columns, "--decimal", mark, "--json"]
        assert json.loads(run(capsys, "integrate", "data.csv", *options)[1])["integral"] == expected


def test_integrate_estimates_its_error(capsys):
    _, text = run(capsys, "integrate", "sin(t)", "--box", "t=0:pi", "--degree", "3", "--json")
    result = json.loads(text)
    assert result["estimated_error"] == pytest.approx(abs(result["integral"] - 2), rel=1e-6)
    np.save("grid.npy", np.ones((3, 4)))
    assert "6.0" in run(capsys, "integrate", "grid.npy", "--box", "x=0:2", "--box", "y=0:3")[1]


def test_approximate_reports_and_writes_a_network(capsys):
    options = ["--cells", "10,2", "--at", "0.25,1", "--norm", "0.5", "--onnx", "--json"]
    result = json.loads(run(capsys, "approximate", "x^2*y", *options)[1])
    assert result["values"] == [{"at": {"x": 0.25, "y": 1}, "value": pytest.approx(0.065)}]
    assert result["errors"].keys() == {"max", "l2", "l0.5"}
    assert result["errors"]["max"] == pytest.approx(0.0025)
    assert [Path(name).suffix for name in result["files"]] == [".png", ".npz", ".onnx"]
    session = onnxruntime.InferenceSession(result["files"][2])
    assert session.run(None, {"points": [[0.25, 1.0]]})[0] == pytest.approx(0.065)


def test_moduli_of_samples_are_those_of_their_interpolant(capsys):
    _, text = run(capsys, "approximate", saved(CLEAN), "--modulus", "0.1", "--no-files", "--json")
    assert json.loads(text)["moduli"]["omega_1"] == pytest.approx(0.1 * 1236.5 / 1.5)
    assert not Path("out").exists()


def test_saved_weights_are_the_network_and_headings_stay_text(capsys):
    saved(CLEAN.replace("T", r"$\oops{$"))
    status, text = run(capsys, "approximate", "data.csv", "--basis", "sigmoid")
    assert (status, "on 3 points" in text) == (0, True)
    arrays = np.load("out/data-sigmoid.npz")
    network = sigmoid(arrays["signs_0"] * (arrays["centres_0"] - 1.5)) @ arrays["weights"]
    assert network == pytest.approx(approximate("data.csv", basis="sigmoid")(1.25))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "cannot read absent.csv"),
        (["absent.npy"], "cannot read absent.npy"),
        (["2x"], "column 2"),
        (["x", "--box", "0:1"], "--box: expected an axis"),
        (["x", "--box", "x=0:1/0"], "finite ends"),
        (["x", "--cells", "ten"], "--cells"),
        (["x", "--cells", "1,2"], "cells"),
        (["x", "--at", "2"], "outside"),
        (["x", "--at", "0,5"], "one number for each of x"),
        (["x", "--points", "x=0,1", "--cells", "3"], "no effect"),
        (["x", "--decimal", ","], "no effect"),
        (["x", "--basis", "swish", "--onnx"], "relu or hinge"),
    ],
)
def test_bad_arguments_exit_with_2(capsys, arguments, message):
    status, text = run(capsys, "approximate", *arguments)
    assert (status, message in text) == (2, True)


@pytest.mark.parametrize("columns", [None, ["t", "T"]])
@pytest.mark.parametrize(
    ("delimiter", "mark"), [(",", "."), (";", ","), (";", "."), ("\t", ","), ("  ", ".")]
)
@pytest.mark.parametrize(
    "last", ["", "#9|1000|1", "9|1000|nan", "9|1000", "9|1000|1|2", "9|1000|1.234,5", "9|1000|1_0"]
)
def test_a_long_table_is_read_in_bulk_as_it_is_cell_by_cell(
    columns, delimiter, mark, last, monkeypatch
):
    rows = [f"{n % 2}|{n // 2 / 8}|{np.sin(n // 2)}".replace(".", mark) for n in range(400)]
    path = saved("\n".join(["Run 7", "k|t|T", *rows, last, ""]).replace("|", delimiter))

    def outcome():
        try:
            samples = read_samples(path, columns)
        except InputError as error:
            return str(error)
        return {name: x.tolist() for name, x in samples.positions.items()}, samples.values.tolist()

    with monkeypatch.context() as patch:
        if not last:
            patch.setattr(tables, "_cell_by_cell", None)
        in_bulk = outcome()
    monkeypatch.setattr(tables, "_in_bulk", lambda *arguments: None)
    assert in_bulk == outcome()
