"""A test that a table of parameters came from the distribution that is claimed for it."""

import math

import numpy as np

from abi_fast.backends import on_host
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array, Interval, Simplex
from abi_fast.model.tables import listed

FALSE_ALARM = 1e-7
CUTS = 200
MOST_ROWS = 50_000
MOST_VALUES = 1_000_000
PAIR_ROWS = 10_000
# However often its rows repeat, a table counts as this many draws, so that a few fixed
# values cannot pass for a sample.
FEWEST_EFFECTIVE_ROWS = 100


def mismatch(table: Array, prior: Prior) -> str | None:
    """How ``table`` evidently differs from draws of ``prior``, or ``None`` if it does not.

    Every row must be in the support. Then a sample of rows is compared with fresh draws: each
    column's share below many cuts, by a G-test, and each pair's rank correlation.
    """
    if outside := _outside_support(table, prior):
        return outside
    if len(table) == 0:
        return None
    most = min(MOST_ROWS, max(MOST_VALUES // prior.size, 1_000))
    rng = np.random.default_rng(0)
    # One row from each of `most` stretches: sorted and periodic tables are sampled fairly.
    edges = np.linspace(0, len(table), min(most, len(table)) + 1).astype(np.int64)
    sample = on_host(table[rng.integers(edges[:-1], edges[1:])])
    reference = prior.draw(0, 0, min(max(4 * len(sample), 2_000), 2 * most))
    _match_precision(sample, reference)
    effective = _effective_rows(sample, prior)
    ordered = np.sort(reference.T, axis=1)
    threshold = 2 * math.log(2 * CUTS * prior.size / FALSE_ALARM)
    for name, values, expected in zip(prior.columns, sample.T, ordered, strict=True):
        if _largest_statistic(np.sort(values), effective, expected) > threshold:
            return f"{name!r} has {_spread(values)} in the table, against {_spread(expected)}"
    return _dependence(sample, min(effective, PAIR_ROWS), reference, ordered, prior)


def _match_precision(sample: Array, reference: Array) -> None:
    """Round the columns that the table has as float32, where that is fine enough for the prior."""
    with np.errstate(over="ignore", invalid="ignore"):
        for values, expected in zip(sample.T, reference.T, strict=True):
            if np.mean(values == values.astype(np.float32)) > 0.5:
                rounded = expected.astype(np.float32)
                if np.abs(rounded - expected).max() < 0.05 * expected.std():
                    values[:], expected[:] = values.astype(np.float32), rounded


def _outside_support(table: Array, prior: Prior) -> str | None:
    for start in range(0, len(table), 2**15):
        block = table[start : start + 2**15]
        for columns, support in prior.placed_supports():
            inside = support.contains(block[:, columns])
            if not inside.all():
                row = int(inside.argmin())
                values = listed(block[row, columns].tolist())
                names = listed(prior.columns[columns])
                return f"{names} is {values} in row {start + row:,}, outside {support}"
    return None


def _effective_rows(sample: Array, prior: Prior) -> float:
    """The number of independent draws, where each may have been simulated several times."""
    if not any(isinstance(support, Interval | Simplex) for support in prior.supports):
        return len(sample)
    rows = np.ascontiguousarray(sample).view(f"V{8 * prior.size}")
    repeats = np.unique(rows, return_counts=True)[1]
    return max(len(sample) ** 2 / (repeats**2).sum(), min(len(sample), FEWEST_EFFECTIVE_ROWS))


def _largest_statistic(values: Array, effective: float, expected: Array) -> float:
    """The largest G statistic of the shares of two sorted samples below a cut."""
    from scipy.special import rel_entr

    levels = (1 - np.cos(np.linspace(0, math.pi, CUTS // 2))) / 2  # Denser in the tails.
    cuts = np.concatenate(
        [one[(levels * (len(one) - 1)).astype(int)] for one in (values, expected)]
    )
    shares = np.array([one.searchsorted(cuts, "right") / len(one) for one in (values, expected)])
    sizes = np.array([effective, len(expected)])
    divergence = sum(rel_entr(side, sizes @ side / sizes.sum()) for side in (shares, 1 - shares))
    return float(2 * (sizes @ divergence).max())


def _dependence(
    sample: Array, effective: float, reference: Array, ordered: Array, prior: Prior
) -> str | None:
    if prior.size == 1:
        return None
    moments = []
    for table in sample, reference:
        rows = table[np.linspace(0, len(table) - 1, min(len(table), PAIR_ROWS)).astype(int)]
        ranks = np.array([o.searchsorted(c) for o, c in zip(ordered, rows.T, strict=True)])
        centred = ranks / len(reference) - 0.5
        moments.append(centred @ centred.T / len(rows))
    difference = np.triu(np.abs(moments[0] - moments[1]), 1)
    # Hoeffding's bound, for means of products that lie between -1/4 and 1/4.
    variance = (1 / effective + 1 / min(len(reference), PAIR_ROWS)) / 16
    if difference.max() ** 2 <= 2 * variance * math.log(prior.size**2 / FALSE_ALARM):
        return None
    first, second = np.unravel_index(difference.argmax(), difference.shape)
    return f"{prior.columns[first]!r} and {prior.columns[second]!r} are related in another way"


def _spread(values: Array) -> str:
    low, median, high = np.quantile(values, [0.01, 0.5, 0.99])
    return f"median {median:.4g} and 98% from {low:.4g} to {high:.4g}"
