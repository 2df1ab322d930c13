"""The sets of values that parameters can take. Each spans ``size`` columns of a table."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import beside
from abi_fast.model.labels import Label, checked_labels, codes_of

Array = NDArray[Any]

MOST_LISTED_INTEGERS = 256
SIMPLEX_TOLERANCE = 1e-5  # Shares that were once float32 must still pass.


@dataclass(frozen=True)
class Interval:
    """Real numbers from ``low`` to ``high``, either of which may be infinite."""

    low: float = -math.inf
    high: float = math.inf
    size: ClassVar[int] = 1

    def contains(self, block: Array) -> Array:
        """Which rows of ``block``, shaped ``(n, size)``, are in the set."""
        column = block[:, 0]
        return (column >= self.low) & (column <= self.high) & np.isfinite(column)

    def interior(self) -> tuple[float, float]:
        """The least and greatest float64 strictly inside, leaving out denormal numbers."""
        tiny = float(np.finfo(np.float64).tiny)
        low = tiny if self.low == 0 else math.nextafter(self.low, math.inf)
        high = -tiny if self.high == 0 else math.nextafter(self.high, -math.inf)
        return low, high


@dataclass(frozen=True)
class Simplex:
    """``size`` shares that sum to one."""

    size: int

    def contains(self, block: Array) -> Array:
        """Which rows of ``block``, shaped ``(n, size)``, are in the set."""
        return (block >= 0).all(axis=1) & (np.abs(block.sum(axis=1) - 1) <= SIMPLEX_TOLERANCE)


@dataclass(frozen=True)
class Discrete:
    """A finite list of numbers or strings."""

    values: tuple[Label, ...]
    size: ClassVar[int] = 1

    def __init__(self, values: Iterable[Label]) -> None:
        object.__setattr__(self, "values", checked_labels(values))

    @property
    def codes(self) -> Array:
        """What a table holds for each value: a number itself, or a string's position."""
        return codes_of(self.values)

    def contains(self, block: Array) -> Array:
        """Which rows of ``block``, shaped ``(n, size)``, are in the set."""
        return np.isin(block[:, 0], beside(block, self.codes))


@dataclass(frozen=True)
class Integers:
    """Whole numbers from ``low`` to ``high``, where they are too many to list."""

    low: float = -math.inf
    high: float = math.inf
    size: ClassVar[int] = 1

    def contains(self, block: Array) -> Array:
        """Which rows of ``block``, shaped ``(n, size)``, are in the set."""
        whole = block[:, 0] == np.rint(block[:, 0])
        return Interval(self.low, self.high).contains(block) & whole


Support = Interval | Simplex | Discrete | Integers


def whole_support(low: float, high: float) -> Discrete | Integers:
    """The whole numbers in a range, listed if they are few."""
    if high - low < MOST_LISTED_INTEGERS:
        return Discrete(range(math.ceil(low), math.floor(high) + 1))
    return Integers(low, high)


def record_to_json(record: Any) -> dict[str, Any]:
    """A dataclass as strict JSON: its type's name and its fields, with infinities as strings."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return {"float": str(value)} if value in (math.inf, -math.inf) else value

    fields = {f.name: plain(getattr(record, f.name)) for f in dataclasses.fields(record)}
    return {"type": type(record).__name__, **fields}


def record_from_json(saved: Mapping[str, Any], types: Iterable[type]) -> Any:
    """The inverse of ``record_to_json``, for a record of one of ``types``."""

    def restored(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(restored(item) for item in value)
        return float(value["float"]) if isinstance(value, dict) else value

    fields = {name: restored(value) for name, value in saved.items() if name != "type"}
    for candidate in types:
        if candidate.__name__ == saved["type"]:
            return candidate(**fields)
    raise ValueError(f"the saved description has an unknown type, {saved['type']!r}")
