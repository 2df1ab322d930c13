"""How far each column may lie from the simulations before an answer would be a guess."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import beside

TAIL_ROWS = 50
REFUSED_SHARE = 1e-6
"""Of the model's own data sets, by the fitted tails. It leaves room for their error."""
HARD_EDGE_ROWS = 500


@dataclasses.dataclass(frozen=True)
class DataRange:
    """Each column's least and greatest simulated value, and the limits of what is answered."""

    least: NDArray[np.float64]
    greatest: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]

    @classmethod
    def fit(cls, blocks: Iterable[NDArray[Any]], centre: NDArray[np.float64], rows: int) -> Self:
        """From all ``rows`` of a table, given in blocks. NaN is a missing value."""
        # The largest values of each column, and then those of its negative.
        extremes = np.full((2 * len(centre), HARD_EDGE_ROWS), -np.inf)
        for block in blocks:
            candidates = np.hstack([extremes, np.fmax(np.vstack([block.T, -block.T]), -np.inf)])
            extremes = np.partition(candidates, -HARD_EDGE_ROWS)[:, -HARD_EDGE_ROWS:]
        extremes = np.sort(extremes)[:, ::-1]
        centres = np.concatenate([centre, -centre])
        edges = np.maximum(extremes[:, 0], centres)
        share = REFUSED_SHARE / len(centres)
        limits = np.array(
            [_limit(*pair, share * rows) for pair in zip(extremes, centres, strict=True)]
        )
        columns = len(centre)
        return cls(-edges[columns:], edges[:columns], -limits[columns:], limits[:columns])

    def outside(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Which entries are far beyond anything simulated."""
        return (values < beside(values, self.low)) | (values > beside(values, self.high))


def _limit(largest: NDArray[np.float64], centre: float, expected_beyond: float) -> float:
    """The value that ``expected_beyond`` rows of the table would pass, if its tail is a power law.

    The exponent is Hill's (1975). A lighter tail gets a generous limit, as it should.
    """
    distances = largest[largest > centre] - centre
    if not len(distances) or largest[-1] == largest[0]:
        # A hard edge, which an observation may have been rounded past as a float32.
        edge = max(largest[0], centre)
        return edge if edge.is_integer() else edge + 1e-7 * abs(edge)
    tail = distances[: min(TAIL_ROWS, len(distances) // 3 + 1)]
    exponent = np.log(tail / tail[-1]).mean()
    fitted = tail[-1] * np.exp(min(exponent * np.log(len(tail) / expected_beyond), 100))
    # Few values, or tied ones, say little of the tail.
    uncertain = len(np.unique(distances)) < 10
    return centre + max(fitted, tail[0] * (4 if uncertain else 1.5))
