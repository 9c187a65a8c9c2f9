"""FEniCSx with hypre. Usage: mpiexec -n 2 python fenicsx_diffusion.py KIND DIMENSION CELLS SETTING

The answer is the integral of u. The clock leaves out mesh generation and form compilation.
"""

import sys
import time

import cases
import dolfinx
import ufl
from dolfinx.fem.petsc import LinearProblem
from mpi4py import MPI

TUNED = {"coarsen_type": "HMIS", "interp_type": "ext+i", "P_max": 4, "strong_threshold": 0.25}
SETTINGS = {"default": {}, "hmis": TUNED, "aggressive": TUNED | {"agg_nl": 1}}


def solve(kind, dimension, cells, setting):
    world, shapes = MPI.COMM_WORLD, dolfinx.mesh.CellType
    if dimension == 2:
        mesh = dolfinx.mesh.create_unit_square(world, cells, cells, shapes.quadrilateral)
    else:
        mesh = dolfinx.mesh.create_unit_cube(world, cells, cells, cells, shapes.hexahedron)
    mesh.topology.create_connectivity(dimension - 1, dimension)
    image = cases.blobs(cells, dimension) if kind == "blobs" else None
    world.barrier()
    start = time.perf_counter()
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 1))
    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    k = cases.smooth(ufl, *ufl.SpatialCoordinate(mesh)) if kind == "smooth" else 1
    if image is not None:
        k = dolfinx.fem.Function(dolfinx.fem.functionspace(mesh, ("DG", 0)))
        k.interpolate(lambda x: image[tuple((x[:dimension] * cells).astype(int))])
    facets = dolfinx.mesh.exterior_facet_indices(mesh.topology)
    held = dolfinx.fem.locate_dofs_topological(space, dimension - 1, facets)
    dx = ufl.dx(metadata={"quadrature_degree": 3})
    hypre = {f"pc_hypre_boomeramg_{key}": value for key, value in SETTINGS[setting].items()}
    problem = LinearProblem(
        k * ufl.inner(ufl.grad(u), ufl.grad(v)) * dx,
        v * dx,
        bcs=[dolfinx.fem.dirichletbc(0.0, held, space)],
        petsc_options_prefix=f"cells{cells}_",
        petsc_options={"ksp_type": "cg", "ksp_rtol": 1e-8, "pc_type": "hypre", **hypre},
    )
    problem.solve()
    return time.perf_counter() - start, problem.b.dot(problem.x)


kind, dimension, cells, setting = sys.argv[1:]
solve(kind, int(dimension), 4, setting)
outcome = solve(kind, int(dimension), int(cells), setting)
if MPI.COMM_WORLD.rank == 0:
    cases.report(*outcome, ranks=MPI.COMM_WORLD.size)
