"""The synthetic likelihood (Wood, 2010): a normal distribution of summaries."""

import math
from typing import Any

import numpy as np

from abi_fast.abc.features import Features
from abi_fast.abc.options import Options
from abi_fast.abc.summaries import SummaryOption
from abi_fast.backends import Backend
from abi_fast.likelihood.base import Likelihood, fingerprint
from abi_fast.likelihood.simulated import SimulatedLikelihood, SimulatedTarget
from abi_fast.model.datasets import Datasets
from abi_fast.model.model import Model
from abi_fast.model.supports import Array

MOST_SUMMARIES = 2_000
BLOCK_VALUES = 2**20


def synthetic_likelihood(
    model: Model,
    simulations: int = 500,
    summary: SummaryOption = None,
    *,
    executor: Any = None,
    workers: int | None = None,
) -> Likelihood:
    """At each parameter value, fit a normal to the summaries of that many fresh data sets.

    ``summary`` is as for ``rejection``. Without one the data are their own summaries, and trials
    are independent normal rows. It suits summaries that are averages of much data.

    >>> import abi_fast as abi
    >>> noisy = abi.batched(lambda rng, mean: rng.normal(mean))
    >>> model = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), noisy, trials=25)
    >>> likelihood = abi.synthetic_likelihood(model, summary=abi.Moments(1))
    >>> likelihood.log_prob({"mean": 0}, np.zeros(25), seed=1).round(1)
    array([0.7])
    """
    return SyntheticLikelihood(model, simulations, summary, executor=executor, workers=workers)


class SyntheticLikelihood(SimulatedLikelihood):
    kind = "synthetic"

    def __init__(
        self, model: Model, simulations: int, summary: SummaryOption, **where: Any
    ) -> None:
        super().__init__(model, simulations, least=10, **where)
        self.options = Options.checked(model.prior, summary, None, None, None, None, "raise")
        self.layout = layout = self.model.layout
        if summary is None and layout.trials and layout.covariates:
            raise ValueError("trials with covariates are not alike, so they need a summary=")
        if summary is None and any(kind.missing for kind in layout.kinds):
            raise ValueError("data with missing values need a summary=")

    def target(self, dataset: Datasets, backend: Backend) -> SimulatedTarget:
        return _SyntheticTarget(self, dataset, backend)


class _SyntheticTarget(SimulatedTarget):
    def __init__(
        self, likelihood: SyntheticLikelihood, dataset: Datasets, backend: Backend
    ) -> None:
        super().__init__(likelihood, dataset, backend)
        self._simulations = likelihood.simulations
        layout, outputs = likelihood.layout, dataset.values[:, : likelihood.layout.output_size]
        self.subject, self._features = fingerprint(outputs), None
        if likelihood.options.summaries:
            self._features = Features(layout, dataset, likelihood.options)
            self.observed = self._features.of_observed(dataset, 0, backend)[None]
            self.names = [self._features.name(column) for column in range(self.observed.size)]
            summaries = fingerprint(self.observed.astype(np.float32), "summaries")
            self.subject = f"{summaries} of {self.subject}"
        else:
            self.observed = outputs.reshape(len(outputs) if layout.trials else 1, -1)
            self.names = layout.columns[: layout.output_size] * len(outputs)
        if self.observed.shape[1] > MOST_SUMMARIES:
            raise ValueError(
                f"there are {self.observed.shape[1]:,} summaries, and the limit is "
                f"{MOST_SUMMARIES:,}: give a summary="
            )

    def simulate(self, parameters: Array, key: int) -> Array:
        model, blocks = self._model, []
        # A multiple of the simulator's batch, so that the blocks do not change the result.
        unit = model.simulator.batch_size
        step = max(BLOCK_VALUES // self._dataset.values.size // unit, 1) * unit
        for start in range(0, self._simulations, step):
            stop = min(start + step, self._simulations)
            datasets = model.simulate_rows(key, start, stop, parameters, like=self._dataset)
            if self._features is not None:
                blocks.append(self._features(datasets, self._backend))
            else:
                outputs = datasets.values[:, : model.layout.output_size]
                blocks.append(outputs.reshape(-1, self.observed.shape[1]))
        return np.vstack(blocks)

    def estimate(self, table: Array) -> float:
        ran = table if np.isfinite(table).all() else table[np.isfinite(table).all(axis=1)]
        if len(ran) < 3:
            return -math.inf
        log_share = len(self.observed) * math.log(len(ran) / len(table))
        return log_share + normal_log_density(self.observed, ran)


def normal_log_density(observed: Array, sample: Array) -> float:
    """The sum over ``observed``, under the sample's mean and its shrunken covariance.

    Correlations shrink by the rule of Schäfer and Strimmer (2005), so the sample may be shorter
    than it is wide. A column that never varies has probability one at its value.
    """
    count, columns = len(sample), np.ascontiguousarray((sample - sample[0]).T)
    means = columns.mean(axis=1)
    columns -= means[:, None]
    sds = np.sqrt(np.einsum("ij,ij->i", columns, columns) / (count - 1))
    residuals, varies = observed - sample[0] - means, sds > 0
    if not varies.all():
        if (abs(residuals) > 1e-7 * abs(sample[0]))[:, ~varies].any():
            return -math.inf
        columns, sds, residuals = columns[varies], sds[varies], residuals[:, varies]
    columns /= sds[:, None]
    correlations, identity = columns @ columns.T / (count - 1), np.eye(len(sds))
    squares = correlations[identity == 0] ** 2
    noise = ((1 - squares) ** 2).sum() / (count - 1)
    shrinkage = min(max(noise / (squares.sum() + 1e-300), 1e-9), 1)
    factor = np.linalg.cholesky((1 - shrinkage) * correlations + shrinkage * identity)
    whitened = np.linalg.solve(factor, (residuals / sds).T)
    log_volume = np.log(sds * factor.diagonal() * math.sqrt(2 * math.pi)).sum()
    return float(-0.5 * (whitened**2).sum() - len(observed) * log_volume)
