"""Show long work on a terminal, and nothing in a pipe."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from fem_relu.cli.terminal import printable
from fem_relu.problem.observer import Observer

PATIENCE = 0.7
"""Work that ends within so many seconds shows nothing."""
REFRESH = 0.1


class _Display(Observer):
    """Reports only set a value, so they cost nothing; a thread of its own draws the latest."""

    def __init__(self, label: str) -> None:
        self.latest: tuple[str, float | None] = (label, None)
        self.start = monotonic()
        self.finished = threading.Event()

    def progress(self, label: str, fraction: float | None = None) -> None:
        self.latest = (label, fraction)

    def draw(self) -> None:
        if self.finished.wait(PATIENCE):
            return
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        console = Console(stderr=True)
        with Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=False
        ) as live:
            while not self.finished.wait(REFRESH):
                label, fraction = self.latest
                line = Table.grid(padding=(0, 1))
                line.add_row(
                    ProgressBar(None if fraction is None else 1, fraction or 0, width=24),
                    f"{monotonic() - self.start:.0f} s",
                    Text(printable(label), no_wrap=True),
                )
                live.update(line, refresh=True)


@contextmanager
def progress_on_terminal(label: str = "solving") -> Iterator[Observer]:
    """An observer that draws a bar on standard error, and wipes it at the end.

    Print results after the block, not inside it.
    """
    if not sys.stderr.isatty():
        yield Observer()
        return
    display = _Display(label)
    thread = threading.Thread(target=display.draw, daemon=True)
    thread.start()
    try:
        yield display
    finally:
        display.finished.set()
        thread.join()
