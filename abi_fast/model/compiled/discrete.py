"""Samplers of one whole number, with the names, arguments and checks of NumPy's ``Generator``.

An argument annotated ``int`` may also arrive as a float, which is truncated as NumPy does.
"""

import math

import numpy as np

from abi_fast.model.compiled.pipeline import inlined, routine
from abi_fast.model.compiled.stream import Rng, open_unit, random_bits, unit, unit_exponential

_LARGEST_COUNT = 2**63 - 1
_LARGEST_MEAN = 9.223372006e18
_FEW_TRIALS = 24
# Below this mean a search from zero is quickest, and from it Hörmann's envelopes hold.
_LARGE_MEAN = 10.0


@routine
def _log_poisson(count: float, excess: float, mean: float) -> float:
    """The Poisson log-probability, given ``excess = count - mean``: accurate at any size.

    The form is from Loader (2000), Fast and accurate computation of binomial probabilities.
    """
    if count < 16:
        return count * math.log(mean) - mean - math.lgamma(count + 1)
    x = 1 / (count * count)
    stirling = (1 / 12 - x * (1 / 360 - x * (1 / 1260 - x * (1 / 1680 - x / 1188)))) / count
    return excess - count * math.log1p(excess / mean) - stirling - math.log(2 * math.pi * count) / 2


@routine
def _search(rng: Rng, first: float, base: float, slope: float) -> int:
    """Inversion from zero, where ``P(k) / P(k - 1) = base / k - slope``."""
    while True:
        u, count, probability = unit(rng), 0, first
        while u >= probability > 0:
            u -= probability
            count += 1
            probability *= base / count - slope
        # Rounding can leave u beyond the whole sum.
        if probability > 1e-20:
            return count


@routine
def poisson(rng: Rng, lam: float = 1.0) -> int:
    """Large means use PTRS: Hörmann (1993), The transformed rejection method for Poisson."""
    if not 0 <= lam <= _LARGEST_MEAN:
        raise ValueError("poisson: lam is negative, too large or NaN")
    if lam < _LARGE_MEAN:
        return _search(rng, math.exp(-lam), lam, 0.0)
    whole = int(lam)
    fraction = lam - whole
    b = 0.931 + 2.53 * math.sqrt(lam)
    a = 0.02483 * b - 0.059
    while True:
        u, v = open_unit(rng) - 0.5, open_unit(rng)
        edge = 0.5 - abs(u)
        step = np.floor((2 * a / edge + b) * u + fraction + 0.43)
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (b - 2):
            return whole + int(step)
        if step >= -whole:
            height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b)
            if math.log(height) <= _log_poisson(whole + step, step - fraction, lam):
                return whole + int(step)


@inlined
def _log_binomial(count: float, excess: float, n: float, p: float) -> float:
    """The log-probability up to a term in ``n``, given ``excess = count - n p``."""
    return _log_poisson(count, excess, n * p) + _log_poisson(n - count, -excess, n * (1 - p))


@routine
def _binomial_of_many(rng: Rng, n: int, p: float) -> int:
    """For p up to 1/2. BTRS: Hörmann (1993), The generation of binomial random variates."""
    mean = n * p
    if mean < _LARGE_MEAN:
        odds = p / (1 - p)
        return _search(rng, math.exp(n * math.log1p(-p)), (n + 1.0) * odds, odds)
    mode = int(mean + p)
    shift = mean - mode
    sd = math.sqrt(mean * (1 - p))
    b = 1.15 + 2.53 * sd
    a = 0.0248 * b + 0.01 * p - 0.0873
    while True:
        u, v = open_unit(rng) - 0.5, open_unit(rng)
        edge = 0.5 - abs(u)
        step = np.floor((2 * a / edge + b) * u + shift + 0.5)
        if not -mode <= step <= n - mode:
            continue
        if edge >= 0.07 and v <= 0.92 - 4.2 / b:
            return mode + int(step)
        height = v * (2.83 + 5.1 / b) * sd / (a / (edge * edge) + b)
        at_mode = _log_binomial(float(mode), -shift, float(n), p)
        if math.log(height) <= _log_binomial(mode + step, step - shift, float(n), p) - at_mode:
            return mode + int(step)


@inlined
def binomial(rng: Rng, n: int, p: float) -> int:
    if not 0 <= p <= 1:
        raise ValueError("binomial: p < 0, p > 1 or p is NaN")
    if not 0 <= n < _LARGEST_COUNT:
        raise ValueError("binomial: n is negative, too large or NaN")
    trials, rarer = int(n), min(p, 1 - p)
    if trials > _FEW_TRIALS:
        count = _binomial_of_many(rng, trials, rarer)
    else:
        # Inversion without an early exit: with a constant n it unrolls, and vectorises over rows.
        u, odds, probability, count = unit(rng), rarer / (1 - rarer), 1.0, 0
        for _ in range(trials):
            probability *= 1 - rarer
        for k in range(trials):
            u -= probability
            count += u >= 0
            probability *= odds * ((trials - k) / (k + 1))
    return trials - count if p > 0.5 else count


@inlined
def geometric(rng: Rng, p: float) -> int:
    if not 0 < p <= 1:
        raise ValueError("geometric: p <= 0, p > 1 or p is NaN")
    failures = unit_exponential(rng) / -math.log1p(-p)
    return int(failures) + 1 if failures < _LARGEST_MEAN else _LARGEST_COUNT


@inlined
def below(rng: Rng, count: np.uint64) -> np.int64:
    """Uniform on ``range(count)``."""
    if count <= np.uint64(2048):
        # Each probability is right to 2^-53, like one made from random(), and there is no loop.
        return np.int64((random_bits(rng) >> np.uint64(11)) * count >> np.uint64(53))
    while True:
        bits = random_bits(rng)
        remainder = bits % count
        # The last stretch of `count` values is cut short, and would favour small remainders.
        if bits - remainder <= np.uint64(0) - count:
            return np.int64(remainder)


@inlined
def integers(rng: Rng, low: int, high: int | None = None, *, endpoint: int = 0) -> int:
    if high is None:
        start, stop = 0, low
    else:
        start, stop = low, high
    if not (abs(float(start)) <= 2.0**63 and abs(float(stop)) <= 2.0**63):
        raise ValueError("integers: low or high is out of bounds for int64")
    first, last = int(start), int(stop)
    if first > last or (first == last and not endpoint):
        raise ValueError("integers: low >= high")
    return first + int(below(rng, np.uint64(last - first + endpoint)))


@routine
def hypergeometric(rng: Rng, ngood: int, nbad: int, nsample: int) -> int:
    """Inversion outwards from the mode, so the cost grows with the standard deviation."""
    if not (0 <= ngood < 10**9 and 0 <= nbad < 10**9 and 0 <= nsample <= ngood + nbad):
        raise ValueError("hypergeometric: needs counts from 0 to 10**9, nsample <= ngood + nbad")
    good, bad, drawn = float(int(ngood)), float(int(nbad)), float(int(nsample))
    least, most = max(0.0, drawn - bad), min(good, drawn)
    if least == most:
        return int(least)
    total = good + bad
    p = drawn / total
    mode = np.floor((drawn + 1) * (good + 1) / (total + 2))
    at_mode = math.exp(
        _log_binomial(mode, mode - good * p, good, p)
        + _log_binomial(drawn - mode, good * p - mode, bad, p)
        - _log_binomial(drawn, 0.0, total, p)
        + _log_poisson(total, 0.0, total)
        - _log_poisson(good, 0.0, good)
        - _log_poisson(bad, 0.0, bad)
    )
    while True:
        u, low, high, at_low, at_high = unit(rng), mode, mode, at_mode, at_mode
        while at_low + at_high > 1e-30:
            u -= at_high
            if u < 0:
                return int(high)
            at_low *= low * (bad - drawn + low) / ((good - low + 1) * (drawn - low + 1))
            low -= 1
            u -= at_low
            if u < 0:
                return int(low)
            at_high *= (good - high) * (drawn - high) / ((high + 1) * (bad - drawn + high + 1))
            high += 1


@inlined
def logseries(rng: Rng, p: float) -> int:
    """A geometric draw with a random parameter (Kemp, 1981)."""
    if not 0 <= p < 1:
        raise ValueError("logseries: p < 0, p >= 1 or p is NaN")
    return geometric(rng, math.exp(unit(rng) * math.log1p(-p)))


@routine
def zipf(rng: Rng, a: float) -> int:
    """Devroye (1986), page 551. Like NumPy's, it is conditional on fitting in 64 bits."""
    if not a > 1:
        raise ValueError("zipf: a <= 1 or a is NaN")
    tail = a - 1
    fitting = -math.expm1(-tail * math.log(_LARGEST_MEAN))
    while True:
        count = np.floor(math.exp(-math.log1p(-fitting * unit(rng)) / tail))
        mass = -count * math.expm1(-tail * math.log1p(1 / count))
        if unit(rng) * mass <= -math.expm1(-tail * math.log(2.0)):
            return int(count)


SAMPLERS = (poisson, binomial, geometric, integers, hypergeometric, logseries, zipf)
