"""`fem-relu solve` under mpiexec: one voice, PETSc's options, and errors that end every rank."""

import json
import subprocess
import sys

import numpy as np
import pytest

from fem_relu.cli import main
from tests.mpi_cases import launch, needs_petsc

PROBLEM = """
[domain]
box = { x = [0, 1], y = [0, 1] }
[equation]
diffusion = { image = "layers.npy", values = { 0 = 1, 1 = 4 } }
[[boundary]]
on = "xmin"
value = 1
[[boundary]]
on = "xmax"
value = 0
[report]
conductivity = { flux = "xmin", expect = "1 / (0.4 + 0.6/4)" }
"""


@pytest.fixture
def problem(tmp_path):
    np.save(tmp_path / "layers.npy", np.repeat([0, 1], [16, 24])[:, None] * np.ones(7, int))
    (path := tmp_path / "a <b> & c.toml").write_text(PROBLEM)
    return path


def solve(ranks, *arguments, **environment):
    return launch(ranks, "-m", "fem_relu", "solve", *arguments, **environment)


def assert_one_error(done, status, text):
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ")
    assert text in line
    assert (done.returncode, done.stdout) == (status, "")


@needs_petsc
def test_the_summary_is_printed_once_and_old_pieces_go(problem):
    from vtkmodules.vtkIOXML import vtkXMLPUnstructuredGridReader

    out = problem.parent / "out"
    done = solve(3, problem, "--out", out)
    assert (done.returncode, done.stderr, done.stdout.count("conductivity")) == (0, "", 1)
    found = json.loads(solve(2, problem, "--out", out, "--json", "--slice", "y=0.5").stdout)
    assert found["report"]["conductivity"] == pytest.approx(1 / 0.55, rel=1e-8)
    assert len(list((out / f"{problem.stem}-pieces").iterdir())) == 2
    reader = vtkXMLPUnstructuredGridReader()
    reader.SetFileName(found["files"][0])
    reader.Update()
    assert reader.GetOutput().GetNumberOfCells() == 40


@needs_petsc
def test_options_reach_petsc_from_the_command_line_and_the_environment(problem):
    options = ["-ksp_type", "bcgs", "-ksp_rtol", "1e-3"]
    arguments = [problem, "--no-files", "--json", *options]
    done = solve(2, *arguments, PETSC_OPTIONS="-pc_type jacobi")
    solver = json.loads(done.stdout)["solver"]
    assert solver["method"] == "petsc bcgs+jacobi"
    assert 1e-9 < solver["residual"] <= 1e-3


@needs_petsc
@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        (["--set", "equation.source=sqrt(0.9 - x)"], 2, "equation.source: is not a finite number"),
        (["-pc_type", "none", "-ksp_max_it", "2"], 1, "did not converge"),
        (["-pc_type", "nonsense"], 2, "nonsense"),
    ],
)
def test_an_error_is_told_once(problem, arguments, status, text):
    assert_one_error(solve(3, problem, "--no-files", *arguments), status, text)


@needs_petsc
def test_a_bad_voxel_that_only_the_last_rank_reads_ends_all(problem):
    voxels = np.load(problem.with_name("layers.npy"))
    voxels[-1, -1] = 7
    np.save(problem.with_name("layers.npy"), voxels)
    assert_one_error(solve(3, problem, "--no-files"), 2, "equation.diffusion")


@needs_petsc
def test_no_file_changes_if_one_rank_cannot_write(problem):
    pieces = problem.with_name(f"{problem.stem}-pieces")
    (pieces / "rank-1.vtu").mkdir(parents=True)
    done = solve(2, problem, "--out", problem.parent)
    assert (done.returncode, done.stderr.count("error: cannot write")) == (2, 1)
    assert "conductivity" in done.stdout
    assert [path.name for path in pieces.iterdir()] == ["rank-1.vtu"]
    assert not problem.with_suffix(".pvtu").exists()


@needs_petsc
def test_a_missing_file_of_options_does_not_hang(problem):
    done = solve(2, problem, "--no-files", "-options_file", problem.with_name("absent"))
    assert done.returncode != 0
    assert done.stderr.count("error: PETSc cannot start") == 1


STRANDED = """
from fem_relu.cli import main
from mpi4py import MPI
from fem_relu.distributed import solving, team

def fail_while_the_first_rank_waits(ranks, *_):
    if ranks.rank:
        raise MemoryError
    MPI.COMM_WORLD.Barrier()

team.GRACE_SECONDS, team.TURN_SECONDS = 0.1, 2
solving.solve = fail_while_the_first_rank_waits
main(["solve", "poisson-2d", "--no-files"])
"""


@needs_petsc
def test_a_failure_while_others_wait_inside_a_library_does_not_hang():
    done = launch(3, "-c", STRANDED)
    assert done.returncode != 0
    assert done.stderr.count("is out of memory") == 1


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["solve", "poisson-2d"], "needs petsc4py and mpi4py"),
        (["study", "poisson-2d"], "only `fem-relu solve`"),
        (["solve", "poisson-2d", "-ksp_view", "--json"], "--json: must come before"),
    ],
)
@pytest.mark.parametrize("rank", [0, 1])
def test_a_launch_that_cannot_work_is_refused_by_the_first_rank(
    monkeypatch, capsys, arguments, text, rank
):
    monkeypatch.setenv("PMI_RANK", str(rank))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setitem(sys.modules, "petsc4py", None)
    if rank:
        main(arguments)
        assert capsys.readouterr() == ("", "")
    else:
        with pytest.raises(SystemExit, match="2"):
            main(arguments)
        assert text in capsys.readouterr().err


def test_a_plain_run_imports_nothing_of_mpi():
    command = [sys.executable, "-X", "importtime", "-m", "fem_relu", "solve", "paper-1d"]
    done = subprocess.run([*command, "--no-files"], capture_output=True, text=True, check=True)
    assert not any(name in done.stderr for name in ("mpi4py", "petsc4py", "fem_relu.distributed"))
