"""What the likelihoods that simulate at each parameter value share."""

import copy
import functools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from abi_fast.backends import Backend, cpu_backend
from abi_fast.checks import whole_number
from abi_fast.execution.workers import Work
from abi_fast.likelihood.base import ModelLikelihood, Target
from abi_fast.likelihood.units import is_atypical, range_of
from abi_fast.model.datasets import Datasets
from abi_fast.model.model import Model
from abi_fast.model.supports import Array
from abi_fast.seeds import stream_key

REVIEWED_ROWS = 50
REVIEWED_VALUES = 2**19


class SimulatedLikelihood(ModelLikelihood):
    """An estimate from ``simulations`` fresh runs of ``model`` at each row of parameters."""

    is_simulated = True
    kind: str

    def __init__(self, model: Model, simulations: int, least: int, **where: Any) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"a {self.kind} likelihood needs a Model, not {type(model).__name__}")
        self.model, self.prior = model.using(**where), model.prior
        self.simulations = whole_number("simulations", simulations, least, 10**7)

    def using(self, executor: Any = None, workers: int | None = None) -> Self:
        return self._of(self.model.using(executor, workers))

    def _of(self, model: Model) -> Self:
        other = copy.copy(self)
        other.model = model
        return other

    @abstractmethod
    def target(self, dataset: Datasets, backend: Backend) -> "SimulatedTarget": ...

    def __repr__(self) -> str:
        names = ", ".join(self.prior.names)
        return f"<{self.kind} Likelihood of {names}: {self.simulations:,} simulations each>"


class SimulatedTarget(Target):
    """Compares the rows of ``observed``, whose columns have ``names``, with simulated ones."""

    observed: Array
    names: Sequence[str]

    def __init__(
        self, likelihood: SimulatedLikelihood, dataset: Datasets, backend: Backend
    ) -> None:
        self._model, self._dataset, self._backend = likelihood.model.on(backend), dataset, backend
        self._job = functools.partial(_on_worker, likelihood._of(likelihood.model.alone), dataset)

    @abstractmethod
    def simulate(self, parameters: Array, key: int) -> Array:
        """A table like ``observed``, but longer, at one row of ``parameters``."""

    @abstractmethod
    def estimate(self, table: Array) -> float:
        """The log-likelihood, from such a table."""

    def __call__(self, parameters: Array, key: int, common: bool = False) -> Array:
        count, workers = len(parameters), self._model.workers
        keys = [key if common else stream_key(key, str(position)) for position in range(count)]
        # Workers take whole rows, so that only estimates travel; or they share a lone row's runs.
        if workers is None or count == 1:
            return self.estimates(parameters, keys)

        def arguments(start: int, stop: int) -> tuple[Any, ...]:
            return parameters[start:stop], keys[start:stop]

        work = Work(self._job, arguments, [range(count)], count, 1, lambda: count)
        return np.concatenate([estimates for _, _, estimates in workers.run(work)])

    def estimates(self, parameters: Array, keys: Sequence[int]) -> Array:
        rows = zip(parameters, keys, strict=True)
        return np.array([self.estimate(self.simulate(row[None], key)) for row, key in rows])

    def review(self, parameters: Array, key: int, is_strict: bool) -> bool:
        tables: list[Array] = []
        for position in range(REVIEWED_ROWS):
            row = parameters[position * len(parameters) // REVIEWED_ROWS]
            tables.append(self.simulate(row[None], stream_key(key, str(position))))
            if len(tables) * tables[0].size > REVIEWED_VALUES:
                break
        table = np.vstack(tables)
        table[np.isinf(table)] = np.nan
        extent = range_of(table, [table], len(table))
        advice = "Even the best parameters do not give it: check its units, and the prior"
        return is_atypical(self.observed, extent, self.names, is_strict, advice)


def _on_worker(
    likelihood: SimulatedLikelihood, dataset: Datasets, parameters: Array, keys: Sequence[int]
) -> Array:
    return likelihood.target(dataset, cpu_backend()).estimates(parameters, keys)
