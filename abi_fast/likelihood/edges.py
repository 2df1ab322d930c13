"""Real columns whose limit is a parameter, as a non-decision time limits a response time.

A flow would have to move a cliff in step with that parameter, and would blur it. So such a column
is replaced by the logarithm of its distance from the limit, which is smooth, and exact at the edge.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from abi_fast.backends import Array
from abi_fast.model.columns import Real

LEAST_CROSSING = 0.02
"""The share of rows that must break the limit when given another row's parameters."""
NEAREST_SHARE = 0.1
"""Of the median distance from the limit, within which some row must come."""
PROBED_ROWS = 300


class Edge(NamedTuple):
    """``sign * (column - parameter)`` is positive, and its logarithm has this centre and spread."""

    column: int
    parameter: int
    sign: int
    centre: float
    spread: float

    def holds(self, real: Array, parameters: Array) -> bool:
        """Whether every row keeps to it."""
        return bool((self.sign * (real[:, self.column] - parameters[:, self.parameter]) > 0).all())


def find_edges(real: Array, kinds: Sequence[Real], parameters: Array) -> tuple[Edge, ...]:
    """The closest limit of each column that has one. A column with gaps has none."""
    edges = []
    for column, (values, kind) in enumerate(zip(real.T, kinds, strict=True)):
        found = []
        for sign, far_end in (1, kind.high), (-1, kind.low):
            holds = (sign * (values[:PROBED_ROWS, None] - parameters[:PROBED_ROWS]) > 0).all(axis=0)
            for parameter in np.flatnonzero(holds & np.isinf(far_end)).tolist():
                limits = parameters[:, parameter]
                gaps = sign * (values - limits)
                crossing = (sign * (values - np.roll(limits, len(limits) // 2)) < 0).mean()
                if 0 < gaps.min() < NEAREST_SHARE * np.median(gaps) and crossing > LEAST_CROSSING:
                    logs = np.log(gaps)
                    found.append(
                        Edge(column, parameter, sign, float(logs.mean()), float(logs.std()))
                    )
        edges += sorted(found, key=lambda edge: edge.centre)[:1]
    return tuple(edges)


def beyond_edges(
    edges: Sequence[Edge], features: Array, parameters: Array, xp: Any = np
) -> tuple[Array, Array]:
    """Float32 features with each edge's column replaced, and the log-derivative of that.

    ``features`` and ``parameters`` broadcast, but for their last axes. Past an edge the
    log-derivative is minus infinity.
    """
    shape = np.broadcast_shapes(features.shape[:-1], parameters.shape[:-1])
    replaced = xp.empty((*shape, features.shape[-1]), np.float32)
    replaced[:] = features.clip(-1e30, 1e30)
    change = xp.zeros(shape, np.float32)
    for column, parameter, sign, centre, spread in edges:
        gaps = (features[..., column] - parameters[..., parameter]) * (sign * np.exp(-centre))
        logs = xp.log(gaps.clip(1e-30, 1e30).astype(np.float32))
        replaced[..., column] = logs / np.float32(spread)
        change -= xp.where(gaps > 0, logs + np.float32(centre + np.log(spread)), np.float32("inf"))
    return replaced, change
