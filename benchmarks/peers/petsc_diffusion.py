"""PETSc's structured-grid multigrid.

Usage: mpiexec -n 2 python petsc_diffusion.py KIND DIMENSION CELLS SETTING

Each rank assembles its rows of the same trilinear elements with NumPy. The answer is the integral
of u.
"""

import sys
import time
from functools import reduce
from itertools import product

import cases
import numpy as np
from petsc4py import PETSc

SETTINGS = {
    "sor": {
        "mg_levels_ksp_type": "richardson",
        "mg_levels_pc_type": "sor",
        "mg_levels_ksp_max_it": 1,
    },
    "chebyshev": {"mg_levels_ksp_type": "chebyshev", "mg_levels_pc_type": "jacobi"},
}
GAUSS = 0.5 + np.array([-0.5, 0.5]) / 3**0.5


def element_matrices(dimension, width):
    """One matrix for each Gauss point of a cell."""
    values, slopes = np.stack([1 - GAUSS, GAUSS], axis=1), np.array([[-1.0, 1], [-1, 1]]) / width
    gradients = [
        reduce(np.kron, [slopes if axis == along else values for axis in range(dimension)])
        for along in range(dimension)
    ]
    return sum(np.einsum("qi,qj->qij", g, g) for g in gradients) * (width / 2) ** dimension


def stencil(kind, image, cells, ranges):
    """Each owned node's row, by offset, with array axes in PETSc's order z, y, x."""
    dimension, shape = len(ranges), [stop - start for start, stop in ranges]
    around = np.ix_(*[np.arange(start - 1, stop).clip(0, cells - 1) for start, stop in ranges])
    elements = element_matrices(dimension, 1 / cells)
    if kind == "smooth":
        places = [
            [(i + q) / cells for i, q in zip(around, own, strict=True)]
            for own in product(GAUSS, repeat=dimension)
        ]
        k = np.stack([cases.smooth(np, *place[::-1]) for place in places], axis=-1)
    else:
        k = image.T[around] if kind == "blobs" else np.ones([n + 1 for n in shape])
        k, elements = k[..., None], elements.sum(axis=0, keepdims=True)
    rows = np.zeros([3] * dimension + shape)
    corners = list(product((0, 1), repeat=dimension))
    for i, own in enumerate(corners):
        window = tuple(slice(1 - c, n + 1 - c) for c, n in zip(own, shape, strict=True))
        entries = (elements[:, i].T @ k.reshape(-1, len(elements)).T).reshape(-1, *k.shape[:-1])
        for j, other in enumerate(corners):
            rows[tuple(1 + np.subtract(other, own))] += entries[j][window]
    return rows


def solve(kind, dimension, cells, setting):
    image = cases.blobs(cells, dimension) if kind == "blobs" else None
    PETSc.COMM_WORLD.barrier()
    start = time.perf_counter()
    grid = PETSc.DMDA().create([cells + 1] * dimension, stencil_width=1, stencil_type="box")
    ranges, ghosts = grid.getRanges()[::-1], grid.getGhostRanges()[::-1]
    rows = stencil(kind, image, cells, ranges)
    nodes = np.ix_(*[np.arange(*own) for own in ranges])
    numbers = grid.getLGMap().getIndices().reshape([stop - first for first, stop in ghosts])

    def inner(indices):
        return reduce(np.logical_and, [(i > 0) & (i < cells) for i in indices])

    free, columns = inner(nodes), np.empty(rows.shape, PETSc.IntType)
    for offset in product(range(3), repeat=dimension):
        neighbours = [i + o - 1 for i, o in zip(nodes, offset, strict=True)]
        local = [(i - a).clip(0, b - a - 1) for i, (a, b) in zip(neighbours, ghosts, strict=True)]
        coupled = (free & inner(neighbours)) | (set(offset) == {1})
        columns[offset] = np.where(coupled, numbers[tuple(local)], -1)
    columns, rows = (array.reshape(3**dimension, -1).T for array in (columns, rows))
    used = columns >= 0
    starts = np.append(0, np.cumsum(used.sum(axis=1))).astype(PETSc.IntType)
    load, solution = grid.createGlobalVec(), grid.createGlobalVec()
    matrix = PETSc.Mat().createAIJ([load.getSizes()] * 2, csr=(starts, columns[used], rows[used]))
    load.array[:] = free.ravel() / cells**dimension

    levels = 1
    while cells % 2**levels == 0 and cells // 2**levels >= 8:
        levels += 1
    options = {"pc_type": "mg", "pc_mg_levels": levels, "pc_mg_galerkin": "both"}
    options |= {"ksp_type": "cg", "ksp_rtol": 1e-8, "ksp_max_it": 400, **SETTINGS[setting]}
    if (cells // 2 ** (levels - 1)) ** dimension > 2000:
        options |= {"mg_coarse_ksp_type": "preonly", "mg_coarse_pc_type": "hypre"}
    solver = PETSc.KSP().create()
    solver.setOptionsPrefix(f"cells{cells}_")
    for key, value in options.items():
        PETSc.Options(f"cells{cells}_")[key] = value
    solver.setDM(grid)
    solver.setDMActive(PETSc.KSP.DMActive.ALL, False)
    solver.setOperators(matrix)
    solver.setFromOptions()
    solver.solve(load, solution)
    if not solver.is_converged:
        sys.exit("did not converge")
    return time.perf_counter() - start, load.dot(solution)


kind, dimension, cells, setting = sys.argv[1:]
solve(kind, int(dimension), 16, setting)
outcome = solve(kind, int(dimension), int(cells), setting)
if PETSc.COMM_WORLD.rank == 0:
    cases.report(*outcome, ranks=PETSc.COMM_WORLD.size)
