"""Each task's prior and simulator, as a model and as a table that every method shares."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

import abi_fast as abi
from benchmarks.sbibm import simulators

# A family of priors: its distribution in abi_fast, and its sampler in NumPy.
FAMILIES = {
    "uniform": ("Uniform", "uniform"),
    "normal": ("MultivariateNormal", "multivariate_normal"),
    "lognormal": ("LogNormal", "lognormal"),
}


@dataclass(frozen=True)
class Task:
    """A simulator of one vector `theta`, whose prior is `family(first, second)`."""

    simulator: Callable
    family: str
    first: np.ndarray
    second: np.ndarray

    def prior(self):
        distribution = getattr(abi, FAMILIES[self.family][0])
        return abi.Prior(theta=distribution(self.first, self.second))

    def peer_prior(self):
        return {"family": self.family, "first": self.first, "second": self.second}

    def model(self):
        return abi.Model(self.prior(), abi.batched(self.simulator))

    def table(self, simulations):
        """Parameters and data from NumPy alone, so that peers' results outlast our changes."""
        rng = np.random.default_rng(1)
        size = simulations if self.family == "normal" else (simulations, len(self.first))
        parameters = getattr(rng, FAMILIES[self.family][1])(self.first, self.second, size)
        return parameters, self.simulator(rng, parameters)


def _box(half_width, size):
    return "uniform", np.full(size, -half_width), np.full(size, half_width)


def _smooth_filter():
    differences = np.diag(1 + np.sqrt(np.arange(9) / 9)) - 2 * np.eye(9, k=-1) + np.eye(9, k=-2)
    return "normal", np.zeros(10), np.linalg.inv(block_diag(0.5, differences.T @ differences))


TASKS = {
    "gaussian_linear": Task(simulators.gaussian_linear, "normal", np.zeros(10), 0.1 * np.eye(10)),
    "gaussian_linear_uniform": Task(simulators.gaussian_linear, *_box(1.0, 10)),
    "slcp": Task(simulators.slcp, *_box(3.0, 5)),
    "slcp_distractors": Task(simulators.slcp_distractors, *_box(3.0, 5)),
    "bernoulli_glm": Task(simulators.bernoulli_glm, *_smooth_filter()),
    "bernoulli_glm_raw": Task(simulators.bernoulli_glm_raw, *_smooth_filter()),
    "gaussian_mixture": Task(simulators.gaussian_mixture, *_box(10.0, 2)),
    "two_moons": Task(simulators.two_moons, *_box(1.0, 2)),
    "sir": Task(simulators.sir, "lognormal", np.log([0.4, 0.125]), np.array([0.5, 0.2])),
    "lotka_volterra": Task(
        simulators.lotka_volterra, "lognormal", np.array([-0.125, -3, -0.125, -3]), np.full(4, 0.5)
    ),
}
