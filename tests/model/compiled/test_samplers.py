"""Every scalar sampler against SciPy's distribution, and its refusals against NumPy's."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from abi_fast.model.simulators import SimulationError, simulator

DRAWS = 200_000
# A name, SciPy's distribution in NumPy's arguments, and arguments on each side of every branch.
CONTINUOUS = {
    "random": (stats.uniform, [()]),
    "uniform": (lambda low, high: stats.uniform(low, high - low), [(-2, 5)]),
    "standard_normal": (stats.norm, [()]),
    "normal": (stats.norm, [(3, 0.5)]),
    "lognormal": (lambda mean, sd: stats.lognorm(sd, scale=math.exp(mean)), [(1, 2)]),
    "standard_exponential": (stats.expon, [()]),
    "exponential": (lambda scale: stats.expon(scale=scale), [(3,)]),
    "standard_gamma": (stats.gamma, [(0.03,), (0.999,), (1,), (4.5,), (1e5,)]),
    "gamma": (lambda shape, scale: stats.gamma(shape, scale=scale), [(2, 3)]),
    "beta": (stats.beta, [(1, 1), (0.5, 0.5), (0.03, 4), (8, 0.7), (1e6, 3e6)]),
    "chisquare": (stats.chi2, [(0.5,), (7,)]),
    "noncentral_chisquare": (stats.ncx2, [(0.5, 3), (1, 40), (4, 2)]),
    "f": (stats.f, [(3, 7)]),
    "noncentral_f": (stats.ncf, [(3, 7, 2)]),
    "standard_t": (stats.t, [(0.5,), (30,)]),
    "standard_cauchy": (stats.cauchy, [()]),
    "laplace": (stats.laplace, [(1, 2)]),
    "logistic": (stats.logistic, [(1, 2)]),
    "gumbel": (stats.gumbel_r, [(1, 2)]),
    "weibull": (stats.weibull_min, [(0.3,), (4,)]),
    "pareto": (stats.lomax, [(0.5,), (1e12,)]),
    "power": (stats.powerlaw, [(0.3,), (4,)]),
    "rayleigh": (lambda scale: stats.rayleigh(scale=scale), [(2,)]),
    "wald": (lambda mean, scale: stats.invgauss(mean / scale, scale=scale), [(2, 3), (1e9, 0.1)]),
    "triangular": (
        lambda left, mode, right: stats.triang((mode - left) / (right - left), left, right - left),
        [(-1, 0, 3), (0, 0, 1), (0, 1, 1)],
    ),
    "vonmises": (lambda mu, kappa: stats.vonmises(kappa), [(0, 1e-9), (0, 2), (0, 1e12)]),
}
DISCRETE = {
    "poisson": (stats.poisson, [(0.01,), (3,), (9.99,), (10,), (17.5,), (400,), (1e6,)]),
    "binomial": (
        stats.binom,
        [
            (1, 0.3),
            (24, 0.5),
            (24, 0.9),
            (25, 0.39),
            (25, 0.4),
            (90, 0.8),
            (1e15, 2e-15),
            (1e7, 0.3),
        ],
    ),
    "negative_binomial": (stats.nbinom, [(0.4, 0.1), (30, 0.6)]),
    "geometric": (stats.geom, [(0.9,), (1e-6,)]),
    "integers": (stats.randint, [(-3, 4), (0, 2048), (5, 10_000), (0, 3 * 2**61)]),
    "hypergeometric": (
        lambda good, bad, drawn: stats.hypergeom(good + bad, good, drawn),
        [(5, 3, 6), (1, 100, 3), (400, 900, 300)],
    ),
    "logseries": (stats.logser, [(0.2,), (0.97,)]),
    "zipf": (stats.zipf, [(2.5,), (6,)]),
}
ARITY = {name: len(cases[0]) for name, (_, cases) in (CONTINUOUS | DISCRETE).items()}


@pytest.fixture(scope="module")
def draw():
    """All the samplers are in one simulator, so that it is compiled once."""
    lines = ["def every(rng, which, a, b, c):"]
    for index, (name, arity) in enumerate(ARITY.items()):
        lines.append(f" if which == {index}: return float(rng.{name}({', '.join('abc'[:arity])}))")
    scope = {}
    exec("\n".join([*lines, " return 0.0"]), scope)
    every = simulator(scope["every"])

    def draw(name, arguments, count=DRAWS):
        values = dict(zip("abc", map(float, (*arguments, 0, 0, 0)), strict=False))
        values["which"] = list(ARITY).index(name)
        return every.run({k: np.broadcast_to(v, count) for k, v in values.items()}, 7, 0)

    return draw


def cases(table):
    return [(name, arguments) for name, (_, listed) in table.items() for arguments in listed]


@pytest.mark.parametrize(("name", "arguments"), cases(CONTINUOUS), ids=str)
def test_continuous(draw, name, arguments):
    draws = np.sort(draw(name, arguments))
    ranks = np.unique(np.geomspace(20, DRAWS / 2, 60).astype(int))
    ranks = np.concatenate([ranks, DRAWS - ranks])
    # The distribution function at an order statistic has a beta law, in the far tails too.
    levels = stats.beta.cdf(
        CONTINUOUS[name][0](*arguments).cdf(draws[ranks - 1]), ranks, DRAWS + 1 - ranks
    )
    assert np.all((levels > 1e-5) & (levels < 1 - 1e-5))


@pytest.mark.parametrize(("name", "arguments"), cases(DISCRETE), ids=str)
def test_discrete(draw, name, arguments):
    draws = draw(name, arguments)
    edges = np.unique(
        np.quantile(draws, [0.0005, *np.linspace(0.01, 0.99, 60), 0.9995], method="lower")
    )
    edges = edges[edges < draws.max()]
    expected = np.diff([0, *DISCRETE[name][0](*arguments).cdf(edges), 1]) * DRAWS
    assert stats.chisquare(np.bincount(np.searchsorted(edges, draws)), expected).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "arguments", "mean", "variance"),
    [
        ("poisson", (1e18,), 1e18, 1e18),
        ("binomial", (4e18, 0.25), 1e18, 7.5e17),
        ("standard_gamma", (1e20,), 1e20, 1e20),
    ],
)
def test_huge_arguments_give_the_normal_limit(draw, name, arguments, mean, variance):
    assert stats.kstest((draw(name, arguments) - mean) / math.sqrt(variance), "norm").pvalue > 1e-3


def test_beta_with_vanishing_shapes_is_a_coin(draw):
    draws = draw("beta", (1e-310, 3e-310), 20_000)
    assert set(draws) == {0, 1}
    assert draws.mean() == pytest.approx(0.25, abs=0.01)


def test_vonmises_wraps_around_its_centre(draw):
    draws = draw("vonmises", (9, 4), 20_000)
    assert np.abs(draws).max() <= math.pi
    assert stats.circmean(draws) == pytest.approx(9 - 2 * math.pi, abs=0.02)


@pytest.mark.parametrize("name", [name for name, arity in ARITY.items() if arity])
def test_refusals_and_degenerate_cases_are_numpys(draw, name):
    whole = {"binomial": 1, "integers": 2, "hypergeometric": 3}.get(name, 0)
    grids = [[-1, 0, 1, 3]] * whole + [[-1.0, 0.0, 0.5, 1.0, 3.0, math.nan]] * (ARITY[name] - whole)
    for arguments in itertools.product(*grids):
        try:
            expected = getattr(np.random.default_rng(1), name)(*arguments, size=200)
        except (ValueError, OverflowError) as refusal:
            with pytest.raises(SimulationError) as caught:
                draw(name, arguments, 1)
            assert type(caught.value.__cause__) is type(refusal), arguments  # noqa: PT017
            continue
        draws = draw(name, arguments, 200)
        if np.all(expected == expected[0]) or np.isnan(expected).all():
            np.testing.assert_allclose(draws, expected, err_msg=str(arguments))
        else:
            assert np.isfinite(draws).all() or np.isnan(arguments).any(), arguments


@pytest.mark.parametrize("name", [name for name, arity in ARITY.items() if arity])
def test_extreme_arguments_never_hang(draw, name):
    outcomes = 0
    for arguments in itertools.product([5e-324, 0.5, 2, 1e308, math.inf], repeat=ARITY[name]):
        try:
            outcomes += len(draw(name, arguments, 20))
        except SimulationError as error:
            assert isinstance(error.__cause__, ValueError | OverflowError)  # noqa: PT017
    assert outcomes > 0
