"""Continuous distributions of one number. Each takes ``size=`` for an array of them."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike

from abi_fast.model.distribution import Elementwise
from abi_fast.model.recipes import Link, Recipe, Variate, gamma_centre
from abi_fast.model.supports import Array, Interval

POSITIVE = Interval(0.0, math.inf)
LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _normal_log_density(x: Array, mean: Array | float, sd: Array) -> Array:
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd) - LOG_ROOT_TWO_PI


@dataclass(frozen=True, repr=False)
class Uniform(Elementwise):
    """Flat from ``low`` to ``high``.

    >>> Uniform(-1, 1, size=3).value_shape
    (3,)
    """

    low: ArrayLike
    high: ArrayLike

    def _recipe(self, low: float, high: float) -> Recipe:
        if math.isinf(high - low):
            raise ValueError(f"Uniform: the range from {low} to {high} is too wide for float64")
        return Recipe(Variate.UNIFORM, low, high - low)

    def _log_density(self, x: Array, low: Array, high: Array) -> Array:
        return -np.log(high - low)


@dataclass(frozen=True, repr=False)
class LogUniform(Elementwise):
    """Flat in the logarithm. ``low`` and ``high`` are in the parameter's own units."""

    low: ArrayLike
    high: ArrayLike
    positive = ("low", "high")

    def _recipe(self, low: float, high: float) -> Recipe:
        span = math.log(high) - math.log(low)
        return Recipe(Variate.UNIFORM, math.log(low), span, Link.EXPONENTIAL)

    def _log_density(self, x: Array, low: Array, high: Array) -> Array:
        return -np.log(x) - np.log(np.log(high) - np.log(low))


@dataclass(frozen=True, repr=False)
class Normal(Elementwise):
    """The Gaussian, by its mean and standard deviation."""

    mean: ArrayLike
    sd: ArrayLike
    positive = ("sd",)

    def _recipe(self, mean: float, sd: float) -> Recipe:
        return Recipe(Variate.NORMAL, mean, sd)

    def _log_density(self, x: Array, mean: Array, sd: Array) -> Array:
        return _normal_log_density(x, mean, sd)


@dataclass(frozen=True, repr=False)
class HalfNormal(Elementwise):
    """The absolute value of ``Normal(0, sd)``."""

    sd: ArrayLike
    positive = ("sd",)
    support = POSITIVE

    def _recipe(self, sd: float) -> Recipe:
        return Recipe(Variate.HALF_NORMAL, scale=sd)

    def _log_density(self, x: Array, sd: Array) -> Array:
        return _normal_log_density(x, 0.0, sd) + math.log(2)


@dataclass(frozen=True, repr=False)
class LogNormal(Elementwise):
    """A number whose logarithm is ``Normal(mean_log, sd_log)``."""

    mean_log: ArrayLike
    sd_log: ArrayLike
    positive = ("sd_log",)
    support = POSITIVE

    def _recipe(self, mean_log: float, sd_log: float) -> Recipe:
        return Recipe(Variate.NORMAL, mean_log, sd_log, Link.EXPONENTIAL)

    def _log_density(self, x: Array, mean_log: Array, sd_log: Array) -> Array:
        return np.where(
            x > 0, _normal_log_density(np.log(x), mean_log, sd_log) - np.log(x), -np.inf
        )


@dataclass(frozen=True, repr=False)
class TruncatedNormal(Elementwise):
    """``Normal(mean, sd)`` kept between ``low`` and ``high``, which are in its own units.

    Tails are drawn as in Robert (1995), "Simulation of truncated normal variables".
    """

    mean: ArrayLike
    sd: ArrayLike
    low: ArrayLike = -math.inf
    high: ArrayLike = math.inf
    positive = ("sd",)
    unlimited = ("low", "high")

    def _recipe(self, mean: float, sd: float, low: float, high: float) -> Recipe:
        near, far, width = (low - mean) / sd, (high - mean) / sd, (high - low) / sd
        if near < 0 < far and width > 2:  # Nearly half of all normal draws fall inside.
            return Recipe(
                Variate.NORMAL_BETWEEN, mean, sd, constants=(max(near, -99), min(far, 99))
            )
        edge, direction = low, 1
        if abs(far) < abs(near):
            edge, direction, near = high, -1, -far
        # The proposal is an exponential from the nearer edge, cut off at the other. It touches
        # the normal density at `contact` from the edge.
        contact = min(2 / (math.hypot(near, 2) + near), width / 2)
        contact = max(contact, 1e-3 - near)
        rate = near + contact
        constants = (rate, -math.expm1(-rate * width), contact)
        return Recipe(Variate.NORMAL_TAIL, edge, direction * sd / rate, constants=constants)

    def _log_density(self, x: Array, mean: Array, sd: Array, low: Array, high: Array) -> Array:
        from scipy.special import log_ndtr

        start, end = (low - mean) / sd, (high - mean) / sd
        # The normal distribution function keeps its precision only in the lower tail.
        start, end = np.where(start > 0, (-end, -start), (start, end))
        log_mass = log_ndtr(end) + np.log(-np.expm1(log_ndtr(start) - log_ndtr(end)))
        return _normal_log_density(x, mean, sd) - log_mass


@dataclass(frozen=True, repr=False)
class StudentT(Elementwise):
    """Student's t with ``df`` degrees of freedom, shifted by ``loc`` and stretched by ``scale``."""

    df: ArrayLike
    loc: ArrayLike = 0.0
    scale: ArrayLike = 1.0
    positive = ("df", "scale")

    def _recipe(self, df: float, loc: float, scale: float) -> Recipe:
        stretch = math.sqrt(df / 2 / gamma_centre(df / 2))
        return Recipe(Variate.STUDENT, loc, scale * stretch, constants=(df,))

    def _log_density(self, x: Array, df: Array, loc: Array, scale: Array) -> Array:
        from scipy.special import betaln

        kernel = -(df + 1) / 2 * np.log1p(((x - loc) / scale) ** 2 / df)
        return kernel - betaln(df / 2, 0.5) - np.log(scale * np.sqrt(df))


@dataclass(frozen=True, repr=False)
class HalfCauchy(Elementwise):
    """The absolute value of a Cauchy variable. Its median is ``scale``."""

    scale: ArrayLike
    positive = ("scale",)
    support = POSITIVE

    def _recipe(self, scale: float) -> Recipe:
        return Recipe(Variate.HALF_CAUCHY, scale=scale)

    def _log_density(self, x: Array, scale: Array) -> Array:
        return np.log(2 / (math.pi * scale)) - np.log1p((x / scale) ** 2)


@dataclass(frozen=True, repr=False)
class Beta(Elementwise):
    """A share between 0 and 1, with mean ``a / (a + b)``."""

    a: ArrayLike
    b: ArrayLike
    positive = ("a", "b")
    support = Interval(0.0, 1.0)

    def _recipe(self, a: float, b: float) -> Recipe:
        if a == b == 1:
            return Recipe(Variate.UNIFORM)
        centre = math.log(gamma_centre(a) / gamma_centre(b))
        return Recipe(Variate.LOGIT_BETA, centre, link=Link.LOGISTIC, constants=(a, b))

    def _log_density(self, x: Array, a: Array, b: Array) -> Array:
        from scipy.special import betaln, xlog1py, xlogy

        return xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b)


@dataclass(frozen=True, repr=False)
class Gamma(Elementwise):
    """The gamma distribution with mean ``shape * scale``.

    Arguments go by name, because other libraries take a rate in the second place.
    """

    _: KW_ONLY
    shape: ArrayLike
    scale: ArrayLike
    positive = ("shape", "scale")
    support = POSITIVE

    def _recipe(self, shape: float, scale: float) -> Recipe:
        centre = math.log(gamma_centre(shape)) + math.log(scale)
        return Recipe(Variate.LOG_GAMMA, centre, link=Link.EXPONENTIAL, constants=(shape,))

    def _log_density(self, x: Array, shape: Array, scale: Array) -> Array:
        from scipy.special import gammaln, xlogy

        return xlogy(shape - 1, x) - x / scale - gammaln(shape) - shape * np.log(scale)


@dataclass(frozen=True, repr=False)
class Exponential(Elementwise):
    """The exponential distribution with mean ``scale``, which goes by name: it is not a rate."""

    _: KW_ONLY
    scale: ArrayLike
    positive = ("scale",)
    support = POSITIVE

    def _recipe(self, scale: float) -> Recipe:
        return Recipe(Variate.EXPONENTIAL, scale=scale)

    def _log_density(self, x: Array, scale: Array) -> Array:
        return -x / scale - np.log(scale)
