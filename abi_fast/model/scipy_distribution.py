"""Frozen SciPy distributions as priors, kept as a name and arguments."""

import math
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from abi_fast.model.distribution import Distribution, as_tuples
from abi_fast.model.multivariate import Dirichlet, MultivariateNormal
from abi_fast.model.supports import Array, Interval, Support, whole_support


@dataclass(frozen=True, repr=False)
class SciPyDistribution(Distribution):
    """``scipy.stats.<name>(**arguments)``. Its support is stored, so loading needs no SciPy."""

    name: str
    arguments: tuple[tuple[str, Any], ...]
    shape: tuple[int, ...]
    limits: tuple[tuple[float, float], ...]
    whole: bool

    def _frozen(self) -> Any:
        from scipy import stats

        family = getattr(stats, self.name, None)
        if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
            raise ValueError(f"scipy.stats has no distribution called {self.name!r}")
        return family(**{k: np.broadcast_to(v, self.shape).ravel() for k, v in self.arguments})

    @property
    def value_shape(self) -> tuple[int, ...]:
        return self.shape

    def supports(self) -> tuple[Support, ...]:
        return tuple((whole_support if self.whole else Interval)(*pair) for pair in self.limits)

    def log_density(self, block: Array) -> Array:
        frozen = self._frozen()
        return (frozen.logpmf if self.whole else frozen.logpdf)(block).sum(axis=1)

    def draw(self, key: int, start: int, stop: int) -> Array:
        """Rows ``start`` to ``stop`` of a stream, by the inverse distribution function."""
        width = math.prod(self.shape)
        uniforms = keyed_uniforms(key, start * width, stop * width)
        values = self._frozen().ppf(uniforms.reshape(-1, width))
        if self.whole:
            return values
        return np.clip(values, *np.transpose([Interval(*pair).interior() for pair in self.limits]))

    def __repr__(self) -> str:
        return f"scipy.stats.{self.name}({', '.join(f'{k}={v!r}' for k, v in self.arguments)})"


def keyed_uniforms(key: int, start: int, stop: int) -> Array:
    """Numbers ``start`` to ``stop`` of a stream of uniforms strictly between 0 and 1."""
    block, skipped = divmod(start, 4)
    words = np.random.Philox(key=key, counter=block).random_raw(stop - start + skipped)
    return ((words[skipped:] >> 12) + 0.5) * 2.0**-52


def as_distribution(name: str, candidate: Any) -> Distribution:
    """The distribution that a user gave for the parameter ``name``."""
    if isinstance(candidate, Distribution):
        return candidate
    stats = sys.modules.get("scipy.stats")
    if stats is not None:
        if isinstance(candidate, type(stats.multivariate_normal())):
            return MultivariateNormal(candidate.mean, candidate.cov)
        if isinstance(candidate, type(stats.dirichlet([1, 1]))):
            return Dirichlet(candidate.alpha)
        family = getattr(candidate, "dist", None)
        if family is not None and type(family) is type(getattr(stats, str(family.name), None)):
            return _described(name, candidate, isinstance(family, stats.rv_discrete))
    raise ValueError(
        f"the prior of {name!r} must be a distribution such as abi.Normal(0, 1) or "
        f"scipy.stats.norm(0, 1), not {candidate!r}. Prior.from_sampler takes any other"
    )


def _described(name: str, frozen: Any, whole: bool) -> SciPyDistribution:
    family = frozen.dist
    positions = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    arguments = dict(zip(positions, frozen.args, strict=False)) | frozen.kwds
    with np.errstate(invalid="ignore"):
        low, high = np.broadcast_arrays(*frozen.support(), *arguments.values())[:2]
    if not (low <= high).all() or (whole and np.any(np.mod(arguments.get("loc", 0), 1))):
        raise ValueError(f"the prior of {name!r} has invalid arguments: {family.name}{arguments}")
    if family.name == "vonmises":
        raise ValueError(f"the prior of {name!r} is periodic: use scipy.stats.vonmises_line")
    limits = as_tuples(np.column_stack([low.ravel(), high.ravel()]).astype(np.float64))
    plain = tuple((key, as_tuples(np.asarray(value))) for key, value in arguments.items())
    return SciPyDistribution(family.name, plain, low.shape, limits, whole)
