"""scikit-fem with PyAMG. Usage: python skfem_diffusion.py KIND DIMENSION CELLS

The answer is the integral of u. The clock leaves out mesh generation.
"""

import sys
import time

import cases
import numpy as np
import pyamg
import skfem
from skfem.helpers import dot, grad


def solve(kind, dimension, cells):
    shape = skfem.MeshQuad if dimension == 2 else skfem.MeshHex
    mesh = shape.init_tensor(*[np.linspace(0, 1, cells + 1)] * dimension)
    start = time.perf_counter()
    basis = skfem.Basis(mesh, mesh.elem(), intorder=3)
    k = cases.smooth(np, *np.asarray(basis.global_coordinates())) if kind == "smooth" else 1.0
    stiffness = skfem.BilinearForm(lambda u, v, _: k * dot(grad(u), grad(v)), nthreads=2)
    load = skfem.LinearForm(lambda v, _: v).assemble(basis)
    held = np.flatnonzero((np.abs(mesh.p - 0.5) > 0.5 - 1e-9).any(axis=0))
    matrix, load = skfem.condense(stiffness.assemble(basis), load, D=held, expand=False)
    multigrid = pyamg.ruge_stuben_solver if dimension == 2 else pyamg.smoothed_aggregation_solver
    solution = multigrid(matrix).solve(load, tol=1e-8, accel="cg")
    return time.perf_counter() - start, load @ solution


kind, dimension, cells = sys.argv[1:]
solve(kind, int(dimension), 8)
cases.report(*solve(kind, int(dimension), int(cells)))
