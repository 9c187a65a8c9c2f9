"""One pool of threads for all array work. NumPy, SciPy and our kernels release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

THREAD_PREFIX = "fem_relu"
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
WORKERS = min(CORES, 16)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Keyed by process, because a forked child inherits the pool but not its threads.
    return ThreadPoolExecutor(WORKERS, THREAD_PREFIX)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its idle threads spin, and would take the cores from ours."""
    with _blas().limit(limits=1, user_api="blas"):
        yield


def in_parallel(work: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """`map` on all cores, in order, and only a few items ahead so that memory stays bounded."""
    if min(len(items), WORKERS) <= 1 or threading.current_thread().name.startswith(THREAD_PREFIX):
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


def for_each(work: Callable[[Item], object], items: Sequence[Item]) -> None:
    """Run `work` on all cores for its effect."""
    deque(in_parallel(work, items), maxlen=0)


def split(length: int, parts: int) -> list[slice]:
    """Cut range(length) into at most `parts` nearly equal runs."""
    parts = max(1, min(parts, length))
    return [slice(*ends) for ends in pairwise(length * i // parts for i in range(parts + 1))]
