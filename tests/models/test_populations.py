import functools

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp

import abi_fast as abi
from tests.reference.frequencies import assert_standard_normal


def solved(rates, couplings, start, interval):
    """Log sizes `(2, rows, 10)` of populations that grow at a rate plus a share of the other."""

    def growth(time, logs):
        return (rates + couplings * np.exp(logs.reshape(2, -1)[::-1])).ravel()

    times = interval * np.arange(10)
    logs = np.repeat(np.log(start), rates.shape[1])
    solution = solve_ivp(growth, (0, times[-1]), logs, "DOP853", times, rtol=1e-9, atol=1e-9)
    return solution.y.reshape(2, -1, 10)


@functools.cache
def epidemics():
    extremes = [[5, 0.1], [3, 2.5], [0.05, 0.3], [0.3, 0], [0, 0]]
    theta = np.vstack([abi.models.sir().prior.sample(60, seed=1), extremes])
    beta, gamma = theta.T
    logs = solved(np.array([0 * beta, -gamma]), np.array([-beta, beta]), [1 - 1e-6, 1e-6], 17)
    return theta, np.exp(logs[1]).clip(0, 1)


@functools.cache
def cycles():
    extremes = [[5, 0.01, 0.2, 0.05], [4, 0.05, 4, 0.01], [0.3, 0.3, 0.2, 0.3], [0, 0, 0, 0]]
    theta = np.vstack([abi.models.lotka_volterra().prior.sample(300, seed=2), extremes])
    alpha, beta, gamma, delta = theta.T
    logs = solved(np.array([alpha, -gamma]), np.array([-beta, delta]), [30, 1], 2.1)
    return theta, np.hstack(logs).clip(np.log(1e-10), np.log(1e4))


def test_sir_counts_are_binomial_about_the_solution(backend):
    theta, shares = epidemics()
    model, repeats = abi.models.sir(), 1000
    given = dict(zip(model.prior.names, np.repeat(theta, repeats, axis=0).T, strict=True))
    counts = model.simulate(len(theta) * repeats, seed=3, given=given).data
    counts = counts.reshape(len(theta), repeats, 10)
    totals = stats.binom(1000 * repeats, shares)
    assert (counts.sum(axis=1) >= totals.ppf(1e-7)).all()
    assert (counts.sum(axis=1) <= totals.isf(1e-7)).all()
    variances = 1000 * shares * (1 - shares)
    sizeable = variances > 1
    assert np.mean(counts.var(axis=1)[sizeable] / variances[sizeable]) == pytest.approx(1, abs=0.02)
    changes = np.corrcoef(counts[(variances[:, 3:5] > 15).all(axis=1).argmax(), :, 3:5].T)
    assert abs(changes[0, 1]) < 0.12


def test_lotka_volterra_is_the_solution_with_lognormal_noise(backend):
    theta, logs = cycles()
    model = abi.models.lotka_volterra()

    def simulated(theta):
        given = dict(zip(model.prior.names, theta.T, strict=True))
        return np.log(model.simulate(len(theta), seed=4, given=given).data)

    # At rates of zero nothing moves, which lays bare the noise that the same seed gives any rates.
    noise = simulated(0 * theta) - logs[-1]
    assert_standard_normal(noise / 0.1)
    np.testing.assert_allclose(simulated(theta) - noise, logs, atol=2e-3)


def test_a_run_too_fast_to_solve_fails_alone(backend):
    model = abi.models.lotka_volterra()
    given = {"alpha": [1, 1e6, 1], "beta": 0.05, "gamma": [1, 1e6, 1], "delta": 0.05}
    data = model.simulate(3, seed=5, given=given).data
    assert np.isnan(data[1]).any()
    ordinary = model.simulate(3, seed=5, given=given | {"alpha": 1, "gamma": 1}).data
    np.testing.assert_array_equal(data[::2], ordinary[::2])
