"""The default ``npe`` against exact posteriors."""

import numpy as np
import pytest
from scipy import stats

import abi_fast as abi


def trained(simulator, simulations=10_000, seed=1, model=None, **prior):
    model = abi.Model(abi.Prior(**prior), abi.batched(simulator), **(model or {}))
    return abi.npe(model, simulations, seed=seed)


def assert_moments(values, mean, sd, within=0.12):
    assert values.mean() == pytest.approx(mean, abs=within * sd)
    assert values.std() == pytest.approx(sd, rel=within)


def draws(posterior, observed, name="theta", **options):
    return posterior.sample(observed, draws=20_000, seed=2, **options)[name]


def test_the_coin_gives_its_beta_for_all_eleven_outcomes():
    posterior = trained(lambda rng, p: rng.binomial(10, p), 30_000, p=abi.Beta(1, 1))
    many = posterior.sample_many(np.arange(11), draws=20_000, seed=2)["p"]
    for heads, values in enumerate(many):
        exact = stats.beta(1 + heads, 11 - heads)
        assert stats.kstest(values, exact.cdf).statistic < 0.06
        assert_moments(values, exact.mean(), exact.std())
    with pytest.raises(abi.OutOfRangeError, match="11, far beyond"):
        posterior.sample(11)


def test_failed_runs_carry_information(caplog):
    def fragile(rng, theta):
        return np.where(rng.random(len(theta)) < theta, np.nan, rng.normal(size=len(theta)))

    posterior = trained(fragile, theta=abi.Uniform(0, 1))
    assert_moments(draws(posterior, 0.3), 1 / 3, stats.beta(1, 2).std())
    assert posterior.failure_rate == pytest.approx(0.5, abs=0.02)
    assert f"{posterior.failed} of 10000 simulations failed" in caplog.text
    assert f"{posterior.failed:,} failed" in repr(posterior)


def test_a_table_from_another_distribution_is_refused_or_weighted():
    rng, prior = np.random.default_rng(1), abi.Prior(theta=abi.Normal(0, 1))
    theta = rng.normal(2, 1, 20_000)
    x = rng.normal(theta)
    with pytest.raises(ValueError, match=r"not from the prior.*theta"):
        abi.npe(abi.Simulations(prior, theta, x))
    table = abi.Simulations(prior, theta, x, proposal=abi.Prior(theta=abi.Normal(2, 1)))
    assert_moments(draws(abi.npe(table, seed=1), 0), 0, 0.5**0.5, within=0.2)


def test_one_parameter_gets_two_modes():
    posterior = trained(lambda rng, theta: rng.normal(theta**2, 0.05), theta=abi.Uniform(-2, 2))
    theta = draws(posterior, 1)
    assert np.mean(theta > 0) == pytest.approx(0.5, abs=0.04)
    # A flow is continuous, so it leaves a thread of mass between the modes.
    near = abs(abs(theta) - 1) < 0.12
    assert near.mean() > 0.995
    assert_moments(abs(theta[near]), 1, 0.025, within=0.2)


def test_modes_get_their_weights():
    posterior = trained(lambda rng, theta: rng.normal(theta**2, 0.05), theta=abi.Normal(1, 1))
    assert np.mean(draws(posterior, 1) > 0) == pytest.approx(0.88, abs=0.03)


def test_the_density_is_in_the_users_units():
    posterior = trained(lambda rng, theta: rng.normal(theta, 100), theta=abi.Normal(0, 100))
    assert posterior.log_prob(parameters={"theta": 0}, observed=0) == pytest.approx(
        -5.178, abs=0.06
    )
    grid = np.linspace(-800, 800, 2_001)
    assert np.trapezoid(np.exp(posterior.log_prob(grid, 0)), grid) == pytest.approx(1, abs=1e-3)
    assert posterior.history.loss == pytest.approx(5.678, abs=0.1)


def test_a_bounded_density_does_not_depend_on_its_batch():
    posterior = trained(lambda rng, theta: rng.normal(theta, 0.1), theta=abi.Uniform(0, 1))
    alone = posterior.log_prob(0.5, 0.5)[0]
    assert alone == pytest.approx(1.384, abs=0.08)
    assert posterior.log_prob_many([0.1, 0.5], [0, 0.5])[1] == alone
    assert posterior.log_prob([-0.1, 1.1, np.inf], 0.5).tolist() == [-np.inf] * 3


def test_a_scalar_prior_with_a_count():
    posterior = trained(
        lambda rng, rate: rng.poisson(rate), 20_000, rate=abi.Exponential(scale=0.5)
    )
    assert_moments(draws(posterior, 3, "rate"), 4 / 3, 2 / 3)


def test_data_that_span_nine_orders_of_magnitude():
    posterior = trained(lambda rng, theta: rng.poisson(np.exp(theta)), theta=abi.Uniform(-5, 20))
    assert_moments(draws(posterior, 3), 0.923, 0.628, within=0.2)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_heavy_tailed_prior_gives_no_stray_draws(seed):
    def spread(rng, s):
        return rng.normal(0, np.hypot(1, s)[:, None], (len(s), 10))

    posterior = trained(spread, seed=seed, s=abi.HalfCauchy(1))
    assert_moments(draws(posterior, [0.5, -0.5] * 5, "s"), 0.289, 0.234, within=0.3)


def test_a_constant_column_changes_nothing_and_must_match():
    def with_seven(rng, theta):
        return np.column_stack([rng.normal(theta), np.full(len(theta), 7)])

    posterior = trained(with_seven, 5_000, theta=abi.Normal(0, 1))
    assert_moments(draws(posterior, [2, 7]), 1, 0.5**0.5)
    with pytest.raises(ValueError, match=r"x\[1\]' is 8"):
        posterior.sample([2, 8])


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-20)])
def test_offset_and_scale(offset, unit):
    prior = abi.Normal(offset, unit)
    posterior = trained(lambda rng, theta: rng.normal(theta, unit), 5_000, theta=prior)
    assert_moments((draws(posterior, offset + 2 * unit) - offset) / unit, 1, 0.5**0.5)


def test_twenty_parameters_at_their_limits():
    posterior = trained(lambda rng, theta: rng.normal(theta, 0.1), theta=abi.Uniform(0, 1, size=20))
    theta = draws(posterior, np.zeros(20))
    assert theta.min() > 0
    assert theta.mean() == pytest.approx(0.0798, abs=0.012)


def test_context_categories_and_missing_values():
    def survey(rng, theta, noise):
        value = np.where(rng.random(len(theta)) < 0.3, np.nan, rng.normal(theta, noise))
        return np.column_stack([value, np.where(rng.random(len(theta)) < 0.5, 1, 2 * (theta > 0))])

    outputs = {"value": abi.Real(missing=True), "sign": abi.Category(["minus", "unsure", "plus"])}
    model = {"outputs": outputs, "context": abi.Prior(noise=abi.Uniform(0.2, 2))}
    posterior = trained(survey, model=model, theta=abi.Normal(0, 1))
    for noise in 0.5, 1.5:
        theta = draws(posterior, {"sign": "unsure", "value": 1}, context={"noise": noise})
        assert_moments(theta, 1 / (1 + noise**2), noise / np.hypot(1, noise), within=0.2)
    theta = draws(posterior, {"sign": "plus", "value": np.nan}, context={"noise": 1})
    assert_moments(theta, stats.halfnorm.mean(), stats.halfnorm.std(), within=0.15)


def test_shares_on_a_simplex():
    posterior = trained(lambda rng, p: rng.multinomial(12, p), p=abi.Dirichlet([1, 2, 1]))
    exact, point = stats.dirichlet([4, 8, 4]), [0.25, 0.5, 0.25]
    shares = draws(posterior, [3, 6, 3], "p")
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_allclose(shares.mean(axis=0), exact.mean(), atol=0.015)
    assert posterior.log_prob(point, [3, 6, 3]) == pytest.approx(exact.logpdf(point), abs=0.15)
