"""Parameters so near a limit of their support that no network can model them."""

import numpy as np
from numpy.typing import NDArray

from abi_fast.model.prior import Prior
from abi_fast.model.supports import Interval, Simplex
from abi_fast.neural.scaling import Scaling
from abi_fast.transforms import LIMIT_DEVIATE, LIMIT_LOG_RATIO, Transform, Unbounding

Table = NDArray[np.float64]

NEAR = 0.01
"""As a share of the distance from a limit to the edge of the simulations."""
UNDERFLOW = 1e-300
MOST_UNDERFLOWING = 0.01


class Margins:
    """For each limit, a mark at the edge of what ``transform``'s scaling was fitted to.

    Far nearer the limit, a flow's tail times the Jacobian is a wild guess: up to e^700 times too
    large. The likelihood hardly changes there, so the density is the mark's, shaped as the prior.
    """

    def __init__(self, unbounding: Unbounding, transform: Transform, scaling: Scaling) -> None:
        limits, self._shares = np.empty((2, 0)), list[slice]()
        free = np.abs(scaling.inverse(np.outer([-1, 1], np.full(transform.size, LIMIT_DEVIATE))))
        least_shares = []
        for support in unbounding.supports:
            start = limits.shape[1]
            if isinstance(support, Interval):
                limits = np.c_[limits, [support.low, support.high]]
            elif isinstance(support, Simplex):
                ratios = free[:, start - len(self._shares) :][:, : support.size - 1]
                least_shares.append(np.exp(-np.clip(ratios.max(), LIMIT_LOG_RATIO, 700)))
                self._shares.append(slice(start, start + support.size))
                limits = np.c_[limits, np.tile([[0], [np.inf]], support.size)]
        self._limits = np.where(np.isfinite(limits), limits, np.nan)
        # The transform lets a value on an interval's limit stand for its mark.
        self._marks = transform.inverse(transform.forward(self._limits))
        for columns, least in zip(self._shares, least_shares, strict=True):
            self._marks[0, columns] = least

    def drawn_in(self, table: Table, prior: Prior) -> tuple[Table, Table]:
        """The table with such values at their marks, and what to add to its log-densities."""
        moved = table.copy()
        for limits, marks in zip(self._limits, self._marks, strict=True):
            np.copyto(moved, marks, where=abs(table - limits) < NEAR * abs(marks - limits))
        rows, ratios = (moved != table).any(axis=1), np.zeros(len(table))
        for columns in self._shares:
            moved[rows, columns] /= moved[rows, columns].sum(axis=1, keepdims=True)
        # A sampler's density is not saved, and saving must change no answer.
        if prior.is_independent and rows.any():
            with np.errstate(all="ignore"):
                ratios[rows] = prior.log_prob(table[rows]) - prior.log_prob(moved[rows])
        return moved, np.where(np.isfinite(ratios), ratios, 0)


def refuse_underflow(prior: Prior, draws: Table) -> None:
    """A positive parameter that spans every float leaves too few simulations at any one scale."""
    for columns, support in prior.placed_supports():
        if support != Interval(0, np.inf):
            continue
        if (share := np.mean(draws[:, columns] < UNDERFLOW)) > max(
            MOST_UNDERFLOWING, 3 / len(draws)
        ):
            raise ValueError(
                f"{share:.0%} of the prior's draws of {prior.columns[columns.start]!r} are below "
                f"{UNDERFLOW:g}, and a network cannot learn from so vague a prior. Give it a "
                "plausible range, as LogUniform(1e-4, 1e4) has"
            )
