"""The simulations of sequential ABC: run here or on workers, or read from a checkpoint.

Everything else in a run is cheap and follows from the seed. So a checkpoint is only the rows that
were kept, and a resumed run does the rest again.
"""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from abi_fast.abc.features import Features
from abi_fast.abc.population import Region
from abi_fast.abc.sources import Simulation
from abi_fast.backends import Array, Backend, cpu_backend
from abi_fast.checkpoints import Checkpoint
from abi_fast.execution.workers import Work, Workers
from abi_fast.model.datasets import Datasets
from abi_fast.model.fingerprint import CHECKED_ROWS, are_alike


class Proposed(NamedTuple):
    """Points for the rows from ``start``. Those that are ``sampled`` come back, admitted or not."""

    start: int
    free: Array
    parameters: Array
    ties: Array
    sampled: Array

    @property
    def stop(self) -> int:
        return self.start + len(self.free)


class Found(NamedTuple):
    """Some rows, in order. The score of one that was only sampled is NaN."""

    rows: Array
    scores: Array
    features: Array
    parameters: Array

    @classmethod
    def joined(cls, parts: Sequence["Found"]) -> "Found":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def between(self, start: int, stop: int) -> "Found":
        rows = slice(*self.rows.searchsorted([start, stop]))
        return Found(*(field[rows] for field in self))


@dataclasses.dataclass(frozen=True)
class _Job:
    """Without a ``backend`` it takes the CPU of the machine that it runs on."""

    simulation: Simulation
    like: Datasets
    features: Features
    region: Region | None
    backend: Backend | None

    def __call__(self, start: int, parameters: Array, ties: Array, sampled: Array) -> Found:
        backend = self.backend or cpu_backend()
        table = self.features(self.simulation.at(parameters, start, self.like), backend)
        scores, wanted = np.full(len(table), np.nan), sampled.copy()
        if self.region is not None:
            found, rows = self.region.on(backend).admitted(table, ties)
            scores[rows], wanted[rows] = found, True
        rows = np.flatnonzero(wanted)
        return Found(start + rows, scores[rows], table.take(rows, axis=0), parameters[rows])


class Rounds:
    """``values`` is the digest from ``identity_of``, for the ``checkpoint``."""

    def __init__(
        self,
        simulation: Simulation,
        like: Datasets,
        features: Features,
        backend: Backend,
        bar: Any,
        checkpoint: Checkpoint | None,
        values: str,
    ) -> None:
        self._workers = simulation.model.workers or Workers()
        local = simulation._replace(model=simulation.model.alone)
        self._job = _Job(local, like, features, None, backend if self._workers.is_local else None)
        self._unit, self._bar, self._checkpoint = local.model.simulator.batch_size, bar, checkpoint
        size, none = local.model.prior.size, np.empty(0)
        self._saved = Found(
            none.astype(np.int64), none, np.empty((0, features.width)), np.empty((0, size))
        )
        self._resumed = 0
        self._is_in_doubt = False
        if checkpoint is not None:
            self._is_in_doubt = checkpoint.record.setdefault("values", values) != values
            if checkpoint.arrays:
                self._saved, self._resumed = Found(**checkpoint.arrays), checkpoint.record["done"]
        self._kept, self._done = [self._saved], self._resumed

    def run(
        self, blocks: Iterable[Proposed], total: int, region: Region | None
    ) -> Iterator[tuple[Proposed, Found]]:
        """Each block with what ``region`` admits of it. Workers run ahead, into the next blocks."""
        waiting: collections.deque[tuple[Proposed, list[Found]]] = collections.deque()

        def spans() -> Iterator[range]:
            for block in blocks:
                waiting.append((block, [self._from_checkpoint(block)]))
                yield range(max(block.start, self._resumed), block.stop)

        def arguments(start: int, stop: int) -> tuple[Any, ...]:
            return _rows_of(waiting[-1][0], start, stop)

        placed = region and region.on(self._job.backend)
        job = dataclasses.replace(self._job, region=placed)
        work = Work(job, arguments, spans(), total, self._unit, lambda: total)
        try:
            for start, stop, found in self._workers.run(work):
                while waiting[0][0].stop < stop:
                    yield waiting[0][0], Found.joined(waiting.popleft()[1])
                waiting[0][1].append(found)
                self._bar.update(stop - start)
                if self._checkpoint is not None:
                    self._kept, self._done = [*self._kept, found], stop
                    if self._checkpoint.clock.is_due():
                        self.save()
        except (Exception, KeyboardInterrupt):
            self.save()
            raise
        for block, parts in waiting:
            yield block, Found.joined(parts)

    def save(self) -> None:
        """Write the checkpoint, if there is one and it lacks some rows."""
        if self._checkpoint is not None and self._done > self._checkpoint.record.get("done", 0):
            self._kept = [Found.joined(self._kept)]
            self._checkpoint.arrays = self._kept[0]._asdict()
            self._checkpoint.record["done"] = self._done
            self._checkpoint.save()

    def _from_checkpoint(self, block: Proposed) -> Found:
        found, stop = self._saved.between(block.start, block.stop), min(block.stop, self._resumed)
        if self._checkpoint is None or stop <= block.start:
            return found
        rows = found.rows - block.start
        is_same = are_alike(found.parameters, block.parameters[rows])
        if is_same and self._is_in_doubt:  # All of the first block's rows were sampled.
            self._is_in_doubt = False
            count = min(CHECKED_ROWS + -CHECKED_ROWS % self._unit, stop)
            work = Work(
                self._job,
                lambda *bounds: _rows_of(block, *bounds),
                [range(count)],
                count,
                self._unit,
                lambda: count,
            )
            again = Found.joined([part for _, _, part in self._workers.run(work)])
            is_same = are_alike(found.features[:count], again.features)
        if not is_same:
            raise self._checkpoint.refusal("this run does not give the simulations that it holds")
        self._bar.update(stop - block.start)
        return found


def _rows_of(block: Proposed, start: int, stop: int) -> tuple[Any, ...]:
    rows = slice(start - block.start, stop - block.start)
    return start, block.parameters[rows], block.ties[rows], block.sampled[rows]
