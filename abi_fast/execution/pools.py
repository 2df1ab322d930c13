"""The kinds of executor, behind one interface."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from abi_fast import _native
from abi_fast.backends import set_threads
from abi_fast.checks import whole_number
from abi_fast.execution.parcels import Job, packed, simulate_range

IDLE_SECONDS = 30
LARGEST_INLINE_JOB = 2**16


class Pool:
    """A user's ``concurrent.futures.Executor``, which is left running."""

    def __init__(self, executor: Any) -> None:
        self.executor = executor

    def size(self) -> int:
        """How many tasks run at once. The interface does not say, so these are the usual names."""
        sizes = (getattr(self.executor, name, None) for name in ("_max_workers", "num_workers"))
        return next(filter(None, sizes), os.cpu_count() or 1)

    @contextlib.contextmanager
    def holding(self, job: Job) -> Iterator[Any]:
        """The job as ``submit`` takes it, for the length of one run."""
        yield job if isinstance(self.executor, ThreadPoolExecutor) else packed(job)

    def submit(self, held: Any, *arguments: Any) -> Any:
        """A future of the ``Outcome``."""
        return self.executor.submit(simulate_range, held, *arguments)


class DaskPool(Pool):
    """A Dask ``Client``. Its scheduler runs again whatever a lost worker held."""

    def size(self) -> int:
        return max(sum(self.executor.nthreads().values()), 1)

    @contextlib.contextmanager
    def holding(self, job: Job) -> Iterator[Any]:
        parcel = packed(job)
        # As a task it goes once to each worker. Scattered, it would be lost with them.
        is_large = len(parcel) > LARGEST_INLINE_JOB
        yield self.executor.submit(bytes, parcel, pure=False) if is_large else parcel

    def submit(self, held: Any, *arguments: Any) -> Any:
        return self.executor.submit(simulate_range, held, *arguments, pure=False)


class ProcessPool(Pool):
    """Local processes of our own. They end with this object, or when they have long been idle."""

    def __init__(self, count: int) -> None:
        super().__init__(None)
        self._count, self._runs, self._lock = count, 0, threading.Lock()

    def size(self) -> int:
        return self._count

    @contextlib.contextmanager
    def holding(self, job: Job) -> Iterator[Any]:
        import loky

        parcel, threads = packed(job), max(_native.thread_count() // self._count, 1)
        with self._lock:
            self._runs += 1
            self.executor = self.executor or loky.ProcessPoolExecutor(
                self._count, timeout=IDLE_SECONDS, initializer=set_threads, initargs=(threads,)
            )
        is_finished = False
        try:
            yield parcel
            is_finished = True
        finally:
            with self._lock:
                self._runs -= 1
                if not is_finished and not self._runs:
                    # A simulation that nobody waits for may have hours to go.
                    self.executor.shutdown(kill_workers=True)
                    self.executor = None


def pool_for(executor: Any, workers: int | None) -> Pool | None:
    """From the arguments of a public call. ``None`` is this process."""
    if executor is not None and workers is not None:
        raise ValueError("give executor= or workers=, not both")
    if workers is not None:
        return ProcessPool(whole_number("workers", workers, high=1024))
    if executor is None:
        return None
    if isinstance(executor, Executor):
        return Pool(executor)
    if isinstance(executor, getattr(sys.modules.get("distributed"), "Client", ())):
        return DaskPool(executor)
    raise ValueError(
        f"executor must be a concurrent.futures.Executor or a Dask Client, not {executor!r:.80}. "
        "For local processes, give their number as workers="
    )
