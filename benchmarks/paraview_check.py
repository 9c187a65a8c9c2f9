"""Open each format in real ParaView: python benchmarks/paraview_check.py PATH/TO/pvpython

The solution is x + 2 y + 3 z, so ParaView's own volume, integral and range have known values.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from fem_relu import solve
from fem_relu.export.formats import write

READ = """
import json, sys
from paraview import servermanager, simple
for path in sys.argv[1:]:
    source = simple.OpenDataFile(path)
    sums = servermanager.Fetch(simple.IntegrateVariables(Input=source))
    volume = sums.GetCellData().GetArray("Volume").GetValue(0)
    integral = sums.GetPointData().GetArray("u").GetValue(0)
    flux = [part / volume for part in sums.GetPointData().GetArray("flux").GetTuple(0)]
    print(json.dumps([volume, integral, *source.PointData["u"].GetRange(), *flux]))
"""
BOX = {"x": [0, 1], "y": [0, 2], "z": [1, 4]}
MIRRORED = {"x": "b", "y": "2*a", "z": "1 + 3*c"}
CUT = "x < 0.5 or y < 1"
# The volume, the integral of u, and its least and greatest values.
CASES = {
    "box": ({"box": BOX}, [6, 60, 3, 17]),
    "cut": ({"box": BOX, "keep": CUT}, [4.5, 43.125, 3, 16.5]),
    "mirrored": (
        {"box": {name: [0, 1] for name in "abc"}, "map": MIRRORED, "keep": CUT},
        [4.5, 43.125, 3, 16.5],
    ),
}


def main(pvpython: str) -> None:
    expected = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, (domain, numbers) in CASES.items():
            result = solve(
                {
                    "domain": domain,
                    "grid": {"cells": [2, 4, 6]},
                    "equation": {"exact": "x + 2*y + 3*z"},
                    "boundary": [{"on": "all", "value": "exact"}],
                }
            )
            for suffix in ["vtu", "xdmf", "vts"] + ["vtr"] * ("map" not in domain):
                write(result, path := Path(folder, f"{name}.{suffix}"))
                expected[path] = [*numbers, -1, -2, -3]
        (script := Path(folder, "read.py")).write_text(READ)
        output = subprocess.check_output([pvpython, script, *expected], text=True)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("[")]
    good = [np.allclose(*pair) for pair in zip(rows, expected.values(), strict=True)]
    for path, row, is_good in zip(expected, rows, good, strict=True):
        print(f"{path.name:14} {'right' if is_good else f'WRONG: {row}'}")
    sys.exit(not all(good))


if __name__ == "__main__":
    main(sys.argv[1])
