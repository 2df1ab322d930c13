"""The tasks' simulators. Each maps parameters `(n, d)` to data `(n, columns)`."""

from functools import cache

import numba
import numpy as np
from scipy.linalg import toeplitz
from scipy.special import expit


def gaussian_linear(rng, theta):
    return rng.normal(theta, np.sqrt(0.1))


def gaussian_mixture(rng, theta):
    return rng.normal(theta, rng.choice([1.0, 0.1], size=(len(theta), 1)))


def two_moons(rng, theta):
    first, second = theta.T
    angle = rng.uniform(-np.pi / 2, np.pi / 2, len(theta))
    radius = rng.normal(0.1, 0.01, len(theta))
    across = radius * np.cos(angle) + 0.25 - np.abs(first + second) / np.sqrt(2)
    along = radius * np.sin(angle) + (second - first) / np.sqrt(2)
    return np.column_stack([across, along])


def slcp(rng, theta):
    mean_a, mean_b, root_a, root_b, slope = theta.T[:, :, None]
    sd_a = np.sqrt(root_a**4 + 1e-6)
    shared = np.tanh(slope) * root_a**2 * root_b**2 / sd_a
    own = np.sqrt(root_b**4 + 1e-6 - shared**2)
    noise_a, noise_b = rng.standard_normal((2, len(theta), 4))
    points = [mean_a + sd_a * noise_a, mean_b + shared * noise_a + own * noise_b]
    return np.stack(points, axis=-1).reshape(-1, 8)


def slcp_distractors(rng, theta):
    locations, factors, order = _distractor_constants()
    component = rng.integers(20, size=len(theta))
    noise = rng.standard_normal((len(theta), 92))
    for index, factor in enumerate(factors):
        noise[component == index] = noise[component == index] @ factor.T
    noise = locations[component] + noise / np.sqrt(rng.chisquare(2, (len(theta), 1)) / 2)
    return np.hstack([slcp(rng, theta), noise])[:, order]


@cache
def _distractor_constants():
    stream = np.random.RandomState(42)
    locations = 15 * stream.randn(20, 92)
    factors = [
        3 * (np.tril(stream.randn(92, 92)) + np.diag(np.exp(stream.randn(92)))) for _ in range(20)
    ]
    return locations, factors, stream.permutation(100)


_STIMULUS = np.random.RandomState(42).randn(100).astype(np.float32)
_DESIGN = np.column_stack([np.ones(100), toeplitz(_STIMULUS, np.zeros(9))])


def bernoulli_glm_raw(rng, theta):
    return (rng.random((len(theta), 100)) < expit(theta @ _DESIGN.T)).astype(float)


def bernoulli_glm(rng, theta):
    return bernoulli_glm_raw(rng, theta) @ _DESIGN


def sir(rng, theta):
    start = np.log(1 - 1e-6), np.log(1e-6)
    infected = _solve(_sir_rates, start, theta, 17.0, 68)[:, 1]
    return rng.binomial(1000, infected.clip(0, 1)).astype(float)


def lotka_volterra(rng, theta):
    sizes = _solve(_lotka_volterra_rates, (np.log(30), 0.0), theta, 2.1, 84).reshape(-1, 20)
    return rng.lognormal(np.log(sizes.clip(1e-10, 1e4)), 0.1)


@numba.njit
def _sir_rates(log_susceptible, log_infected, theta):
    return -theta[0] * np.exp(log_infected), theta[0] * np.exp(log_susceptible) - theta[1]


@numba.njit
def _lotka_volterra_rates(log_prey, log_predators, theta):
    return theta[0] - theta[1] * np.exp(log_predators), theta[3] * np.exp(log_prey) - theta[2]


@numba.njit(nogil=True)
def _solve(rates, start, thetas, interval, steps):
    """Two states at ten times `interval` apart, by `steps` of RK4 on their logarithms each."""
    step = interval / steps
    states = np.empty((len(thetas), 2, 10))
    for row, theta in enumerate(thetas):
        u, v = start
        states[row, :, 0] = u, v
        for time in range(1, 10):
            for _ in range(steps):
                u1, v1 = rates(u, v, theta)
                u2, v2 = rates(u + step / 2 * u1, v + step / 2 * v1, theta)
                u3, v3 = rates(u + step / 2 * u2, v + step / 2 * v2, theta)
                u4, v4 = rates(u + step * u3, v + step * v3, theta)
                u += step / 6 * (u1 + 2 * u2 + 2 * u3 + u4)
                v += step / 6 * (v1 + 2 * v2 + 2 * v3 + v4)
            states[row, :, time] = u, v
    return np.exp(states)
