"""FEniCSx on a unit cube that sags under its weight: E = 1, nu = 0.3, trilinear hexahedra.

    mpiexec -n 2 python fenicsx_elasticity.py CELLS HELD [PRECONDITIONER]

HELD is "xmin" (a cantilever) or "all". The output is one line of JSON. The time runs from the
function space to the solution; the mesh is built, and the forms compiled, before it starts.
"""

import json
import resource
import sys
import time

import dolfinx
import numpy as np
import ufl
from dolfinx.fem.petsc import assemble_matrix, assemble_vector
from mpi4py import MPI
from petsc4py import PETSc

SHEAR, LAME = 1 / 2.6, 0.3 / (1.3 * 0.4)
GAMG = {"pc_type": "gamg", "mg_levels_ksp_type": "chebyshev", "mg_levels_pc_type": "jacobi"}
HYPRE = {
    "pc_type": "hypre",
    "pc_hypre_boomeramg_coarsen_type": "HMIS",
    "pc_hypre_boomeramg_interp_type": "ext+i",
    "pc_hypre_boomeramg_P_max": 4,
    "pc_hypre_boomeramg_strong_threshold": 0.25,
}
PRECONDITIONERS = {
    "gamg": GAMG,
    "gamg-light": GAMG | {"mg_levels_ksp_max_it": 1, "pc_gamg_coarse_eq_limit": 500},
    "hypre": HYPRE,
    "hypre-aggressive": HYPRE | {"pc_hypre_boomeramg_agg_nl": 1},
}


def rigid_modes(space):
    """Three shifts and three turns, which aggregation keeps on its coarse levels."""
    nodes = space.dofmap.index_map.size_local
    places = space.tabulate_dof_coordinates()[:nodes].ravel()
    return PETSc.NullSpace().createRigidBody(PETSc.Vec().createWithArray(places, bsize=3))


def solve(cells, held, preconditioner):
    mesh = dolfinx.mesh.create_unit_cube(
        MPI.COMM_WORLD, cells, cells, cells, dolfinx.mesh.CellType.hexahedron
    )
    mesh.topology.create_connectivity(2, 3)
    start = time.perf_counter()
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 1, (3,)))
    if held == "all":
        facets = dolfinx.mesh.exterior_facet_indices(mesh.topology)
    else:
        facets = dolfinx.mesh.locate_entities_boundary(mesh, 2, lambda x: x[0] < 1e-12)
    nodes = dolfinx.fem.locate_dofs_topological(space, 2, facets)
    clamp = dolfinx.fem.dirichletbc(np.zeros(3), nodes, space)

    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    strains = ufl.inner(ufl.sym(ufl.grad(u)), ufl.sym(ufl.grad(v)))
    dx = ufl.dx(metadata={"quadrature_degree": 3})
    compiler = {"cffi_extra_compile_args": ["-O3", "-march=native"]}
    energy = (2 * SHEAR * strains + LAME * ufl.div(u) * ufl.div(v)) * dx
    matrix = assemble_matrix(dolfinx.fem.form(energy, jit_options=compiler), bcs=[clamp])
    matrix.assemble()
    matrix.setOption(PETSc.Mat.Option.SPD, True)
    if preconditioner.startswith("gamg"):
        matrix.setNearNullSpace(rigid_modes(space))
    load = assemble_vector(dolfinx.fem.form(-v[2] * dx, jit_options=compiler))
    load.ghostUpdate(PETSc.InsertMode.ADD, PETSc.ScatterMode.REVERSE)
    clamp.set(load.array_w)

    options = PETSc.Options()
    for key, value in {
        "ksp_type": "cg",
        "ksp_rtol": 1e-8,
        **PRECONDITIONERS[preconditioner],
    }.items():
        options[key] = value
    solver, displacement = PETSc.KSP().create(mesh.comm), matrix.createVecRight()
    solver.setOperators(matrix)
    solver.setFromOptions()
    solver.solve(load, displacement)
    assert solver.getConvergedReason() > 0
    return {
        "seconds": time.perf_counter() - start,
        "work": load.dot(displacement),
        "iterations": solver.getIterationNumber(),
        "megabytes": mesh.comm.allreduce(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024),
    }


cells, held, preconditioner = (*sys.argv[1:], "hypre-aggressive")[:3]
solve(4, held, preconditioner)
result = solve(int(cells), held, preconditioner)
if MPI.COMM_WORLD.rank == 0:
    print(json.dumps(result))
