"""What every ready model promises."""

import functools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import abi_fast as abi
from abi_fast import models

MAKERS = {
    "coin": models.beta_binomial,
    "many_flips": functools.partial(models.beta_binomial, 70, trials=3),
    "two_moons": models.two_moons,
    "slcp": models.slcp,
    "g_and_k": functools.partial(models.g_and_k, 5),
    "sir": models.sir,
    "lotka_volterra": models.lotka_volterra,
    "ddm": functools.partial(models.ddm, 3, variability=True, lapse=True),
    "race": functools.partial(models.racing_diffusion, 3, responses=3, lapse=0.1),
}
every_model = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
POSITIVE = abi.Uniform(0.5, 2)
DDM = {"drift": abi.Normal(0, 2), "boundary_separation": POSITIVE, "non_decision_time": POSITIVE}


@every_model
def test_no_row_depends_on_threads_or_neighbours(backend, set_threads, make):
    model, count = make(), 9001
    inputs = model.prior.as_inputs(model.prior.sample(count, seed=1))
    set_threads(1)
    whole = model.simulator.run(inputs, 2, 2**32 - 50)
    set_threads(7)
    order = np.random.default_rng(3).permutation(count)
    shuffled = {name: values[order] for name, values in inputs.items()}
    np.testing.assert_array_equal(
        model.simulator.run(shuffled, 2, 0, rows=order + 2**32 - 50), whole[order]
    )


@every_model
def test_the_default_prior_gives_data_as_declared(backend, make):
    model = make()
    values = model.simulate(20_000, seed=4).data.reshape(-1, model.simulator.output_size)
    assert np.isfinite(values).all()
    for column, kind in zip(values.T, model.declared.outputs.values(), strict=True):
        if isinstance(kind, abi.Category):
            assert set(column) == set(kind.labels)
        else:
            assert kind.low <= column.min() <= column.max() <= kind.high


@every_model
def test_pickling(make):
    model = make()
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.simulate(9, seed=5).data, model.simulate(9, seed=5).data)


@given(st.lists(st.integers(0, 40), min_size=1, max_size=12).filter(any), st.integers(0, 2**40))
def test_a_trial_has_the_stream_of_its_row_and_position(lengths, first_row):
    def trials(lengths, first_row):
        inputs = {name: np.ones(sum(lengths)) for name in "abgk"}
        return models.g_and_k().simulator.run(inputs, 6, first_row, np.cumsum([0, *lengths]))

    alone = [trials([40], first_row + row)[:length] for row, length in enumerate(lengths)]
    np.testing.assert_array_equal(trials(lengths, first_row), np.concatenate(alone))


def test_a_prior_is_matched_by_name():
    given = {"drift": 1.0, "boundary_separation": 2.0, "non_decision_time": 0.3}
    expected = models.ddm().simulate(5, seed=7, given=given | {"relative_start": 0.5}).data
    backwards = models.ddm(prior=abi.Prior(**dict(reversed(DDM.items()))))
    np.testing.assert_array_equal(backwards.simulate(5, seed=7, given=given).data, expected)
    fixed = models.ddm(fixed={"drift": 1, "relative_start": 0.5, "non_decision_time": 0.3})
    assert fixed.prior.names == ("boundary_separation",)
    simulated = fixed.simulate(5, seed=7, given={"boundary_separation": 2})
    np.testing.assert_array_equal(simulated.data, expected)


def test_settings_point_at_the_columns_of_a_tile():
    settings = models.beta_binomial(2).simulator.settings(["other", "p"])
    assert settings.tolist() == [[1, 0], [-1, 2], [-1, 2], [-1, 1]]


def test_discrete_scipy_and_sampled_priors():
    from scipy import stats

    sampled = abi.Prior.from_sampler(lambda rng, n: {"p": rng.beta(1, 3, n)}, {"p": (0, 1)})
    discrete = abi.Prior(p=abi.Categorical([0, 1], [0.75, 0.25]))
    for prior in sampled, discrete, abi.Prior(p=stats.beta(1, 3)):
        heads = models.beta_binomial(prior=prior).simulate(50_000, seed=8).data
        assert heads.mean() == pytest.approx(2.5, abs=0.08)


def test_the_prior_sets_the_number_of_racers_and_given_the_trials():
    prior = abi.Prior(
        drift=abi.Uniform(1, 2, size=4), threshold=POSITIVE, non_decision_time=POSITIVE
    )
    data = models.racing_diffusion((5, 9), prior=prior).simulate(3, 9, given={"trials": 500}).data
    assert data.shape == (3, 500, 2)
    assert set(data[..., 1].ravel()) == {0, 1, 2, 3}


def test_a_simulator_can_be_called_with_a_generator():
    rng = np.random.default_rng(10)
    assert models.beta_binomial(7).simulator(rng, 1.0) == 7
    assert models.two_moons().simulator(rng, theta=[0, 0]) == pytest.approx([0.3, 0], abs=0.15)
    with pytest.raises(TypeError, match="flips"):
        models.beta_binomial().simulator(rng, p=0.5, flips=3)


def ddm_with(**changes):
    return models.ddm(prior=abi.Prior(**DDM | changes))


def unbounded():
    return abi.Prior.from_sampler(lambda rng, n: {"p": rng.random(n)})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: models.beta_binomial(0), "flips must be at least 1"),
        (lambda: models.beta_binomial(10**7), "flips must be at most"),
        (lambda: models.beta_binomial(prior=abi.Beta(1, 1)), "must be a Prior of p"),
        (lambda: models.beta_binomial(prior=unbounded()), "from 0 to 1.*bounds="),
        (lambda: models.beta_binomial(prior=abi.Prior(p=abi.Categorical(["a", "b"]))), "text"),
        (lambda: models.two_moons(prior=abi.Prior(theta=POSITIVE)), "is 2 numbers"),
        (lambda: models.sir(prior=abi.Prior(beta=POSITIVE)), "needs 'gamma'"),
        (lambda: ddm_with(v=POSITIVE), "no parameter 'v'.*boundary_separation"),
        (lambda: ddm_with(boundary_separation=abi.Normal(1, 0.1)), "at least 0.*TruncatedNormal"),
        (lambda: ddm_with(non_decision_range=POSITIVE), "non_decision_time ± non_decision_range"),
        (lambda: models.ddm(prior=abi.Prior(**DDM), lapse=True), "ask for lapse_rate"),
        (lambda: models.ddm(prior=abi.Prior(**DDM), fixed={"drift": 1}), "both fixed and in"),
        (lambda: models.ddm(fixed={"start": 0.5}), "no parameter 'start'"),
        (lambda: models.ddm(fixed={"drift": "1"}), "at a number"),
        (lambda: models.ddm(lapse=2), "lapse_rate must be from 0 to 1"),
        (lambda: models.ddm(lapse=0.1, fixed={"lapse_rate": 0.2}), "lapse rate once"),
        (lambda: models.ddm(lapse_times=(3, 1)), "lapse_times must be"),
        (lambda: models.racing_diffusion(responses=1), "responses must be at least 2"),
    ],
)
def test_a_wrong_description_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("coin", {"p": [0.5, 1.2]}, "p must be from 0 to 1, not 1.2"),
        ("sir", {"gamma": -1}, "gamma must be at least 0, not -1"),
        ("g_and_k", {"a": 1e300}, "a is too large"),
        ("race", {"drift": [1, 1, -2]}, "drift must be at least 0, not -2"),
        ("ddm", {"relative_start": 0.9, "start_range": 0.4}, "start_range / 2 must be from 0 to 1"),
    ],
)
def test_invalid_given_values_are_refused(name, given, message):
    with pytest.raises(ValueError, match=message):
        MAKERS[name]().simulate(2, seed=11, given=given)
