"""The two learned factors of a unit's likelihood: its whole parts, and its real parts given those.

Both are conditioned on the parameters and on ``inputs``, which are the unit's known ones, encoded.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np

from abi_fast.likelihood.edges import Edge
from abi_fast.likelihood.intervals import OPEN_END
from abi_fast.model.columns import Real
from abi_fast.model.supports import Array, Interval
from abi_fast.neural.encoding import without_gaps
from abi_fast.neural.scaling import Scaling, evenly_spaced
from abi_fast.transforms import Unbounding

LEAST_WIDTH = 2e-3
"""Of a scaled interval. Float32 cannot resolve a narrower one, which takes its share of this."""
LARGEST_FEATURE = 5e3


class Rows(NamedTuple):
    """What a flow is asked: a context is the parameters and then ``inputs``.

    ``offsets`` turn its answers into the user's units.
    """

    features: Array
    inputs: Array
    offsets: Array


def scaling_of(values: Array) -> Scaling:
    some = values[evenly_spaced(*values.shape)]
    return Scaling.fit(np.nan_to_num(without_gaps(some)))


@dataclasses.dataclass(frozen=True)
class WholeCoding:
    """Whole parts as intervals for one shared flow, each given which it is and the ones before.

    The interval of a part's least or greatest value takes the whole tail. Parts that never
    ``varies`` are certain.
    """

    limits: Array
    varies: Array
    scaling: Scaling

    @classmethod
    def fit(cls, whole: Array, extremes: Array, limits: Array) -> Self:
        """From some units, and rows that hold the extremes of all."""
        least, greatest = np.fmin.reduce(extremes), np.fmax.reduce(extremes)
        varies = least < greatest
        scaling = scaling_of(whole[:, varies])
        # A part with few values gets them evenly spaced about zero, however rare some are.
        low, high = least[varies], greatest[varies]
        few = (high - low < 8) & np.isfinite(limits[varies]).all(axis=1)
        unit = np.maximum((high - low) / 3, 0.5)
        return cls(limits[varies], varies, _overridden(scaling, few, (low + high) / 2, unit))

    def as_inputs(self, whole: Array) -> Array:
        return np.nan_to_num(self.scaling.forward(whole[:, self.varies])).clip(-20, 20)

    def present(self, whole: Array) -> Array:
        """The flat positions, among the parts that vary, of those that the units have."""
        return np.flatnonzero(~np.isnan(whole[:, self.varies]))

    def rows(self, whole: Array, inputs: Array, places: Array) -> Rows:
        """One for each of some ``places`` that are ``present``."""
        values = whole[:, self.varies]
        own = units, parts = np.divmod(places, values.shape[1])
        low, high = (self.scaling.forward(values + half)[own] for half in (-0.5, 0.5))
        width = np.maximum(high - low, 1e-300)
        spare = np.maximum(LEAST_WIDTH - width, 0)
        ends = np.column_stack([low - spare / 2, high + spare / 2])
        ends = ends.clip(-LARGEST_FEATURE, LARGEST_FEATURE)
        ends[values[own] <= self.limits[parts, 0], 0] = -OPEN_END
        ends[values[own] >= self.limits[parts, 1], 1] = OPEN_END
        order, inputs = np.arange(values.shape[1]), inputs[units]
        if len(order) > 1:
            earlier = self.as_inputs(whole).astype(np.float32)[units] * (order < parts[:, None])
            inputs = np.hstack([inputs, order == parts[:, None], earlier[:, :-1]])
        return Rows(ends, inputs, np.log(width / (width + spare)))


@dataclasses.dataclass(frozen=True)
class RealCoding:
    """Real parts made unbounded and scaled. Where a unit lacks one, standard noise stands in.

    The columns of ``edges`` are left as they are, since their features depend on the parameters.
    ``idle`` says which are unrelated to all else.
    """

    kinds: tuple[Real, ...]
    edges: tuple[Edge, ...]
    scaling: Scaling
    idle: Array

    @classmethod
    def fit(cls, real: Array, kinds: tuple[Real, ...], edges: tuple[Edge, ...]) -> Self:
        coding = cls(kinds, edges, scaling_of(real[:, :0]), np.zeros(len(kinds), bool))
        free = coding._unbounding.forward(real)
        scaling = _overridden(scaling_of(free), coding._is_edged, 0.0, 1.0)
        return dataclasses.replace(coding, scaling=scaling)

    @property
    def _is_edged(self) -> Array:
        return np.isin(range(len(self.kinds)), [edge.column for edge in self.edges])

    @functools.cached_property
    def _unbounding(self) -> Unbounding:
        return Unbounding(
            [
                Interval() if is_edged or kind.low == kind.high else Interval(kind.low, kind.high)
                for kind, is_edged in zip(self.kinds, self._is_edged, strict=True)
            ]
        )

    def rows(self, real: Array, inputs: Array, noise: Any = 0.0) -> Rows:
        absent, free = np.isnan(real), self._unbounding.forward(real)
        features = np.where(absent, noise, self.scaling.forward(free))
        limits = np.where(self._is_edged, np.inf, LARGEST_FEATURE)
        # A stand-in's density and Jacobian are the same for all parameters, and are taken off.
        centre = self.scaling.inverse(np.zeros((1, real.shape[1])))
        np.copyto(free, centre, where=absent)
        offsets = self._unbounding.log_derivative(free) + self.scaling.log_derivative(free)
        for column in np.flatnonzero(absent.any(axis=0)):
            scaling = Scaling(*(field[[column]] for field in dataclasses.astuple(self.scaling)))
            maps: list[Any] = [Unbounding([self._unbounding.supports[column]]), scaling]
            change = sum(one.log_derivative(centre[:, [column]]) for one in maps)
            offsets -= absent[:, column] * (change - 0.5 * math.log(2 * math.pi))
        return Rows(features.clip(-limits, limits), inputs, offsets)


def _overridden(scaling: Scaling, columns: Array, origin: Any, unit: Any) -> Scaling:
    """With some columns simply moved to ``origin`` and divided by ``unit``."""
    fields = zip((origin, unit, False, 0.0, 1.0), dataclasses.astuple(scaling), strict=True)
    return Scaling(*(np.where(columns, *pair) for pair in fields))
