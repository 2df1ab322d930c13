import numpy as np
import pytest

import abi_fast as abi

PRIOR = abi.Prior(mean=abi.Normal(0, 1))
NORMAL = abi.batched(lambda rng, mean: rng.normal(mean))
TRIALS = abi.Model(PRIOR, NORMAL, trials=(5, 100))


def exact(data):
    precision = 1 + np.size(data)
    return np.random.default_rng(1).normal(np.sum(data) / precision, precision**-0.5, 1_000)


def test_replicates_have_the_exact_predictive_distribution():
    check = abi.predictive(abi.Model(PRIOR, NORMAL), exact(2), 2, seed=1, simulations=20_000)
    assert check.data.shape == (20_000,)
    assert (check.data.mean(), check.data.var()) == pytest.approx((1, 1.5), abs=0.06)
    assert check["x"]["p"] == pytest.approx(0.414, abs=0.03)


def test_the_models_own_data_pass_and_wider_data_do_not():
    datasets = TRIALS.simulate(40, seed=1).data
    checks = [abi.predictive(TRIALS, exact(one), one, seed=1, simulations=400) for one in datasets]
    assert sum(not check.passed for check in checks) <= 4
    wide = np.random.default_rng(1).normal(0, 2, 80)
    check = abi.predictive(TRIALS, exact(wide), wide, seed=1)
    assert "sd of x" in check.misfits
    assert "mean of x" not in check.misfits
    assert check.to_pandas().loc["sd of x", "observed"] == pytest.approx(wide.std())
    assert "FAILED" in repr(check)


def test_one_far_column_among_more_than_the_replicates_can_resolve():
    model = abi.Model(PRIOR, abi.batched(lambda rng, mean: rng.normal(size=(len(mean), 200))))
    observed = model.simulate(1, seed=1).data[0]
    assert abi.predictive(model, [0.0], observed, seed=1).passed
    observed[17] = 10
    assert abi.predictive(model, [0.0], observed, seed=1).misfits == ("x[17]",)


def test_replicates_keep_the_observed_covariates_and_context():
    model = abi.Model(
        PRIOR,
        abi.batched(lambda rng, mean, dose, gain: (mean * dose * gain, dose > 1.5)),
        trials=(2, 9),
        outputs={"level": abi.Real(missing=True), "state": abi.Category(["well", "ill"])},
        covariates=abi.Prior(dose=abi.Uniform(0, 5)),
        context=abi.Prior(gain=abi.Uniform(0, 20)),
    )
    observed = {"dose": [1, 2, 3], "level": [np.nan, 3, 5], "state": ["ill", "well", "well"]}
    check = abi.predictive(model, [2.0], observed, context={"gain": 10}, simulations=50)
    np.testing.assert_array_equal(check.data[7], [[20, 0, 1], [40, 1, 2], [60, 1, 3]])
    assert check["mean of level"]["observed"] == 4
    assert check["share of state=ill"]["50%"] == pytest.approx(2 / 3)
    assert check["share of level missing"]["observed"] == pytest.approx(1 / 3)


def test_a_series_is_checked_for_its_order():
    noise = abi.batched(lambda rng, mean: rng.normal(mean[:, None], size=(len(mean), 100)))
    ordered = np.sort(np.random.default_rng(1).normal(size=100))
    check = abi.predictive(abi.Model(PRIOR, noise, steps=100), exact(ordered), ordered, seed=1)
    assert check.misfits == ("lag-1 correlation of x", "lag-2 correlation of x")


def test_failures_do_not_reweight_the_draws():
    fragile = abi.batched(lambda rng, mean: np.where(rng.random(len(mean)) < mean, np.nan, mean))
    check = abi.predictive(abi.Model(PRIOR, fragile), [0, 0.5], 0, seed=1)
    assert check.data.mean() == 0.25
    assert abi.predictive(abi.Model(PRIOR, fragile), [0, 1], 0, seed=1).failed == 500
    with pytest.raises(ValueError, match="failed at every one"):
        abi.predictive(abi.Model(PRIOR, fragile), [1], 0)


def test_own_statistics_and_their_names_stay_text():
    data = [0.0, 1, 2, 3, 9]
    check = abi.predictive(TRIALS, exact(data), data, seed=1, statistics={"<b>": np.median})
    assert check["<b>"]["observed"] == 2
    assert "<b>" not in check._repr_html_()
    with pytest.raises(ValueError, match="data set 0, trial 1"):
        abi.predictive(TRIALS, exact(data), [0, np.nan])
