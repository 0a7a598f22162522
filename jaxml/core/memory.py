"""A quick refusal for work that cannot fit in memory."""

import functools
from pathlib import Path

import jax
import psutil

_CGROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_ALWAYS_FITS = 2**26


class TooLarge(MemoryError, ValueError):
    """The work would need more memory than this process may have."""


def require_room(size: float, what: str, remedy: str, on_device: bool = False) -> None:
    """Refuse `size` bytes for `what`."""
    if size > _ALWAYS_FITS and size > (room := device_memory() if on_device else host_memory()):
        raise TooLarge(
            f"{what} would need {gigabytes(size)}, and {gigabytes(room)} are left: {remedy}"
        )


def host_memory() -> float:
    """What this process can yet take: of the machine, its container, and its own limits."""
    process = psutil.Process()
    used = process.memory_info()
    own = used.rss - getattr(used, "shared", 0)
    limits = [(size, own) for size in (psutil.virtual_memory().total, *_container_limits())]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append((process.rlimit(psutil.RLIMIT_AS)[0], used.vms))
        limits.append((process.rlimit(psutil.RLIMIT_DATA)[0], getattr(used, "data", own)))
    return min(limit - taken for limit, taken in limits if limit > 0)


def device_memory() -> float:
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit") or host_memory()


@functools.cache
def _container_limits() -> list[int]:
    texts = [Path(file).read_text().strip() for file in _CGROUP_LIMITS if Path(file).exists()]
    return [int(text) for text in texts if text.isdigit()]


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
