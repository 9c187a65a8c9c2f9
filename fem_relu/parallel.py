"""One pool of threads for all array work. NumPy, SciPy and our kernels release the GIL."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_ASKED = os.environ.get("OMP_NUM_THREADS", "")
WORKERS = min(CORES, max(1, int(_ASKED)) if _ASKED.isdecimal() else 16)
PIECE = 2**16

# Until it has freed a block of this size, glibc hands the memory of each array back to the
# system, and faulting it in again costs ten times as much as filling it.
np.empty(31 * 2**20, np.uint8)


class _Thread(threading.local):
    is_sharing = False
    """Whether this thread is one of several at work on a task."""
    limited: Any = None
    """The BLAS libraries that it holds to one thread."""


_thread = _Thread()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(WORKERS, "fem_relu", lambda: setattr(_thread, "is_sharing", True))


@cache
def _blas(with_lapack: bool) -> Any:
    # SciPy brings a second BLAS, so the libraries are looked up again once it is loaded.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its threads spin, and on a busy machine wait for one another."""
    outer, libraries = _thread.limited, _blas("scipy.linalg" in sys.modules)
    if _thread.is_sharing or outer is libraries:
        yield
        return
    _thread.limited = libraries
    try:
        with libraries.limit(limits=1, user_api="blas"):
            yield
    finally:
        _thread.limited = outer


def free_workers() -> int:
    """How many threads the caller may use: only its own, if the others are at work beside it."""
    return 1 if _thread.is_sharing else WORKERS


def in_parallel[Item, Outcome](
    work: Callable[[Item], Outcome], items: Sequence[Item]
) -> Iterator[Outcome]:
    """`map` on all cores, in order, and only a few items ahead so that memory stays bounded."""
    if min(len(items), free_workers()) <= 1:
        yield from map(work, items)
        return
    pending: deque[Future[Outcome]] = deque()
    with serial_blas():
        for item in items:
            pending.append(_pool(os.getpid()).submit(work, item))
            if len(pending) > 2 * WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def for_each[Item, Outcome](
    work: Callable[[Item], Outcome], items: Sequence[Item]
) -> list[Outcome]:
    """The same for many short tasks with small outcomes, which each core takes as it gets free."""
    if (workers := min(len(items), free_workers())) <= 1:
        return list(map(work, items))
    outcomes: list[Any] = [None] * len(items)
    waiting = deque(enumerate(items))

    def drain() -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            try:
                outcomes[index] = work(item)
            except BaseException:
                waiting.clear()
                raise

    with serial_blas():
        others = [_pool(os.getpid()).submit(drain) for _ in range(workers - 1)]
        _thread.is_sharing = True
        try:
            drain()
        finally:
            _thread.is_sharing = False
            waiting.clear()
            started = [future for future in others if not future.cancel()]
            wait(started)
    for future in started:
        future.result()
    return outcomes


def in_pieces[Outcome](work: Callable[..., Outcome], *arrays: Any) -> list[Outcome]:
    """Call `work` on matching pieces of contiguous arrays, each small enough to stay in cache."""
    flat = [array.reshape(-1, copy=False) for array in arrays]
    runs = split(len(flat[0]), len(flat[0]) // PIECE)
    return for_each(lambda run: work(*(array[run] for array in flat)), runs)


def split(length: int, parts: int) -> list[slice]:
    """Cut range(length) into at most `parts` nearly equal runs."""
    parts = max(1, min(parts, length))
    return [slice(*ends) for ends in pairwise(length * i // parts for i in range(parts + 1))]
