"""NGSolve on two threads. Usage: python ngsolve_diffusion.py KIND DIMENSION CELLS DEGREE

KIND "wave" has the smooth k and a known solution, and its answer is the L2 error; otherwise the
answer is the integral of u. CELLS is one number, or one for each axis joined by commas. The clock
leaves out mesh generation and the error norm.
"""

import sys
import time

import cases
import ngsolve as ng
import numpy as np
from ngsolve.meshes import MakeStructured2DMesh, MakeStructured3DMesh


def solve(kind, mesh, degree):
    start = time.perf_counter()
    position = (ng.x, ng.y, ng.z)[: mesh.dim]
    k = ng.CF(1) if kind == "constant" else cases.smooth(ng, *position)
    exact = cases.wave(ng, *position)
    source = -sum((k * exact.Diff(x)).Diff(x) for x in position) if kind == "wave" else ng.CF(1)
    space = ng.H1(mesh, order=degree, dirichlet=".*")
    u, v = space.TnT()
    condense = degree > 1
    form = ng.BilinearForm(
        k.Compile() * ng.grad(u) * ng.grad(v) * ng.dx, symmetric=True, condense=condense
    )
    multigrid = None if condense else ng.Preconditioner(form, "h1amg")
    form.Assemble()
    load = ng.LinearForm(source.Compile() * v * ng.dx).Assemble().vec
    solution = ng.GridFunction(space)
    if condense:
        load.data += form.harmonic_extension_trans * load
        solution.vec.data = form.mat.Inverse(space.FreeDofs(True), "sparsecholesky") * load
        solution.vec.data += form.harmonic_extension * solution.vec
        solution.vec.data += form.inner_solve * load
    else:
        solution.vec.data = ng.CGSolver(form.mat, multigrid.mat, tol=1e-8, maxiter=999) * load
    seconds = time.perf_counter() - start
    if kind == "wave":
        return seconds, ng.Integrate((solution - exact) ** 2, mesh, order=2 * degree + 4) ** 0.5
    return seconds, ng.InnerProduct(load, solution.vec)


def structured(counts):
    return (
        MakeStructured2DMesh(True, *counts)
        if len(counts) == 2
        else MakeStructured3DMesh(True, *counts)
    )


kind, dimension, cells, degree = sys.argv[1:]
counts = np.broadcast_to([int(count) for count in cells.split(",")], int(dimension)).tolist()
ng.SetNumThreads(2)
ng.SetHeapSize(500_000_000)
with ng.TaskManager():
    solve(kind, structured([2] * len(counts)), int(degree))
    mesh = structured(counts)
    outcomes = [solve(kind, mesh, int(degree))]
    while outcomes[0][0] < 0.5 and len(outcomes) < 7:
        outcomes.append(solve(kind, mesh, int(degree)))
cases.report(*min(outcomes))
