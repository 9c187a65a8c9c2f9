"""The set of files that solving a problem leaves in a folder."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from fem_relu.errors import InputError
from fem_relu.export.dataset import Dataset, Sampling
from fem_relu.export.files import drafts_in, prepare_folder, write_bytes
from fem_relu.export.formats import (
    SUFFIXES,
    grid_suffix,
    with_companions,
    write,
    write_dataset,
    write_history,
)
from fem_relu.export.inputs import is_input
from fem_relu.export.lattice import sliced
from fem_relu.export.painter import Painter
from fem_relu.export.pictures import history_sheet, result_sheet
from fem_relu.export.series import Series
from fem_relu.export.structured import NOT_RECTILINEAR
from fem_relu.problem.loading import Problem
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.problem.scope import Scope

ENDINGS = (*SUFFIXES, ".h5", ".pvd", "-history.csv", "-history.png")


class Outputs:
    """Checks before the solve what it can, takes frames during it, and writes the rest after."""

    def __init__(
        self, problem: Problem, folder: Path, sampling: Sampling, suffix: str | None = None
    ) -> None:
        self.folder, self.sampling, self.suffix = folder, sampling, suffix
        self.files: list[Path] = []
        if sampling.at or suffix == ".vtr":
            domain = Scope(problem).domain
            sliced(domain, sampling.at, most=3)
            if suffix == ".vtr" and not domain.map.is_identity:
                raise InputError(f"format: {NOT_RECTILINEAR}")
        prepare_folder(folder)

    @contextmanager
    def recording(self, watcher: Observer) -> Iterator[Observer]:
        """The observer for the solve. Frames that `write` has not published are dropped."""
        with drafts_in(self.folder) as drafts:
            suffix = None if self.suffix == ".xdmf" else self.suffix
            self._series = Series(drafts / "frames", self.sampling, suffix, watcher)
            yield self._series

    def write(self, result: Result, paint: Painter) -> None:
        """The solution goes first, since all the others but the frames can be made from it."""
        stem, series = self._free_stem(result), self._series

        def put(ending: str, writer: Callable[[Path], None]) -> None:
            path = self.folder / f"{stem}{ending}"
            series.progress(f"writing {path.name}")
            writer(path)
            self.files += with_companions(path)

        put(".npz", partial(write, result))
        if series.frames:
            put(".pvd", series.publish)
        sheets = {".png": result_sheet(result, at=self.sampling.at)}
        if len(result.history) > 1:
            put("-history.csv", partial(write_history, result))
            sheets["-history.png"] = history_sheet(result)
        pictures = paint(list(sheets.values()))
        dataset = Dataset.of(result, self.sampling)
        put(self.suffix or grid_suffix(dataset), partial(write_dataset, dataset))
        series.progress("drawing")
        for ending, picture in zip(sheets, pictures(), strict=True):
            put(ending, partial(write_bytes, picture))

    def _free_stem(self, result: Result) -> str:
        """The problem's name, lengthened if a file of that name is one of its inputs."""
        stem = result.problem.name
        while any(is_input(result, self.folder / f"{stem}{ending}") for ending in ENDINGS):
            stem += "-solution"
        return stem
