"""Stream the frames of a problem in time to a ParaView collection (.pvd)."""

import os
import re
import shutil
from pathlib import Path

from fem_relu.export.dataset import Dataset, Sampling
from fem_relu.export.files import named_on_failure, written_whole
from fem_relu.export.formats import GRID_WRITERS, grid_suffix
from fem_relu.export.text import xml_text
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result

FRAME_NAME = re.compile(r"\d{6}\.vt[urs]")
SERIES_WEIGHT = 16
"""A frame counts as this many grids in the choice of a format, since there will be many."""


class Series(Observer):
    """Writes each frame into the folder `drafts` as it comes, and keeps only its time.

    `publish` then moves them all into place, so a run that fails leaves an earlier series whole.
    """

    def __init__(
        self,
        drafts: Path,
        sampling: Sampling | None = None,
        suffix: str | None = None,
        watcher: Observer | None = None,
    ) -> None:
        self.drafts, self.sampling, self.suffix = drafts, sampling, suffix
        self.watcher = watcher or Observer()
        self.frames: list[tuple[float, str]] = []

    def progress(self, label: str, fraction: float | None = None) -> None:
        self.watcher.progress(label, fraction)

    def frame(self, result: Result) -> None:
        time = float(result.time or 0)
        if self.frames and time <= self.frames[-1][0]:
            # The solver has started again, on a better grid or with smaller steps.
            shutil.rmtree(self.drafts)
            self.frames.clear()
        dataset = Dataset.of(result, self.sampling)
        suffix = self.suffix or grid_suffix(dataset, SERIES_WEIGHT)
        name = f"{len(self.frames):06}{suffix}"
        with named_on_failure(f"the frame at t = {time:g}"):
            self.drafts.mkdir(exist_ok=True)
            GRID_WRITERS[suffix](dataset, self.drafts / name)
        self.frames.append((time, name))

    def publish(self, target: Path) -> None:
        """Write the collection `target`, with its frames in a folder beside it."""
        folder = target.with_name(f"{target.stem}-frames")
        lines = ['<?xml version="1.0"?>', '<VTKFile type="Collection" version="1.0"><Collection>']
        for time, name in self.frames:
            lines.append(f'<DataSet timestep="{time!r}" file="{xml_text(folder.name)}/{name}"/>')
        with written_whole(target) as draft:
            draft.write_text("\n".join([*lines, "</Collection></VTKFile>\n"]))
            folder.mkdir(exist_ok=True)
            # No collection may name a mixture of old and new frames, even for a moment.
            target.unlink(missing_ok=True)
            for old in folder.iterdir():
                if FRAME_NAME.fullmatch(old.name):
                    old.unlink()
            for _, name in self.frames:
                os.replace(self.drafts / name, folder / name)
