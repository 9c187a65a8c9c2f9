"""Which of PETSc's methods to try, said in its own options, which the user's then override."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from petsc4py import PETSc

from fem_relu.distributed.matrix import SharedOperator
from fem_relu.errors import InputError, SolveError

MULTIGRID_DEGREE = 3
"""Above this degree, point smoothers miss too many of the modes of a spline basis."""

CONJUGATE_GRADIENTS = {"ksp_type": "cg", "ksp_norm_type": "natural"}
GMRES = {
    "ksp_type": "gmres",
    "ksp_gmres_restart": 100,
    "ksp_gmres_cgs_refinement_type": "refine_ifneeded",
    "ksp_pc_side": "right",
}
BOOMERAMG = {
    "pc_type": "hypre",
    # "mat_type": "hypre" would spare a copy of the matrix, but in PETSc 3.25 it corrupted the heap
    # on a cut grid with a period of two cells.
    "pc_hypre_boomeramg_coarsen_type": "HMIS",
    "pc_hypre_boomeramg_interp_type": "ext+i",
    "pc_hypre_boomeramg_P_max": 4,
    "pc_hypre_boomeramg_no_CF": True,
    "pc_hypre_boomeramg_relax_type_down": "l1-Gauss-Seidel",
    "pc_hypre_boomeramg_relax_type_up": "backward-l1-Gauss-Seidel",
}


def attempts(operator: SharedOperator) -> Iterator[tuple[str, dict[str, Any]]]:
    """The options of each method to try in turn, with the reason for it.

    None of them gathers the matrix or a vector on one rank, as a parallel direct solver does.
    """
    space, given = operator.functions.block.space, PETSc.Options()
    negative = operator.functions.team.any(operator.diagonal().min() < 0)
    krylov = CONJUGATE_GRADIENTS if operator.is_symmetric and not negative else GMRES
    multigrid: dict[str, Any] = {"pc_type": "gamg"}
    if PETSc.Sys.hasExternalPackage("hypre"):
        lean = space.dimension == 3 and space.degree == 1
        multigrid = BOOMERAMG | {"pc_hypre_boomeramg_agg_nl": int(lean)}
    if given.hasName("ksp_type") or given.hasName("pc_type"):
        # The settings that go with one method are wrong for another.
        options = {} if given.hasName("ksp_type") else dict(krylov)
        if given.getString("pc_type", multigrid["pc_type"]) == multigrid["pc_type"]:
            options |= multigrid
        yield "it was asked for", options
        return
    if space.degree <= MULTIGRID_DEGREE:
        yield "the degree is low", {**krylov, **multigrid, "ksp_max_it": 500}
    # Scaling matters on graded grids, whose rows differ in size by many orders.
    schwarz = {**GMRES, "pc_type": "asm", "ksp_diagonal_scale": True, "ksp_max_it": 3000}
    yield "the degree is high", {**schwarz, "sub_pc_type": "ilu"}
    yield "nothing else converged", {**schwarz, "sub_pc_type": "lu"}


@contextmanager
def by_default(options: Mapping[str, Any]) -> Iterator[None]:
    """Put options in PETSc's database for a while, except those that the user has set."""
    database = PETSc.Options()
    ours = [name for name in options if not database.hasName(name)]
    for name in ours:
        database[name] = options[name]
    try:
        yield
    finally:
        for name in ours:
            del database[name]


@contextmanager
def explained() -> Iterator[None]:
    """Turn PETSc's error, with its trace through the library, into one that names the cause."""
    try:
        yield
    except PETSc.Error as error:
        cause = "; ".join(line.partition("] ")[2] for line in str(error).splitlines()[-2:])
        kind = InputError if PETSc.Options().getAll() else SolveError
        raise kind(f"PETSc: {cause}") from None
