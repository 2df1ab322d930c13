"""The kinds of column that data can have, and the check of values against them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real as Number

import numpy as np

from abi_fast.backends import beside
from abi_fast.model.labels import Label, checked_labels, codes_of
from abi_fast.model.supports import Array, Discrete, Integers, Simplex, Support
from abi_fast.model.tables import listed


@dataclass(frozen=True)
class _Range:
    low: float = -math.inf
    high: float = math.inf
    missing: bool = False

    def __post_init__(self) -> None:
        for name, unlimited in ("low", -math.inf), ("high", math.inf):
            limit = getattr(self, name)
            if limit is not None and not isinstance(limit, Number):
                raise ValueError(f"{type(self).__name__}: {name} must be a number, not {limit!r}")
            object.__setattr__(self, name, unlimited if limit is None else float(limit))
        if not self.low <= self.high:
            raise ValueError(f"low must not be above high in {self!r}")


@dataclass(frozen=True)
class Real(_Range):
    """A column of real numbers from ``low`` to ``high``. With ``missing``, NaN is a value."""


@dataclass(frozen=True)
class Count(_Range):
    """A column of whole numbers from ``low`` to ``high``. With ``missing``, NaN is a value."""

    low: float = 0.0


@dataclass(frozen=True)
class Category:
    """A column of labels. A simulator returns a numeric label itself, or a string's position.

    >>> Category(["left", "right", "timeout"]).codes
    array([0., 1., 2.])
    """

    labels: tuple[Label, ...]
    missing: bool = False

    def __init__(self, labels: Iterable[Label], missing: bool = False) -> None:
        object.__setattr__(self, "labels", checked_labels(labels))
        object.__setattr__(self, "missing", missing)

    @property
    def codes(self) -> Array:
        """What a table holds for each label."""
        return codes_of(self.labels)


Kind = Real | Count | Category


def kinds_of(supports: Iterable[Support]) -> tuple[Kind, ...]:
    """The kind of each column that the supports span."""
    kinds: list[Kind] = []
    for support in supports:
        if isinstance(support, Simplex):
            kinds += [Real(0, 1)] * support.size
        elif isinstance(support, Discrete):
            kinds.append(Category(support.values))
        else:
            kind = Count if isinstance(support, Integers) else Real
            kinds.append(kind(support.low, support.high))
    return tuple(kinds)


def labels_of(kind: Kind | None) -> tuple[Label, ...]:
    """A category's labels, or nothing."""
    return kind.labels if isinstance(kind, Category) else ()


class Rules:
    """What the columns of a table allow, as arrays, so that a block is checked in a few steps."""

    def __init__(self, kinds: Sequence[Kind], dtype: np.dtype[np.floating]) -> None:
        # Limits are rounded as the data were: float32(0.1) is above 0.1.
        self._kinds = kinds
        limits = [
            (-math.inf, math.inf) if isinstance(k, Category) else (k.low, k.high) for k in kinds
        ]
        self._is_limited = bool(np.isfinite(limits).any())
        largest = np.finfo(dtype).max
        self._low, self._high = np.clip(limits, -largest, largest).astype(dtype).T.copy()
        self._real = np.array([not isinstance(kind, Count) for kind in kinds])
        self._has_counts = not self._real.all()
        self._missing = np.array([kind.missing for kind in kinds])
        self._has_missing = bool(self._missing.any())
        self._codes = {
            column: np.sort(kind.codes).astype(dtype)
            for column, kind in enumerate(kinds)
            if isinstance(kind, Category)
        }

    def allowed(self, block: Array) -> Array:
        """Which entries of ``block`` their column allows."""
        if self._is_limited:
            allowed = (block >= beside(block, self._low)) & (block <= beside(block, self._high))
        else:
            allowed = np.isfinite(block)
        if self._has_counts:
            allowed &= (np.rint(block) == block) | beside(block, self._real)
        for column, codes in self._codes.items():
            values, known = block[:, column], beside(block, codes)
            allowed[:, column] = known.take(known[:-1].searchsorted(values)) == values
        return self._or_missing(allowed, block)

    def present(self, block: Array) -> Array:
        """Which entries of ``block`` are not the mark of a failed simulation."""
        return self._or_missing(np.isfinite(block), block)

    def _or_missing(self, mask: Array, block: Array) -> Array:
        if not self._has_missing:
            return mask
        return mask | (np.isnan(block) & beside(block, self._missing))

    def complaint(self, column: int, value: float) -> str:
        """Why ``column`` does not allow ``value``."""
        kind = self._kinds[column]
        if math.isnan(value):
            return "is NaN, and the model does not declare missing values there"
        if math.isinf(value):
            return f"is {value}, and must be finite"
        if isinstance(kind, Category):
            return f"is {value}, which is none of {listed(kind.labels)}"
        if kind.low <= value <= kind.high:
            return f"is {value}, but the column holds whole numbers"
        return f"is {value}, outside the range {kind.low} to {kind.high}"
