from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import abi_fast as abi
from abi_fast.neural.region import Region

# The posterior at 100 has modes of sd 0.05 at ±10, whose weights are in the ratio of e to 1.
MODEL = abi.Model(
    abi.Prior(theta=abi.Normal(20, 20)), abi.batched(lambda rng, theta: rng.normal(theta**2))
)


@pytest.fixture(scope="module")
def rough():
    return abi.npe(MODEL, 1_000, seed=1, recipes=[abi.Recipe(4, 16)])


@pytest.fixture(scope="module")
def sharp(rough):
    return rough.focus(MODEL, 100, 3_000, seed=1, rounds=2)


def test_both_modes_are_sharpened_and_weighed(rough, sharp):
    theta = sharp.sample(100, draws=20_000, seed=1)["theta"]
    assert np.mean(theta > 0) == pytest.approx(np.e / (1 + np.e), abs=0.06)
    low, median, high = np.quantile(abs(theta), [0.16, 0.5, 0.84])
    assert median == pytest.approx(10, abs=0.025)
    assert high - low == pytest.approx(0.1, rel=0.3)
    exact = np.random.default_rng(1).normal(10, 0.05, 1_000)
    assert sharp.log_prob(exact, 100).mean() > rough.log_prob(exact, 100).mean() + 0.05
    assert sharp.simulations == 4_000


def test_it_refuses_other_observations_after_saving_too(sharp, tmp_path):
    sharp.save(tmp_path / "saved")
    for posterior in sharp, abi.load(tmp_path / "saved"):
        assert posterior.log_prob(10, np.float32(100)) == sharp.log_prob(10, 100)
        with pytest.raises(ValueError, match="data set 1 is not the one"):
            posterior.sample_many([100, 100.5], outside="extrapolate")
        assert abi.diagnose(posterior, MODEL, seed=1, simulations=300, draws=200).passed


def test_another_prior_is_refused(rough):
    with pytest.raises(ValueError, match="the posterior is for"):
        rough.focus(abi.Model(abi.Prior(theta=abi.Normal(0, 20)), MODEL.simulator), 100)


def test_what_a_focused_posterior_cannot_do_is_refused(sharp):
    table = MODEL.simulate(200, seed=1)
    with pytest.raises(ValueError, match="focus it again"):
        abi.npe(MODEL, 1_000, resume=sharp)
    with pytest.raises(ValueError, match="give its Model"):
        abi.diagnose(sharp, table)
    with pytest.raises(TypeError, match="takes a Model"):
        sharp.focus(table, 100)
    with pytest.raises(ValueError, match="differ in their trials"):
        abi.diagnose(sharp, abi.Model(MODEL.prior, MODEL.simulator, trials=3))


def test_a_loaded_posterior_of_a_sampler_keeps_its_supports_and_reuses_a_store(tmp_path):
    prior = abi.Prior.from_sampler(lambda rng, n: {"p": rng.uniform(size=n)})
    # A run fails with probability p, so the posterior of no heads is Beta(1, 12).
    coin = abi.batched(lambda rng, p: np.where(rng.random(len(p)) < p, np.nan, rng.binomial(10, p)))
    model = abi.Model(prior, coin)
    table = model.simulate(1_500, seed=1, store=tmp_path / "store")
    abi.npe(table, seed=1, supports={"p": (0, 1)}, epochs=20).save(tmp_path / "saved")
    rough = abi.load(tmp_path / "saved")
    sharp = rough.focus(model, 0, 200, seed=1, earlier=tmp_path / "store")
    p = sharp.sample(0, draws=10_000, seed=1)["p"]
    assert p.min() > 0
    assert p.mean() == pytest.approx(1 / 13, abs=0.015)
    assert sharp.failed > rough.failed


def test_it_simulates_at_the_observed_context_and_length_on_any_executor():
    asked = []

    @abi.batched
    def trial(rng, mean, sd):
        asked.append(sd)
        return rng.normal(mean, sd)

    context = abi.Prior(sd=abi.Uniform(0.5, 3))
    model = abi.Model(abi.Prior(mean=abi.Normal(0, 5)), trial, trials=(2, 8), context=context)
    rough, observed = abi.npe(model, 600, seed=1, epochs=20), [0.0, 1.0, 2.0, 1.0]
    asked.clear()
    with ThreadPoolExecutor(2) as threads:
        sharp = rough.focus(model, observed, 600, seed=1, context={"sd": 1}, executor=threads)
    assert np.concatenate(asked).tolist() == [1] * (4 * 600)
    mean = sharp.sample(observed, draws=4_000, seed=1, context={"sd": 1})["mean"]
    assert (mean.mean(), mean.std()) == pytest.approx((0.99, 0.4975), abs=0.15)
    with pytest.raises(ValueError, match="is not the one"):
        sharp.sample(observed, context={"sd": 2})
    assert abi.diagnose(sharp, model, seed=1, simulations=100, draws=100).passed


def test_observed_covariates_in_float32_are_simulated_as_declared():
    covariates = abi.Prior(dose=abi.Categorical([0.1, 0.7]))
    prior = abi.Prior(slope=abi.Normal(0, 1))
    model = abi.Model(prior, lambda rng, slope, dose: dose, trials=2, covariates=covariates)
    like = model.layout.read_one(np.float32([[0, 0.7], [0, 0.1]]))
    assert model.simulate_rows(1, 0, 1, np.zeros((1, 1)), like).values[:, 0].tolist() == [0.7, 0.1]


class TwoSpots:
    """Equal, narrow modes in a prior under which one is e^2 times as likely as the other."""

    prior = abi.Prior(a=abi.Exponential(scale=1), b=abi.Uniform(0, 1))
    centres = np.array([[1, 0.3], [3, 0.6]])

    def sample_many(self, observed, draws, seed):
        rng = np.random.default_rng(seed)
        return rng.normal(rng.choice(self.centres, draws), 1e-3)[None]

    def log_prob_many(self, table, observed):
        return -0.5 * (((table[:, None] - self.centres) / 1e-3) ** 2).sum(axis=-1).min(axis=1)


def test_a_tiny_region_is_sampled_as_the_prior_has_it():
    region = Region(None).narrowed(TwoSpots(), seed=1)
    table = region.sample(TwoSpots.prior, 5_000, seed=1)
    assert np.mean(table[:, 0] < 2) == pytest.approx(1 / (1 + np.exp(-2)), abs=0.02)
    area_within = TwoSpots().log_prob_many(table, None) / region.floors[0]
    assert stats.kstest(area_within, "uniform").pvalue > 1e-3
