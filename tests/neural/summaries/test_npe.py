"""``npe`` on trials and series, through the public calls and against exact posteriors."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import abi_fast as abi
from tests.reference import raw_data

FLOW = [abi.Recipe(layers=2, width=32, depth=2, learning_rate=6e-3, regression=True)]
STANDARD = abi.Prior(theta=abi.Normal(0, 1))


def trained(model, simulations=10_000, epochs=12, **options):
    """A shorter training than the default, which the benchmarks judge."""
    return abi.npe(model, simulations, seed=1, epochs=epochs, recipes=FLOW, **options)


def model_g(trials=(4, 100), shift=0.0, scale=1.0):
    simulator = abi.batched(lambda rng, theta: shift + scale * rng.normal(theta))
    return abi.Model(STANDARD, simulator, trials=trials)


def g_moments(values):
    return [np.sum(values) / (len(values) + 1)], [(len(values) + 1) ** -0.5]


def assert_near(posterior, datasets, exact, mean=0.2, sd=0.12, **options):
    draws = posterior.sample_many(datasets, 2_000, seed=1, **options)
    mean_errors, sd_errors = raw_data.errors(draws, np.array(exact))
    assert np.median(mean_errors, axis=0).max() < mean
    assert np.median(sd_errors, axis=0).max() < sd


@pytest.fixture(scope="module")
def posterior():
    return trained(model_g(), 20_000)


@pytest.mark.parametrize("trials", [4, 10, 100])
def test_the_posterior_narrows_with_the_trial_count(posterior, trials):
    datasets = model_g().simulate(20, seed=2, given={"trials": trials}).data
    assert_near(posterior, datasets, [*map(g_moments, datasets)])


def test_other_counts_and_shapes_are_refused(posterior):
    with pytest.raises(ValueError, match="has 1,000 trials, but the model is for 4 to 100"):
        posterior.sample(np.zeros(1_000))
    with pytest.raises(ValueError, match="_many"):
        posterior.sample(np.zeros((4, 10)))
    with pytest.raises(ValueError, match="data set 1, trial 2: column 'x' is NaN"):
        posterior.sample_many([np.arange(5), [0, 1, np.nan, 1]])


def test_neither_the_order_of_trials_nor_other_data_sets_matter(posterior):
    first, second, third = model_g().simulate(3, seed=2).data
    np.testing.assert_allclose(
        posterior.summaries(first[::-1]), posterior.summaries(first), atol=1e-4
    )
    theta = np.array([[0.3], [-0.1], [0.5]])
    together = posterior.log_prob_many(theta, [second, first, third])
    assert together[1] == pytest.approx(posterior.log_prob(theta[1], first).item(), abs=1e-4)


def test_the_density_is_the_exact_one(posterior):
    observed = 0.5 + stats.norm.ppf((np.arange(24) + 0.5) / 24)
    theta = np.linspace(-1, 2, 601)
    density = np.exp(posterior.log_prob(theta[:, None], observed))
    assert np.trapezoid(density, theta) == pytest.approx(1, abs=0.005)
    assert np.trapezoid(np.abs(density - stats.norm.pdf(theta, 0.48, 0.2)), theta) < 0.15


def test_a_far_off_data_set_is_refused_or_left_out(posterior):
    datasets = model_g().simulate(5, seed=2).data
    expected = np.asarray(posterior.sample_many(datasets, 10, seed=1))
    datasets[3] = datasets[3] + 50
    with pytest.raises(abi.OutOfRangeError, match=r"data set 3: .*median of x"):
        posterior.sample_many(datasets)
    found = np.asarray(posterior.sample_many(datasets, 10, seed=1, outside="nan"))
    expected[3] = np.nan
    np.testing.assert_array_equal(found, expected)


def test_data_of_another_shape_are_atypical(posterior):
    own = model_g().simulate(500, seed=2).data
    assert posterior.sample_many(own, 1, seed=1).atypical.mean() < 0.03
    assert posterior.sample(np.tile([-1.0, 1.0], 40)).atypical
    assert posterior.sample(0.5 * stats.norm.ppf(np.linspace(0.01, 0.99, 80))).atypical


def test_diagnose_passes_its_own_model_and_fails_another(posterior):
    assert abi.diagnose(posterior, model_g(), seed=1, draws=200).passed
    assert not abi.diagnose(posterior, model_g(shift=0.1), seed=1, draws=200).passed


def test_the_summaries_serve_abc(posterior):
    observed = model_g().simulate(1, seed=3, given={"trials": 15}).data[0]
    options = {"summary": posterior.summaries, "keep": 500, "adjust": True}
    theta = abi.rejection(model_g(), observed, simulations=30_000, seed=1, **options)["theta"]
    (mean,), (sd,) = g_moments(observed)
    assert theta.mean() == pytest.approx(mean, abs=0.25 * sd)
    assert theta.std() == pytest.approx(sd, rel=0.2)


def test_a_saved_posterior_gives_the_same_densities_in_a_fresh_process(posterior, tmp_path):
    posterior.save(tmp_path / "g.abi")
    call = "log_prob([0.3], [1, -0.4, 0.2, 0.9, -1.1]).item()"
    script = f"import abi_fast, sys; print(abi_fast.load(sys.argv[1]).{call})"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "g.abi"])
    assert float(printed) == posterior.log_prob([0.3], [1, -0.4, 0.2, 0.9, -1.1]).item()


def test_a_seed_gives_the_same_bits_on_any_number_of_threads(set_threads):
    model, results = raw_data.moving_average_model((20, 90)), []
    for threads in 1, 2, 7:
        set_threads(threads)
        fitted = trained(model, 1_600, epochs=1)
        results.append(fitted.sample_many(model.simulate(2, seed=2), 5, seed=1))
    np.testing.assert_array_equal(results[0], results[1])
    np.testing.assert_array_equal(results[0], results[2])


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-20)])
def test_the_units_of_trials_do_not_matter(shift, scale):
    datasets = model_g(8).simulate(20, seed=2).data.astype(float)
    fitted = trained(model_g(8, shift, scale), 5_000)
    assert_near(fitted, shift + scale * datasets, [*map(g_moments, datasets)])


def test_a_parameter_that_the_least_trial_sets():
    prior = abi.Prior(onset=abi.Uniform(0, 1))
    model = abi.Model(
        prior, abi.batched(lambda rng, onset: onset + rng.exponential(size=len(onset))), trials=16
    )
    datasets = model.simulate(20, seed=2, given={"onset": 0.5}).data
    # Below the least trial, the posterior is exponential with rate 16.
    assert_near(
        trained(model), datasets, [([one.min() - 1 / 16], [1 / 16]) for one in datasets], sd=0.15
    )


@pytest.mark.parametrize(
    ("model", "moments", "limits"),
    [
        (raw_data.regression_model((10, 40)), raw_data.regression_moments, (0.25, 0.15)),
        (raw_data.moving_average_model(50), raw_data.moving_average_moments, (0.25, 0.2)),
    ],
    ids=["regression", "moving average"],
)
def test_covariates_and_series(model, moments, limits):
    datasets = model.simulate(20, seed=2).data
    assert_near(trained(model), datasets, [*map(moments, datasets)], *limits)


def test_series_of_several_channels_and_lengths():
    """The second channel follows the first two steps later, which only the network can see."""

    def follow(rng, theta, steps):
        leader = rng.normal(size=(len(theta), np.max(steps) + 2))
        return np.stack([leader[:, 2:], rng.normal(theta[:, None] * leader[:, :-2])], axis=-1)

    def moments(series):
        precision = 1 + series[:-2, 0] @ series[:-2, 0]
        return [series[:-2, 0] @ series[2:, 1] / precision], [precision**-0.5]

    model = abi.Model(STANDARD, abi.batched(follow), steps=(12, 16))
    datasets = model.simulate(20, seed=2).data
    assert_near(trained(model), datasets, [*map(moments, datasets)], 0.6, 0.3)


def test_missing_values_carry_information():
    def sometimes(rng, theta, loss):
        return np.where(rng.random(len(loss)) < loss, np.nan, rng.normal(theta))

    def moments(values):
        seen = values[~np.isnan(values)]
        loss = stats.beta(2 + len(values) - len(seen), 2 + len(seen))
        return np.column_stack([g_moments(seen), [loss.mean(), loss.std()]])

    prior = abi.Prior(theta=abi.Normal(0, 1), loss=abi.Beta(2, 2))
    outputs = {"x": abi.Real(missing=True)}
    model = abi.Model(prior, abi.batched(sometimes), trials=(5, 20), outputs=outputs)
    fitted = trained(model, 20_000)
    for datasets in model.simulate(20, seed=2).data, [np.full(8, np.nan)]:
        assert_near(fitted, datasets, [*map(moments, datasets)])


def test_failed_data_sets_carry_information():
    def fragile(rng, theta):
        failure = rng.choice([np.nan, np.inf], len(theta))
        return np.where(rng.random(len(theta)) < theta, failure, rng.normal(size=len(theta)))

    fitted = trained(abi.Model(abi.Prior(theta=abi.Uniform(0, 1)), abi.batched(fragile), trials=2))
    exact = stats.beta(1, 3)
    assert_near(fitted, [[0.3, -0.5]], [([exact.mean()], [exact.std()])])
    assert fitted.failure_rate == pytest.approx(2 / 3, abs=0.02)


def test_a_table_from_another_distribution_is_weighted():
    rng = np.random.default_rng(1)
    theta = rng.normal(1, 1.5, 10_000)
    data = rng.normal(theta[:, None], size=(10_000, 3))
    with pytest.raises(ValueError, match="not from the prior"):
        abi.npe(abi.Simulations(STANDARD, theta, data, trials=3))
    proposal = abi.Prior(theta=abi.Normal(1, 1.5))
    fitted = trained(abi.Simulations(STANDARD, theta, data, trials=3, proposal=proposal))
    datasets = model_g(3).simulate(20, seed=2).data
    assert_near(fitted, datasets, [*map(g_moments, datasets)], mean=0.12)


def test_a_context_and_a_fixed_design():
    dose = np.tile([0.0, 1.0, 2.0], 3)
    respond = abi.batched(lambda rng, theta, dose, noise: rng.normal(theta * dose, noise))
    context = abi.Prior(noise=abi.Uniform(1, 3))
    model = abi.Model(
        STANDARD, respond, trials=9, outputs="y", covariates={"dose": dose}, context=context
    )
    fitted = trained(model)
    for noise in 1.2, 2.8:
        y = model.simulate(20, seed=2, given={"noise": noise}).data[..., 0]
        variance = 1 / (1 + dose @ dose / noise**2)
        exact = [([one @ dose / noise**2 * variance], [variance**0.5]) for one in y]
        assert_near(fitted, y, exact, context={"noise": noise})
    with pytest.raises(abi.OutOfRangeError, match="'dose' is not that of the fixed design"):
        fitted.sample({"y": y[0], "dose": np.sort(dose)[::-1] // 2}, context={"noise": 2})


def reaction_model():
    def react(rng, rate, bias):
        return rng.exponential(1 / rate), rng.random(len(bias)) < bias

    prior = abi.Prior(rate=abi.Gamma(shape=4, scale=0.5), bias=abi.Beta(1, 1))
    outputs = {"rt": abi.Real(low=0), "key": abi.Category(["left", "right"])}
    return abi.Model(prior, abi.batched(react), trials=(10, 30), outputs=outputs)


@pytest.fixture(scope="module")
def reactions():
    """A posterior, and a shuffled frame of six groups."""
    parts = [
        pd.DataFrame({"Key": np.array(["left", "right"])[key.astype(int)], "RT": rt}).assign(
            subject=index // 2, condition=["hard", "easy"][index % 2], note="x"
        )
        for index, (rt, key) in enumerate(map(np.transpose, reaction_model().simulate(6, 2).data))
    ]
    return trained(reaction_model(), 20_000), pd.concat(parts).sample(frac=1, random_state=1)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_gives_each_group_its_posterior(reactions, kind):
    fitted, frame = reactions
    by = ["subject", "condition"]
    draws = fitted.sample_many(kind(frame.to_dict("list")), 2_000, seed=1, by=by)
    summaries = fitted.summaries.many(kind(frame.to_dict("list")), by=by)
    for key, rows in frame.groupby(by):
        rights = (rows["Key"] == "right").sum()
        exact = {
            "rate": stats.gamma(4 + len(rows), scale=1 / (2 + rows["RT"].sum())),
            "bias": stats.beta(1 + rights, 1 + len(rows) - rights),
        }
        for name, one in exact.items():
            assert draws[key][name].mean() == pytest.approx(one.mean(), abs=0.3 * one.std())
            assert draws[key][name].std() == pytest.approx(one.std(), rel=0.2)
        np.testing.assert_allclose(summaries[key], fitted.summaries(rows), atol=1e-5)


def test_milliseconds_are_refused_with_their_group_and_column(reactions):
    fitted, frame = reactions
    mixed = frame.assign(RT=frame["RT"] * np.where(frame["subject"] == 1, 1_000, 1))
    with pytest.raises(abi.OutOfRangeError, match=r"group \(subject=1, condition='easy'\).* rt"):
        fitted.sample_many(mixed, by=["subject", "condition"])


def test_a_model_checks_data_before_any_training(reactions):
    model, (_, frame) = reaction_model(), reactions
    model.check(frame, by=["subject", "condition"])
    with pytest.raises(ValueError, match=r"group \(note='x'\) has \d+ trials"):
        model.check(frame, by="note")
