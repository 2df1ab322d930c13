"""The map from parameters to unbounded numbers: the one owner of supports and their Jacobians."""

import importlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from abi_fast.backends import Array, is_on_gpu
from abi_fast.model.supports import Interval, Simplex, Support

_TINY = float(np.finfo(np.float64).tiny)
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _special(array: Array) -> Any:
    return importlib.import_module("cupyx.scipy.special" if is_on_gpu(array) else "scipy.special")


class _Line:
    def forward(self, values: Array) -> Array:
        return values

    def inverse(self, free: Array) -> Array:
        return free

    def log_derivative(self, free: Array) -> Any:
        return 0.0


class _HalfLine(_Line):
    """The logarithm of the distance from the limit."""

    def __init__(self, support: Interval) -> None:
        self.interior = support.interior()
        self.limit, self.sign = (support.low, 1) if support.low > -math.inf else (support.high, -1)

    def forward(self, values: Array) -> Array:
        return np.log(self.sign * (values.clip(*self.interior) - self.limit))

    def inverse(self, free: Array) -> Array:
        return (self.limit + self.sign * np.exp(np.minimum(free, 700))).clip(*self.interior)

    def log_derivative(self, free: Array) -> Array:
        return -free[..., 0]


class _Segment(_Line):
    """The probit. Unlike the logit, it leaves a density that is piled at a limit normal tails."""

    def __init__(self, support: Interval) -> None:
        self.low, self.high, self.interior = support.low, support.high, support.interior()
        self.length = support.high - support.low

    def forward(self, values: Array) -> Array:
        # Measuring from the nearer limit keeps its precision.
        inside = values.clip(*self.interior)
        below, above = inside - self.low, self.high - inside
        share = np.maximum(np.minimum(below, above) / self.length, _TINY)
        return np.copysign(_special(share).ndtri(share), below - above)

    def inverse(self, free: Array) -> Array:
        distance = self.length * _special(free).ndtr(-np.abs(free))
        return np.where(free < 0, self.low + distance, self.high - distance).clip(*self.interior)

    def log_derivative(self, free: Array) -> Array:
        return 0.5 * free[..., 0] ** 2 + _LOG_ROOT_TWO_PI - math.log(self.length)


class _Shares(_Line):
    """The logarithm of each share over the last. The density is that of all but the last."""

    def forward(self, values: Array) -> Array:
        logs = np.log(np.maximum(values, _TINY))
        return logs[..., :-1] - logs[..., -1:]

    def inverse(self, free: Array) -> Array:
        return np.maximum(np.exp(self._log_shares(free)), _TINY)

    def log_derivative(self, free: Array) -> Array:
        return -self._log_shares(free).sum(axis=-1)

    def _log_shares(self, free: Array) -> Array:
        logs = np.concatenate([free, np.zeros_like(free[..., :1])], axis=-1)
        logs -= logs.max(axis=-1, keepdims=True)
        return logs - np.log(np.exp(logs).sum(axis=-1, keepdims=True))


def _map_of(support: Support) -> _Line:
    if isinstance(support, Simplex):
        return _Shares()
    if not isinstance(support, Interval):
        raise ValueError(f"{support} is discrete, and has no continuous scale")
    limits = math.isfinite(support.low) + math.isfinite(support.high)
    return _Line() if limits == 0 else _HalfLine(support) if limits == 1 else _Segment(support)


class Unbounding:
    """A one-to-one map from continuous supports onto ``size`` free columns, on the last axis.

    ``inverse`` lands strictly inside the supports, and ``forward`` takes their limits too.

    >>> Unbounding([Interval(0, 1), Interval(0, math.inf)]).inverse(np.zeros(2))
    array([0.5, 1. ])
    """

    def __init__(self, supports: Sequence[Support]) -> None:
        self.supports = tuple(supports)
        self._pieces: list[tuple[_Line, slice, slice]] = []
        self.size = columns = 0
        for support in supports:
            free = slice(self.size, self.size + support.size - isinstance(support, Simplex))
            self._pieces.append((_map_of(support), slice(columns, columns + support.size), free))
            self.size, columns = free.stop, columns + support.size

    def contains(self, values: Array) -> Array:
        """Which rows of an ``(n, columns)`` table are in the supports."""
        placed = zip(self.supports, self._pieces, strict=True)
        return np.stack([one.contains(values[:, at]) for one, (_, at, _) in placed]).all(axis=0)

    def forward(self, values: Array) -> Array:
        return np.concatenate([one.forward(values[..., at]) for one, at, _ in self._pieces], -1)

    def inverse(self, free: Array) -> Array:
        return np.concatenate([one.inverse(free[..., at]) for one, _, at in self._pieces], -1)

    def log_derivative(self, free: Array) -> Array:
        """The log-determinant of ``forward``'s Jacobian, at the point whose image is ``free``."""
        total = np.zeros_like(free[..., 0])
        for one, _, at in self._pieces:
            total += one.log_derivative(free[..., at])
        return total
