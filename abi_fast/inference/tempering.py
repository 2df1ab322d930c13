"""From the prior to the posterior through powers of the likelihood, so that no mode is missed.

This is the sequential Monte Carlo sampler of Del Moral, Doucet and Jasra (2006).
"""

import numpy as np

from abi_fast.abc.results import effective_size, resampled
from abi_fast.inference.moves import Walkers
from abi_fast.inference.problem import LOG_LIKELIHOOD, POINT, ConvergenceError, Problem
from abi_fast.inference.proposal import Proposal
from abi_fast.model.supports import Array

KEPT_SHARE = 0.4
"""Of the effective number of particles, at each rise of the power."""
COMPONENTS = 10
AIMED_RENEWALS = 1.5
POOR_ACCEPTANCE = 0.5


def temper(problem: Problem) -> Walkers:
    """Particles that are roughly from the posterior, with the last proposal that moved them."""
    effort, rng = problem.effort, problem.rng
    states, power, step_size = _possible_states(problem), 0.0, 0.5
    growth = 1
    while True:
        gains = states[:, LOG_LIKELIHOOD] - states[:, LOG_LIKELIHOOD].max()
        rise = _rise(gains, 1 - power)
        power = 1.0 if rise == 1 - power else power + rise
        weights = np.exp(rise * gains)
        states = states[resampled(weights, problem.particles(growth), rng)]
        proposal = Proposal.fit(states[:, POINT], effective_size(weights), growth * COMPONENTS, rng)
        walkers = Walkers(problem, states, proposal, power, step_size)
        # Few jumps mean a shape, such as many modes, that takes more particles to describe.
        if _mix(walkers) < POOR_ACCEPTANCE:
            growth = min(2 * growth, effort.most_growth)
        states, step_size = walkers.states, walkers.step_size
        if power == 1:
            problem.review(states[:, POINT])
            return walkers
        if problem.remaining < 2 * problem.particles():
            problem.review(states[:, POINT])
            raise ConvergenceError(
                f"the budget of {effort.budget:,} evaluations ran out on the way from the prior "
                f"to the posterior, at the likelihood's power {power:.2g}. {remedy(problem)}"
            )


def remedy(problem: Problem) -> str:
    """What to tell the user when a budget has run out."""
    if problem.setting.likelihood.is_simulated:
        return "Give the likelihood more simulations= to lessen its noise, or raise budget="
    return "Raise budget=, or check that the model can give these data"


def _possible_states(problem: Problem) -> Array:
    """Draws from the prior at which the likelihood is not zero."""
    wanted = problem.particles()
    found = np.empty((0, problem.space.size + 2))
    while len(found) < wanted / 2 and problem.evaluations < problem.effort.budget / 10:
        count = min(max(problem.evaluations, wanted), 50 * wanted, problem.remaining)
        states = problem.states(problem.space.draw(count, problem.rng))
        found = np.vstack([found, states[np.isfinite(states[:, LOG_LIKELIHOOD])]])
    if len(found) < problem.space.size + 2:
        problem.review(problem.space.draw(wanted, problem.rng))
        raise ValueError(
            f"the likelihood is zero at {'nearly ' * bool(len(found))}all of "
            f"{problem.evaluations:,} draws from the prior. {remedy(problem)}"
        )
    return found


def _rise(gains: Array, most: float) -> float:
    """The greatest rise of the power that keeps enough particles, by bisection of its logarithm."""

    def is_gentle(rise: float) -> bool:
        return effective_size(np.exp(rise * gains)) >= KEPT_SHARE * len(gains)

    if is_gentle(most):
        return most
    low, high = 0.5 / -np.median(gains), most
    while high > 1.05 * low:
        middle = np.sqrt(low) * np.sqrt(high)
        low, high = (middle, high) if is_gentle(middle) else (low, middle)
    return float(low)


def _mix(walkers: Walkers) -> float:
    """Move until most particles have left those they were copied from. Gives the jumps' share."""
    problem, renewals, jumped = walkers.problem, 0.0, 1.0
    for move in range(problem.effort.most_moves):
        if renewals >= AIMED_RENEWALS or problem.remaining < len(walkers.states):
            break
        if jumped > POOR_ACCEPTANCE or move % (2 if jumped > 0.1 else 4) == 0:
            jumped = walkers.jump(1)[-1]
            renewals += jumped
        else:
            renewals += walkers.step(adapt=True) * max(walkers.step_size**2, 0.2)
    return jumped
