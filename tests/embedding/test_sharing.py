"""Objects between threads, processes and other libraries' samplers."""

import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import abi_fast as abi
from examples import likelihood_in_emcee

POINT = np.array([[0.3, 0.4]])
OBSERVED = [np.array([x, 2.0]) for x in (-1, 0, 1)]


@pytest.fixture
def calls(posterior, likelihood, flow):
    """Bound methods with their arguments."""
    ready = abi.models.two_moons()
    each = [
        [
            (posterior.log_prob, POINT, x),
            (posterior.sample, x, 300, 1),
            (likelihood.log_prob, POINT, x),
            (flow.log_prob, POINT, x[None]),
            (flow.sample, x[None], 300, 1),
        ]
        for x in OBSERVED
    ]
    return [*(call for some in each for call in some), (ready.prior.sample, 300, 1)]


def test_threads_share_objects_from_their_first_use(calls):
    expected = [np.asarray(call(*arguments)) for call, *arguments in calls]
    unused, interval = pickle.loads(pickle.dumps(calls)), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(6) as pool:
            futures = [pool.submit(*call) for call in unused * 30]
    finally:
        sys.setswitchinterval(interval)
    for future, wanted in zip(futures, expected * 30, strict=True):
        np.testing.assert_array_equal(future.result(), wanted)


def test_a_new_process_gives_the_same_answers(calls):
    expected = [np.asarray(call(*arguments)) for call, *arguments in calls]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for future, wanted in zip([pool.submit(*call) for call in calls], expected, strict=True):
            np.testing.assert_array_equal(future.result(), wanted)


def test_results_and_errors_pickle(posterior, likelihood):
    coin = abi.models.beta_binomial()
    draws = posterior.sample([1, 2], 50)
    for result in (
        draws,
        abi.rejection(coin, 7, simulations=500),
        abi.smc_abc(coin, 7, simulations=2_000, particles=50),
        abi.mcmc(likelihood, [1, 2], draws=50),
        abi.mle(likelihood, [1, 2]),
    ):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)), result)
    copy = pickle.loads(pickle.dumps(coin))
    table = pickle.loads(pickle.dumps(coin.simulate(20, seed=1)))
    np.testing.assert_array_equal(copy.simulate(20, seed=1).data, table.data)
    for failing in (
        lambda: posterior.sample([1e9, 2]),
        lambda: abi.rejection(abi.models.two_moons(), [9, 9], simulations=100, epsilon=0.1),
        lambda: abi.Model(coin.prior, lambda rng, p: 1 // 0).simulate(1),
    ):
        with pytest.raises((ValueError, abi.SimulationError, abi.NoMatchError)) as caught:
            failing()
        error = pickle.loads(pickle.dumps(caught.value))
        assert (type(error), str(error)) == (caught.type, str(caught.value))


@pytest.mark.parametrize("name", ["posterior", "likelihood"])
def test_the_remembered_data_set_never_goes_stale(request, name):
    trained = request.getfixturevalue(name)

    def afresh(observed):
        return pickle.loads(pickle.dumps(trained)).log_prob(POINT, observed)

    observed = np.array([1.0, 2.0])
    trained.log_prob(POINT[:0], observed)
    observed[0] = -1
    assert trained.log_prob(POINT, np.array([1.0, 2.0])) == afresh([1, 2]) != afresh([-1, 2])
    assert trained.log_prob(POINT, observed) == afresh([-1, 2])
    with pytest.raises(abi.OutOfRangeError):
        trained.log_prob(POINT, observed.view(np.int64))
    far = np.array([1e6, 2.0])
    assert np.isfinite(trained.log_prob(POINT, far, outside="extrapolate"))
    assert np.isnan(trained.log_prob(POINT, far, outside="nan"))
    with pytest.raises(abi.OutOfRangeError):
        trained.log_prob(POINT, far)


def test_emcee_finds_the_exact_posterior_with_a_learned_likelihood():
    learned, exact = likelihood_in_emcee.main()
    assert (abs(learned.mean(axis=0) - exact.mean(axis=0)) < 0.3 * exact.std(axis=0)).all()
    np.testing.assert_allclose(learned.std(axis=0), exact.std(axis=0), rtol=0.2)
