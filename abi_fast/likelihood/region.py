"""The parameters that a likelihood was trained at, and so can answer for."""

import dataclasses
import functools
from typing import Any

import numpy as np

from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array, Interval
from abi_fast.model.tables import listed
from abi_fast.neural.conditioning import OutOfRangeError
from abi_fast.neural.data_range import DataRange

MARGIN = 0.05
"""Beyond the simulated values, as a share of their range."""
PRIOR_SHARE_OUTSIDE = 0.005
ATYPICAL_SHARE_OUTSIDE = 0.05
REFUSED_SHARE_OUTSIDE = 0.5
EXAMPLES = 2_000
PRIOR_SHARE_APART = 0.02


@dataclasses.dataclass(frozen=True)
class Region:
    """The support of the training ``prior``, and the ``extent`` of ``simulations`` draws.

    Dependent parameters need not fill that box, so some ``examples`` of them are kept.
    """

    prior: Prior
    extent: DataRange
    simulations: int
    examples: Array

    def covers(self, parameters: Array, must: bool) -> Array:
        """Which rows are in the support, and not far beyond the draws."""
        if self._box is not None:
            low, high = self._box
            inside: Any = (parameters >= low) & (parameters <= high)
            if np.count_nonzero(inside) == inside.size:  # Far quicker than all(), for one row.
                return inside[:, 0]
            if not must:
                return inside.all(axis=1)
        far = self.extent.outside(parameters) | self._unsupported(parameters)
        if must and far.any():
            row, column = np.argwhere(far)[0]
            raise OutOfRangeError(
                f"row {row}: {self.prior.columns[column]!r} is {parameters[row, column]:.10g}, but "
                f"{self._trained(column)}. Pass outside='nan' or 'extrapolate'"
            )
        return np.count_nonzero(far, axis=1) == 0

    @functools.cached_property
    def _box(self) -> tuple[Array, Array] | None:
        """The corners of what is covered, if every support is an interval."""
        limits = [(one.low, one.high) for one in self.prior.supports if isinstance(one, Interval)]
        if len(limits) < self.prior.size:
            return None
        low, high = np.nan_to_num(limits).T
        return np.maximum(low, self.extent.low), np.minimum(high, self.extent.high)

    def check_prior(self, draws: Array) -> None:
        # A heavy tail puts about one draw in a table's worth beyond that table.
        shares = self._shares_outside(draws)
        if shares.max() > PRIOR_SHARE_OUTSIDE + 8 / self.simulations:
            column = int(shares.argmax())
            raise OutOfRangeError(
                f"{self._trained(column)}, and this prior puts {shares[column]:.1%} of "
                f"{self.prior.columns[column]!r} outside that. Use a narrower prior, or train "
                "on this one"
            )
        count = len(self.examples)
        if count > 1 and (share := self._share_apart(draws)) > PRIOR_SHARE_APART + 15 / count:
            raise OutOfRangeError(
                f"the likelihood was trained on dependent parameters, and {share:.0%} of this "
                "prior is in combinations unlike theirs. Use a narrower prior, or train on this one"
            )

    def _share_apart(self, draws: Array) -> float:
        """Of draws that are farther from every example, by ranks, than any is from the others."""
        from scipy.spatial import KDTree

        ordered = np.sort(self.examples, axis=0).T

        def ranks(rows: Array) -> Array:
            return np.column_stack(list(map(np.searchsorted, ordered, rows.T)))

        tree = KDTree(ranks(self.examples))
        radius = tree.query(tree.data, 2)[0].max()
        return float((tree.query(ranks(draws))[0] > radius).mean())

    def is_left(self, draws: Array, is_strict: bool) -> bool:
        """Whether a posterior reaches outside. If ``is_strict``, one mostly there is refused."""
        shares = self._shares_outside(draws)
        column = int(shares.argmax())
        if is_strict and shares[column] > REFUSED_SHARE_OUTSIDE:
            raise OutOfRangeError(
                f"these data put {self.prior.columns[column]!r} near "
                f"{np.median(draws[:, column]):.6g}, but {self._trained(column)}. Check their "
                "units, or train with a wider prior; or pass outside='nan' or 'extrapolate'"
            )
        return bool(shares[column] > ATYPICAL_SHARE_OUTSIDE)

    def _unsupported(self, parameters: Array) -> Array:
        outside = np.empty(parameters.shape, bool)
        for columns, support in self.prior.placed_supports():
            outside[:, columns] = ~support.contains(parameters[:, columns])[:, None]
        return outside

    def _shares_outside(self, draws: Array) -> Array:
        least, greatest = self.extent.least, self.extent.greatest
        margin = MARGIN * (greatest - least)
        beyond = (draws < least - margin) | (draws > greatest + margin)
        return (beyond | self._unsupported(draws)).mean(axis=0)

    def _trained(self, column: int) -> str:
        support = next(one for at, one in self.prior.placed_supports() if column < at.stop)
        if values := getattr(support, "values", ()):
            return f"the likelihood was trained on {listed(values)}"
        least, greatest = self.extent.least[column], self.extent.greatest[column]
        return f"the likelihood was trained from {least:.6g} to {greatest:.6g}"
