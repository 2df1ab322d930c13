"""The map from parameters to unbounded numbers: the one owner of supports and their Jacobians.

``csrc/math/transforms.h`` has the formulas.
"""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array, Call, beside, home_of
from abi_fast.model.supports import SIMPLEX_TOLERANCE, Interval, Simplex, Support

# The codes of shapes. A line is neither above a limit nor below one, and a segment is both.
_ABOVE, _BELOW, _SHARES = 1, 2, 4
VALUES_A_TASK = 2_048
LIMIT_DEVIATE = 3.7
"""One standard normal number in 10,000 is beyond this."""
LIMIT_LOG_RATIO = 7.0


def _piece(support: Support) -> tuple[float, ...]:
    if isinstance(support, Simplex):
        sums = 1 - SIMPLEX_TOLERANCE, 1 + SIMPLEX_TOLERANCE
        return _SHARES, support.size, *sums, sys.float_info.min, sums[1], 0
    if not isinstance(support, Interval):
        raise ValueError(f"{support} is discrete, and has no continuous scale")
    low, high = support.low, support.high
    shape = _ABOVE * math.isfinite(low) + _BELOW * math.isfinite(high)
    return shape, 1, low, high, *support.interior(), math.log(high - low) if low < high else 0


class Transform:
    """A map of the last axis in float64: off ``supports``, and then by a table of ``scales``.

    Either may be ``None``. It takes ``columns`` values to ``size`` numbers, in one pass.
    """

    def __init__(self, supports: Sequence[Support] | None, scales: NDArray[Any] | None) -> None:
        self._pieces, self._scales = None, scales
        if supports is not None:
            self._pieces = np.array(
                [(*_piece(one), -math.inf, math.inf) for one in supports], np.float64
            )
            self.columns = sum(support.size for support in supports)
            self.size = self.columns - sum(isinstance(support, Simplex) for support in supports)
        elif scales is not None:
            self.columns = self.size = len(scales)
        if scales is not None and len(scales) != self.size:
            raise ValueError(f"{len(scales)} scales do not fit {self.size} free columns")
        if self._pieces is not None and scales is not None:
            _draw_in_limits(self._pieces, Transform(None, scales))

    def forward(self, values: Array) -> Array:
        return self._run("transform_forward", values, self.columns, self.size, False)[0]

    def forward_with_log_derivative(self, values: Array) -> tuple[Array, Array]:
        """The second is minus infinity outside the supports, so that it makes a density zero."""
        return self._run("transform_forward", values, self.columns, self.size, True)

    def inverse(self, mapped: Array) -> Array:
        return self._run("transform_inverse", mapped, self.size, self.columns, False)[0]

    def _run(
        self, kernel: str, table: Array, read: int, written: int, differentiate: bool
    ) -> tuple[Array, Array]:
        backend = home_of(table)
        table = backend.asarray(table, np.float64)
        if table.shape[-1] != read:
            raise ValueError(f"expected {read} columns, not {table.shape[-1]}")
        shape = table.shape[:-1]
        rows, mapped = math.prod(shape), backend.xp.empty((*shape, written))
        change = backend.xp.empty(shape) if differentiate else None
        call = Call(
            kernel,
            backend.tasks_for(rows, VALUES_A_TASK // (read + 1) + 1),
            pieces=None if self._pieces is None else beside(table, self._pieces),
            scales=None if self._scales is None else beside(table, self._scales),
            columns=self.columns,
            size=self.size,
            rows=rows,
            given=table,
            mapped=mapped,
            log_derivatives=change,
        )
        backend.launch(call)
        return mapped, change


def _draw_in_limits(pieces: NDArray[np.float64], scaling: Transform) -> None:
    """Let a value on a limit stand for one near it, at the edge of what the scaling was fitted to.

    Its own image is so far out that a network's density there would be a wild guess, and the ends
    of a user's grid fall on the limits.
    """
    marks = np.outer([-LIMIT_DEVIATE, 0, LIMIT_DEVIATE], np.ones(scaling.size))
    low, centre, high = scaling.inverse(marks)
    column = 0
    for piece in pieces:
        if piece[0] == _ABOVE + _BELOW:
            piece[-2:] = min(low[column], -LIMIT_DEVIATE), max(high[column], LIMIT_DEVIATE)
        elif piece[0] in (_ABOVE, _BELOW):
            piece[-2] = min(low[column], centre[column] - LIMIT_LOG_RATIO)
        column += int(piece[1]) - (piece[0] == _SHARES)


class Unbounding(Transform):
    """A one-to-one map from continuous supports onto ``size`` free columns, on the last axis.

    ``inverse`` lands strictly inside the supports, and ``forward`` takes their limits too.

    >>> Unbounding([Interval(0, 1), Interval(0, math.inf)]).inverse(np.zeros(2))
    array([0.5, 1. ])
    """

    def __init__(self, supports: Sequence[Support]) -> None:
        super().__init__(supports, None)
        self.supports = tuple(supports)

    @property
    def logarithms(self) -> NDArray[np.bool_]:
        """Which free columns are the logarithm of a distance from a limit."""
        assert self._pieces is not None
        shapes, sizes = self._pieces[:, :2].T.astype(int)
        return np.repeat(np.isin(shapes, [_ABOVE, _BELOW]), sizes - (shapes == _SHARES))

    def contains(self, values: Array) -> Array:
        """Which rows of an ``(n, columns)`` table are in the supports."""
        return self.forward_with_log_derivative(values)[1] > -np.inf

    def log_derivative(self, free: Array) -> Array:
        """The log-determinant of ``forward``'s Jacobian, at the point whose image is ``free``."""
        return self._run("transform_inverse", free, self.size, self.columns, True)[1]
