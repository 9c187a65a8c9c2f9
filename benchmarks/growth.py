"""How time and memory grow with the unknowns. Usage: python benchmarks/growth.py"""

import sys

from publish import figure_of, put_table
from run import HERE, run_once

SIZES = {
    "constant-2d": [100, 320, 1024, 3200, 10000],
    "constant-3d": [22, 48, 100, 216, 464],
    "smooth-2d": [100, 320, 1024, 3200],
    "smooth-3d": [22, 48, 100, 216],
}

if __name__ == "__main__":
    lines = []
    for name, sizes in SIZES.items():
        line = [name]
        for cells in sizes:
            # A virtual machine is slow to hand out memory for the first time.
            runs = [run_once(sys.executable, f"ours.py {name} {cells}", HERE)[0] for _ in range(3)]
            run = min(runs, key=lambda own: own["seconds"])
            each = (run["bytes"] - run["idle"]) / run["unknowns"]
            line.append(
                f"{figure_of(run['seconds'])} s" + f", {each:.0f} B" * (run["unknowns"] > 5e5)
            )
        lines.append(line + [""] * (6 - len(line)))
    put_table("growth", ["Unknowns", "10⁴", "10⁵", "10⁶", "10⁷", "10⁸"], lines)
