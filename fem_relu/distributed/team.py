"""The ranks of a run, and how they learn that one of them has failed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mpi4py import MPI

from fem_relu.errors import InputError, SolveError

GRACE_SECONDS = 10.0
"""How long a rank that has failed waits for the others to hear of it."""
TURN_SECONDS = 0.1
"""Each rank waits this much longer than the one before, so that only the lowest speaks."""


class StrandedError(Exception):
    """This rank met `error`, and could not reach the others. It must say so, and abort."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Team:
    """Every exchange starts with a roll call, which a rank that has failed answers too.

    So wherever it stopped, the others do not wait for it, and all raise the same error.
    """

    def __init__(self) -> None:
        self.world = MPI.COMM_WORLD
        self.rank, self.size = self.world.rank, self.world.size
        self.on_machine = self.world.Split_type(MPI.COMM_TYPE_SHARED).size
        """How many ranks share this one's memory."""
        self._roll = self.world.Dup()
        self._shared: Exception | None = None

    def check(self, error: Exception | None = None) -> None:
        """The roll call. It raises the error of the lowest rank that has one."""
        lowest = np.array(self.size if error is None else self.rank)
        request = self._roll.Iallreduce(MPI.IN_PLACE, lowest, MPI.MIN)
        if error is None:
            request.Wait()
        else:
            deadline = time.monotonic() + GRACE_SECONDS + TURN_SECONDS * self.rank
            while not request.Test():
                if time.monotonic() > deadline:
                    raise StrandedError(error)
                time.sleep(1e-3)
        if lowest < self.size:
            self._shared = self._roll.bcast(error, int(lowest))
            raise self._shared

    @contextmanager
    def together(self) -> Iterator[None]:
        """End the work on every rank in the same way: well, or with one error."""
        try:
            yield
            self.check()
        except Exception as error:
            if error is self._shared:
                raise
            self.check(self._portable(error))

    def _portable(self, error: Exception) -> Exception:
        if isinstance(error, InputError):
            return InputError(str(error))
        if isinstance(error, SolveError | OSError):
            return SolveError(str(error))
        if isinstance(error, MemoryError):
            return SolveError(
                f"rank {self.rank} is out of memory; use more machines or fewer cells"
            )
        return SolveError(f"rank {self.rank} failed with {type(error).__name__}: {error}")

    def gather(self, value: Any) -> list[Any]:
        """Each rank's value, in order. Sums of these round alike on every rank."""
        self.check()
        return self.world.allgather(value)

    def sum(self, value: Any) -> Any:
        return np.sum(self.gather(value), axis=0).tolist()

    def max(self, value: float) -> float:
        return float(np.max(self.gather(value)))

    def any(self, found: Any) -> bool:
        return any(self.gather(bool(found)))

    def union(self, positions: Any) -> Any:
        return np.unique(np.concatenate(self.gather(positions)))
