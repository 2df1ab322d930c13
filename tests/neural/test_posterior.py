"""What a trained posterior promises, apart from its accuracy."""

import json
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy
from scipy import stats

import abi_fast as abi
from abi_fast.neural import training_data

SMALL = [abi.Recipe(2, 16), abi.Recipe(2, 16, regression=True)]
MODEL = abi.Model(
    abi.Prior(theta=abi.Normal(0, 1)), abi.batched(lambda rng, theta: rng.normal(theta))
)


@pytest.fixture(scope="module")
def posterior():
    return abi.npe(MODEL, 5_000, seed=1, recipes=SMALL)


def test_data_sets_keep_their_order(posterior):
    theta = posterior.sample_many([-2, 2], draws=5_000, seed=1)["theta"]
    np.testing.assert_allclose(theta.mean(axis=1), [-1, 1], atol=0.08)
    np.testing.assert_array_equal(posterior.sample_many([-2, 2], 2, seed=1)["theta"], theta[:, :2])
    np.testing.assert_array_equal(posterior.sample(-2, 5_000, seed=1)["theta"], theta[0])


def test_draws_follow_the_density(posterior):
    grid = np.linspace(-6, 6, 6_001)
    cdf = np.exp(posterior.log_prob(grid, 1)).cumsum() * 2e-3
    theta = posterior.sample(1, draws=50_000, seed=1)["theta"]
    assert stats.kstest(theta, lambda x: np.interp(x, grid + 1e-3, cdf)).pvalue > 1e-3


def test_one_data_set_and_many_are_different_calls(posterior):
    assert np.asarray(posterior.sample_many([1, 1, 1, 1], draws=3)).shape == (4, 3, 1)
    with pytest.raises(ValueError, match="shape"):
        posterior.sample([1, 1, 1, 1])


def test_unseeded_calls_differ(posterior):
    assert len({tuple(posterior.sample(0, draws=3)["theta"]) for _ in range(1_000)}) == 1_000


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_infinity_are_refused(posterior, bad):
    with pytest.raises(ValueError, match="data set 1: column 'x'"):
        posterior.sample_many([0, bad], outside="extrapolate")
    with pytest.raises(ValueError, match="column 'x'"):
        posterior.log_prob(0, bad)


def test_far_off_data_are_refused_or_blanked_alone(posterior):
    data = np.linspace(-2, 2, 100)
    ordinary = posterior.sample_many(data, draws=20, seed=1)["theta"]
    data[40] = 50
    with pytest.raises(abi.OutOfRangeError, match="data set 40: column 'x' is 50"):
        posterior.sample_many(data)
    ordinary[40] = np.nan
    blanked = posterior.sample_many(data, draws=20, seed=1, outside="nan")
    np.testing.assert_array_equal(blanked["theta"], ordinary)
    assert np.isnan(posterior.log_prob(0, 50, outside="nan"))
    guessed = posterior.sample(50, outside="extrapolate")
    assert guessed.atypical
    assert np.isfinite(guessed["theta"]).all()


def test_merely_atypical_data_are_answered_and_flagged(posterior):
    assert posterior.sample_many([0, 6.5], draws=1).atypical.tolist() == [False, True]


def test_memory_is_the_output_and_a_fixed_workspace(posterior):
    tracemalloc.start()
    draws = posterior.sample_many(np.zeros(2_000), draws=2_000, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < np.asarray(draws).nbytes + 80e6


def test_a_table_too_large_to_hold_is_trained_in_parts(monkeypatch):
    monkeypatch.setattr(training_data, "RESIDENT_VALUES", 1_000)
    theta = abi.npe(MODEL, 5_000, seed=1, recipes=SMALL[:1]).sample(2, 10_000, seed=1)["theta"]
    assert (theta.mean(), theta.std()) == pytest.approx((1, 0.5**0.5), abs=0.12)


def test_overrides_are_used():
    table = MODEL.simulate(2_000, seed=1)
    options = {"epochs": 3, "batch_size": 10, "validation": 0.5, "patience": None}
    posterior = abi.npe(table, 1_000, 1, recipes=SMALL, supports={"theta": (-6, 5)}, **options)
    assert posterior.simulations == 1_000
    assert posterior.history.epochs[-1] == 3
    assert np.isfinite(posterior.history.validation_loss).all()
    assert np.isfinite(posterior.log_prob([4.9, 5.1], 0)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"simulations": 10}, "at least 50"),
        ({"simulations": 10**13}, "memory"),
        ({"validation": 1.5}, "share"),
        ({"recipes": []}, "recipes"),
        ({"scaling": "log"}, "scaling"),
        ({"supports": {"mu": (0, 1)}}, "'mu'"),
        ({"supports": {"theta": (0, 1)}}, "outside the supports"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        abi.npe(MODEL, **options)


def test_a_discrete_parameter_is_refused_before_simulating():
    with pytest.raises(ValueError, match="'k' is discrete"):
        abi.npe(abi.Model(abi.Prior(k=abi.Categorical([1, 2, 3])), lambda rng, k: 1 / 0))


def test_a_model_that_always_fails_is_refused():
    with pytest.raises(ValueError, match="100 failed"):
        abi.npe(abi.Model(MODEL.prior, lambda rng, theta: np.nan), 100)


def test_a_fresh_process_loads_the_same_densities_without_heavy_imports(posterior, tmp_path):
    posterior.save(tmp_path / "saved")
    program = (
        "import sys, abi_fast; posterior = abi_fast.load('saved'); posterior.sample(1);"
        "assert not {'numba', 'scipy', 'pandas', 'matplotlib'} & set(sys.modules);"
        "print(posterior.log_prob([0, 1], 1).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path)
    assert json.loads(printed) == posterior.log_prob([0, 1], 1).tolist()


def test_a_file_and_a_pickle_keep_everything(posterior, tmp_path):
    posterior.save(tmp_path / "saved")
    for copy in abi.load(tmp_path / "saved"), pickle.loads(pickle.dumps(posterior)):
        np.testing.assert_array_equal(copy.sample(1, seed=1), posterior.sample(1, seed=1))
        np.testing.assert_array_equal(copy.history.training_loss, posterior.history.training_loss)
        assert (repr(copy), copy.prior) == (repr(posterior), posterior.prior)
        with pytest.raises(abi.OutOfRangeError):
            copy.sample(50)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda content: content[:-10], "truncated"),
        (lambda content: b"", "truncated"),
        (lambda content: pickle.dumps({"a": 1}), "not saved by abi_fast"),
        (lambda content: safetensors.numpy.save({"a": np.ones(1)}), "not saved by abi_fast"),
        (lambda content: content.replace(b'format":"1"', b'format":"9"'), "newer"),
        (lambda content: content[:-99] + bytes([content[-99] ^ 1]) + content[-98:], "damaged"),
    ],
)
def test_a_bad_file_gets_a_clear_error(posterior, tmp_path, spoil, message):
    path = tmp_path / "saved"
    posterior.save(path)
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        abi.load(path)


def test_a_failed_save_leaves_the_old_file(posterior, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space left")

    (tmp_path / "saved").write_text("old")
    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        posterior.save(tmp_path / "saved")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("prior", [abi.HalfNormal(1), abi.Uniform(0, 3)])
def test_a_bounded_parameter_is_tame_on_its_limit_and_in_its_tail(prior):
    model = abi.Model(abi.Prior(a=prior), abi.batched(lambda rng, a: rng.normal(a, 0.3)))
    posterior = abi.npe(model, 3_000, seed=1, epochs=20)
    *near_limit, inside = posterior.log_prob([0, 1e-300, 1e-12, 1e-9, 0.05], 0)
    assert near_limit == pytest.approx([inside] * 4, abs=1.5)
    assert posterior.sample_many([2.8, 3.1], draws=20_000, seed=1)["a"].max() < 10


def test_a_density_takes_the_shape_of_its_prior_very_near_a_limit():
    prior = abi.Prior(shares=abi.Dirichlet([1, 1, 1]), a=abi.Beta(0.5, 1), b=abi.Uniform(-1, 0))
    noise = abi.batched(lambda rng, shares, a, b: rng.normal(size=len(a)))
    posterior = abi.npe(abi.Model(prior, noise), 3_000, seed=1, recipes=SMALL, epochs=20)
    rows = np.tile([0.3, 0.3, 0.4, 0.5, -0.5], (6, 1))
    rows[1, 3], rows[2, 4], rows[5, 4] = 1e-100, -1e-100, 1e-100
    rows[3, :3], rows[4, :3] = (1e-100, 0.5, 0.5), (0.5, 0.5, 1e-100)
    np.testing.assert_allclose(posterior.log_prob(rows, 0), prior.log_prob(rows), atol=3)


def test_a_prior_that_underflows_is_refused_before_simulating():
    prior = abi.Prior(rate=abi.Gamma(shape=0.001, scale=1000))
    table = abi.Simulations(prior, prior.sample(500, seed=1), np.arange(500.0))
    for source in abi.Model(prior, lambda rng, rate: pytest.fail("simulated")), table:
        with pytest.raises(ValueError, match=r"% of the prior's draws of 'rate' are below 1e-300"):
            abi.npe(source)


def test_a_fixed_parameter_and_a_senseless_support_are_refused():
    prior = abi.Prior.from_sampler(lambda rng, n: {"theta": rng.random(n), "k": np.ones(n)})
    with pytest.raises(ValueError, match="'k' is 1 in the simulations, and never varies"):
        abi.npe(abi.Model(prior, abi.batched(lambda rng, theta, k: theta + k)), 100)
    for support in 5, (2, 1), ("low", 1):
        with pytest.raises(ValueError, match="cannot have the support"):
            abi.npe(MODEL, 100, supports={"theta": support})
