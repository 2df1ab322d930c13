"""The processors and memory that a container or a job scheduler allows this process."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:  # Each version of cgroups lacks the other's files, and macOS has none.
        return []


def _groups(root: Path, controller: str) -> Iterator[Path]:
    """The process's cgroup and those above it, since the limit of each one binds."""
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, own = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            path = Path(own.lstrip("/"))
            for group in (path, *path.parents):
                yield root / "sys/fs/cgroup" / controllers / group


def _positive_numbers(*paths: Path) -> list[int]:
    words = [word for path in paths for line in _lines(path) for word in line.split()]
    return [int(word) for word in words if word.isdecimal()]


def processor_quota(root: Path = Path("/")) -> float:
    """How many processors' time the cgroups allow, rounded up. It is infinite without a limit."""
    pairs = [
        _positive_numbers(
            group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"
        )
        for group in _groups(root, "cpu")
    ]
    return min((math.ceil(pair[0] / pair[1]) for pair in pairs if len(pair) == 2), default=math.inf)


@functools.cache
def memory_bytes(root: Path = Path("/")) -> int:
    """The machine's memory, or the cgroups' limit if that is less."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for group in _groups(root, "memory"):
        limits += _positive_numbers(group / "memory.max", group / "memory.limit_in_bytes")
    return min(limits)
