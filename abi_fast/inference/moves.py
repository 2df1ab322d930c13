"""Metropolis-Hastings moves of a whole population at once.

A state keeps the likelihood that it was accepted with. So where that is a random estimate, the
moves leave the posterior under its expectation unchanged (Andrieu and Roberts, 2009).
"""

import math

import numpy as np

from abi_fast.inference.problem import LOG_LIKELIHOOD, LOG_PRIOR, POINT, Problem
from abi_fast.inference.proposal import Proposal
from abi_fast.model.supports import Array

AIMED_ACCEPTANCE = 0.3


class Walkers:
    """States that move under the prior times the likelihood to a ``power``.

    ``log_weights`` are the states' densities over the proposal's, which decide both kinds of move.
    """

    def __init__(
        self, problem: Problem, states: Array, proposal: Proposal, power: float, step_size: float
    ) -> None:
        self.problem, self.proposal, self.power = problem, proposal, power
        self.states, self.log_weights = states, self._log_weights(states)
        self.step_size = step_size

    def _log_weights(self, states: Array) -> Array:
        log_densities = states[:, LOG_PRIOR] + self.power * states[:, LOG_LIKELIHOOD]
        return log_densities - self.proposal.log_density(states[:, POINT])

    def jump(self, times: int) -> tuple[Array, Array, Array, float]:
        """Independent proposals, which cross between modes, and are evaluated all at once.

        Returns the states and their log-weights after each time, those of all that were proposed,
        and the share accepted.
        """
        rng, count = self.problem.rng, len(self.states)
        offered = self.problem.states(self.proposal.draw(times * count, rng))
        pool = np.vstack([self.states, offered])
        log_weights = np.concatenate([self.log_weights, self._log_weights(offered)])
        bids = (log_weights[count:] + rng.standard_exponential(len(offered))).reshape(times, count)
        places = np.arange(len(pool)).reshape(times + 1, count)
        for time, bid in enumerate(bids):
            np.copyto(places[time + 1], places[time], where=bid <= log_weights[places[time]])
        self.states, self.log_weights = pool[places[-1]], log_weights[places[-1]]
        acceptance = float((places[1:] != places[:-1]).mean())
        return pool[places[1:]], log_weights[places[1:]], log_weights[count:], acceptance

    def step(self, adapt: bool) -> float:
        """A local move, for where the proposal fits poorly. Returns the share accepted."""
        rng, count = self.problem.rng, len(self.states)
        steps = np.minimum(self.step_size * rng.lognormal(0, 0.5, count), 1)
        offered = self.problem.states(self.proposal.near(self.states[:, POINT], steps, rng))
        log_weights = self._log_weights(offered)
        accepted = log_weights + rng.standard_exponential(count) > self.log_weights
        self.states = np.where(accepted[:, None], offered, self.states)
        self.log_weights = np.where(accepted, log_weights, self.log_weights)
        acceptance = float(accepted.mean())
        if adapt:
            changed = self.step_size * math.exp(acceptance - AIMED_ACCEPTANCE)
            self.step_size = min(max(changed, self.problem.effort.least_step), 0.7)
        return acceptance
