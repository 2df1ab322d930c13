"""Learned likelihoods against exact ones."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import abi_fast as abi
from tests.reference.diffusion import wiener_likelihood
from tests.reference.likelihoods import (
    SMALL,
    STANDARD,
    assert_moments,
    coin_model,
    failing_model,
    normal_log_density,
    normal_model,
)


def learned(model, simulations=10_000, epochs=15):
    return abi.nle(model, simulations, seed=1, recipes=SMALL, epochs=epochs)


def of_one(prior, simulate, **declared):
    return abi.Model(abi.Prior(a=prior), abi.batched(simulate), **declared)


def test_the_coin_with_the_defaults():
    likelihood = abi.nle(coin_model(), seed=1)
    probabilities = np.exp([likelihood.log_prob([0.3], heads)[0] for heads in range(11)])
    np.testing.assert_allclose(probabilities, stats.binom.pmf(range(11), 10, 0.3), atol=0.02)
    draws = abi.mcmc(likelihood, 7, 4_000, seed=1)
    assert_moments(draws["p"], 2 / 3, 0.1307)
    assert draws.log_evidence == pytest.approx(-np.log(11), abs=0.1)
    assert abi.mle(likelihood, 7, seed=1)["p"] == pytest.approx(0.7, abs=0.06)


def test_one_trials_likelihood_serves_any_number():
    likelihood = learned(normal_model(trials=(5, 100)), 50_000, 6)
    for count in 1, 10, 100:
        observed = stats.norm(0.5).ppf((np.arange(count) + 0.5) / count)
        draws = abi.mcmc(likelihood, observed, 2_000, seed=1)
        assert_moments(draws["mean"], observed.sum() / (count + 1), (count + 1) ** -0.5, 0.2)


@pytest.mark.parametrize(("trials", "observed", "b"), [(None, 0.0, 2), (3, [0.0, 1.0, -1.0], 4)])
def test_failed_runs_carry_information(trials, observed, b):
    likelihood = learned(failing_model(trials=trials), 20_000)
    assert likelihood.failure_rate == pytest.approx(0.5, abs=0.02)
    beta = stats.beta(1, b)
    assert_moments(abi.mcmc(likelihood, observed, 4_000, 1)["p"], beta.mean(), beta.std(), 0.15)


def test_a_data_set_that_fails_as_a_whole_fails_once():
    rng = np.random.default_rng(1)
    p, data = rng.random(5_000), rng.normal(size=(5_000, 3))
    data[rng.random(5_000) < p] = np.nan
    table = abi.Simulations(abi.Prior(p=abi.Uniform(0, 1)), p, data, trials=3)
    draws = abi.mcmc(learned(table, None), [0.0, 1.0, -1.0], 4_000, seed=1)
    assert_moments(draws["p"], 1 / 3, 0.2357, 0.2)


def test_a_narrower_prior_is_served_and_a_wider_one_refused():
    likelihood = learned(of_one(abi.Uniform(-1, 1), lambda rng, a: rng.normal(a)))
    draws = abi.mcmc(likelihood, -1.0, 4_000, 1, abi.Prior(a=abi.Uniform(0, 1)))
    truncated = stats.truncnorm(1, 2, loc=-1)
    assert_moments(draws["a"], truncated.mean(), truncated.std())
    with pytest.raises(abi.OutOfRangeError, match="of 'a' outside"):
        abi.mcmc(likelihood, 0.0, prior=abi.Prior(a=abi.Uniform(-3, 3)))
    with pytest.raises(abi.OutOfRangeError, match="row 1: 'a' is 2"):
        likelihood.log_prob([[0], [2]], 0.0)
    assert np.isnan(likelihood.log_prob([[0], [2]], 0.0, outside="nan")).tolist() == [False, True]


def test_a_table_need_only_cover_the_prior():
    def trained(mean, sd):
        means = np.random.default_rng(1).normal(mean, sd, 10_000)
        data = np.random.default_rng(2).normal(means)
        return learned(abi.Simulations(STANDARD, means, data), None)

    assert_moments(abi.mcmc(trained(1, 2), 0.0, 4_000, seed=1)["mean"], 0, 0.5**0.5)
    with pytest.raises(abi.OutOfRangeError, match="'mean'"):
        abi.mcmc(trained(3, 1), 0.0)


@pytest.mark.parametrize(("prior", "share"), [(abi.Uniform(-2, 2), 0.5), (abi.Normal(1, 1), 0.88)])
def test_two_modes_have_their_weights(prior, share):
    likelihood = abi.nle(of_one(prior, lambda rng, a: rng.normal(a**2, 0.05)), seed=1)
    draws = abi.mcmc(likelihood, 1.0, 4_000, seed=1)["a"]
    assert (draws > 0).mean() == pytest.approx(share, abs=0.03)
    assert_moments(abs(draws), 1, 0.025, 0.25)


@pytest.mark.parametrize(("offset", "unit"), [(0, 100), (1e9, 1), (0, 1e-20)])
def test_densities_are_in_the_users_units(offset, unit):
    likelihood = learned(of_one(abi.Normal(offset, unit), lambda rng, a: rng.normal(a, unit)))
    alone, beside = (likelihood.log_prob(rows, offset) for rows in ([offset], [[offset]] * 70))
    assert alone == pytest.approx(normal_log_density(0, 0, unit), abs=0.06)
    assert (beside == alone).all()
    draws = abi.mcmc(likelihood, offset + 2 * unit, 4_000, seed=1)
    assert_moments(draws["a"], offset + unit, unit * 0.5**0.5)
    assert draws.log_evidence == pytest.approx(-2.266 - np.log(unit), abs=0.1)


@pytest.mark.parametrize(
    ("prior", "rate", "mean", "sd"),
    [(abi.Exponential(scale=0.5), abs, 4 / 3, 2 / 3), (abi.Uniform(-5, 20), np.exp, 0.923, 0.628)],
)
def test_counts(prior, rate, mean, sd):
    likelihood = abi.nle(of_one(prior, lambda rng, a: rng.poisson(rate(a))), 30_000, seed=1)
    assert_moments(abi.mcmc(likelihood, 3, 4_000, seed=1)["a"], mean, sd, 0.2)


def test_a_heavy_tailed_prior_gives_no_stray_draws():
    model = of_one(abi.HalfCauchy(1), lambda rng, a: rng.normal(0, np.hypot(1, a)), trials=10)
    likelihood = learned(model, 100_000, 6)
    for seed in range(3):
        draws = abi.mcmc(likelihood, [0.5, -0.5] * 5, 4_000, seed)
        assert_moments(draws["a"], 0.289, 0.234, 0.2)


def test_categories_have_probabilities_that_sum_to_one():
    def choose(rng, a):
        return np.where(rng.random(len(a)) < 0.2, 2, rng.random(len(a)) < expit(a))

    outputs = {"pick": abi.Category(["left", "right", "none"])}
    likelihood = learned(of_one(abi.Normal(0, 1), choose, outputs=outputs))
    shares = np.exp([likelihood.log_prob([1], {"pick": one})[0] for one in outputs["pick"].labels])
    np.testing.assert_allclose(shares, [0.215, 0.585, 0.2], atol=0.03)
    assert shares.sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("observed", [[1, 0.0], [0, np.nan]])
def test_a_label_or_a_gap_that_was_never_simulated_is_refused(observed):
    outputs = {"side": abi.Category([0, 1, 2]), "x": abi.Real(missing=True)}
    model = of_one(abi.Normal(0, 1), lambda rng, a: (2 * (a > 0), rng.normal(a)), outputs=outputs)
    likelihood = learned(model, 500, 1)
    with pytest.raises(abi.OutOfRangeError, match="'side'" if observed[0] else "'x'"):
        abi.mcmc(likelihood, observed)
    assert abi.mcmc(likelihood, observed, 10, seed=1, outside="extrapolate").atypical


def test_dependent_counts():
    def thinned(rng, a):
        total = rng.poisson(a)
        return total, rng.binomial(total, 0.5)

    value = learned(of_one(abi.Uniform(1, 8), thinned), epochs=30).log_prob([4], [5, 2])
    assert value == pytest.approx(stats.poisson.logpmf(5, 4) + np.log(10 / 32), abs=0.15)


def test_a_discrete_parameter():
    likelihood = learned(of_one(abi.Categorical([3, 1, 2]), lambda rng, a: rng.poisson(a)))
    draws = abi.mcmc(likelihood, 0, 4_000, seed=1)["a"]
    shares = [(draws == value).mean() for value in (1, 2, 3)]
    np.testing.assert_allclose(shares, [0.665, 0.245, 0.090], atol=0.03)


def test_deadlines_and_missing_values_have_probabilities():
    def timed(rng, a):
        return np.where(rng.random(len(a)) < 0.2, np.nan, np.minimum(rng.exponential(a), 1))

    outputs = {"time": abi.Real(low=0, missing=True)}
    likelihood = learned(of_one(abi.Uniform(0.5, 2), timed, outputs=outputs), 20_000)
    values = [likelihood.log_prob([1], time)[0] for time in (1.0, np.nan, 0.5)]
    np.testing.assert_allclose(values, np.log([0.8 * 0.368, 0.2, 0.8 * 0.607]), atol=0.1)


def test_a_constant_column():
    seven = of_one(abi.Normal(0, 1), lambda rng, a: (rng.normal(a), np.full(len(a), 7.0)))
    likelihood = learned(seven)
    assert_moments(abi.mcmc(likelihood, [2, 7], 4_000, seed=1)["a"], 1, 0.5**0.5)
    with pytest.raises(abi.OutOfRangeError, match="is 8"):
        abi.mcmc(likelihood, [2, 8])


def test_many_useless_columns_move_only_the_evidence(tmp_path):
    def padded(rng, a):
        return np.column_stack([rng.normal(size=(len(a), 20)), rng.normal(a)])

    learned(of_one(abi.Normal(0, 1), padded), epochs=8).save(tmp_path / "padded.abi")
    likelihood, noise = abi.load(tmp_path / "padded.abi"), np.linspace(-1.5, 1.5, 20)
    first, second = (abi.mcmc(likelihood, [*each, 2], 4_000, 1) for each in (noise, -noise))
    np.testing.assert_allclose(first, second, atol=1e-6)
    assert_moments(first["a"], 1, 0.5**0.5)
    assert first.log_evidence == pytest.approx(normal_log_density(noise, 0).sum() - 2.266, abs=1)


def test_covariates_and_context():
    model = of_one(
        abi.Normal(0, 1),
        lambda rng, a, dose, base: rng.normal(base + a * dose),
        trials=10,
        outputs=["x"],
        covariates=abi.Prior(dose=abi.Uniform(-1, 1)),
        context=abi.Prior(base=abi.Uniform(-1, 1)),
    )
    dose = np.append(np.linspace(-0.9, 0.9, 10), np.full(10, 0.5))
    x = 0.5 + dose + np.tile([1, -1], 10) * np.linspace(0.1, 1.5, 20)
    likelihood, precision = learned(model, 50_000), 1 + dose @ dose
    draws = abi.mcmc(likelihood, {"dose": dose, "x": x}, 2_000, 1, context={"base": 0.5})
    assert_moments(draws["a"], dose @ (x - 0.5) / precision, precision**-0.5, 0.2)


def test_a_series_is_one_unit():
    walk = abi.batched(lambda rng, mean: rng.normal(mean[:, None], size=(len(mean), 3)).cumsum(1))
    likelihood = learned(abi.Model(STANDARD, walk, steps=3), epochs=30)
    assert_moments(abi.mcmc(likelihood, [1.0, 1.5, 3.0], 2_000, seed=1)["mean"], 0.75, 0.5, 0.2)
    with pytest.raises(ValueError, match="one length"):
        abi.nle(abi.Model(STANDARD, walk, steps=(3, 4)))


def test_the_diffusion_model_against_the_wiener_likelihood():
    model = abi.models.ddm(30)
    truth = dict(zip(model.prior.names, [1.0, 1.5, 0.5, 0.4], strict=True))
    data = model.simulate(1, 1, truth).data[0]
    ours, theirs = (
        abi.mcmc(likelihood, data, 2_000, seed=1)
        for likelihood in (learned(model, 100_000, 10), wiener_likelihood(model.prior))
    )
    for name in truth:
        assert_moments(ours[name], theirs[name].mean(), theirs[name].std(), 0.3)
    assert ours["non_decision_time"].max() < data[:, 0].min()
    assert abs(abi.bayes_factor(ours, theirs).log) < 1


@pytest.mark.parametrize("method", [lambda model: learned(model, epochs=2), abi.kde_likelihood])
@pytest.mark.parametrize(("unit", "count", "written"), [(0.01, 57, 0.57), (1 / 103, 57, 0.553)])
def test_a_proportion_is_recognised_when_rounded(method, unit, count, written):
    likelihood = method(of_one(abi.Beta(3, 3), lambda rng, a: rng.binomial(100, a) * unit))
    assert count * unit != written
    first, second = (likelihood.log_prob([0.57], x, seed=1) for x in (count * unit, written))
    assert first == second > -5


def test_a_value_that_was_rounded_onto_its_limit_is_refused():
    declared = {"trials": 3, "outputs": {"wait": abi.Real(low=0)}}
    model = of_one(abi.Uniform(1, 3), lambda rng, a: rng.exponential(a), **declared)
    with pytest.raises(abi.OutOfRangeError, match=r"trial 1: .* 'wait'.* rounded"):
        abi.mcmc(learned(model, 1_000, 1), [1.0, 0.0, 2.0])


def test_ordinary_values_that_are_impossible_together_are_flagged():
    likelihood = learned(of_one(abi.Dirichlet([1, 1, 1]), lambda rng, a: rng.multinomial(20, a)))
    draws = abi.mcmc_many(likelihood, [[11, 6, 3], [5, 3, 2]], 100, seed=1)
    assert draws.atypical.tolist() == [False, True]


def test_dependent_parameters_serve_only_the_combinations_that_they_had(tmp_path):
    def ordered(rng, n):
        return dict(zip("ab", np.sort(rng.random((2, n)), axis=0), strict=True))

    prior = abi.Prior.from_sampler(ordered, bounds={"a": (0, 1), "b": (0, 1)})
    model = abi.Model(prior, abi.batched(lambda rng, a, b: rng.normal(np.c_[a, b], 0.2)))
    learned(model, 5_000, 8).save(tmp_path / "ordered.abi")
    likelihood, unit = abi.load(tmp_path / "ordered.abi"), abi.Uniform(0, 1)
    with pytest.raises(abi.OutOfRangeError, match="combinations"):
        abi.mcmc(likelihood, [0.3, 0.7], prior=abi.Prior(a=unit, b=unit))
    within = abi.Prior(a=abi.Uniform(0, 0.5), b=abi.Uniform(0.5, 1))
    assert not abi.mle(likelihood, [0.3, 0.7], prior=within, seed=1).atypical
    assert abi.mle(likelihood, [0.8, 0.3], prior=prior, seed=1).atypical
