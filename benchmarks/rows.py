"""The rows of the benchmark: what each program is asked to run, and what it must agree on."""

from dataclasses import dataclass, field

FENICSX, PETSC, NGSOLVE = "FEniCSx", "PETSc", "NGSolve"
SKFEM, CVXOPT = "scikit-fem", "cvxopt"
MODULES = {
    FENICSX: "dolfinx",
    PETSC: "petsc4py",
    NGSOLVE: "ngsolve",
    SKFEM: "skfem",
    CVXOPT: "cvxopt",
}


@dataclass
class Row:
    """A command is a script with its arguments; "2 " in front runs it on two MPI ranks."""

    name: str
    title: str
    ours: str
    peers: dict[str, list[str]] = field(default_factory=dict)
    """Each peer's settings, of which the quickest counts."""
    answer: str = "answer"
    agree: float = 1e-6
    at_most: float | None = None
    """Where the answer is an error, what each program must reach, in place of agreeing."""
    whole_process: bool = False


def diffusion(name, title, kind, dimension, cells):
    problem = f"{kind} {dimension} {cells}"
    peers = {
        FENICSX: [f"2 fenicsx_diffusion.py {problem} {own}" for own in ("hmis", "aggressive")],
        PETSC: [f"2 petsc_diffusion.py {problem} {own}" for own in ("sor", "chebyshev")],
    }
    if kind != "blobs":
        peers[NGSOLVE] = [f"ngsolve_diffusion.py {problem} 1"]
        peers[SKFEM] = [f"skfem_diffusion.py {problem}"]
    return Row(name, title, f"ours.py {name}", peers)


def dynamics(work, kind, title, solvers, agree):
    script = f"fenicsx_dynamics.py {work} {kind} 512"
    commands = [f"{'' if own == 'cholmod' else '2 '}{script} {own}" for own in solvers]
    return Row(
        f"{work}-{kind}", title, f"dynamics.py {work} {kind}", {FENICSX: commands}, agree=agree
    )


ROWS = [
    diffusion("constant-2d", "k = 1, 1024²", "constant", 2, 1024),
    diffusion("constant-3d", "k = 1, 100³", "constant", 3, 100),
    diffusion("smooth-2d", "smooth k, 1024²", "smooth", 2, 1024),
    diffusion("smooth-3d", "smooth k, 100³", "smooth", 3, 100),
    diffusion("blobs", "blobs of contrast 1e6, 100³", "blobs", 3, 100),
    Row(
        "accurate-3d",
        "3D to an L2 error of 1e-7",
        "ours.py accurate-3d",
        {NGSOLVE: [f"ngsolve_diffusion.py wave 3 {own}" for own in ("5,4,2 9", "7,6,4 7")]},
        at_most=1e-7,
    ),
    Row(
        "accurate-2d",
        "2D to an L2 error of 1e-10",
        "ours.py accurate-2d",
        {
            NGSOLVE: [
                f"ngsolve_diffusion.py wave 2 {own}"
                for own in ("9,8 10", "8,6 10", "7,6 11", "9,8 9")
            ]
        },
        at_most=1e-10,
    ),
    Row(
        "obstacle",
        "obstacle, 512²",
        "obstacle.py 2 512",
        {PETSC: ["2 petsc_obstacle.py 512"], CVXOPT: ["cvxopt_obstacle.py 512"]},
        answer="probe",
        agree=1e-5,
    ),
    dynamics("heat", "constant", "heat, 512², 200 steps", ("cholmod", "mumps"), 1e-4),
    dynamics("heat", "smooth", "heat, smooth k", ("cholmod", "mumps"), 1e-4),
    dynamics("modes", "constant", "20 eigenvalues, 512²", ("cholmod", "mumps"), 1e-6),
    dynamics("modes", "smooth", "20 eigenvalues, smooth k", ("cholmod", "mumps"), 1e-6),
    Row(
        "elasticity",
        "elasticity, 48³",
        "elasticity.py 48 xmin",
        {
            FENICSX: [
                f"2 fenicsx_elasticity.py 48 xmin {own}"
                for own in ("hypre-aggressive", "gamg-light")
            ]
        },
        answer="work",
    ),
    Row(
        "paper-2d",
        "paper-2d, whole process",
        "-m fem_relu solve paper-2d --no-files --json",
        {SKFEM: ["skfem_paper.py"]},
        whole_process=True,
    ),
]
