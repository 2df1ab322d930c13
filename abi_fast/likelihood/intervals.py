"""Flows of one feature that give probabilities to intervals, and so to counts and categories.

A flow's noise is a monotone function of its feature. So the flow has a distribution function, whose
differences are probabilities that sum to one, and training maximises those very probabilities.
``csrc/nn/intervals.h`` has the same formula, with its gradient.
"""

from typing import Any

import numpy as np

from abi_fast.backends import Array
from abi_fast.neural.flow_set import FlowSet
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.training_data import TrainingData

OPEN_END = 1e4
"""An end this far out is infinite."""


class IntervalFlows(FlowSet):
    """Flows whose rows of features are the two ends of an interval."""

    gradient_kernel = "interval_gradient"

    def log_density(
        self,
        features: Array,
        contexts: Array,
        repeats: int = 1,
        noise: Array = None,
        out: Array = None,
    ) -> Array:
        xp = self.backend.xp
        noise = xp.empty(
            (len(self), len(contexts) * repeats // len(features), *features.shape), "f"
        )
        super().log_density(features.reshape(-1, 1), contexts, 2 * repeats, noise)
        log_odds = noise * xp.sqrt(2.55 + 0.25 * noise**2)
        low = xp.where(features[:, 0] > -OPEN_END, log_odds[..., 0], np.float32(-1e30))
        high = xp.where(features[:, 1] < OPEN_END, log_odds[..., 1], np.float32(1e30))
        log_gap_share = xp.log(-xp.expm1(xp.minimum(low - high, -1e-6)))
        tails = _softplus(-high, xp) + _softplus(low, xp)
        return xp.subtract(*(part.reshape(len(self), -1) for part in (log_gap_share, tails)), out)


def _softplus(values: Array, xp: Any) -> Array:
    return xp.maximum(values, 0) + xp.log(1 + xp.exp(-xp.minimum(abs(values), 30)))


class IntervalMixture(Mixture):
    flow_set = IntervalFlows


class IntervalData(TrainingData):
    flow_set = IntervalFlows

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.features = 1
