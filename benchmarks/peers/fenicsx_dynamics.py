"""FEniCSx with PETSc and SLEPc on the heat equation and on its lowest modes, on the unit square.

Usage: [mpiexec -n 2] python fenicsx_dynamics.py heat|modes constant|smooth CELLS SOLVER

SOLVER is cholmod (one rank), mumps or hypre. The heat equation takes BDF2 steps, with one solve
each and one factorisation, and its answer is the integral of u at the end. The modes come from
Krylov-Schur with shift and invert, or from LOBPCG with hypre, and their answer is the sum of the
eigenvalues. The clock leaves out mesh generation and form compilation.
"""

import sys
import time

import cases
import dolfinx
import ufl
from dolfinx.fem import petsc
from mpi4py import MPI
from petsc4py import PETSc
from slepc4py import SLEPc

END, STEPS, MODES = 0.1, 200, 20
HYPRE = {"coarsen_type": "HMIS", "interp_type": "ext+i", "P_max": 4, "strong_threshold": 0.25}


def configure(solver, name):
    if name == "hypre":
        solver.getPC().setType("hypre")
        for key, value in HYPRE.items():
            PETSc.Options()[f"{solver.getOptionsPrefix() or ''}pc_hypre_boomeramg_{key}"] = value
        solver.getPC().setFromOptions()
    else:
        solver.setType("preonly")
        solver.getPC().setType("cholesky")
        solver.getPC().setFactorSolverType(name)


def matrix(form, held, diagonal):
    assembled = petsc.assemble_matrix(dolfinx.fem.form(form), [held], diagonal)
    assembled.assemble()
    assembled.setOption(PETSc.Mat.Option.SPD, diagonal > 0)
    return assembled


def heat(energy, mass, source, held, name):
    step = END / STEPS
    load = petsc.assemble_vector(dolfinx.fem.form(source))
    load.ghostUpdate(PETSc.InsertMode.ADD, PETSc.ScatterMode.REVERSE)
    petsc.set_bc(load, [held])
    weight = matrix(mass, held, 0.0)
    scale = 1.5 / step
    solver = PETSc.KSP().create()
    solver.setOperators(matrix(energy + scale * mass, held, 1.0))
    solver.setType("cg")
    solver.setTolerances(rtol=1e-8)
    solver.setInitialGuessNonzero(name == "hypre")
    configure(solver, name)
    now, before, past, right = (load.duplicate() for _ in range(4))
    for vector in (now, before):
        vector.zeroEntries()
    for index in range(STEPS):
        past.waxpy(-0.25, before, now)
        past.scale(2 / step)
        weight.multAdd(past, load, right)
        if not index:
            # u' jumps at the start, so BDF2 needs u(-step) = -step u'(0) to keep its order.
            right.axpy(0.5, load)
        before.axpby(2, -1, now)
        solver.solve(right, before)
        now, before = before, now
    return load.dot(now)


def modes(energy, mass, source, held, name):
    solver = SLEPc.EPS().create()
    # The held rows get an eigenvalue far above those that are wanted.
    solver.setOperators(matrix(energy, held, 1.0), matrix(mass, held, 1e-12))
    solver.setProblemType(SLEPc.EPS.ProblemType.GHEP)
    solver.setDimensions(MODES)
    # An eigenvalue's error is the square of its residual.
    solver.setTolerances(1e-4, 1000)
    if name == "hypre":
        solver.setType("lobpcg")
        solver.setWhichEigenpairs(SLEPc.EPS.Which.SMALLEST_REAL)
        solver.getST().setType("precond")
    else:
        solver.setTarget(0.0)
        solver.setWhichEigenpairs(SLEPc.EPS.Which.TARGET_MAGNITUDE)
        solver.getST().setType("sinvert")
    configure(solver.getST().getKSP(), name)
    solver.solve()
    return sum(solver.getEigenvalue(index).real for index in range(MODES))


def solve(work, kind, cells, name):
    world = MPI.COMM_WORLD
    mesh = dolfinx.mesh.create_unit_square(world, cells, cells, dolfinx.mesh.CellType.quadrilateral)
    mesh.topology.create_connectivity(1, 2)
    world.barrier()
    start, processor = time.perf_counter(), time.process_time()
    space = dolfinx.fem.functionspace(mesh, ("Lagrange", 1))
    u, v = ufl.TrialFunction(space), ufl.TestFunction(space)
    k = cases.smooth(ufl, *ufl.SpatialCoordinate(mesh)) if kind == "smooth" else 1
    facets = dolfinx.mesh.exterior_facet_indices(mesh.topology)
    held = dolfinx.fem.dirichletbc(
        0.0, dolfinx.fem.locate_dofs_topological(space, 1, facets), space
    )
    dx = ufl.dx(metadata={"quadrature_degree": 3})
    energy = k * ufl.inner(ufl.grad(u), ufl.grad(v)) * dx
    answer = {"heat": heat, "modes": modes}[work](energy, u * v * dx, v * dx, held, name)
    return time.perf_counter() - start, answer, world.allreduce(time.process_time() - processor)


work, kind, cells, name = sys.argv[1:]
solve(work, kind, 16, name)
seconds, answer, processor = solve(work, kind, int(cells), name)
if MPI.COMM_WORLD.rank == 0:
    cases.report(seconds, answer, ranks=MPI.COMM_WORLD.size, processor=processor)
