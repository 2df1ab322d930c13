"""Models with known answers, through both methods."""

import numba
import numpy as np
import pytest
from scipy import stats

import abi_fast as abi

NORMAL = abi.Prior(theta=abi.Normal(0, 1))
UNIT = abi.Prior(theta=abi.Uniform(0, 1))


def assert_moments(values, mean, sd, within=0.08):
    assert values.mean() == pytest.approx(mean, abs=within * sd)
    assert values.std() == pytest.approx(sd, rel=within)


def test_summary_and_plain_draws_agree(infer, gaussian):
    draws = infer(gaussian, 2.0)
    assert np.asarray(draws).shape == (2_000, 1)
    assert_moments(draws["theta"], 1, 0.5**0.5)
    assert draws.summary()["theta"]["mean"] == pytest.approx(1, abs=0.06)
    assert not draws.atypical


def test_failed_runs_carry_information(infer):
    @abi.batched
    def fragile(rng, theta):
        noise = rng.normal(size=(len(theta), 2))
        noise[rng.random(len(theta)) < theta, 0] = np.nan
        return noise

    for summary in None, abi.batched(lambda x: np.nanmean(x, axis=1)), "moments":
        draws = infer(abi.Model(UNIT, fragile), [0.0, 0.5], 50_000, summary=summary)
        assert_moments(draws["theta"], 1 / 3, 18**-0.5)


@pytest.mark.parametrize(
    ("prior", "positive"), [(abi.Uniform(-2, 2), 0.5), (abi.Normal(1, 1), 0.881)]
)
def test_two_modes_have_their_weights(infer, prior, positive):
    square = abi.batched(lambda rng, theta: rng.normal(theta**2, 0.05))
    theta = infer(abi.Model(abi.Prior(theta=prior), square), 1.0)["theta"]
    assert (theta > 0).mean() == pytest.approx(positive, abs=0.035)
    assert_moments(abs(theta), 1, 0.025, within=0.13)


def test_scalar_prior(infer):
    count = abi.batched(lambda rng, rate: rng.poisson(rate))
    model = abi.Model(abi.Prior(rate=abi.Exponential(scale=0.5)), count)
    assert_moments(infer(model, 3)["rate"], 4 / 3, 2 / 3)


def test_heavy_tails(infer):
    count = abi.batched(lambda rng, theta: rng.poisson(np.exp(theta)))
    model = abi.Model(abi.Prior(theta=abi.Uniform(-5, 20)), count)
    assert_moments(infer(model, 3)["theta"], 0.923, 0.628)


def test_a_heavy_tailed_prior_leaves_no_stray_draws(infer):
    spread = abi.batched(lambda rng, s: rng.normal(0, np.hypot(1, s)))
    model = abi.Model(abi.Prior(s=abi.HalfCauchy(1)), spread, trials=10)
    power = abi.batched(lambda x: np.log((x**2).mean(axis=1)))
    assert_moments(infer(model, [0.5, -0.5] * 5, 400_000, summary=power)["s"], 0.289, 0.234, 0.1)


@pytest.mark.parametrize("labels", [[1, 2, 3], [30, -4, 0.5], ["one", "two", "three"]])
def test_discrete_parameter(infer, labels):
    @abi.batched
    def count(rng, k):
        return rng.poisson(1 + (k == labels[1]) + 2 * (k == labels[2]))

    k = infer(abi.Model(abi.Prior(k=abi.Categorical(labels)), count), 0, 30_000)["k"]
    assert [(k == one).mean() for one in labels] == pytest.approx([0.665, 0.245, 0.09], abs=0.03)


def test_unbounded_whole_parameter(infer):
    thinned = abi.batched(lambda rng, n: rng.binomial(n, 0.5))
    n = infer(abi.Model(abi.Prior(n=stats.poisson(20)), thinned), 14)["n"]
    assert (n == np.rint(n)).all()
    assert_moments(n, 24, 10**0.5)


def test_shares(infer):
    counts = abi.batched(lambda rng, w: rng.multinomial(6, w))
    w = infer(abi.Model(abi.Prior(w=abi.Dirichlet([1, 2, 3])), counts), [3, 2, 1])["w"]
    np.testing.assert_allclose(w.sum(axis=1), 1)
    assert_moments(w[:, 0], 1 / 3, stats.beta(4, 8).std())
    assert_moments(w[:, 2], 1 / 3, stats.beta(4, 8).std())


def test_a_dependent_prior_keeps_its_support(infer):
    def ordered(rng, n):
        return dict(zip("ab", np.sort(rng.random((2, n)), axis=0), strict=True))

    prior = abi.Prior.from_sampler(
        ordered, {"a": (0, 1), "b": (0, 1)}, lambda a, b: np.where(a < b, np.log(2), -np.inf)
    )
    model = abi.Model(prior, abi.batched(lambda rng, b: rng.binomial(10, b)))
    draws = infer(model, 7)
    assert (draws["a"] < draws["b"]).all()
    assert_moments(draws["b"], 9 / 13, stats.beta(9, 4).std())


def test_degenerate_covariance(infer):
    prior = abi.Prior(a=abi.Normal(0, 1), b=abi.Normal(0, 1))
    draws = infer(abi.Model(prior, abi.batched(lambda rng, a, b: a + b)), 0.0)
    assert draws["a"].var() == pytest.approx(0.5, rel=0.1)
    assert np.corrcoef(draws["a"], draws["b"])[0, 1] < -0.999


@pytest.mark.parametrize("distance", [None, "mahalanobis"])
@pytest.mark.parametrize("constant", [7, 0, 0.1])
def test_constant_column(infer, gaussian, distance, constant):
    padded = abi.batched(lambda rng, theta: (rng.normal(theta), np.full(len(theta), constant)))
    model = abi.Model(NORMAL, padded, outputs=["x", "fixed"])
    alone = infer(gaussian, 2.0, 50_000, distance=distance)
    both = infer(model, [2.0, constant], 50_000, distance=distance)
    np.testing.assert_allclose(np.sort(both["theta"]), np.sort(alone["theta"]))
    with pytest.raises(ValueError, match="'fixed' is 8,"):
        infer(model, [2.0, 8], 20_000, distance=distance)


def test_a_rare_event_is_not_taken_for_a_constant():
    rare = abi.batched(lambda rng, theta: (rng.random(len(theta)) < 2e-4 * theta, 0 * theta))
    draws = abi.rejection(abi.Model(UNIT, rare), [1, 0], simulations=3e6, keep=200, seed=2)
    assert draws.epsilon == 0
    assert draws["theta"].mean() == pytest.approx(2 / 3, abs=0.05)


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-20), (1e-11, 1e-20)])
def test_offset_and_scale(infer, offset, unit):
    noisy = abi.batched(lambda rng, theta: rng.normal(theta, unit))
    model = abi.Model(abi.Prior(theta=abi.Normal(offset, unit)), noisy)
    for adjust in False, True:
        theta = infer(model, offset + 2 * unit, adjust=adjust)["theta"]
        assert_moments((theta - offset) / unit, 1, 0.5**0.5)


def test_columns_in_different_units_count_alike(infer):
    pair = abi.batched(lambda rng, theta: (1e-6 * rng.normal(theta), rng.normal(0 * theta, 1e6)))
    assert_moments(infer(abi.Model(NORMAL, pair), [2e-6, 0], 400_000)["theta"], 1, 0.5**0.5, 0.1)


def test_far_off_data(infer, gaussian):
    with pytest.raises(abi.NoMatchError, match="far outside"):
        infer(gaussian, 500.0, 20_000)
    assert np.isnan(infer(gaussian, 500.0, 20_000, outside="nan")).all()
    assert infer(gaussian, 500.0, 20_000, outside="extrapolate").atypical


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_observed_data_must_be_finite(infer, gaussian, value):
    with pytest.raises(ValueError, match="data set 0: column 'x'"):
        infer(gaussian, value, 10**12)


@pytest.mark.parametrize(
    "options",
    [
        {"summary": abi.Moments(1)},
        {"summary": abi.batched(lambda x: x.mean(axis=1))},
        {"summary": numba.njit(lambda x: x.mean())},
        {"distance": "wasserstein", "adjust": True},
        {"adjust": True},
    ],
)
def test_the_observed_count_of_trials_is_simulated(infer, gaussian, options):
    model = abi.Model(NORMAL, gaussian.simulator, trials=(10, 20))
    assert_moments(infer(model, [0.2, 1.9, 1.2, 0.7], **options)["theta"], 0.8, 0.2**0.5)


def test_trials_are_not_data_sets(infer, gaussian):
    with pytest.raises(ValueError, match="one data set has shape"):
        infer(gaussian, [1.0] * 4)


def test_the_observed_covariates_and_context_are_simulated(infer):
    model = abi.Model(
        NORMAL,
        abi.batched(lambda rng, theta, dose, base: rng.normal(base + theta * dose)),
        trials=(2, 50),
        outputs="y",
        covariates=abi.Prior(dose=abi.Normal(0, 1)),
        context=abi.Prior(base=abi.Uniform(0, 100)),
    )
    observed = {"dose": [-2.0, 1.0, 2.0], "y": [38.5, 41.0, 42.0]}
    for summary in None, abi.batched(lambda data: (data[..., 0] * data[..., 1]).sum(axis=1)):
        draws = infer(model, observed, context={"base": 40}, summary=summary, adjust=True)
        assert_moments(draws["theta"], 0.8, 0.1**0.5, within=0.12)


def test_timeouts_are_missing_and_no_sentinel(infer):
    @abi.batched
    def timed(rng, rate):
        time = rng.exponential(1 / rate)
        return np.where(time < 1, time, np.nan)

    prior = abi.Prior(rate=abi.Exponential(scale=1))
    model = abi.Model(prior, timed, trials=2, outputs={"time": abi.Real(missing=True)})
    for summary in None, [abi.Moments(1), abi.batched(lambda x: np.isnan(x).sum(axis=1))]:
        assert_moments(infer(model, [np.nan, 0.5], summary=summary)["rate"], 0.8, 2**0.5 / 2.5)


def test_series_keep_their_order(infer):
    @abi.batched
    def autoregression(rng, phi, steps):
        series = rng.normal(size=(len(phi), steps[0]))
        for step in range(1, steps[0]):
            series[:, step] += phi * series[:, step - 1]
        return series

    model = abi.Model(abi.Prior(phi=abi.Uniform(-0.9, 0.9)), autoregression, steps=(20, 200))
    x = autoregression(np.random.default_rng(1), np.array([0.4]), [100])[0]
    draws = infer(model, x, 40_000, summary=abi.Autocorrelations(1), adjust=True)
    power = x[:-1] @ x[:-1]
    assert_moments(draws["phi"], x[1:] @ x[:-1] / power, power**-0.5, within=0.3)


def test_adjustment_removes_the_error_of_a_wide_tolerance(infer):
    prior = abi.Prior(theta=abi.Normal(0, 1, size=6))
    model = abi.Model(prior, abi.batched(lambda rng, theta: rng.normal(theta, 0.2)))
    assert infer(model, np.ones(6), 20_000)["theta"].std() > 0.3
    assert_moments(infer(model, np.ones(6), 20_000, adjust=True)["theta"], 25 / 26, 26**-0.5)


def test_adjustment_respects_supports(infer):
    prior = abi.Prior(theta=abi.Uniform(0, 1), k=abi.Categorical([0, 1]))
    model = abi.Model(prior, abi.batched(lambda rng, theta, k: rng.normal(theta, 0.1)))
    draws = infer(model, 0.0, 20_000, adjust=True)
    assert 0 < draws["theta"].min() < draws["theta"].max() < 1
    assert set(draws["k"]) == {0, 1}
    assert_moments(draws["theta"], 0.0798, 0.0603, within=0.15)


def test_seed_and_threads(infer, gaussian, set_threads):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    runs = []
    for threads in 1, 2, 7:
        set_threads(threads)
        runs.append(np.asarray(infer(gaussian, 2.0)))
    assert (runs[0] == runs[1]).all()
    assert (runs[0] == runs[2]).all()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
