"""Draw sheets in a second process.

Importing Matplotlib takes as long as all the rest of a small run. That process does so during the
solve, and then draws while the other files are written.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

from fem_relu.parallel import WORKERS

if TYPE_CHECKING:
    from fem_relu.export.sheets import Sheet

type Painter = Callable[[Sequence[Sheet]], Callable[[], list[bytes]]]
"""Takes sheets, once, and returns a function that waits for each of them as a PNG."""


@contextmanager
def painting(wanted: bool = True) -> Iterator[Painter]:
    """A painter, which stays in this process if a second is not `wanted` or would gain nothing."""
    if not wanted or WORKERS == 1 or "matplotlib" in sys.modules:
        yield lambda sheets: lambda: _painted(sheets)
        return
    # It must import what this process does, and so nothing from the working folder unasked.
    same = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
    with (
        TemporaryFile() as complaints,
        # Ctrl-C is for this process to answer, which then ends the other.
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=complaints, env=same, start_new_session=True
        ) as child,
        ThreadPoolExecutor(1) as thread,
    ):

        def exchange(sheets: Sequence[Sheet]) -> list[bytes]:
            assert child.stdin
            assert child.stdout
            with suppress(BrokenPipeError, EOFError, pickle.UnpicklingError):
                with child.stdin:
                    pickle.dump(sheets, child.stdin, pickle.HIGHEST_PROTOCOL)
                return pickle.load(child.stdout)
            status = child.wait()
            complaints.seek(0)
            lines = complaints.read().decode(errors="replace").splitlines()
            raise OSError(f"cannot draw the picture: {lines[-1] if lines else f'status {status}'}")

        try:
            yield lambda sheets: thread.submit(exchange, sheets).result
        finally:
            child.kill()


def _painted(sheets: Sequence[Sheet]) -> list[bytes]:
    from fem_relu.export.drawing import draw

    return [draw(sheet).png() for sheet in sheets]


if __name__ == "__main__":
    gc.disable()
    # Matplotlib goes on without its 3D axes, which are a tenth of its import.
    sys.modules["mpl_toolkits.mplot3d"] = None  # type: ignore[assignment]
    from fem_relu.export.drawing import draw  # noqa: F401

    pickle.dump(_painted(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    sys.stdout.flush()
