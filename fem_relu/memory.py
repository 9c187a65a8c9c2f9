"""Refuse work that cannot fit, before anything is allocated."""

from pathlib import Path

from fem_relu.errors import TooLargeError

ALWAYS_FITS = 2**26
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> float:
    """Bytes that this process may still take, under the machine's, container's and shell's caps."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        room.append(int(limit) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(cap - used.vms)
    return float(min(room))


def require_memory(size: float, purpose: str) -> None:
    """Raise `TooLargeError` unless `size` more bytes are free for `purpose`."""
    if size > ALWAYS_FITS and size > (free := available_memory()):
        raise TooLargeError(
            f"grid: {purpose} would need about {size / 1e9:.3g} GB of memory, and "
            f"{free / 1e9:.3g} GB is free; use fewer cells or a lower degree"
        )
