import pickle

import numpy as np
import pytest
from scipy import stats

import abi_fast as abi
from abi_fast.abc.proposal import Mixture

UNIT = abi.Prior(theta=abi.Uniform(0, 1))


@pytest.mark.parametrize("kind", [lambda function: function, abi.batched, abi.simulator])
@pytest.mark.parametrize("epsilon", [None, 0])
def test_it_gets_through_ties_and_stops(coin, kind, epsilon):
    model = abi.Model(coin.prior, kind(coin.simulator.function))
    draws = abi.smc_abc(model, 7, simulations=10**6, epsilon=epsilon, seed=1)
    assert (draws.stopped, draws.epsilon) == ("tolerance", 0)
    assert draws.simulations < 20_000
    assert stats.kstest(draws["p"], stats.beta(8, 4).cdf).statistic < 0.06


def test_ties_that_cannot_be_passed_do_not_grow_the_population(coin):
    draws = abi.smc_abc(coin, 7.5, simulations=300_000, particles=1_000, seed=1)
    assert draws.effective_size == pytest.approx(1_000, abs=5)
    assert draws["p"].mean() == pytest.approx(8.5 / 12, abs=0.015)


def test_the_report_and_the_budget():
    calls = []
    model = abi.Model(UNIT, lambda rng, theta: calls.append(0) or rng.normal(theta, [0.01, 1]))
    draws = pickle.loads(pickle.dumps(abi.smc_abc(model, [0.5, 0], simulations=5_000, seed=1)))
    epsilons, simulations, acceptances, sizes = np.array(draws.generations).T
    assert len(calls) == 5_000 >= draws.simulations == simulations.sum()
    assert (draws.stopped, draws.epsilon, len(draws)) == ("budget", epsilons[-1], 100)
    assert len(epsilons) > 3
    assert (np.diff(epsilons) <= 0).all()
    assert ((acceptances > 0) & (acceptances <= 1)).all()
    assert sizes == pytest.approx(100, abs=2)


def test_it_stops_at_a_tolerance_in_the_units_of_the_data():
    model = abi.Model(UNIT, abi.batched(lambda rng, theta: 1_000 * theta))
    draws = abi.smc_abc(model, 500.0, simulations=10**6, epsilon=1, seed=1)
    assert draws.stopped == "tolerance"
    assert stats.kstest(draws["theta"], stats.uniform(0.499, 0.002).cdf).statistic < 0.06


def test_an_unreachable_tolerance_gives_the_least_distance():
    model = abi.Model(UNIT, abi.batched(lambda rng, theta: theta))
    with pytest.raises(abi.NoMatchError, match="least distance was 1") as caught:
        abi.smc_abc(model, 2.0, simulations=10_000, epsilon=0.1, seed=1)
    assert caught.value.least_distance == pytest.approx(1, abs=1e-3)


def test_it_finds_a_narrow_posterior_that_rejection_cannot():
    prior = abi.Prior(theta=abi.Uniform(-100, 100, size=4))
    model = abi.Model(prior, abi.batched(lambda rng, theta: rng.normal(theta, [0.01, 0.1, 1, 10])))
    theta = abi.smc_abc(model, [1, 2, 3, 4], simulations=500_000, seed=1)["theta"]
    standard = (theta - [1, 2, 3, 4]) / [0.01, 0.1, 1, 10]
    assert standard.mean(axis=0) == pytest.approx(0, abs=0.15)
    assert standard.std(axis=0) == pytest.approx(1, abs=0.15)


def test_few_particles_in_many_dimensions_are_not_overconfident():
    prior = abi.Prior(theta=abi.Normal(0, 1, size=10))
    model = abi.Model(prior, abi.batched(lambda rng, theta: rng.normal(theta[:, 0], 0.3)))
    runs = [abi.smc_abc(model, 1.0, simulations=5_000, seed=seed)["theta"] for seed in range(50)]
    variances = np.var(runs, axis=1, ddof=1).mean(axis=0)
    assert variances == pytest.approx([0.09 / 1.09] + [1] * 9, rel=0.11)


def test_the_mixture_draws_from_its_own_density():
    rng = np.random.default_rng(1)
    angles = rng.uniform(0, 5, 1_000)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) * rng.normal(5, 0.3, (1_000, 1))
    mixture = Mixture(ring, rng.uniform(size=1_000), np.full(2, 10))
    points = mixture.sample(200_000, rng)
    inside = points[(abs(points) < 4).all(axis=1)]
    assert np.exp(-mixture.log_prob(inside)).sum() / len(points) == pytest.approx(64, rel=0.05)


def test_refusals(coin):
    sampled = abi.Prior.from_sampler(lambda rng, n: {"p": rng.random(n)})
    failing = abi.Model(UNIT, abi.batched(lambda rng, theta: theta * np.nan))
    for model, options, complaint in [
        (abi.Model(sampled, coin.simulator), {}, "log_prob="),
        (coin.simulate(10), {}, "needs a Model"),
        (coin, {"particles": 5_000}, "more than the 5,000 particles"),
        (failing, {}, "simulations failed"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            abi.smc_abc(model, 7, simulations=1_000, **options)


@pytest.mark.parametrize("constant", [-8, 8])
def test_a_density_may_lack_its_constant(gaussian, constant):
    prior = abi.Prior.from_sampler(
        lambda rng, n: {"theta": rng.normal(size=n)},
        log_prob=lambda theta: constant - theta**2 / 2,
    )
    model = abi.Model(prior, gaussian.simulator)
    draws = abi.smc_abc(model, 2.0, simulations=200_000, particles=4_000, seed=1)
    assert stats.kstest(draws["theta"], stats.norm(1, 0.5**0.5).cdf).statistic < 0.03


def test_draws_that_are_worth_few_are_reported(caplog):
    def mostly_fails(rng, mean):
        return np.where(rng.random(len(mean)) < 0.998, np.nan, rng.normal(mean))

    model = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), abi.batched(mostly_fails))
    draws = abi.smc_abc(model, 0, simulations=20_000, particles=400, seed=1)
    assert f"400 draws are worth only {draws.effective_size:.0f}" in caplog.text


def test_a_summary_may_return_a_dict():
    prior, simulator = abi.Prior(mean=abi.Normal(0, 1)), lambda rng, mean: rng.normal(mean)
    model = abi.Model(prior, abi.batched(simulator), trials=3)
    summaries = [
        lambda x: (x.max(), x.min()),
        lambda x: {"least": x.min(), "greatest": x.max()},
        abi.batched(lambda x: {"greatest": x.max(axis=1), "least": x.min(axis=1)}),
    ]
    runs = [abi.smc_abc(model, [0, 1, 2], simulations=900, summary=f, seed=1) for f in summaries]
    assert runs[0]["mean"].tolist() == runs[1]["mean"].tolist() == runs[2]["mean"].tolist()
