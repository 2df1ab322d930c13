import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import abi_fast as abi
from tests.reference.posteriors import CORRELATED, SPOILED, Linear


def diagnosed(posterior, seed=1, **options):
    return abi.diagnose(posterior, posterior.model(), seed, **{"draws": 100} | options)


def checks(report):
    return {finding.check for finding in report.findings}


def normal(moments):
    """A posterior of one parameter, from a function that gives its means and sds."""

    def sample_many(datasets, draws, seed, **known):
        means, sds = np.broadcast_arrays(*moments(datasets, **known), np.zeros(len(datasets)))[:2]
        return np.random.default_rng(seed).normal(means, sds, (draws, len(datasets))).T

    return SimpleNamespace(sample_many=sample_many)


def the_prior(model):
    def sample_many(datasets, draws, seed, **known):
        return model.prior.sample(len(datasets) * draws, seed).reshape(len(datasets), draws, -1)

    return SimpleNamespace(sample_many=sample_many)


def assert_tells_apart(exact, model):
    assert abi.diagnose(exact, model, 1, draws=100).passed
    assert checks(abi.diagnose(the_prior(model), model, 1, draws=100)) <= {
        "data_bias",
        "data_width",
    }
    assert not abi.diagnose(the_prior(model), model, 2, draws=100).passed


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1_000, 0), (1e-20, 0), (1, 1e9)])
def test_is_not_blind_in_any_units(unit, offset):
    exact = Linear(unit=unit, offset=offset)
    assert diagnosed(exact).passed
    assert checks(diagnosed(replace(exact, shift=1))) == {"bias"}
    assert checks(diagnosed(replace(exact, stretch=0.5))) == {"width"}
    assert checks(diagnosed(replace(exact, is_blind=True))) == {"data_bias"}


@pytest.mark.parametrize("seed", range(4))
def test_passes_the_exact_posterior_and_flags_each_spoiled_one(seed):
    assert diagnosed(CORRELATED, seed).passed
    for name, change in SPOILED.items():
        assert not diagnosed(replace(CORRELATED, **change), seed).passed, name


def test_figures_are_the_known_ones():
    figures = diagnosed(Linear(shift=0.4, stretch=0.8), simulations=5_000, draws=300)["theta[0]"]
    assert figures["bias"] == pytest.approx(0.4 / 0.8, abs=0.05)
    assert figures["width"] == pytest.approx(0.8, abs=0.04)
    assert figures["contraction"] == pytest.approx(1 - 0.8**2 / 2, abs=0.02)
    assert figures["recovery"] == pytest.approx(0.5**0.5, abs=0.02)
    assert figures["rmse"] == pytest.approx((1.16 / 2) ** 0.5, abs=0.02)
    assert figures["coverage_95"] == pytest.approx(0.854, abs=0.02)


def test_a_small_error_passes_however_significant():
    report = diagnosed(Linear(shift=0.08, stretch=0.95), simulations=30_000, draws=30)
    assert report.p_values["bias"] < 1e-10
    assert report.passed


def test_p_values_are_uniform_for_an_exact_posterior():
    reports = [diagnosed(CORRELATED, seed, simulations=200, draws=10) for seed in range(150)]
    assert sum(not report.passed for report in reports) <= 5
    for check in reports[0].p_values:
        p_values = np.concatenate([report.p_values[check] for report in reports])
        assert 0.02 < np.mean(p_values < 0.1) < 0.17, check


def test_names_the_one_wrong_pair_among_twenty_parameters():
    mixing = np.eye(20)
    mixing[7, 3] = mixing[3, 3] = 3
    exact = Linear(mixing=tuple(map(tuple, mixing)))
    assert diagnosed(exact).passed
    (finding,) = diagnosed(replace(exact, correlation=0)).findings
    assert finding.columns == ("theta[3]", "theta[7]")


def test_flags_a_posterior_that_uses_half_of_the_data():
    model = Linear(mixing=((1.0, 1.0),)).model()
    report = abi.diagnose(normal(lambda x: (x[:, 0] / 2, 0.5**0.5)), model, 1, draws=100)
    assert checks(report) == {"data_bias"}


def test_flags_the_prior_where_the_data_tell_only_a_magnitude():
    square = abi.batched(lambda rng, theta: rng.normal(theta**2, 0.05))
    model = abi.Model(abi.Prior(theta=abi.Uniform(-2, 2)), square)
    assert checks(abi.diagnose(the_prior(model), model, 1, draws=100)) == {"data_width"}


def test_finds_the_one_telling_column_among_many():
    exact = Linear(mixing=((0.0,) * 250 + (1.0,) + (0.0,) * 249,))
    assert_tells_apart(exact, exact.model())


def test_trials_with_covariates_and_context():
    model = abi.Model(
        abi.Prior(slope=abi.Normal(0, 1)),
        abi.batched(lambda rng, slope, dose, noise: rng.normal(slope * dose, noise)),
        trials=(5, 30),
        covariates=abi.Prior(dose=abi.Normal(0, 1)),
        context=abi.Prior(noise=abi.Uniform(1, 3)),
    )

    def moments(datasets, context):
        sums = np.array([one[:, 1] @ one for one in datasets]).T / context["noise"] ** 2
        return sums[0] / (1 + sums[1]), (1 + sums[1]) ** -0.5

    assert_tells_apart(normal(moments), model)


def test_series():
    @abi.batched
    def autoregression(rng, phi, steps):
        series = rng.normal(size=(len(phi), np.max(steps)))
        for step in range(1, series.shape[1]):
            series[:, step] += phi * series[:, step - 1]
        return series

    def moments(datasets):
        precisions = 16 + np.array([one[:-1] @ one[:-1] for one in datasets])
        return np.array([one[1:] @ one[:-1] for one in datasets]) / precisions, precisions**-0.5

    model = abi.Model(abi.Prior(phi=abi.Normal(0, 0.25)), autoregression, steps=(20, 24))
    assert_tells_apart(normal(moments), model)


def test_failed_runs_are_left_out_and_carry_information():
    @abi.batched
    def fragile(rng, theta):
        return np.where(rng.random(len(theta)) < theta, np.nan, rng.normal(size=len(theta)))

    def sample_many(datasets, draws, seed):
        assert np.isfinite(datasets).all()
        return {"theta": np.random.default_rng(seed).beta(1, 2, (len(datasets), draws))}

    model = abi.Model(abi.Prior(theta=abi.Uniform(0, 1)), fragile)
    report = abi.diagnose(SimpleNamespace(sample_many=sample_many), model, 1, draws=100)
    assert report.passed
    assert 450 < report.failed == 1_000 - report.datasets < 550
    assert checks(abi.diagnose(the_prior(model), model, 1, draws=100)) == {"bias"}


@pytest.mark.parametrize(
    "prior",
    [
        abi.Prior(a=abi.Dirichlet([1, 2, 0.3]), b=abi.Categorical(["x", "y"], [0.99, 0.01])),
        abi.Prior(a=abi.HalfCauchy(1, size=(2, 2)), b=abi.Categorical([3])),
        abi.Prior.from_sampler(
            lambda rng, n: dict(zip("ab", np.sort(rng.random((2, n)), axis=0), strict=True))
        ),
    ],
)
def test_the_prior_is_exact_if_the_data_say_nothing(prior):
    model = abi.Model(prior, abi.batched(lambda rng, a, b: rng.normal(size=len(a))))
    assert abi.diagnose(the_prior(model), model, 1, draws=100).passed


def test_the_report_says_what_the_data_do_not_inform():
    report = diagnosed(Linear(mixing=((1.0,), (0.0,))), draws=500)
    assert repr(report).endswith("hardly narrower than the prior for 'theta[1]'.")


def test_draws_are_matched_by_name():
    prior = abi.Prior(a=abi.Normal(0, 1), b=abi.Normal(9, 1))
    model = abi.Model(prior, abi.batched(lambda rng, a, b: rng.normal(size=len(a))))

    def named(other):
        def sample_many(datasets, draws, seed):
            values = other.sample(len(datasets) * draws, seed)
            return abi.Draws(other, values.reshape(len(datasets), draws, -1))

        return SimpleNamespace(sample_many=sample_many)

    swapped = abi.Prior(b=abi.Normal(9, 1), a=abi.Normal(0, 1))
    assert abi.diagnose(named(swapped), model, 1, draws=20).passed
    with pytest.raises(ValueError, match="the model has 'b'"):
        abi.diagnose(named(abi.Prior(a=abi.Normal(0, 1))), model)


def test_a_posterior_that_gives_no_answer_or_one_point_fails():
    model = Linear().model()
    partial = normal(lambda x: (np.where(x[:, 0] > 2, np.nan, x[:, 0] / 2), 0.5**0.5))
    assert checks(abi.diagnose(partial, model, 1, draws=50)) == {"unanswered"}
    assert not abi.diagnose(normal(lambda x: (0, 0)), model, 1, draws=50).passed
    with pytest.raises(ValueError, match="no finite answer for 1,000"):
        abi.diagnose(normal(lambda x: (np.nan, 1)), model, draws=50)


def test_a_table_serves_as_the_model_unless_it_is_not_from_the_prior():
    model = Linear().model()
    table = model.simulate(400, seed=1)
    np.testing.assert_array_equal(abi.diagnose(Linear(), table, draws=20).truth, table.parameters)
    with pytest.raises(ValueError, match="not from the prior"):
        abi.diagnose(Linear(), model.simulate(400, given={"theta": [1.0]}))


def test_a_seed_repeats_the_report_but_not_the_training_data():
    first, second = diagnosed(CORRELATED, 3), diagnosed(CORRELATED, 3)
    np.testing.assert_array_equal(first.data_ranks, pickle.loads(pickle.dumps(second)).data_ranks)
    assert np.isin(first.truth, CORRELATED.model().simulate(1_000, 3).parameters).mean() < 0.01


def test_memory_does_not_hold_all_the_draws():
    tracemalloc.start()
    diagnosed(Linear(), draws=10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 1_000 * 10_000 * 0.6


def test_refuses_bad_arguments():
    model = CORRELATED.model()
    with pytest.raises(TypeError, match="sample_many"):
        abi.diagnose(model, CORRELATED)
    with pytest.raises(ValueError, match="simulations must be at least 20"):
        abi.diagnose(CORRELATED, model, simulations=5)
    with pytest.raises(ValueError, match=r"\(data sets, draws, parameters\)"):
        abi.diagnose(normal(lambda x: (0, 1)), model, draws=10)


def test_the_report_says_what_is_wrong_and_what_to_try():
    report = diagnosed(replace(CORRELATED, stretch=0.7))
    assert "theta[1] is too narrow" in repr(report)
    assert "more simulations" in report._repr_html_()
    assert report.to_pandas().loc["theta[0]", "width"] == report["theta[0]"]["width"]


def test_takes_a_method_that_chooses_its_own_number_of_draws():
    coin = abi.batched(lambda rng, p: rng.binomial(10, p))
    model = abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin)

    def sample_many(datasets, draws, seed):
        return abi.rejection_many(model, datasets, simulations=5_000, seed=seed)

    report = abi.diagnose(SimpleNamespace(sample_many=sample_many), model, 1, simulations=200)
    assert report.passed
    assert 350 < report.draws < 5_000 / 11


def test_an_executor_changes_nothing():
    with ThreadPoolExecutor(2) as executor:
        spread = diagnosed(CORRELATED, executor=executor)
    np.testing.assert_array_equal(spread.ranks, diagnosed(CORRELATED).ranks)
