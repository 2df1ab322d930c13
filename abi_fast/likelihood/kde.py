"""Probability density approximation (Turner and Sederberg, 2014): simulate, and smooth."""

import math
from typing import Any, NamedTuple

import numpy as np

from abi_fast.backends import Backend
from abi_fast.likelihood.base import Likelihood, fingerprint
from abi_fast.likelihood.density import MOST_DIMENSIONS, Points
from abi_fast.likelihood.parts import Parts
from abi_fast.likelihood.sample import Sample, run_trials
from abi_fast.likelihood.simulated import SimulatedLikelihood, SimulatedTarget
from abi_fast.model.columns import Count
from abi_fast.model.datasets import Datasets
from abi_fast.model.model import Model
from abi_fast.model.supports import Array
from abi_fast.seeds import generator, stream_key

PILOT_SIMULATIONS = 2_000
MOST_CONDITIONS = 100
LEAST_MATCHES = 5
"""With fewer simulations in a trial's category, its real parts are judged by all categories'."""
SMOOTH_WORTH = 2.0
"""The smooth estimate of some counts' probability weighs as much as this many exact matches."""
MANY_MATCHES = 200
MOST_MATCHED_VALUES = 20
"""Beside real parts, a count with more values than this is smoothed like one of them."""


def kde_likelihood(
    model: Model, simulations: int = 10_000, *, executor: Any = None, workers: int | None = None
) -> Likelihood:
    """At each parameter value, estimate the density from that many fresh trials or data sets.

    Categories get their frequencies, and real columns a kernel estimate within each. It suits a
    fast simulator with few columns, at most 8 real ones, and needs no training.

    >>> import abi_fast as abi
    >>> noisy = abi.batched(lambda rng, mean: rng.normal(mean))
    >>> model = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), noisy)
    >>> abi.kde_likelihood(model).log_prob({"mean": 0}, 0.0, seed=1).round(1)
    array([-0.9])
    """
    return KdeLikelihood(model, simulations, executor=executor, workers=workers)


class KdeLikelihood(SimulatedLikelihood):
    kind = "KDE"

    def __init__(self, model: Model, simulations: int, **where: Any) -> None:
        super().__init__(model, simulations, least=20, **where)
        pilot = Sample.of_model(self.model, min(PILOT_SIMULATIONS, 10 * self.simulations), 0, False)
        self.units, self.layout = pilot.layout, pilot.layout.layout
        outputs = pilot[np.flatnonzero(~pilot.failed)][1].outputs
        if not len(outputs):
            raise ValueError(f"all of {len(pilot):,} simulations from the prior failed")
        self.parts = Parts.fit(self.units.output_kinds, outputs)
        whole, real = self.parts.split(outputs)
        is_count = np.array([isinstance(kind, Count) for kind in self.parts.whole_kinds], bool)
        is_wide = np.array([len(np.unique(one)) > MOST_MATCHED_VALUES for one in whole.T], bool)
        #: Which whole parts are smoothed.
        self.is_smoothed = is_count & (is_wide | (real.shape[1] == 0))
        if (size := real.shape[1] + self.is_smoothed.sum()) > MOST_DIMENSIONS:
            raise ValueError(
                f"a kernel estimate in {size} dimensions would be meaningless; the limit is "
                f"{MOST_DIMENSIONS}. Declare trials= if the columns are independent trials, or use "
                "nle or synthetic_likelihood"
            )

    def target(self, dataset: Datasets, backend: Backend) -> SimulatedTarget:
        return _KdeTarget(self, dataset, backend)


class _Group(NamedTuple):
    """The observed units of one condition that have the same ``pattern`` of matched parts.

    ``values`` are the distinct rows of the smoothed ``columns`` that they have, each seen
    ``repeats`` times. If those are all counts, they can be matched as well.
    """

    pattern: Array
    columns: Array
    values: Array
    repeats: Array
    points: Points | None
    are_counts: bool


class _KdeTarget(SimulatedTarget):
    def __init__(self, likelihood: KdeLikelihood, dataset: Datasets, backend: Backend) -> None:
        super().__init__(likelihood, dataset, backend)
        self._likelihood = likelihood
        self.observed, known = likelihood.units.units(dataset)
        self.names, self.subject = likelihood.units.columns, fingerprint(self.observed)
        self.observed = likelihood.parts.unrounded(self.observed)
        self._conditions, owners = np.unique(known, axis=0, return_inverse=True)
        if len(self._conditions) > MOST_CONDITIONS:
            raise ValueError(
                f"the trials have {len(self._conditions):,} different sets of covariates, and each "
                f"needs its own simulations. The limit is {MOST_CONDITIONS}: use nle"
            )
        self._counts = int(likelihood.is_smoothed.sum())
        # Spread over its cell, a count has a density that is its probability.
        self._jitter = generator(0).uniform(-0.5, 0.5, (likelihood.simulations, self._counts))
        self._groups = [
            self._grouped(self.observed[owners.ravel() == condition])
            for condition in range(len(self._conditions))
        ]

    def _split(self, outputs: Array) -> tuple[Array, Array]:
        """The parts to match, and those to smooth: first counts, then real ones."""
        whole, real = self._likelihood.parts.split(outputs)
        if not self._counts:
            return whole, real
        is_smoothed = self._likelihood.is_smoothed
        return whole[:, ~is_smoothed], np.hstack([whole[:, is_smoothed], real])

    def _grouped(self, outputs: Array) -> list[_Group]:
        matched, smoothed = self._split(outputs)
        patterns, owners = np.unique(np.nan_to_num(matched, nan=0.5), axis=0, return_inverse=True)
        groups = []
        for position in range(len(patterns)):
            members = np.flatnonzero(owners.ravel() == position)
            columns = np.flatnonzero(~np.isnan(smoothed[members[0]]))
            values, repeats = np.unique(smoothed[members][:, columns], axis=0, return_counts=True)
            points = Points(values, self._backend) if len(columns) else None
            are_counts = bool((columns < self._counts).all())
            groups.append(_Group(matched[members[0]], columns, values, repeats, points, are_counts))
        return groups

    def simulate(self, parameters: Array, key: int) -> Array:
        model, count = self._model, self._likelihood.simulations
        if not model.declared.trials:
            datasets = model.simulate_rows(key, 0, count, parameters, like=self._dataset)
            return self._likelihood.units.units(datasets).outputs
        tables = [
            run_trials(model, stream_key(key, str(position)), parameters, known[None], count)
            for position, known in enumerate(self._conditions)
        ]
        return tables[0] if len(tables) == 1 else np.vstack(tables)

    def estimate(self, table: Array) -> float:
        count, total = self._likelihood.simulations, 0.0
        for position, groups in enumerate(self._groups):
            outputs = table[position * count : (position + 1) * count]
            # A failed run stays in the denominator, since the observed ones did not fail.
            if (failed := self._likelihood.units.failed(outputs)).any():
                outputs = outputs[~failed]
            matched, smoothed = self._split(outputs)
            total += sum(self._of_group(group, matched, smoothed) for group in groups)
        return total

    def _of_group(self, group: _Group, matched: Array, smoothed: Array) -> float:
        simulations = self._likelihood.simulations
        sample = smoothed[:, group.columns] if len(group.columns) < smoothed.shape[1] else smoothed
        is_match = _equal_rows(matched, group.pattern)
        own = sample if is_match is None else sample.take(np.flatnonzero(is_match), axis=0)
        if not len(own):
            return -math.inf
        log_share = math.log(len(own) / simulations)
        if group.points is None:
            return float(group.repeats.sum() * log_share)
        hits = _hits(own, group.values) if group.are_counts else None
        if hits is not None and hits.min() >= MANY_MATCHES:
            return float(group.repeats @ np.log(hits / simulations))
        if len(own) < LEAST_MATCHES:
            own = sample[~np.isnan(sample).any(axis=1)]
            if len(own) < 2:
                return -math.inf
        if counts := np.count_nonzero(group.columns < self._counts):
            own = np.hstack([own[:, :counts] + self._jitter[: len(own), :counts], own[:, counts:]])
        logs = self._backend.to_host(group.points.log_density(own)).astype(np.float64) + log_share
        if hits is not None:
            # The mean of a Poisson rate under a gamma prior about the smooth estimate.
            exposure = np.logaddexp(math.log(simulations), math.log(SMOOTH_WORTH) - logs)
            logs = np.log(hits + SMOOTH_WORTH) - exposure
        return float(group.repeats @ logs)


def _equal_rows(table: Array, row: Array) -> Array | None:
    """Which rows equal ``row`` where that is not NaN, or ``None`` if all of it is."""
    equal = None
    for column, value in zip(table.T, row.tolist(), strict=True):
        if not math.isnan(value):
            equal = column == value if equal is None else equal & (column == value)
    return equal


def _hits(sample: Array, values: Array) -> Array:
    """How often each row of ``values`` is in ``sample``."""
    if sample.shape[1] == 1:
        ordered, wanted = np.sort(sample[:, 0]), values[:, 0]
        return ordered.searchsorted(wanted, "right") - ordered.searchsorted(wanted, "left")
    return np.array([np.count_nonzero((sample == row).all(axis=1)) for row in values])
