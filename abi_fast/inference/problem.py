"""A prior and a likelihood together, on points, with a count of the evaluations spent."""

import dataclasses
from typing import Any

import numpy as np

from abi_fast.backends import Backend
from abi_fast.checks import Outside, is_strict, whole_number
from abi_fast.inference.space import Space
from abi_fast.likelihood.base import Likelihood
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array
from abi_fast.model.tables import listed
from abi_fast.seeds import Seed, generator, resolve_seed, stream_key

# A state is a row: a point, and then these.
POINT, LOG_PRIOR, LOG_LIKELIHOOD = slice(0, -2), -2, -1

MOST_PARAMETERS = 200


class ConvergenceError(RuntimeError):
    """The budget ran out before the answer could be trusted. ``draws``, if any, are what it had."""

    draws: Any = None


@dataclasses.dataclass(frozen=True)
class Effort:
    """How much a sampler spends, and on what."""

    particles: int
    most_growth: int
    chains: int
    budget: int
    most_moves: int
    least_step: float
    aimed_r_hat: float
    largest_r_hat: float
    aimed_size: int


THOROUGH = Effort(1_000, 8, 32, 5_000_000, 40, 1e-3, 1.01, 1.02, 2**62)
# Each evaluation costs thousands of simulations, and its noise rejects even the shortest steps.
FRUGAL = Effort(200, 1, 16, 100_000, 4, 0.3, 1.03, 1.05, 1_000)


class Setting:
    """The checked arguments of a call, which all its data sets share."""

    def __init__(
        self,
        likelihood: Likelihood,
        prior: Prior | None,
        seed: Seed,
        budget: int | None,
        outside: Outside,
        backend: Backend,
        executor: Any,
        workers: int | None,
        particles: int | None = None,
    ) -> None:
        if not isinstance(likelihood, Likelihood):
            raise TypeError(
                "expected what nle, kde_likelihood, synthetic_likelihood or exact_likelihood "
                f"returns, not a {type(likelihood).__name__}"
            )
        likelihood, own = likelihood.using(executor, workers), likelihood.prior
        prior = own if prior is None else prior
        if not isinstance(prior, Prior) or prior.shapes != own.shapes:
            raise ValueError(f"prior must be a Prior of {listed(own.columns)}, not {prior!r:.200}")
        whole_number("the number of parameters", prior.size, high=MOST_PARAMETERS)
        self.likelihood, self.prior, self.seed = likelihood, prior, resolve_seed(seed)
        self.is_strict, self.backend = is_strict(outside), backend
        self._is_alike = prior.names == own.names and all(
            prior.labels(name) == own.labels(name) for name in own.names
        )
        self.space = Space(prior, self.seed, self.backend)
        if self.is_strict:
            likelihood.check_prior(self.as_own(self.space.examples))
        effort = FRUGAL if likelihood.is_simulated else THOROUGH
        budget = effort.budget if budget is None else whole_number("budget", budget)
        usual = effort.particles * max(prior.size, 10) // 10
        self.effort = dataclasses.replace(effort, particles=usual, budget=budget)
        self.least_particles = 0
        if particles is not None:
            self.least_particles = whole_number("particles", particles, high=budget // 20)

    def as_own(self, parameters: Array) -> Array:
        """Rows of this prior's parameters, with the likelihood's order of columns and labels."""
        if self._is_alike:
            return parameters
        named = {name: self.prior.values_of(name, parameters) for name in self.prior.names}
        return self.likelihood.prior.as_matrix(named)


class Problem:
    """Data set number ``position`` of a call. Its random numbers depend on no other data set."""

    def __init__(self, setting: Setting, dataset: Any, position: int = 0) -> None:
        self.setting, self.space, self.effort = setting, setting.space, setting.effort
        self.target = setting.likelihood.target(dataset, setting.backend)
        self.atypical = self.target.screen(setting.is_strict)
        self.rng = generator(stream_key(setting.seed, "sampler"), position)
        self.evaluations = 0
        self.bar: Any = None

    @property
    def remaining(self) -> int:
        """Evaluations left in the budget."""
        return self.effort.budget - self.evaluations

    def particles(self, growth: int = 1) -> int:
        """A mode gets particles by its volume, so a cheap likelihood has more from the start."""
        affordable = min(self.target.affordable_particles, self.effort.budget // 100)
        return max(growth * self.effort.particles, affordable, self.setting.least_particles)

    def new_key(self) -> int:
        return int(self.rng.integers(2**63))

    def states(self, points: Array) -> Array:
        """The points, evaluated as one batch. Where the prior is zero, so is the likelihood."""
        states = np.full((len(points), self.space.size + 2), -np.inf)
        states[:, POINT] = points
        parameters, states[:, LOG_PRIOR] = self.space.locate(points)
        possible = np.isfinite(states[:, LOG_PRIOR])
        states[~possible, LOG_PRIOR] = -np.inf
        if possible.any():
            own = self.setting.as_own(parameters[possible])
            states[possible, LOG_LIKELIHOOD] = self.target(own, self.new_key())
        self.evaluations += len(points)
        if self.bar is not None:
            self.bar.update(len(points))
        return states

    def review(self, points: Array) -> None:
        """Flag or refuse the data, if the likelihood is a guess at these likeliest points."""
        parameters = self.setting.as_own(self.space.parameters(points))
        self.atypical |= self.target.review(parameters, self.new_key(), self.setting.is_strict)
