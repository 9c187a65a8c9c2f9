"""The report over time, which costs nothing unless it is read or its states grow too large."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from math import nan

from fem_relu.errors import InputError
from fem_relu.problem.result import Result
from fem_relu.problem.setup import Setup

WAITING_BYTES = 2**26


class History(Mapping[str, list[float]]):
    """The column "t", and one for each report quantity. One that has no value at a time is NaN."""

    def __init__(self, setup: Setup, bytes_each: int) -> None:
        self._columns: dict[str, list[float]] = {"t": []}
        self._columns |= {request.name: [] for request in setup.report}
        self._waiting: list[Callable[[], Result]] = []
        self._room = WAITING_BYTES // bytes_each

    def add(self, time: float, result: Callable[[], Result]) -> None:
        self._columns["t"].append(time)
        if len(self._columns) > 1:
            self._waiting.append(result)
            if len(self._waiting) > self._room:
                self.measure()

    def measure(self) -> None:
        while self._waiting:
            result = self._waiting.pop(0)()
            for request in result.setup.report:
                value = nan
                with suppress(InputError):
                    value = result.measure(request)
                self._columns[request.name].append(value)

    def __getitem__(self, name: str) -> list[float]:
        self.measure()
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(dict(self))
