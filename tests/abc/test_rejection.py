import os
import pickle
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist

import abi_fast as abi
from abi_fast import pacing
from abi_fast.abc import sources

NORMAL = abi.Prior(theta=abi.Normal(0, 1))
UNIT = abi.Prior(theta=abi.Uniform(0, 1))


@abi.simulator
def compiled_pair(rng, shift, count):
    return rng.normal(shift[0] * count, 1.0), rng.normal(shift[1], 1.0)


PAIR = abi.Model(
    abi.Prior(shift=abi.Normal(0, 1, size=2), count=abi.Categorical([1, 2])), compiled_pair
)


@pytest.mark.parametrize("kind", [lambda function: function, abi.batched, abi.simulator])
def test_exact_matches_with_each_kind_of_simulator(kind, coin):
    model = abi.Model(coin.prior, kind(coin.simulator.function))
    draws = abi.rejection(model, 7, simulations=40_000, seed=1)
    assert stats.kstest(draws["p"], stats.beta(8, 4).cdf).pvalue > 0.01
    assert draws.acceptance == pytest.approx(1 / 11, rel=0.05)
    assert (draws.epsilon, draws.simulations, draws.effective_size) == (0, 40_000, len(draws))


def test_exact_matching_tells_large_counts_apart():
    large = abi.simulator(lambda rng, theta: 2.0**40 + rng.binomial(1, theta))
    draws = abi.rejection(abi.Model(UNIT, large), 2**40 + 1, simulations=20_000, seed=1)
    assert draws["theta"].mean() == pytest.approx(2 / 3, abs=0.01)


def test_exchangeable_trials_match_in_any_order():
    model = abi.Model(UNIT, abi.batched(lambda rng, theta: rng.binomial(1, theta)), trials=10)
    draws = abi.rejection(model, [1, 0, 1] * 3 + [1], simulations=40_000, seed=1)
    assert draws.acceptance == pytest.approx(1 / 11, rel=0.05)
    assert stats.kstest(draws["theta"], stats.beta(8, 4).cdf).pvalue > 0.01


@pytest.mark.parametrize(
    ("distance", "name"),
    [
        (None, "euclidean"),
        ("Manhattan", "cityblock"),
        ("chebyshev", "chebyshev"),
        (lambda simulated, observed: abs(simulated - observed).sum(), "cityblock"),
        (abi.batched(lambda simulated, observed: abs(simulated - observed).max(1)), "chebyshev"),
    ],
)
def test_epsilon_is_in_the_units_of_the_data(backend, distance, name):
    table = PAIR.simulate(5_001, seed=3)
    expected = cdist(table.data, [[1, -1]], name)[:, 0]
    draws = abi.rejection(PAIR, [1, -1], simulations=5_001, epsilon=0.7, distance=distance, seed=3)
    np.testing.assert_array_equal(draws, table.parameters[expected <= 0.7])
    np.testing.assert_allclose(draws.distances, expected[expected <= 0.7])


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_a_distance_equal_to_epsilon_is_within_it(unit):
    data = np.array([[1, 1, 1], [1, 1, 1.001], [0, 0, 0]]) * unit
    table = abi.Simulations(UNIT, [0.2, 0.5, 0.8], data, outputs={"x": abi.Real()})
    draws = abi.rejection(table, [0, 0, 0], epsilon=3**0.5 * unit)
    assert sorted(draws["theta"]) == [0.2, 0.8]


@given(count=st.integers(1, 30_000), share=st.floats(0, 1), seed=st.integers(0, 9))
def test_keep_takes_the_nearest(count, share, seed):
    keep = int(share**4 * (count - 1)) + 1
    table = PAIR.simulate(count, seed=seed)
    distances = np.hypot(*((table.data - [1, -1]) / [2, 3]).T)
    expected = table.parameters[np.sort(distances.argsort()[:keep])]
    options = {"keep": keep, "scale": [2, 3], "outside": "extrapolate"}
    draws = abi.rejection(PAIR, [1, -1], simulations=count, seed=seed, **options)
    np.testing.assert_array_equal(draws, expected)
    assert draws.epsilon == pytest.approx(np.sort(distances)[keep - 1])
    assert sorted(abi.rejection(table, [1, -1], **options)["shift[0]"]) == sorted(expected[:, 0])


@pytest.mark.parametrize("name", ["beta_binomial", "two_moons", "slcp", "sir"])
def test_a_native_model_keeps_what_its_table_would(backend, name):
    model = getattr(abi.models, name)()
    table = model.simulate(3_001, seed=1)
    distances = abs(table.data - table.data[5]).reshape(len(table), -1).max(axis=1)
    epsilon = np.quantile(distances, 0.3)
    options = {"simulations": 3_001, "epsilon": epsilon, "distance": "chebyshev", "seed": 1}
    draws = abi.rejection(model, table.data[5], **options)
    np.testing.assert_array_equal(draws, table.parameters[distances <= epsilon])


def test_mahalanobis_distance():
    mixing = np.array([[1, 0.99], [0, 0.1]])
    noise = abi.batched(lambda rng, theta: rng.normal(size=(len(theta), 2)) @ mixing)
    model = abi.Model(UNIT, noise)
    draws = abi.rejection(model, [0, 0], simulations=1e5, epsilon=1, distance="mahalanobis", seed=1)
    assert draws.acceptance == pytest.approx(stats.chi2(2).cdf(1), rel=0.06)


def test_wasserstein_distance(gaussian):
    model, observed = abi.Model(NORMAL, gaussian.simulator, trials=7), np.linspace(2, -1, 7)
    expected = [stats.wasserstein_distance(one, observed) for one in model.simulate(300, 1).data]
    draws = abi.rejection(model, observed, simulations=300, keep=20, distance="wasserstein", seed=1)
    np.testing.assert_allclose(np.sort(draws.distances), np.sort(expected)[:20])


@pytest.mark.parametrize("wrap", [lambda function: function, numba.njit, abi.simulator])
def test_a_summary_function_sees_one_data_set(gaussian, wrap):
    model, observed = abi.Model(NORMAL, gaussian.simulator, trials=3), [0.0, 1.0, 2.0]
    options = {"simulations": 3_000, "keep": 50, "seed": 1}
    mine = abi.rejection(model, observed, summary=wrap(lambda x: (x.mean(), x.std())), **options)
    np.testing.assert_array_equal(
        mine, abi.rejection(model, observed, summary="moments", **options)
    )


def test_ties_go_to_the_first_rows_of_a_model(coin):
    exact = abi.rejection(coin, 7, simulations=10_000, seed=1)
    nearest = abi.rejection(coin, 7, simulations=100_000, keep=500, seed=1)
    np.testing.assert_array_equal(nearest, exact[:500])


def test_a_sorted_table_gives_no_bias(coin):
    table = coin.simulate(100_000, seed=1)
    order = table["p"].argsort()
    table = abi.Simulations(coin.prior, table.parameters[order], table.data[order])
    for draws in abi.rejection(table, 7, keep=1_000), abi.rejection(table, 7)[:1_000]:
        assert stats.kstest(draws["p"], stats.beta(8, 4).cdf).pvalue > 0.01


def test_a_table_not_from_the_prior(gaussian):
    proposal = abi.Prior(theta=abi.Normal(2, 1))
    made = abi.Model(proposal, gaussian.simulator).simulate(1_000_000, seed=1)
    with pytest.raises(ValueError, match=r"not from the prior.*theta"):
        abi.rejection(abi.Simulations(NORMAL, made.parameters, made.data), 0.0, keep=100)
    table = abi.Simulations(NORMAL, made.parameters, made.data, proposal=proposal)
    draws = abi.rejection(table, 0.0, epsilon=0.1, seed=1)
    assert draws["theta"].mean() == pytest.approx(0, abs=0.04)
    assert draws["theta"].var() == pytest.approx(0.5, rel=0.1)
    assert draws.effective_size < 0.3 * len(draws)


def test_a_table_is_searched_at_the_observed_length_and_context():
    model = abi.Model(
        NORMAL,
        abi.batched(lambda rng, theta, base: rng.normal(theta + base)),
        trials=(1, 4),
        context=abi.Prior(base=abi.Categorical([0, 1])),
    )
    table = model.simulate(300_000, seed=1)
    draws = abi.rejection(
        table, [2.0] * 4, context={"base": 1}, epsilon=0.1, summary=abi.Moments(1)
    )
    assert (draws["theta"].mean(), draws["theta"].var()) == pytest.approx((0.8, 0.2), abs=0.02)
    with pytest.raises(ValueError, match="Pass the model"):
        abi.rejection(table, [2.0] * 5, context={"base": 1}, keep=10)


def test_a_float32_table_in_any_layout(coin):
    made = coin.simulate(5_000, seed=1)
    data = np.asfortranarray(np.column_stack([made.data / 10, 0 * made.data]), np.float32)
    draws = abi.rejection(abi.Simulations(coin.prior, made.parameters, data), [0.7, 0])
    np.testing.assert_array_equal(draws, abi.rejection(made, 7))


def test_a_prior_that_can_only_be_sampled(coin):
    prior = abi.Prior.from_sampler(lambda rng, n: {"p": rng.beta(2, 2, n)}, {"p": (0, 1)})
    draws = abi.rejection(abi.Model(prior, coin.simulator), 7, simulations=30_000, seed=1)
    assert stats.kstest(draws["p"], stats.beta(9, 5).cdf).pvalue > 0.01


def test_adjusting_on_many_useless_summaries_is_not_overconfident():
    noise = abi.batched(lambda rng, theta: rng.normal(size=(len(theta), 80)))
    model = abi.Model(NORMAL, noise)
    draws = abi.rejection(model, np.zeros(80), simulations=1_000, keep=100, adjust=True, seed=1)
    assert draws["theta"].std() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("keep", [2, 2_000])
def test_many_data_sets_stay_in_order(keep):
    observed, options = [[-2, -2], [2, 2]], {"simulations": 200_000, "keep": keep, "seed": 1}
    many = abi.rejection_many(PAIR, observed, **options)
    assert np.asarray(many).shape == (2, keep, 3)
    for position, one in enumerate(observed):
        np.testing.assert_array_equal(many[position], abi.rejection(PAIR, one, **options))


def test_many_data_sets_of_different_lengths(gaussian):
    model = abi.Model(NORMAL, gaussian.simulator, trials=(1, 9))
    datasets = [[1.0] * 4, [1.0], [-1.0] * 4]
    options = {"simulations": 100_000, "epsilon": 0.1, "summary": abi.Moments(1), "seed": 1}
    theta = abi.rejection_many(model, datasets, **options)["theta"]
    assert theta.mean(axis=1) == pytest.approx([0.8, 0.5, -0.8], abs=0.03)
    assert theta.var(axis=1) == pytest.approx([0.2, 0.5, 0.2], rel=0.08)


@pytest.mark.parametrize("options", [{"keep": 50}, {"epsilon": 0.1}])
def test_one_far_off_data_set_need_not_stop_the_rest(gaussian, options):
    table, ordinary = gaussian.simulate(20_000, seed=1), np.linspace(-2, 2, 99)
    with pytest.raises(abi.NoMatchError, match="data set 99"):
        abi.rejection_many(table, [*ordinary, 50], **options)
    draws = abi.rejection_many(table, [*ordinary, 50], outside="nan", **options)
    assert np.isnan(draws[99]).all()
    assert draws.atypical.tolist() == [False] * 99 + [True]
    np.testing.assert_array_equal(draws[:99], abi.rejection_many(table, ordinary, **options))


def test_an_unreachable_tolerance_gives_the_least_distance():
    calls = []
    model = abi.Model(UNIT, lambda rng, theta: calls.append(theta) or theta)
    with pytest.raises(abi.NoMatchError, match="least distance was 1") as caught:
        abi.rejection(model, 2.0, simulations=10_000, epsilon=0.1, seed=1)
    assert len(calls) == 10_000
    assert pickle.loads(pickle.dumps(caught.value)).least_distance == pytest.approx(2 - max(calls))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "continuous.*epsilon=.*keep="),
        ({"keep": 1, "epsilon": 1}, "not both"),
        ({"keep": 1_001}, "keep must be at most"),
        ({"epsilon": -1}, "epsilon must"),
        ({"epsilon": np.nan}, "epsilon must"),
        ({"keep": 1, "simulations": None}, "how many simulations"),
        ({"keep": 1, "distance": "cosine"}, "distance must"),
        ({"keep": 1, "distance": "wasserstein"}, "trials="),
        ({"keep": 1, "distance": lambda a, b: a - b}, "one number from 0"),
        ({"keep": 1, "summary": "median"}, "summary must"),
        ({"keep": 1, "summary": lambda x: None}, "must return numbers"),
        ({"keep": 1, "summary": lambda x: [x] * (1 + int(x > 0))}, "one shape"),
        ({"keep": 1, "summary": lambda x: np.nan}, "observed summary 0 is nan"),
        ({"keep": 1, "summary": "autocorrelations"}, "no lag"),
        ({"keep": 1, "scale": [1, 2]}, "scale must be one number"),
        ({"keep": 1, "scale": 0}, "positive"),
        ({"keep": 1, "adjust": "ridge"}, "adjust must"),
    ],
)
def test_refusals(gaussian, options, complaint):
    with pytest.raises(ValueError, match=complaint):
        abi.rejection(gaussian, 0.5, **{"simulations": 1_000} | options)


def test_too_many_failures_are_refused():
    model = abi.Model(UNIT, abi.batched(lambda rng, theta: theta * np.nan))
    with pytest.raises(ValueError, match="only 0 simulations ran"):
        abi.rejection(model, 0.5, simulations=1_000, keep=10)
    with pytest.raises(ValueError, match="Every one failed"):
        abi.rejection(model, 0.5, simulations=1_000)


def test_a_compiled_simulator_that_raises_gives_its_row():
    @abi.simulator
    def fragile(rng, theta):
        if theta > 0.99999:
            raise ValueError("too large")
        return theta

    with pytest.raises(abi.SimulationError, match="too large") as caught:
        abi.rejection(abi.Model(UNIT, fragile), 0.5, simulations=10**6, keep=10, seed=1)
    assert caught.value.row == (UNIT.sample(10**6, seed=1) > 0.99999).argmax() > 2_048


def test_a_seed_gives_the_same_bits_on_any_threads(set_threads):
    def run(simulations=300_000):
        return np.asarray(abi.rejection(PAIR, [0, 0], simulations=simulations, epsilon=0.2, seed=1))

    expected, short = run(), run(33_333)
    np.testing.assert_array_equal(short, expected[: len(short)])
    for threads in 1, 2, 7:
        set_threads(threads)
        with ThreadPoolExecutor(2) as pool:
            for found in pool.map(run, [300_000] * 2):
                np.testing.assert_array_equal(found, expected)


def test_memory_does_not_grow_with_the_simulations():
    abi.rejection(PAIR, [0, 0], simulations=100, keep=10)
    tracemalloc.start()
    abi.rejection(PAIR, [0, 0], simulations=20_000_000, keep=100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5e6


@pytest.mark.parametrize("method", [abi.rejection, abi.smc_abc])
def test_ctrl_c(method):
    expected = np.asarray(method(PAIR, [0, 0], simulations=5_000, epsilon=0.5, seed=1))
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        method(PAIR, [0, 0], simulations=10**14, epsilon=1e-9)
    again = method(PAIR, [0, 0], simulations=5_000, epsilon=0.5, seed=1)
    np.testing.assert_array_equal(again, expected)


def test_a_table_is_searched_at_the_observed_covariates():
    response = abi.batched(lambda rng, theta, dose: rng.normal(theta * dose, 0.3))
    doses = abi.Prior(dose=abi.Categorical([0, 1, 2]))
    table = abi.Model(NORMAL, response, trials=3, covariates=doses).simulate(100_000, seed=1)
    observed = [[2.0, 2], [1.0, 1], [2.0, 2]]
    draws = abi.rejection(table, observed, keep=300, summary=abi.Moments(1))
    assert (draws["theta"].mean(), draws["theta"].std()) == pytest.approx((0.99, 0.11), abs=0.02)
    assert draws.simulations == pytest.approx(len(table) / 9, rel=0.05)
    doses = abi.Prior(dose=abi.Uniform(0, 2))
    table = abi.Model(NORMAL, response, trials=3, covariates=doses).simulate(20_000, seed=1)
    with pytest.raises(ValueError, match="has the covariates of the observed"):
        abi.rejection(table, observed, keep=300)
    slope = abi.batched(
        lambda data: data.prod(axis=2).sum(axis=1) / (data[..., 1] ** 2).sum(axis=1)
    )
    draws = abi.rejection(table, observed, keep=300, summary=slope)
    assert draws["theta"].mean() == pytest.approx(1, abs=0.1)


def test_exact_summaries_match_whatever_their_last_bits():
    counts = abi.batched(lambda rng, theta: rng.poisson(4 * theta))
    table = abi.Model(UNIT, counts, trials=11).simulate(30_000, seed=1)
    observed = [1, 2, 0, 4, 3, 1, 2, 2, 1, 1, 3]
    sums = abi.batched(lambda data: (data.sum(axis=1), (data**2).sum(axis=1)))
    expected = abi.rejection(table, observed, summary=sums)
    for data in observed, sorted(observed):
        np.testing.assert_array_equal(abi.rejection(table, data, summary="moments"), expected)


def test_rare_data_are_atypical_however_near_the_kept_ones(gaussian):
    draws = abi.rejection_many(gaussian, [3.0, 7.0], simulations=10**6, keep=100, seed=1)
    assert draws.atypical.tolist() == [False, True]


def test_a_huge_tolerance_keeps_everything(gaussian):
    assert abi.rejection(gaussian, 1, simulations=500, epsilon=1e300, scale=True).acceptance == 1


def test_trials_in_other_units_are_refused_in_those_units():
    model = abi.models.ddm(20)
    observed = np.column_stack([np.linspace(400, 900, 20), np.arange(20) % 2])
    with pytest.raises(ValueError, match="sorted value 0 of column 'rt' is 400, far outside"):
        abi.rejection(model, observed, simulations=1_000, keep=10, seed=1)


def test_many_sets_of_trials_share_their_simulations():
    runs = []

    @abi.batched
    def pair(rng, theta):
        runs.append(len(theta))
        return rng.normal(theta), rng.normal(-theta, 16)

    model = abi.Model(NORMAL, pair, trials=30)
    datasets = model.simulate(40, seed=2).data
    many = abi.rejection_many(model, datasets, simulations=1_000, keep=20, seed=1)
    assert sum(runs) < 8 * 30_000
    alone = abi.rejection(model, datasets[17], simulations=1_000, keep=20, seed=1)
    np.testing.assert_array_equal(many[17], alone)


def test_many_data_sets_need_neither_short_ranges_nor_much_memory(monkeypatch):
    sifted = []
    sift = sources.sift_table
    monkeypatch.setattr(sources, "sift_table", lambda *given: sifted.append(1) or sift(*given))
    monkeypatch.setattr(pacing, "CALL_SECONDS", 0.005)
    model = abi.Model(UNIT, lambda rng, theta: theta)
    tracemalloc.start()
    abi.rejection_many(model, np.linspace(0, 1, 200), simulations=6_000, keep=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(sifted) <= 3 * 200
    assert peak < 4e6
