"""Chains that start from tempered particles, and run until they agree."""

import math

import numpy as np

from abi_fast.inference.convergence import r_hat_and_size
from abi_fast.inference.moves import Walkers
from abi_fast.inference.problem import POINT
from abi_fast.inference.proposal import Proposal
from abi_fast.model.supports import Array

LEAST_STEPS = 32
KEPT_STEPS = 500
KEPT_PROPOSALS = 50_000
MOST_REFITS = 4
MOST_JUMPS = 64
"""Between two local moves."""


class Run:
    """Chains under one fixed proposal, with a record that thins itself to stay bounded."""

    def __init__(self, walkers: Walkers, acceptance: float, kept_steps: int) -> None:
        self.walkers, self.acceptance, self.steps = walkers, acceptance, 0
        self.proposed = np.empty(0)
        # Jumps cost less, as many are evaluated at once, but they are no use if few are accepted.
        self._jumps = min(math.ceil(200 * acceptance**2) + 1, MOST_JUMPS)
        self._local_moves = 1 if acceptance > 0.1 else 4
        self._kept_steps, self._stride = kept_steps, 1
        self._record: list[Array] = []

    def advance(self, steps: int, adapt: bool = False) -> None:
        """Take so many steps more, or as many as the budget allows."""
        walkers, accepted, jumps = self.walkers, 0.0, 0
        end = self.steps + min(steps, walkers.problem.remaining // len(walkers.states))
        while self.steps < end:
            times = min(self._jumps, end - self.steps)
            states, log_weights, proposed, acceptance = walkers.jump(times)
            self._keep(states, log_weights)
            accepted, jumps = accepted + acceptance * times, jumps + times
            if len(self.proposed) < KEPT_PROPOSALS:
                self.proposed = np.concatenate([self.proposed, proposed])
            for _ in range(min(self._local_moves, end - self.steps)):
                walkers.step(adapt)
                self._keep(walkers.states[None], walkers.log_weights[None])
        self.acceptance = accepted / jumps if jumps else self.acceptance

    def _keep(self, states: Array, log_weights: Array) -> None:
        due = slice(-self.steps % self._stride, None, self._stride)
        self._record.extend(np.dstack([states[due, :, POINT], log_weights[due]]))
        self.steps += len(states)
        if len(self._record) >= 2 * self._kept_steps:
            self._record, self._stride = self._record[::2], 2 * self._stride

    def assess(self) -> None:
        """Lay the record out by chain, and find how well it has mixed."""
        record = np.stack(self._record, axis=1)
        self.points = record[..., :-1].reshape(-1, record.shape[2] - 1)
        self.log_weights = record[..., -1]
        parameters = self.walkers.problem.space.parameters(self.points)
        self.parameters = parameters.reshape(*record.shape[:2], -1)
        self.r_hats, self.sizes = r_hat_and_size(self.parameters)


def run_chains(particles: Walkers, draws: int) -> Run | None:
    """The last run, which is assessed; or nothing, if the budget allows none.

    Earlier runs are warm-up: each refits the proposal, while that promises to save work.
    """
    problem, effort = particles.problem, particles.problem.effort
    aimed_size = min(draws, effort.aimed_size)
    least_steps = max(math.ceil(draws / effort.chains), LEAST_STEPS)
    kept_steps = max(2 * least_steps, KEPT_STEPS)
    scouts = particles.states[:, POINT]

    def restarted(states: Array, points: Array, worth: float, most: int, last: Walkers) -> Walkers:
        proposal = Proposal.fit(points, worth, most, problem.rng).with_skirts()
        return Walkers(problem, states, proposal, 1.0, last.step_size)

    def shortfall(run: Run) -> float:
        disagreement = (run.r_hats.max() ** 2 - 1) / (effort.aimed_r_hat**2 - 1)
        return max(aimed_size / run.sizes.min(), disagreement)

    most = max(len(particles.proposal.shares), 10)
    walkers = restarted(particles.states[: effort.chains], scouts, len(scouts) / 2, most, particles)
    run, steps = Run(walkers, 0.2, kept_steps), 2 * LEAST_STEPS
    for refit in range(MOST_REFITS):
        if problem.remaining < (steps + least_steps) * effort.chains:
            return None
        run.advance(steps, adapt=True)
        run.assess()
        steps *= 3
        can_afford = problem.remaining > 4 * (steps + least_steps) * effort.chains
        is_worthwhile = run.acceptance < 0.5 and shortfall(run) * run.steps > 3 * steps
        if not (can_afford and is_worthwhile and refit < MOST_REFITS - 1):
            break
        # The particles stay in the fit, so that a mode that no chain visited is still proposed.
        points = problem.rng.permutation(np.vstack([scouts, run.points]))
        worth = len(scouts) / 2 + 2 * run.sizes.mean()
        walkers = restarted(run.walkers.states, points, worth, most * 2 ** (refit + 1), run.walkers)
        run = Run(walkers, run.acceptance, kept_steps)

    steps = max(round(run.steps * min(1.1 * shortfall(run), 8)), LEAST_STEPS)
    run = Run(run.walkers, run.acceptance, kept_steps)
    run.advance(steps if problem.setting.likelihood.is_simulated else max(steps, least_steps))
    run.assess()
    while (missing := shortfall(run)) > 1 and problem.remaining >= effort.chains:
        run.advance(math.ceil(run.steps * min(1.15 * missing - 1, 3)))
        run.assess()
    return run
