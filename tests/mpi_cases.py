"""Problems to solve on several ranks and in serial. As a script, it solves them on its ranks.

The cells do not divide evenly among 2 or 3 ranks, and the features straddle the blocks' faces.
"""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
needs_petsc = pytest.mark.skipif(
    not (find_spec("petsc4py") and find_spec("mpi4py") and MPIEXEC),
    reason="petsc4py, mpi4py or mpiexec is not installed; .ci/mpi installs them and runs this",
)


def launch(ranks, *arguments, **environment):
    """Run Python on some ranks. Waiting ranks yield, as there may be fewer cores than ranks."""
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
    environment |= {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "OMP_NUM_THREADS": "1",
        "MPIEXEC_TIMEOUT": "240",
        "MPIR_CVAR_ENABLE_HEAVY_YIELD": "1",
    }
    command = [MPIEXEC, "-n", str(ranks), sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=250
    )


SQUARE = {"x": [0, 1], "y": [0, 1]}
CUBE = {**SQUARE, "z": [0, 1]}
ACROSS = [{"on": "xmin", "value": 1}, {"on": "xmax", "value": 0}]
EXACT = [{"on": "all", "value": "exact"}]


def write_images(folder):
    random = np.random.default_rng(3)
    np.save(folder / "pores.npy", (random.random((37, 23)) < 0.68).astype(np.uint8))
    np.save(folder / "grains.npy", np.asfortranarray(random.integers(0, 3, (13, 7, 5))))
    np.save(folder / "blocks.npy", np.kron(random.integers(0, 2, (7, 3)), np.ones((5, 4), int)))
    np.save(folder / "values.npy", random.uniform(1, 9, (26, 10)).astype(np.float32))
    # So few voxels conduct that clusters touch at corners and edges, but no path leads across.
    np.save(folder / "islands.npy", random.random((23, 9, 7)) < 0.22)
    np.save(folder / "one-pore.npy", np.arange(60 * 9).reshape(60, 9) != 13)
    # One sealed channel that winds through every block many times, beside a bar that is held.
    snake = np.zeros((31, 15), bool)
    snake[1:-1, 0:12:2] = snake[1, 1:10:4] = snake[-2, 3:10:4] = snake[:, 13:] = True
    np.save(folder / "snake.npy", snake)


def case(cells, degree=1, box=None, domain=(), boundary=ACROSS, report=(), more=(), **equation):
    box = box or (SQUARE if len(cells or SQUARE) == 2 else CUBE)
    sides = [n + end for n in box if n not in dict(domain).get("periodic", ()) for end in ENDS]
    return {
        "domain": {"box": box, **dict(domain)},
        "grid": {"degree": degree, **({"cells": cells} if cells else {})},
        "equation": equation,
        "boundary": boundary,
        "report": {
            **{side: {"flux": side} for side in sides},
            "square": {"integral": "u^2"},
            "least": {"min": "u"},
            "most": {"max": "u"},
            **dict(report),
        },
        **dict(more),
    }


def image(name, **values):
    labels = {label[1:]: value for label, value in values.items()}
    return {"image": f"{name}.npy", **({"values": labels} if labels else {})}


TO_THE_MIDDLE = [0.5 + side * 0.5 * 0.2**n for side in (-1, 1) for n in range(7)[::-side]]
ENDS = ("min", "max")
CUT = {"cut": {"flux": "cut"}, "wall": {"integral": "u", "on": "cut"}}
WAVE = {"exact": "exp(x)*sin(3*y + x^2)", "source": "manufactured"}
MIXED = [
    {"on": "xmin", "value": "300 + sin(4*y)"},
    {"on": "ymin", "where": "x < 0.2", "value": 301},
    {"on": "ymax", "where": "x > 0.85", "flux": "2*x"},
    {"on": "xmax", "robin": {"h": "1 + y", "ambient": 290}},
]

CASES = {
    "conditions": case(
        [23, 11],
        boundary=MIXED,
        source="x*y",
        more={"point_source": [{"at": [0.5, 0.4], "strength": 2}, {"at": [1, 1], "strength": 1}]},
        report={
            "middle": {"at": [0.5, 0.5]},
            "slope": {"at": [0.85, 1], "of": "diff(u, x)"},
            "edge": {"integral": "u*x", "on": ["ymin", "xmax"]},
            "part": {"integral": "where(x < 0.37, u, 0)"},
            "peak": {"max": "u*sin(3*x)*y*(1 - y)"},
        },
    ),
    "conditions-cubic": case([13, 7], 3, boundary=MIXED, diffusion=[[2, "x/2"], ["x/2", 1]]),
    # Longer than the reach of interpolation, so no rank sees all of a side.
    "long-side": case([211, 3], 2, boundary=[{"on": "all", "value": "sin(150*x) + y"}]),
    "long-period": case(
        [211, 2],
        2,
        domain={"periodic": "x"},
        boundary=[{"on": "ymin", "value": "sin(50*pi*x)"}],
        source=1,
    ),
    "jumping-value": case(
        [17, 5], 3, boundary=[{"on": "ymin", "value": "where(x < 0.5, x, 2)"}], source=1
    ),
    "one-corner": case([11, 5], boundary=[{"on": "xmax", "where": "y == 1", "value": 2}], source=1),
    # Too large for the extra Gauss points of a small grid, though each of its blocks is not.
    "quadrature": case([77, 59], boundary=EXACT, exact="sin(40*x*y)", source="manufactured"),
    "rough-robin": case(
        [19, 11, 7],
        diffusion="2 + sin(30*x)",
        source=1,
        boundary=[{"on": "xmax", "robin": {"h": "exp(y*z)"}}],
    ),
    "cube": case([7, 5, 4], 2, boundary=EXACT, reaction="1 + z", **WAVE),
    "degree-6": case([7, 4], 6, boundary=EXACT, **WAVE),
    "degree-10": case([5, 2], 10, boundary=[{"on": "all", "value": "x*y"}], source="sin(9*x)"),
    "cell-a-rank": case([3, 2], 3, source="x"),
    "all-held": case([4, 1], boundary=[{"on": "all", "value": "x + y^2"}]),
    "graded": case(
        None,
        2,
        more={"grid": {"degree": 2, "knots": {"x": list(np.linspace(0, 1, 12) ** 3)}, "cells": 5}},
        diffusion="where(x < 0.41, 1, 50)",
        source="y",
    ),
    "graded-corner": case(
        None,
        domain={"keep": "x < 0.5 or y < 0.5"},
        boundary=[{"on": "all", "value": 0}],
        more={"grid": {"degree": 4, "knots": dict.fromkeys("xy", TO_THE_MIDDLE)}},
        source=1,
    ),
    "nanometres": case([13, 5], box={"x": [0, 3e-9], "y": [0, 1e-9]}, diffusion=1e-20, source=0.1),
    "helmholtz": case([17, 13], 2, reaction=-150),
    # Convection outruns diffusion in one block only, but is then stabilised in all.
    "convection": case([19, 7], velocity=["60*x^4", 1], source=1),
    "boundary-layer": case([23, 13], 2, diffusion=1e-4, velocity=[1, "x"], source=1),
    "insulated": case([13, 7], 2, boundary=[{"on": "xmin", "flux": -0.5}], source="x"),
    "insulated-flow": case([13, 7], 2, boundary=[], velocity=[1, 0], source="cos(pi*y)*(1 + x)"),
    "torus": case(
        [13, 7],
        3,
        domain={"periodic": ["x", "y"]},
        boundary=[],
        diffusion="where(0.3 < x < 0.6, 5, 1)",
        velocity=[0, 2],
        source="sin(2*pi*x)*cos(2*pi*y)",
        report={"seam": {"at": [1, 0.3]}, "beyond": {"at": [1.7, -0.2]}},
    ),
    "short-period": case(
        [5, 4, 2],
        domain={"periodic": ["x", "z"], "keep": "x < 0.5 or y < 0.5"},
        boundary=[{"on": "ymin", "value": 2}, {"on": "cut", "value": 1}],
        velocity=[0, 0, "30*y"],
    ),
    "annulus": case(
        [5, 17],
        2,
        box={"r": [1, 2], "a": [0, "2*pi"]},
        domain={"periodic": "a", "map": {"x": "r*cos(a)", "y": "r*sin(a)"}},
        boundary=EXACT,
        report={"probe": {"at": [-1.2, -0.7], "of": "diff(u, y)"}},
        **WAVE,
    ),
    "disc": case(
        [5, 17],
        2,
        box={"r": [0, 1], "a": [0, "2*pi"]},
        domain={"periodic": "a", "map": {"x": "r*cos(a)", "y": "r*sin(a)"}},
        boundary=EXACT,
        report={"centre": {"at": [0, 0]}, "slope": {"at": [0, 0], "of": "diff(u, y)"}},
        **WAVE,
    ),
    "cylinder": case(
        [11, 7],
        2,
        box={"r": [0, 1], "z": [0, 2]},
        domain={"coordinates": "cylindrical"},
        boundary=[{"on": "all", "robin": {"h": 3, "ambient": "z"}}],
        source=1,
    ),
    "l-shape": case(
        [13, 7],
        3,
        domain={"keep": "x < 0.5 or y < 0.4"},
        boundary=EXACT,
        report={**CUT, "corner": {"at": [0.5, 0.4]}, "on_cut": {"at": [0.5, 0.9]}},
        **WAVE,
    ),
    "empty-block": case(
        [14, 5],
        domain={"keep": "x < 0.3"},
        boundary=[{"on": "xmin", "value": 1}, {"on": "cut", "robin": {"h": 2}}],
        exact="1 - x",
        report=CUT,
    ),
    "staircase": case(
        [41, 13],
        2,
        domain={"keep": "hypot(x - 0.1, y - 0.5) > 0.22", "periodic": "x"},
        boundary=[{"on": "cut", "value": "x + y^2"}, {"on": "ymax", "flux": 1}],
        report=CUT,
    ),
    "ball": case(
        [11, 7, 5],
        domain={"keep": "hypot(x - 0.5, hypot(y - 0.5, z - 0.5)) < 0.55"},
        boundary=[{"on": "cut", "where": "x > 0.8", "value": "y"}, {"on": "all", "flux": "z"}],
        report=CUT,
    ),
    "pores": case(None, diffusion=image("pores")),
    "pores-periodic": case(
        None,
        2,
        domain={"keep": image("pores"), "periodic": "x"},
        boundary=[{"on": "ymin", "value": "sin(2*pi*x)"}, {"on": "ymax", "value": 0}],
    ),
    "pore-walls": case(
        None,
        domain={"keep": image("pores")},
        boundary=[{"on": "xmin", "value": 1}, {"on": "cut", "value": "x*y"}],
        report=CUT,
    ),
    "snake": case(
        None,
        diffusion=image("snake"),
        boundary=[{"on": "ymax", "value": 1}],
        source="where(y < 1/15, x - 0.5, 0) + where(y > 13/15, 1, 0)",
    ),
    "grains": case(None, box=CUBE, diffusion=image("grains", _0=1, _1=1e3, _2=1e-3)),
    "no-path": case(None, box=CUBE, diffusion=image("islands")),
    "no-path-periodic": case(None, 2, box=CUBE, domain={"keep": image("islands"), "periodic": "y"}),
    "contrast": case(None, box=CUBE, diffusion=image("islands", _0=1, _1=1e8)),
    "inclusions": case([31, 9], 2, diffusion="where(0.2 < x < 0.7 and y > 0.3, 1e7, 1)"),
    "narrow-source": case([13, 7], source="where(hypot(x - 0.5, y - 0.5) < 0.05, 100, 0)"),
    "finer-than-image": case([70, 24], 2, diffusion=image("blocks", _0=1, _1=100)),
    "coarser-than-image": case([11, 5], 2, diffusion=image("values"), source=image("blocks")),
    "one-pore": case(
        [17, 3],
        diffusion=image("one-pore"),
        domain={"keep": "x + y < 1.7"},
        boundary=[{"on": "ymin", "where": "x > 0.62", "value": 1}, {"on": "xmin", "value": 0}],
    ),
    "coarser-than-pores": case([11, 5], diffusion=image("pores"), reaction=1),
}

REFUSED = {
    "time: under MPI": case([5, 5], more={"time": {"end": 1, "initial": 0}}),
    "eigen: under MPI": case([5, 5], more={"eigen": {"count": 1}}),
    "constraint: under MPI": case([5, 5], more={"constraint": [{"lower": 0}]}),
    "equation.type: under MPI": case([5, 5], type="plate"),
    "a coefficient depends on u": case([5, 5], diffusion="1 + u^2"),
    "this one is in 1D": case([5], box={"x": [0, 1]}),
    "the grid must be stated": case(None),
    "solver.method: 'qp'": case([5, 5], more={"solver": {"method": "qp"}}),
    "GB of memory": case([100_000] * 3),
    "holds nowhere": case([9, 5], boundary=[{"on": "ymin", "where": "x > 2", "value": 0}]),
    "and so does": case(
        [9, 5], boundary=[{"on": "ymin", "where": f"x > {x}", "value": x} for x in (0.8, 0.9)]
    ),
    "is outside the domain": case(
        [19, 5], domain={"keep": "x < 0.9 or y < 0.5"}, report={"gone": {"at": [0.95, 0.9]}}
    ),
    "no cell is kept": case([19, 5], domain={"keep": "x < 0"}),
    "must be positive": case([19, 5], diffusion="0.9 - x"),
    "must add up to zero": case(None, diffusion=image("snake"), source=1),
}


def solve_on_ranks(folder, target, names):
    from fem_relu.distributed import reading
    from fem_relu.distributed.solving import solve
    from fem_relu.distributed.team import Team
    from fem_relu.distributed.writing import write_pieces
    from fem_relu.errors import InputError, SolveError
    from fem_relu.export.dataset import Sampling
    from fem_relu.problem.loading import load

    os.chdir(folder)
    team, found, problems = Team(), {}, CASES | REFUSED
    for name in names or problems:
        try:
            with team.together():
                result = solve(team, load(problems[name], {"solver.tolerance": 1e-12}))
                write_pieces(result, target / name, Sampling(2))
                scope = result.setup.scope
                assert isinstance(scope, reading.PartialScope)
                sizes = [result.system.space.size, *(own.array.size for own in scope.shapes)]
                found[name] = {**result.summary(), "held": np.max(team.gather(sizes), 0).tolist()}
        except (InputError, SolveError) as error:
            found[name] = {"error": str(error)}
    if team.rank == 0:
        (target / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    solve_on_ranks(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
