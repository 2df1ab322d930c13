"""What the likelihoods that simulate at each parameter value share."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from abi_fast.checks import whole_number
from abi_fast.likelihood.base import ModelLikelihood, Target
from abi_fast.likelihood.units import is_atypical, range_of
from abi_fast.model.model import Model
from abi_fast.model.supports import Array
from abi_fast.seeds import stream_key

REVIEWED_ROWS = 50
REVIEWED_VALUES = 2**19


class SimulatedLikelihood(ModelLikelihood):
    """An estimate from ``simulations`` fresh runs of ``model`` at each row of parameters."""

    is_simulated = True
    kind: str

    def __init__(self, model: Model, simulations: int, least: int) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"a {self.kind} likelihood needs a Model, not {type(model).__name__}")
        self.model, self.prior = model, model.prior
        self.simulations = whole_number("simulations", simulations, least, 10**7)

    def __repr__(self) -> str:
        names = ", ".join(self.prior.names)
        return f"<{self.kind} Likelihood of {names}: {self.simulations:,} simulations each>"


class SimulatedTarget(Target):
    """Compares the rows of ``observed``, whose columns have ``names``, with simulated ones."""

    observed: Array
    names: Sequence[str]

    @abstractmethod
    def simulate(self, parameters: Array, key: int) -> Array:
        """A table like ``observed``, but longer, at one row of ``parameters``."""

    @abstractmethod
    def estimate(self, table: Array) -> float:
        """The log-likelihood, from such a table."""

    def __call__(self, parameters: Array, key: int, common: bool = False) -> Array:
        result = np.empty(len(parameters))
        for position, row in enumerate(parameters):
            own_key = key if common else stream_key(key, str(position))
            result[position] = self.estimate(self.simulate(row[None], own_key))
        return result

    def review(self, parameters: Array, key: int, is_strict: bool) -> bool:
        tables: list[Array] = []
        for position in range(REVIEWED_ROWS):
            row = parameters[position * len(parameters) // REVIEWED_ROWS]
            tables.append(self.simulate(row[None], stream_key(key, str(position))))
            if len(tables) * tables[0].size > REVIEWED_VALUES:
                break
        table = np.vstack(tables)
        extent = range_of(np.where(np.isinf(table), np.nan, table))
        advice = "Even the best parameters do not give it: check its units, and the prior"
        return is_atypical(self.observed, extent, self.names, is_strict, advice)
