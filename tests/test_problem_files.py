import contextlib
import copy
import json
import os
import subprocess
import sys
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fem_relu
from fem_relu import InputError, SolveError
from fem_relu.cli import main
from fem_relu.problem.registry import registered

PLATE = """\
# Température d'une plaque
[parameters]
lambda = 2

[domain]
box = { x = [0, 1], y = [0, "1/2"] }

[grid]
cells = 4
degree = 2

[equation]
diffusion = "lambda"
source = 4

[[boundary]]
on = ["xmin", "xmax"]
value = 0

[report]
"milieu é" = { at = [0.5, 0.1], expect = 0.25, within = 1e-12 }
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit_:
            main(list(arguments))
        return exit_.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_files_as_editors_save_them(run, tmp_path, encoding, newline):
    path = tmp_path / "mes données" / "plaque chauffée.toml"
    path.parent.mkdir()
    path.write_text(PLATE, encoding, newline=newline)
    status, output, errors = run("solve", str(path), "--json", "--no-files")
    assert (status, errors) == (0, "")
    assert json.loads(output)["report"] == pytest.approx({"milieu é": 0.25})


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("diffusion =", "difusion =", "equation.difusion: unknown key; did you mean 'diffusion'"),
        ("diffusion =", "conductivity =", "did you mean 'diffusion'"),
        ("source = 4", "degree = 4", "it belongs under [grid]"),
        ("[equation]", "[equations]", "did you mean 'equation'"),
        ("[[boundary]]", "[boundary]", "double brackets"),
        ("at =", "att =", "did you mean 'at'"),
        ("source = 4", "source = 4*x", "go in quotes"),
        ("source = 4", "source = 4,5", "decimals"),
        ("source = 4", "source = \u201cx\u201d", "straight quotes"),
        ("source = 4", "source = nan", "equation.source: is not a finite number"),
        ("source = 4", "source = true", "equation.source: must be a number or a formula"),
        ("source = 4", 'source = "2x"', "equation.source: an operator such as '*' is missing"),
        ("source = 4", 'source = "t"', "unknown name 't'"),
        ("source = 4", 'source = "log(x - 0.5)"', "equation.source: is not a finite number at x"),
        ("source = 4", 'source = "log(x - y)"', "equation.source: is not a finite number at x"),
        ("source = 4", 'source = "manufactured"', "needs equation.exact"),
        ("source = 4", "capacity = 4", "equation.capacity: has no effect"),
        ("source = 4", "young = 4", "equation.young: has no effect"),
        ("source = 4", "velocity = [1]", "equation.velocity: needs a list of 2"),
        ('"lambda"', '"x - 0.5"', "equation.diffusion: must be positive"),
        ('"lambda"', "[[1, 2], [2, 1]]", "equation.diffusion: must be positive definite"),
        ("value = 0", 'value = "1/x"', "boundary[0].value: is not a finite number at x = 0"),
        ("value = 0", "value = 0\nflux = 1", "not both value and flux"),
        ("value = 0", 'value = 0\nwhere = "y > 2"', "boundary[0].where: holds nowhere"),
        ("value = 0", 'value = 0\n[[boundary]]\non = "xmin"\nflux = 1', "and so does boundary[1]"),
        ('"xmax"', '"right"', "boundary[0].on: no side is named 'right'"),
        ("degree = 2", "degree = 11", "grid.degree: must be less than or equal to 10"),
        ("cells = 4", "cells = 2.5", "grid.cells: must be whole"),
        ("cells = 4", "cells = [1, 2, 3]", "grid.cells: give one number"),
        ("cells = 4", "cells = 1e12", "memory"),
        ("cells = 4", "cells = 4\ntolerance = 1e-3", "leave out cells"),
        (
            "cells = 4",
            "knots = { x = [0, 0.9], y = [0, 0.5] }",
            "grid.knots.x: must run from 0 to 1",
        ),
        ("x = [0, 1]", "x = [1, 0]", "domain.box.x: the entries must increase"),
        (
            'x = [0, 1], y = [0, "1/2"] }',
            'r = [0, 1], theta = [0, 6] }\ncoordinates = "cylindrical"',
            "for angles use domain.map",
        ),
        ("lambda = 2", "x = 2", "already has a meaning"),
        ("[0.5, 0.1]", "[0.5, 0.6]", "outside the domain"),
        ("[report]", '[solver]\nmethod = "gp"\n[report]', "solver.method"),
    ],
)
def test_a_bad_file_names_the_key_and_the_cause(run, tmp_path, old, new, words):
    assert old in PLATE
    (tmp_path / "bad.toml").write_text(PLATE.replace(old, new), "utf-8")
    status, output, errors = run("solve", "bad.toml", "--no-files")
    assert (status, output) == (2, "")
    assert words in errors
    assert errors.count("\n") <= 3


def test_a_name_that_the_terminal_cannot_encode_is_spelt_out(tmp_path):
    (tmp_path / "plate.toml").write_text(PLATE, "utf-8")
    command = [
        sys.executable,
        "-m",
        "fem_relu",
        "solve",
        str(tmp_path / "plate.toml"),
        "--no-files",
    ]
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert b"milieu \\xe9" in subprocess.check_output(command, env=ascii_only)


def test_another_encoding_is_named(run, tmp_path):
    (tmp_path / "old.toml").write_text(PLATE, "utf-16")
    status, _, errors = run("solve", "old.toml")
    assert status == 2
    assert "UTF-8" in errors


def test_a_missed_expectation_exits_with_one(run, tmp_path):
    (tmp_path / "off.toml").write_text(PLATE.replace("0.25", "0.26"), "utf-8")
    assert run("verify", "off.toml")[0] == 1
    status, output, errors = run("solve", "off.toml", "--json", "--no-files")
    assert status == 1
    assert "0.26" in errors
    assert json.loads(output)["unknowns"] == 24


def test_keys_can_be_set_from_the_command_line(run, tmp_path):
    (tmp_path / "plate.toml").write_text(PLATE, "utf-8")
    changes = ["parameters.lambda=4", "grid.cells=2,1", "boundary[0].value=1 + 0*x"]
    options = [word for change in changes for word in ("--set", change)]
    status, output, _ = run("solve", "plate.toml", "--json", "--no-files", *options)
    assert status == 0
    assert json.loads(output)["report"]["milieu é"] == pytest.approx(1.125)
    assert "did you mean 'lambda'" in run("solve", "plate.toml", "--set", "parameters.lamda=1")[2]


def test_new_copies_a_problem_that_solves_and_overwrites_nothing(run, tmp_path):
    assert run("new", "mine")[0] == 0
    assert run("verify", "mine.toml")[0] == 0
    (tmp_path / "mine.toml").write_text("edited")
    assert run("new", "mine")[0] == 2
    assert (tmp_path / "mine.toml").read_text() == "edited"


def test_list_and_schema(run):
    assert all(name in run("list")[1] for name in registered())
    assert "domain" in json.loads(run("schema")[1])["required"]


@pytest.mark.parametrize("name", registered())
def test_the_registry_meets_its_expectations(name):
    result = fem_relu.solve(name)
    assert any(request.expect is not None for request in result.setup.report)
    assert result.misses == []


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["list"], "numpy scipy"),
        (["solve", "paper-2d", "--no-files"], "numba matplotlib petsc4py"),
    ],
)
def test_small_work_loads_nothing_heavy(arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "fem_relu", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in loaded
    assert loaded.isdisjoint(unwanted.split())


KEYS = [
    *("parameters", "parameters.lambda", "domain", "domain.box", "domain.box.x", "domain.periodic"),
    *(
        "domain.keep",
        "domain.map",
        "domain.coordinates",
        "grid.cells",
        "grid.degree",
        "grid.knots.x",
    ),
    *(
        f"equation.{key}"
        for key in ["diffusion", "velocity", "reaction", "source", "exact", "type"]
    ),
    *(f"boundary.0.{key}" for key in ["on", "where", "value", "robin"]),
    *(
        "boundary",
        "point_source",
        "constraint",
        "time",
        "eigen",
        "solver.method",
        "solver.tolerance",
    ),
    *(f"report.r.{key}" for key in ["at", "integral", "flux", "max", "error", "eigenvalue"]),
]
ATOMS = [0, 1, -1, 3, 0.5, 1e-320, 1e308, 10**400, float("inf"), True, "", "x", "y", "1/0", "1/x"]
ATOMS += ["x < 0.5", "all", "xmin", "l2", "1e200*x", "diff(x, y)", "sqrt(-x)", "cylindrical", "\0"]
VALUES = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["x", "y", "h", "image", "at", "lower", "count"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)


@settings(max_examples=400)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, min_size=1, max_size=2))
def test_any_problem_gives_a_result_or_our_own_error(changes):
    problem = tomllib.loads(PLATE)
    before = copy.deepcopy(problem)
    with contextlib.suppress(InputError, SolveError):
        json.dumps(fem_relu.solve(problem, changes).summary())
    assert problem == before
