"""Time and memory for each rank on a two-phase image, as the table of docs/mpi.md.

    python benchmarks/scaling_mpi.py [--voxels 64 100] [--ranks 1 2 4] [PETSc's options]

Run it with the Python that has petsc4py. Times mean little with more ranks than idle cores.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

PROBLEM = """
[domain]
box = { x = [0, 1], y = [0, 1], z = [0, 1] }
[equation]
diffusion = { image = "blobs.npy", values = { 0 = 1, 1 = %g } }
[[boundary]]
on = "xmin"
value = 1
[[boundary]]
on = "xmax"
value = 0
[report]
conductivity = { flux = "xmin" }
"""


def write_problem(folder: Path, voxels: int, contrast: float) -> Path:
    """Blobs about ten voxels across, which fill half of the cube."""
    noise = np.random.default_rng(0).standard_normal((voxels,) * 3, dtype=np.float32)
    np.save(folder / "blobs.npy", (gaussian_filter(noise, 3) > 0).astype(np.uint8))
    (path := folder / "blobs.toml").write_text(PROBLEM % contrast)
    return path


def solve(problem: Path, ranks: int, options: list[str]) -> dict:
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "fem_relu", "solve", str(problem)]
    # Without this, MPICH's waiting ranks spin on cores that working ones need.
    environment = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", **os.environ}
    arguments = ["--json", "--out", str(problem.parent), *options]
    return json.loads(subprocess.check_output([*command, *arguments], env=environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voxels", type=int, nargs="+", default=[64, 100])
    parser.add_argument("--ranks", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument("--contrast", type=float, default=1e3)
    chosen, options = parser.parse_known_args()
    print(f"{os.cpu_count()} cores\n")
    print("| Image | Ranks | Iterations | Solve, s | Files, s | MB a rank | Conductivity |")
    print("|---|---|---|---|---|---|---|")
    for voxels in chosen.voxels:
        with tempfile.TemporaryDirectory() as folder:
            problem = write_problem(Path(folder), voxels, chosen.contrast)
            for ranks in chosen.ranks:
                found = solve(problem, ranks, options)
                print(
                    f"| {voxels}^3 | {ranks} | {found['solver']['iterations']} "
                    f"| {found['seconds']['total']:.1f} | {found['seconds']['files']:.1f} "
                    f"| {found['mpi']['megabytes_per_rank']} "
                    f"| {found['report']['conductivity']:.10g} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
