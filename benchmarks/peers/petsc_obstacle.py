"""Time PETSc's multigrid active-set method on the radial obstacle problem. Prints one JSON line.

Usage: mpiexec -n 2 python petsc_obstacle.py CELLS [PETSc options]. CELLS is a power of two.
The matrix is the bilinear one that fem-relu uses, so the answers agree. The method is the
reduced-space Newton solver (vinewtonrsls) with grid sequencing and geometric multigrid.
"""

import json
import sys
import time

import numpy as np
import petsc4py

petsc4py.init(sys.argv[:1] + sys.argv[2:])
from petsc4py import PETSc  # noqa: E402 - the options must be read first

COARSEST = 8
DEFAULTS = {
    "snes_type": "vinewtonrsls",
    "snes_linesearch_type": "basic",
    "snes_rtol": 0,
    "snes_stol": 0,
    "ksp_type": "cg",
    "ksp_rtol": 1e-2,
    "pc_type": "mg",
    "pc_mg_galerkin": "both",
    "mg_levels_ksp_type": "richardson",
    "mg_levels_ksp_max_it": 1,
    "mg_levels_pc_type": "sor",
}


def level(grid, start, tolerance, levels):
    """Solve on one grid, from `start`, and return the number of Newton steps."""
    nodes = grid.getSizes()[0]
    (left, right), (bottom, top) = grid.getRanges()
    line = np.linspace(-2, 2, nodes)
    i, j = (index.ravel() for index in np.meshgrid(range(left, right), range(bottom, top)))
    radius = np.hypot(line[i], line[j])
    edge = (np.minimum(i, j) == 0) | (np.maximum(i, j) == nodes - 1)
    held = 0.471519893402112 - 0.680259411891719 * np.log(radius[edge])

    # Rows in ghosted numbering, set in one call.
    (ghost_left, ghost_right), (ghost_bottom, _) = grid.getGhostRanges()
    width = ghost_right - ghost_left
    rows = ((j - ghost_bottom) * width + i - ghost_left).astype(PETSc.IntType)
    offsets = np.add.outer(np.arange(-1, 2) * width, np.arange(-1, 2)).astype(PETSc.IntType)
    columns = rows[:, None] + offsets.ravel()
    columns[edge] = np.where(offsets.ravel() == 0, columns[edge], -1)
    values = np.tile(np.where(offsets.ravel() == 0, 8 / 3, -1 / 3), (len(rows), 1))
    matrix = grid.createMatrix()
    matrix.setValuesLocalRCV(rows[:, None], columns, values)
    matrix.assemble()

    lower, upper, load = (grid.createGlobalVector() for _ in range(3))
    cap = np.sqrt(np.maximum(1 - radius**2, 0))
    lower.array[:] = np.where(radius < 0.9, cap, (1 - 0.9 * radius) / np.sqrt(0.19))
    upper.set(PETSc.INFINITY)
    start.array[edge], load.array[edge] = held, -8 / 3 * held
    start.pointwiseMax(start, lower)

    solver = PETSc.SNES().create()
    solver.setDM(grid)
    solver.setFunction(lambda _, x, f: matrix.multAdd(x, load, f), grid.createGlobalVector())
    solver.setJacobian(lambda *_: None, matrix)
    solver.setVariableBounds(lower, upper)
    solver.setTolerances(atol=tolerance, max_it=200)
    PETSc.Options()["pc_mg_levels"] = levels
    solver.setFromOptions()
    solver.solve(None, start)
    assert solver.getConvergedReason() > 0
    return solver.getIterationNumber()


def solve(cells):
    grid = PETSc.DMDA().create([COARSEST + 1] * 2, stencil_width=1, stencil_type="box")
    solution, depth = grid.createGlobalVector(), int(np.log2(cells // COARSEST))
    for index in range(depth + 1):
        steps = level(grid, solution, 1e-8 if index == depth else 1e-4, index + 1)
        if index < depth:
            finer = grid.refine()
            grid, solution = finer, grid.createInterpolation(finer)[0] * solution
    (left, right), (bottom, top) = grid.getRanges()
    i, j = 3 * cells // 4, cells // 2
    is_here = left <= i < right and bottom <= j < top
    own = solution.array[(j - bottom) * (right - left) + i - left] if is_here else 0.0
    return steps, PETSc.COMM_WORLD.tompi4py().allreduce(own)


options = PETSc.Options()
for key, value in DEFAULTS.items():
    if key not in options:
        options[key] = value
solve(4 * COARSEST)
PETSc.COMM_WORLD.barrier()
begun, cpu = time.perf_counter(), time.process_time()
steps, probe = solve(int(sys.argv[1]))
seconds = {"seconds": time.perf_counter() - begun, "cpu_seconds": time.process_time() - cpu}
PETSc.Sys.Print(json.dumps({**seconds, "steps": steps, "probe": probe}))
