"""What ABC returns, and the last steps from kept simulations to that."""

from typing import Any, NamedTuple

import numpy as np

from abi_fast.abc.adjustment import adjusted
from abi_fast.abc.features import Features
from abi_fast.abc.metrics import Metric, Spread
from abi_fast.abc.options import Options
from abi_fast.abc.sources import Particles
from abi_fast.backends import Array, Backend
from abi_fast.draws import Draws
from abi_fast.model.prior import Prior

# How far a feature lies beyond its simulated range, as a multiple of that range.
ATYPICAL_GAP = 0.1
REFUSED_GAP = 1.0


class NoMatchError(ValueError):
    """No simulation came near the observed data. ``least_distance`` is that of the nearest."""

    def __init__(self, reason: str, least_distance: float) -> None:
        super().__init__(reason, least_distance)
        self.least_distance = float(least_distance)

    def __str__(self) -> str:
        return self.args[0]


class Answer(NamedTuple):
    """Equally weighted draws for one data set."""

    values: Array
    distances: Array
    epsilon: float
    simulations: int
    accepted: int
    effective_size: float
    atypical: bool

    def at(self, home: Backend) -> "Answer":
        """With its arrays on that device."""
        values, distances = home.asarray(self.values, np.float64), home.asarray(self.distances)
        return self._replace(values=values, distances=distances)


class AbcDraws(Draws):
    """Draws, with how they were selected. For many data sets, each figure has a leading axis.

    ``distances`` has each draw's, and ``epsilon`` is the greatest that was allowed. ``acceptance``
    is the share of the ``simulations`` that came within it, and ``effective_size`` the number of
    independent draws that those are worth.
    """

    def __init__(self, prior: Prior, answer: Answer) -> None:
        super().__init__(prior, answer.values, answer.atypical)
        self.distances, self.epsilon = answer.distances, answer.epsilon
        self.simulations, self.effective_size = answer.simulations, answer.effective_size
        self.acceptance = answer.accepted / answer.simulations


def effective_size(weights: Array) -> float:
    """Kish's number of equally weighted draws that are worth as much."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def resampled(weights: Array, count: int, rng: np.random.Generator) -> Array:
    """Positions, in random order, each about as often as its weight: systematic resampling."""
    ends = weights.cumsum()
    points = (np.arange(count) + rng.random()) * (ends[-1] / count)
    return rng.permutation(ends.searchsorted(points, "right").clip(max=len(ends) - 1))


class Question(NamedTuple):
    """One observed data set, number ``position`` of the call, and how it is to be answered."""

    position: int
    prior: Prior
    options: Options
    features: Features
    spread: Spread

    def answer(
        self,
        metric: Metric,
        particles: Particles,
        *,
        epsilon: float,
        simulations: int,
        draws: int,
        rng: np.random.Generator,
    ) -> Answer:
        """Check that the particles are near, adjust them, and resample ``draws`` if weighted."""
        values, table, scores, weights = particles
        distances = metric.distance(scores) if epsilon else scores
        is_met = self.options.epsilon is not None and epsilon <= self.options.epsilon
        atypical = not is_met and self._is_atypical(metric.observed, table, distances)
        if self.options.adjust and epsilon:
            values = adjusted(self.prior, values, table - metric.observed, distances, weights)
        size: float = len(values)
        if weights is not None:
            size, rows = effective_size(weights), resampled(weights, draws, rng)
            values, distances = values[rows], distances[rows]
        return Answer(values, distances, epsilon, simulations, len(scores), size, atypical)

    def _is_atypical(self, observed: Array, table: Array, distances: Array) -> bool:
        low = np.minimum(self.spread.low, table.min(axis=0))
        high = np.maximum(self.spread.high, table.max(axis=0))
        far = _is_beyond(observed, low, high, REFUSED_GAP)
        if far.any() and self.options.outside != "extrapolate":
            column = int(far.argmax())
            value, least, most = (
                self.features.in_units(column, row[column]) for row in (observed, low, high)
            )
            raise NoMatchError(
                f"data set {self.position}: the observed {self.features.name(column)} is "
                f"{value:.12g}, far outside the simulations, which range from {least:.12g} to "
                f"{most:.12g}. The least distance was {distances.min():.4g}. Check the data, "
                "their units and the prior",
                distances.min(),
            )
        if len(self.spread.table):
            # The kept rows were chosen for being near, and say nothing of what is typical.
            low, high = self.spread.low, self.spread.high
        return bool(_is_beyond(observed, low, high, ATYPICAL_GAP).any())


def _is_beyond(observed: Array, low: Array, high: Array, gap: float) -> Array:
    """Which columns lie outside their range by more than ``gap`` times its width."""
    nearest = observed.clip(low, high)
    with np.errstate(over="ignore"):
        # The observed data may have been through float32, or another order of addition.
        is_rounding = observed == nearest.astype(np.float32)
    return ~is_rounding & (abs(observed - nearest) - 1e-14 * abs(nearest) > gap * (high - low))


def unanswered(prior: Prior, draws: int, simulations: int) -> Answer:
    """What a refused data set gets under ``outside="nan"``."""
    values, distances = np.full((draws, prior.size), np.nan), np.full(draws, np.nan)
    return Answer(values, distances, np.nan, simulations, 0, 0.0, True)


def stacked(answers: list[Answer]) -> Answer:
    """Answers along a leading axis, each cut to the fewest draws that any has."""
    count = min((len(one.values) for one in answers if one.accepted), default=1)

    def cut(one: Answer) -> Answer:
        if not one.accepted:
            values = np.full((count, one.values.shape[1]), np.nan)
            return one._replace(values=values, distances=values[:, 0])
        size = min(one.effective_size, count)
        return one._replace(
            values=one.values[:count], distances=one.distances[:count], effective_size=size
        )

    fields: list[Any] = [np.array(field) for field in zip(*map(cut, answers), strict=True)]
    return Answer(*fields)
