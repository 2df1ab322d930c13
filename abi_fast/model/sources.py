"""The two sources of a prior's draws: independent distributions, or a user's sampler."""

import inspect
import math
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from abi_fast.model import multivariate
from abi_fast.model.distribution import BuiltIn, Distribution, Elementwise
from abi_fast.model.recipes import packed
from abi_fast.model.scipy_distribution import SciPyDistribution
from abi_fast.model.supports import (
    Array,
    Interval,
    Support,
    record_from_json,
    record_to_json,
    whole_support,
)
from abi_fast.model.tables import listed
from abi_fast.seeds import generator, stream_key

SAMPLER_BLOCK = 1024

DISTRIBUTIONS: tuple[type, ...] = (
    *Elementwise.__subclasses__(),
    multivariate.MultivariateNormal,
    multivariate.Dirichlet,
    multivariate.Categorical,
    SciPyDistribution,
)

Sampler = Callable[[np.random.Generator, int], Mapping[str, Any]]


class Independent:
    """Named distributions. The built-in ones are drawn together, by one native kernel."""

    has_density = True

    def __init__(self, distributions: dict[str, Distribution]) -> None:
        self.distributions = distributions
        self.shapes = {name: one.value_shape for name, one in distributions.items()}
        self.supports = {name: one.supports() for name, one in distributions.items()}
        built_in = [one for one in distributions.values() if isinstance(one, BuiltIn)]
        recipes = [recipe for one in built_in for recipe in one.recipes()]
        self._table = packed(recipes, [support for one in built_in for support in one.supports()])
        self._native_size = len(recipes)
        self.native_table = self._table if len(built_in) == len(distributions) else None

    def draw(self, key: int, start: int, stop: int) -> Array:
        from abi_fast.backends.prior import draw_prior

        native = draw_prior(self._table, self._native_size, key, start, stop)
        if self.native_table is not None:
            return native
        blocks = []
        for name, one in self.distributions.items():
            if isinstance(one, SciPyDistribution):
                blocks.append(one.draw(stream_key(key, name), start, stop))
            else:
                block, native = np.hsplit(native, [math.prod(one.value_shape)])
                blocks.append(block)
        return np.hstack(blocks, dtype=np.float64)

    def log_density(self, blocks: dict[str, Array]) -> Array:
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            terms = [one.log_density(blocks[name]) for name, one in self.distributions.items()]
            return np.sum(terms, axis=0)

    def to_json(self) -> dict[str, Any]:
        named = self.distributions.items()
        return {"distributions": [[name, record_to_json(one)] for name, one in named]}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Independent":
        named = saved["distributions"]
        return cls({name: record_from_json(one, DISTRIBUTIONS) for name, one in named})


class Sampled:
    """A user's sampler, called on fixed blocks of rows so that any range gives the same draws."""

    native_table = None

    def __init__(
        self,
        shapes: dict[str, tuple[int, ...]],
        supports: dict[str, tuple[Support, ...]],
        sampler: Sampler | None = None,
        density: Callable[..., Any] | None = None,
    ) -> None:
        self.shapes, self.supports = shapes, supports
        self.sampler, self.density = sampler, density
        self.has_density = density is not None

    @classmethod
    def probed(
        cls, sampler: Sampler, bounds: Mapping[str, Any], density: Callable[..., Any] | None
    ) -> "Sampled":
        """Learn the names, shapes and types of the parameters from a trial run."""
        first, again = _call(sampler, 0, 0), _call(sampler, 0, 0)
        if not all(np.array_equal(first[name], again[name], equal_nan=True) for name in first):
            raise ValueError("the prior's sampler must take all its randomness from its rng")
        if unknown := [name for name in bounds if name not in first]:
            raise ValueError(f"bounds has {listed(unknown)}, but the sampler {listed([*first])}")
        shapes = {name: values.shape[1:] for name, values in first.items()}
        supports = {name: _supports(name, first[name], bounds.get(name)) for name in first}
        source = cls(shapes, supports, sampler, density)
        source._as_rows(first)
        return source

    def draw(self, key: int, start: int, stop: int) -> Array:
        if self.sampler is None:
            raise ValueError(
                "this prior cannot be sampled: it came from a sampler, which a file does not "
                "hold. Build it again with Prior.from_sampler"
            )
        rows = np.empty((stop - start, sum(map(len, self.supports.values()))))
        for first in range(start - start % SAMPLER_BLOCK, stop, SAMPLER_BLOCK):
            block = self._as_rows(_call(self.sampler, key, first))
            low, high = max(first, start), min(first + SAMPLER_BLOCK, stop)
            rows[low - start : high - start] = block[low - first : high - first]
        return rows

    def _as_rows(self, drawn: dict[str, Array]) -> Array:
        shapes = {name: values.shape[1:] for name, values in drawn.items()}
        if shapes != self.shapes:
            raise ValueError(f"the prior's sampler returned {self.shapes}, and then {shapes}")
        columns = []
        for name, supports in self.supports.items():
            block = drawn[name].reshape(SAMPLER_BLOCK, -1).astype(np.float64)
            for support, column in zip(supports, block.T, strict=True):
                inside = support.contains(column[:, None])
                if not inside.all():
                    raise ValueError(
                        f"the prior's sampler drew {name} = {column[~inside][0]}, outside {support}"
                    )
                is_real = isinstance(support, Interval)
                columns.append(column.clip(*support.interior()) if is_real else column)  # type: ignore[union-attr]
        return np.column_stack(columns)

    def log_density(self, blocks: dict[str, Array]) -> Array:
        if self.density is None:
            raise ValueError("this prior has no density: give Prior.from_sampler a log_prob=")
        count = len(next(iter(blocks.values())))
        named = {name: block.reshape(count, *self.shapes[name]) for name, block in blocks.items()}
        try:
            inspect.signature(self.density).bind(**named)
        except TypeError:
            result = np.asarray(self.density(named), dtype=np.float64)
        else:
            result = np.asarray(self.density(**named), dtype=np.float64)
        if result.shape not in ((), (count,)) or np.isnan(result).any():
            raise ValueError("the prior's log_prob must return one number a row, and no NaN")
        return result

    def to_json(self) -> dict[str, Any]:
        return {
            "sampled": [
                [name, list(shape), [record_to_json(one) for one in self.supports[name]]]
                for name, shape in self.shapes.items()
            ]
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Sampled":
        shapes, supports = {}, {}
        for name, shape, records in saved["sampled"]:
            shapes[name] = tuple(shape)
            supports[name] = tuple(record_from_json(r, typing.get_args(Support)) for r in records)
        return cls(shapes, supports)


def _call(sampler: Sampler, key: int, first_row: int) -> dict[str, Array]:
    drawn = sampler(generator(key, first_row), SAMPLER_BLOCK)
    if not isinstance(drawn, Mapping) or not drawn:
        raise ValueError(f"the prior's sampler must return a dict of arrays, not {type(drawn)}")
    arrays = {name: np.asarray(values) for name, values in drawn.items()}
    for name, values in arrays.items():
        if values.shape[:1] != (SAMPLER_BLOCK,) or values.dtype.kind not in "biuf":
            raise ValueError(
                f"the prior's sampler must return n rows of numbers for {name!r}; with "
                f"n = {SAMPLER_BLOCK} it gave shape {values.shape} and type {values.dtype}"
            )
    return arrays


def _supports(name: str, values: Array, bounds: Any) -> tuple[Support, ...]:
    whole = values.dtype.kind != "f"
    try:
        unstated = (0, 1) if values.dtype.kind == "b" else (None, None)
        low, high = unstated if bounds is None else bounds
        limits = (-math.inf if low is None else low, math.inf if high is None else high)
        lows, highs = (
            np.broadcast_to(one, values.shape[1:]).astype(float).ravel() for one in limits
        )
        ordered = bool((lows <= highs if whole else lows < highs).all())
    except (TypeError, ValueError):
        ordered = False
    if not ordered:
        raise ValueError(f"the bounds of {name!r} must be (low, high), not {bounds!r}")
    pairs = zip(lows.tolist(), highs.tolist(), strict=True)
    return tuple(whole_support(*pair) if whole else Interval(*pair) for pair in pairs)
