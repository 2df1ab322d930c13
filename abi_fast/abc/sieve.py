"""Launches of the kernels that measure rows and keep the near ones (``csrc/math/sieve.h``)."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from abi_fast.abc.metrics import Metric
from abi_fast.backends import Array, Backend, Call

TABLE_TILE = 512


class Criterion(NamedTuple):
    """Keep the rows whose score is at most ``limit``. About ``share`` of them are expected to."""

    metric: Metric
    limit: float
    share: float = 1.0


class Kept(NamedTuple):
    """Rows that passed, in order: a score each, and a record that their source can read."""

    scores: Array
    records: Array

    @classmethod
    def joined(cls, parts: Sequence["Kept"]) -> "Kept":
        """All the rows of several."""
        if len(parts) == 1:
            return parts[0]
        scores, records = zip(*parts, strict=True)
        joined = np.concatenate(records)
        # Exact matches are many, and new zeros cost nothing until they are read.
        is_exact = not any(part.any() for part in scores)
        return cls(np.zeros(len(joined)) if is_exact else np.concatenate(scores), joined)

    def at(self, index: Array) -> "Kept":
        """Some of the rows."""
        return Kept(self.scores[index], self.records[index])


def sift_table(table: Array, criterion: Criterion, backend: Backend) -> tuple[Array, Array]:
    """The scores and the positions of the rows that pass."""
    if table.shape[1] != len(criterion.metric.observed):
        raise ValueError(
            f"the summary gave {table.shape[1]} numbers for a simulation, and "
            f"{len(criterion.metric.observed)} for the observed data"
        )
    if not len(table):
        return np.empty(0), np.empty(0, np.int64)
    table, metric = criterion.metric.for_kernel(table)
    is_narrow = table.dtype == np.float32
    table = backend.asarray(table, table.dtype if is_narrow else np.float64)
    kept = launch_sieve(
        "sift_table",
        criterion._replace(metric=metric),
        backend,
        tasks=backend.tasks_for(len(table), 65_536 // table.shape[1] + 1),
        scratch=4 * TABLE_TILE,
        rows=len(table),
        width=1,
        tile=TABLE_TILE,
        floats=table if is_narrow else None,
        doubles=None if is_narrow else table,
    )
    assert kept is not None
    return kept.scores, kept.records[:, 0].astype(np.int64)


def launch_sieve(
    kernel: str,
    criterion: Criterion,
    backend: Backend,
    *,
    tasks: int,
    scratch: int,
    rows: int,
    width: int,
    **arguments: Any,
) -> Kept | None:
    """What a kernel keeps of ``rows`` rows, or ``None`` if its simulator raised."""
    xp, metric = backend.xp, criterion.metric
    most = rows // tasks + 32
    expected = min(criterion.share, 1) * most
    capacity = min(int(1.25 * expected + 6 * math.sqrt(expected)) + 256, most)
    counts = xp.empty(tasks, np.int64)
    while True:
        scores = xp.empty((tasks, capacity)) if criterion.limit > 0 else None
        records = xp.empty((tasks, capacity, width))
        call = Call(
            kernel,
            tasks,
            scratch,
            rows=rows,
            norm=metric.norm,
            columns=len(metric.observed),
            observed=backend.asarray(metric.observed, np.float64),
            weights=backend.asarray(metric.weights, np.float64),
            limit=criterion.limit,
            width=width,
            capacity=capacity,
            distances=scores,
            records=records,
            counts=counts,
            **arguments,
        )
        backend.launch(call)
        found = backend.to_host(counts).tolist()
        if min(found) < 0:
            return None
        if max(found) <= capacity:
            break
        # More passed than was expected. The same rows come again, now with room for all.
        capacity = max(found)

    def packed(slots: Array) -> Array:
        if backend.name == "cpu":
            return np.concatenate([slots[task, :count] for task, count in enumerate(found)])
        # A GPU has a thousand tasks, whose mostly empty slots are not worth bringing over.
        return backend.to_host(slots[xp.arange(capacity) < counts[:, None]])

    return Kept(np.zeros(sum(found)) if scores is None else packed(scores), packed(records))
