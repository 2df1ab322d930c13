"""Division of rows into ranges that suit their cost, and their results in order."""

import collections
import dataclasses
import math
import queue
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from abi_fast.execution.parcels import Job, Outcome
from abi_fast.execution.pools import Pool, pool_for
from abi_fast.pacing import CALL_SECONDS

TASK_SECONDS = 0.5
SHORTEST_TASK_SECONDS = 0.03
TASKS_A_SECOND = 100
"""What a scheduler bears with ease. On many workers, tasks grow longer to keep below it."""
RUNNING_PER_WORKER = 2
HELD_PER_WORKER = 8
"""Results that wait for an earlier one count too, so that one slow row cannot fill the memory."""
GROWTH = 16


@dataclasses.dataclass(frozen=True)
class Work:
    """``job(*arguments(start, stop))`` over ``spans``, which have about ``total`` rows in all.

    A span is cut at multiples of ``unit`` from its start, into ranges of up to ``largest()`` rows.
    The cuts depend on the clock, so the caller's result must not depend on them. ``job`` travels
    to each worker; the rest is used here, and as late as possible.
    """

    job: Job
    arguments: Callable[[int, int], tuple[Any, ...]]
    spans: Iterable[range]
    total: int
    unit: int
    largest: Callable[[], int]


@dataclasses.dataclass
class _Task:
    start: int
    stop: int
    future: Any
    outcome: Outcome | None = None


class Workers:
    """Where one simulator runs, and what its rows have cost lately. A pickled copy runs locally.

    >>> work = Work(pow, lambda start, stop: (stop, 2), [range(3)], 3, 1, lambda: 1)
    >>> list(Workers().run(work))
    [(0, 1, 1), (1, 2, 4), (2, 3, 9)]
    """

    def __init__(self, executor: Any = None, workers: int | None = None) -> None:
        self._pool = pool_for(executor, workers)
        self._rows = self._seconds = 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, ()

    @property
    def is_local(self) -> bool:
        return self._pool is None

    def run(self, work: Work) -> Iterator[tuple[int, int, Any]]:
        """Each range's ``(start, stop, result)`` in order, as far as the first that raises."""
        return self._run_here(work) if self._pool is None else self._run_on(self._pool, work)

    def _run_here(self, work: Work) -> Iterator[tuple[int, int, Any]]:
        for start, stop in self._ranges(work, lambda left: self._rows_in(CALL_SECONDS)):
            began = time.perf_counter()
            result = work.job(*work.arguments(start, stop))
            self._record(stop - start, time.perf_counter() - began)
            yield start, stop, result

    def _run_on(self, pool: Pool, work: Work) -> Iterator[tuple[int, int, Any]]:
        count, counted_at = pool.size(), time.monotonic()
        ranges = self._ranges(work, lambda left: self._task_rows(left, work.total, count))
        tasks: collections.deque[_Task] = collections.deque()
        running: dict[int, _Task] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        has_failed = False
        with pool.holding(work.job) as held:
            try:
                while True:
                    if time.monotonic() > counted_at + 1:  # A cluster grows and shrinks.
                        count, counted_at = pool.size(), time.monotonic()
                    room = min(
                        RUNNING_PER_WORKER * count - len(running),
                        HELD_PER_WORKER * count - len(tasks),
                    )
                    if room > 0 and not has_failed and (bounds := next(ranges, None)):
                        future = pool.submit(held, *work.arguments(*bounds))
                        tasks.append(_Task(*bounds, future))
                        running[id(future)] = tasks[-1]
                        future.add_done_callback(finished.put)
                    elif not tasks:
                        return
                    elif (outcome := tasks[0].outcome) is not None:
                        if outcome.error is not None:
                            raise outcome.error from outcome.cause
                        task = tasks.popleft()
                        yield task.start, task.stop, outcome.result
                    else:
                        has_failed |= self._collect(finished, running)
            finally:
                for task in running.values():
                    task.future.cancel()

    def _collect(self, finished: queue.SimpleQueue[Any], running: dict[int, _Task]) -> bool:
        """Wait a while for a task to end, and say whether it failed."""
        try:
            task = running.pop(id(finished.get(timeout=1)))
        except queue.Empty:
            return False
        try:
            task.outcome = task.future.result()
        except Exception as error:
            error.add_note(f"The task held rows {task.start:,} to {task.stop - 1:,}.")
            task.outcome = Outcome(error=error, cause=error.__cause__)
        task.future = None  # Dask keeps a result on its worker while the future lives.
        if task.outcome.error is None:
            self._record(task.stop - task.start, task.outcome.seconds)
        return task.outcome.error is not None

    @staticmethod
    def _ranges(work: Work, size: Callable[[int], float]) -> Iterator[tuple[int, int]]:
        left = work.total
        for span in work.spans:
            start = span.start
            while start < span.stop:
                units = max(int(min(size(left), work.largest())) // work.unit, 1)
                stop = min(start + units * work.unit, span.stop)
                yield start, stop
                left, start = left - (stop - start), stop

    def _record(self, rows: int, seconds: float) -> None:
        # Halving soon forgets a first call's compilation, and still evens out single rows.
        self._rows, self._seconds = self._rows / 2 + rows, self._seconds / 2 + seconds

    def _rows_in(self, seconds: float) -> float:
        return self._rows * min(seconds / max(self._seconds, 1e-9), GROWTH)

    def _task_rows(self, left: int, total: int, workers: int) -> float:
        """Tasks shorten towards the end, so that the workers finish together."""
        stretch = max(workers / TASKS_A_SECOND / TASK_SECONDS, 1)
        shortest = min(self._rows_in(SHORTEST_TASK_SECONDS * stretch), math.ceil(total / workers))
        share = left / (2 * RUNNING_PER_WORKER * workers)
        return min(self._rows_in(TASK_SECONDS * stretch), max(share, shortest))
