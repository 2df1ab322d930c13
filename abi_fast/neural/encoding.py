"""From the user's parameters and data to the float32 numbers that a network sees."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array, beside, on_host
from abi_fast.model.columns import Category, Kind, Real
from abi_fast.model.prior import Prior
from abi_fast.model.simulations import Simulations
from abi_fast.model.supports import Interval, Simplex, Support
from abi_fast.model.tables import listed
from abi_fast.neural.near_limits import Margins, refuse_underflow
from abi_fast.neural.scaling import Scaling, evenly_spaced
from abi_fast.transforms import LIMIT_DEVIATE, Transform, Unbounding

LARGEST_INPUT = 1e4
LEAST_HEADROOM = 0.7
"""Above the logarithm of the greatest simulated value: twice that value."""


def continuous_supports(
    prior: Prior, overrides: Mapping[str, tuple[float, float]], method: str
) -> list[Support]:
    """The prior's supports, with those of the named parameters replaced by ``(low, high)``."""
    if unknown := [name for name in overrides if name not in prior.names]:
        raise ValueError(f"supports has {listed(unknown)}, but the prior has {listed(prior.names)}")
    supports: list[Support] = []
    for columns, support in prior.placed_supports():
        name = prior.name_at(columns.start)
        if not isinstance(support, Interval | Simplex):
            raise ValueError(
                f"{method} needs continuous parameters, and {name!r} is discrete. "
                "Use rejection or smc_abc, or make it a context= if it is known"
            )
        if name in overrides:
            try:
                low, high = overrides[name]
                limits = Real(low, high)
            except (TypeError, ValueError):
                limits = Real(0, 0)
            if limits.low == limits.high or isinstance(support, Simplex):
                raise ValueError(f"{name!r} cannot have the support {overrides[name]}")
            support = Interval(limits.low, limits.high)
        supports.append(support)
    return supports


@dataclasses.dataclass(frozen=True)
class ParameterEncoder:
    """Parameters made unbounded, and then scaled. No encoded draw passes its ``ceilings``."""

    unbounding: Unbounding
    scaling: Scaling
    ceilings: NDArray[np.float32]

    @classmethod
    def fit(
        cls, supports: list[Support], table: Simulations, rows: NDArray[Any], bend: bool
    ) -> Self:
        unbounding = Unbounding(supports)
        some = table.parameters_at(rows[evenly_spaced(len(rows), table.prior.size)])
        if not (inside := unbounding.contains(some)).all():
            values = dict(zip(table.prior.columns, some[inside.argmin()].tolist(), strict=True))
            raise ValueError(f"the simulated parameters {values} are outside the supports")
        refuse_underflow(table.prior, some)
        if (fixed := np.ptp(some, axis=0) == 0).any():
            raise ValueError(
                f"{table.prior.columns[fixed.argmax()]!r} is {some[0, fixed.argmax()]:.10g} in the "
                "simulations, and never varies: move it from the prior to the simulator"
            )
        free, logarithms = unbounding.forward(some), unbounding.logarithms
        scaling = Scaling.fit(free, bend, logarithms)
        # The exponential of one stray draw would swamp a mean. This is far beyond the prior.
        high, top = np.quantile(free, [0.9, 1], axis=0)
        ceilings = scaling.forward(top + np.maximum(top - high, LEAST_HEADROOM))
        return cls(unbounding, scaling, np.where(logarithms, ceilings, np.inf).astype(np.float32))

    @functools.cached_property
    def _transform(self) -> Transform:
        return Transform(self.unbounding.supports, self.scaling.table)

    def encode(self, parameters: Array) -> Array:
        return _narrowed(self._transform.forward(parameters))

    @functools.cached_property
    def _margins(self) -> Margins:
        return Margins(self.unbounding, self._transform, self.scaling)

    def encode_for_density(self, parameters: Array, prior: Prior) -> tuple[Array, Array]:
        """What a flow is asked, and what to add to its answer: minus infinity off the supports."""
        scaled, change = self._transform.forward_with_log_derivative(parameters)
        if not len(scaled) or abs(scaled).max() < LIMIT_DEVIATE:
            return scaled.astype(np.float32), change
        far = (abs(scaled).max(axis=1) >= LIMIT_DEVIATE) & (change > -np.inf)
        if far.any():
            moved, ratios = self._margins.drawn_in(on_host(parameters[far]), prior)
            scaled[far], there = self._transform.forward_with_log_derivative(beside(far, moved))
            change[far] = there + beside(far, ratios)
        return _narrowed(scaled, 1e8), change

    def decode(self, encoded: Array) -> Array:
        if (least := self.ceilings.min()) < np.inf and encoded.max() > least:
            encoded = np.minimum(encoded, beside(encoded, self.ceilings))
        return self._transform.inverse(encoded)


@dataclasses.dataclass(frozen=True)
class ColumnEncoder:
    """Numbers scaled, a category as one indicator a label, and a missing value as an indicator."""

    kinds: tuple[Kind, ...]
    scaling: Scaling

    @functools.cached_property
    def _indicators(self) -> tuple[list[int], NDArray[np.float32], list[int]]:
        """The column and code of each label's indicator, and the columns that may be missing."""
        labels = [
            (column, code)
            for column, kind in enumerate(self.kinds)
            if isinstance(kind, Category) and len(kind.labels) > 2
            for code in kind.codes
        ]
        missing = [column for column, kind in enumerate(self.kinds) if kind.missing]
        codes = np.array([code for _, code in labels], np.float32)
        return [column for column, _ in labels], codes, missing

    def encode(self, values: Array) -> Array:
        scaled = _narrowed(self.scaling.forward(values))
        labelled, codes, missing = self._indicators
        if not labelled and not missing:
            return scaled
        scaled[np.isnan(scaled)] = 0
        labels = values[:, labelled].astype(np.float32) == beside(values, codes)
        return np.hstack([scaled, labels, np.isnan(values[:, missing])], dtype=np.float32)


def without_gaps(values: NDArray[Any]) -> NDArray[np.float64]:
    """A copy in which each column's missing values are replaced by its present ones, in turn."""
    filled = values.astype(np.float64)
    gaps = np.isnan(filled)
    for column in np.flatnonzero(gaps.any(axis=0)):
        present = filled[~gaps[:, column], column]
        filled[:, column] = np.resize(present, len(filled))
    return filled


def _narrowed(scaled: Array, limit: float = LARGEST_INPUT) -> Array:
    return scaled.clip(-limit, limit).astype(np.float32, order="C")
