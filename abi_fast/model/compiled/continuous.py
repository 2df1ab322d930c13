"""Samplers of one real number, with the names, arguments and checks of NumPy's ``Generator``.

As there, a NaN argument mostly gives NaN. None allocates, and the common ones have no loop, so
that they vectorise over rows.
"""

import math

from abi_fast.model.compiled.discrete import poisson
from abi_fast.model.compiled.pipeline import inlined, routine
from abi_fast.model.compiled.stream import Rng, open_unit, unit, unit_exponential, unit_normal


@inlined
def random(rng: Rng) -> float:
    return unit(rng)


@inlined
def uniform(rng: Rng, low: float = 0.0, high: float = 1.0) -> float:
    width = high - low
    if not abs(width) < math.inf:
        raise OverflowError("uniform: high - low is not finite")
    if width < 0:
        raise ValueError("uniform: high - low < 0")
    return low + width * unit(rng)


@inlined
def standard_normal(rng: Rng) -> float:
    return unit_normal(rng)


@inlined
def normal(rng: Rng, loc: float = 0.0, scale: float = 1.0) -> float:
    draw = unit_normal(rng)
    if scale < 0:
        raise ValueError("normal: scale < 0")
    return loc + scale * draw


@inlined
def lognormal(rng: Rng, mean: float = 0.0, sigma: float = 1.0) -> float:
    draw = unit_normal(rng)
    if sigma < 0:
        raise ValueError("lognormal: sigma < 0")
    return math.exp(mean + sigma * draw)


@inlined
def standard_exponential(rng: Rng) -> float:
    return unit_exponential(rng)


@inlined
def exponential(rng: Rng, scale: float = 1.0) -> float:
    if scale < 0:
        raise ValueError("exponential: scale < 0")
    return scale * unit_exponential(rng)


@routine
def _gamma_from_one(rng: Rng, shape: float) -> float:
    """Marsaglia and Tsang (2000), for a shape of at least 1."""
    if not shape < math.inf:
        return shape
    centre = shape - 1 / 3
    spread = 1 / (3 * math.sqrt(centre))
    while True:
        z = unit_normal(rng)
        step = spread * z
        if step <= -1:
            continue
        # (1 + step)^3 - 1, in a form that keeps its digits when the shape is huge.
        growth = step * (3 + step * (3 + step))
        u = open_unit(rng)
        squeezed = u < 1 - 0.0331 * z**4
        if squeezed or math.log(u) < z * z / 2 + centre * (3 * math.log1p(step) - growth):
            return centre * (1 + step) ** 3


@inlined
def standard_gamma(rng: Rng, shape: float) -> float:
    if shape < 0:
        raise ValueError("gamma: shape < 0")
    draw = _gamma_from_one(rng, shape + 1 if shape < 1 else shape)
    if shape < 1:
        draw *= math.exp(-unit_exponential(rng) / abs(shape))
    return draw


@routine
def shrunken_log_gamma(rng: Rng, shape: float, factor: float) -> float:
    """The logarithm of a gamma draw, times a factor that keeps it finite at any tiny shape."""
    boosted = math.log(_gamma_from_one(rng, shape + 1))
    return factor * boosted - unit_exponential(rng) * (factor / shape)


@inlined
def gamma(rng: Rng, shape: float, scale: float = 1.0) -> float:
    if scale < 0:
        raise ValueError("gamma: scale < 0")
    return scale * standard_gamma(rng, shape)


@routine
def beta(rng: Rng, a: float, b: float) -> float:
    if a <= 0 or b <= 0:
        raise ValueError("beta: a <= 0 or b <= 0")
    if a >= 1 and b >= 1:
        return 1 / (1 + _gamma_from_one(rng, b) / _gamma_from_one(rng, a))
    factor = min(a, b)
    log_odds = (shrunken_log_gamma(rng, a, factor) - shrunken_log_gamma(rng, b, factor)) / factor
    odds = math.exp(-abs(log_odds))
    smaller = odds / (1 + odds)
    return smaller if log_odds < 0 else 1 - smaller


@inlined
def chisquare(rng: Rng, df: float) -> float:
    if df <= 0:
        raise ValueError("df <= 0")
    return 2 * standard_gamma(rng, df / 2)


@inlined
def noncentral_chisquare(rng: Rng, df: float, nonc: float) -> float:
    if df <= 0 or nonc < 0:
        raise ValueError("noncentral_chisquare: df <= 0 or nonc < 0")
    if df > 1 or math.isnan(nonc):
        return 2 * standard_gamma(rng, abs(df - 1) / 2) + (unit_normal(rng) + math.sqrt(nonc)) ** 2
    return chisquare(rng, df + 2.0 * poisson(rng, nonc / 2))


@inlined
def negative_binomial(rng: Rng, n: float, p: float) -> int:
    """The one count here, as it is a Poisson draw with a gamma mean."""
    if not (n > 0 and 0 < p <= 1):
        raise ValueError("negative_binomial: n <= 0, p <= 0, p > 1, or one is NaN")
    return poisson(rng, standard_gamma(rng, n) * (1 - p) / p)


@inlined
def f(rng: Rng, dfnum: float, dfden: float) -> float:
    return chisquare(rng, dfnum) / dfnum / (chisquare(rng, dfden) / dfden)


@inlined
def noncentral_f(rng: Rng, dfnum: float, dfden: float, nonc: float) -> float:
    return noncentral_chisquare(rng, dfnum, nonc) / dfnum / (chisquare(rng, dfden) / dfden)


@inlined
def standard_t(rng: Rng, df: float) -> float:
    return unit_normal(rng) / math.sqrt(chisquare(rng, df) / df)


@inlined
def standard_cauchy(rng: Rng) -> float:
    return unit_normal(rng) / unit_normal(rng)


@inlined
def laplace(rng: Rng, loc: float = 0.0, scale: float = 1.0) -> float:
    if scale < 0:
        raise ValueError("laplace: scale < 0")
    u = open_unit(rng)
    return loc + scale * math.copysign(math.log(2 * min(u, 1 - u)), u - 0.5)


@inlined
def logistic(rng: Rng, loc: float = 0.0, scale: float = 1.0) -> float:
    if scale < 0:
        raise ValueError("logistic: scale < 0")
    u = open_unit(rng)
    return loc + scale * math.log(u / (1 - u))


@inlined
def gumbel(rng: Rng, loc: float = 0.0, scale: float = 1.0) -> float:
    if scale < 0:
        raise ValueError("gumbel: scale < 0")
    return loc - scale * math.log(unit_exponential(rng))


@inlined
def weibull(rng: Rng, a: float) -> float:
    if a < 0:
        raise ValueError("weibull: a < 0")
    draw = math.exp(math.log(unit_exponential(rng)) / a)
    return 0.0 if a == 0 else draw


@inlined
def pareto(rng: Rng, a: float) -> float:
    if a <= 0:
        raise ValueError("pareto: a <= 0")
    return math.expm1(unit_exponential(rng) / a)


@inlined
def power(rng: Rng, a: float) -> float:
    if a <= 0:
        raise ValueError("power: a <= 0")
    return math.exp(-unit_exponential(rng) / a)


@inlined
def rayleigh(rng: Rng, scale: float = 1.0) -> float:
    if scale < 0:
        raise ValueError("rayleigh: scale < 0")
    return scale * math.sqrt(2 * unit_exponential(rng))


@inlined
def wald(rng: Rng, mean: float, scale: float) -> float:
    """Michael, Schucany and Haas (1976), with the roots in a form that does not cancel."""
    z, u = unit_normal(rng), unit(rng)
    if mean <= 0 or scale <= 0:
        raise ValueError("wald: mean <= 0 or scale <= 0")
    y = mean / scale * z * z / 2
    ratio = 1 + y + math.sqrt(y) * math.sqrt(y + 2)
    return mean / ratio if u * (1 + ratio) <= ratio else mean * ratio


@inlined
def triangular(rng: Rng, left: float, mode: float, right: float) -> float:
    if left > mode or mode > right or left == right:
        raise ValueError("triangular: needs left <= mode <= right, and left < right")
    u, width = unit(rng), right - left
    if u * width < mode - left:
        return left + width * math.sqrt(u * (mode - left) / width)
    return right - width * math.sqrt((1 - u) * (right - mode) / width)


@routine
def vonmises(rng: Rng, mu: float, kappa: float) -> float:
    """Best and Fisher (1979), in half angles, which are accurate at any concentration."""
    if kappa < 0:
        raise ValueError("vonmises: kappa < 0")
    gap = 0.5 + 0.25 / (kappa + math.hypot(kappa, 0.5))
    angle = 0.0
    while True:
        tangent = math.sqrt(gap / (gap + 2 * kappa)) * standard_cauchy(rng)
        level = gap + 2 * kappa * tangent**2 / (1 + tangent**2)
        # Written so that NaN ends the loop.
        if not unit(rng) > level * math.exp(1 - level):
            angle = mu + 2 * math.atan(tangent)
            break
    return angle if abs(angle) <= math.pi else (angle + math.pi) % (2 * math.pi) - math.pi


SAMPLERS = (
    *(random, uniform, standard_normal, normal, lognormal, standard_exponential, exponential),
    *(standard_gamma, gamma, beta, chisquare, noncentral_chisquare, f, noncentral_f, standard_t),
    *(standard_cauchy, laplace, logistic, gumbel, weibull, pareto, power, rayleigh, wald),
    *(triangular, vonmises, negative_binomial),
)
