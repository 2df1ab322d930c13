"""The arguments that say how simulations are compared with data, checked."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np

from abi_fast.abc.summaries import Summary, SummaryOption, as_summaries
from abi_fast.backends import Array
from abi_fast.checks import Outside, is_strict
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Discrete, Integers
from abi_fast.model.tables import listed

DISTANCES = ("euclidean", "manhattan", "chebyshev", "mahalanobis", "wasserstein")

Distance = str | Callable[..., Any] | None
Adjust = bool | Literal["linear"] | None


@dataclass(frozen=True)
class Options:
    """``scale`` is ``True`` to fit it, ``False`` for none, or the user's own."""

    summaries: tuple[Summary, ...]
    distance: Distance
    scale: bool | Array
    epsilon: float | None
    adjust: bool
    outside: Outside

    @classmethod
    def checked(
        cls,
        prior: Prior,
        summary: SummaryOption,
        distance: Distance,
        scale: Any,
        epsilon: float | None,
        adjust: Adjust,
        outside: Outside,
    ) -> "Options":
        """From the arguments of a public call."""
        if epsilon is not None:
            is_number = isinstance(epsilon, Real) and not isinstance(epsilon, bool)
            if not (is_number and 0 <= epsilon < math.inf):
                raise ValueError(f"epsilon must be a finite number from 0, not {epsilon!r}")
            epsilon = float(epsilon)
        if isinstance(distance, str) and distance.lower() in DISTANCES:
            distance = distance.lower()
        elif not (distance is None or callable(distance)):
            raise ValueError(
                f"distance must be one of {listed(DISTANCES)}, or a function of a simulated and "
                f"the observed summary, not {distance!r}"
            )
        if adjust not in (None, False, True, "linear"):
            raise ValueError(f"adjust must be True, False or 'linear', not {adjust!r}")
        if adjust and all(isinstance(one, Discrete | Integers) for one in prior.supports):
            raise ValueError("adjust= moves continuous parameters, and this prior has none")
        is_strict(outside)
        scale = _checked_scale(scale, distance, epsilon)
        return cls(as_summaries(summary), distance, scale, epsilon, bool(adjust), outside)

    @property
    def is_scaled(self) -> bool:
        """Whether the scale is fitted to simulations."""
        return self.scale is True

    def given_scale(self, columns: int) -> Array:
        """The user's scale of each column, or ones."""
        if np.shape(self.scale) not in ((), (1,), (columns,)):
            raise ValueError(
                f"scale must be one number, or one for each of {columns:,} columns, "
                f"not shape {np.shape(self.scale)}"
            )
        return np.full(columns, 1.0 if isinstance(self.scale, bool) else self.scale)


def _checked_scale(scale: Any, distance: Distance, epsilon: float | None) -> bool | Array:
    if callable(distance):
        if not (scale is None or scale is False):
            raise ValueError("a distance function is given unscaled summaries: leave out scale=")
        return False
    if distance == "mahalanobis":
        if not (scale is None or scale is True):
            raise ValueError("the Mahalanobis distance finds its own scale: leave out scale=")
        return True
    if scale is None:
        return epsilon is None
    if isinstance(scale, bool | np.bool_):
        return bool(scale)
    given = np.asarray(scale)
    if given.dtype.kind not in "iuf" or not (np.isfinite(given) & (given > 0)).all():
        raise ValueError(f"scale must be True, False or positive numbers, not {scale!r}")
    return given.astype(np.float64)
