"""Division of long native work into calls that are short enough to answer Ctrl-C."""

import time
from collections.abc import Iterator

CALL_SECONDS = 0.2
SAVING_SECONDS = 0.25, 60.0


def paced_ranges(total: int, first: int, largest: int, calls: int = 1) -> Iterator[tuple[int, int]]:
    """Consecutive ``(start, stop)`` ranges over ``total``, sized by how long the last one took.

    Every boundary is a multiple of ``first``. The sizes depend on the clock, so the caller's
    result must not depend on them. The caller makes ``calls`` native calls for each range.
    """
    start, size = 0, first
    while start < total:
        stop = min(start + size, total)
        began = time.perf_counter()
        yield start, stop
        growth = min(calls * CALL_SECONDS / max(time.perf_counter() - began, 1e-9), 16)
        size = max(int(min(size * growth, largest)) // first, 1) * first
        start = stop


class SavingClock:
    """When to save: at first often, and then at a twentieth of the time so far, up to a minute."""

    def __init__(self) -> None:
        self._began = self._saved = time.monotonic()

    def is_due(self) -> bool:
        """If so, the wait for the next time begins."""
        now, (shortest, longest) = time.monotonic(), SAVING_SECONDS
        if now - self._saved < min(max((now - self._began) / 20, shortest), longest):
            return False
        self._saved = now
        return True


def row_blocks(rows: int, cost: int) -> list[slice]:
    """For a matrix product of ``cost`` multiplications a row.

    OpenBLAS gives a larger block to threads that spin, and so crawl on a busy machine.
    """
    step = min(max(2**18 // cost, 16), 2_048)
    return [slice(start, start + step) for start in range(0, rows, step)]
