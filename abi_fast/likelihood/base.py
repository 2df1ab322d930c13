"""What every likelihood offers to the user, and to the samplers and optimisers."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from abi_fast.backends import Backend, Device, backend_for
from abi_fast.checks import Outside, is_strict
from abi_fast.model.datasets import Datasets
from abi_fast.model.layout import DataLayout
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array
from abi_fast.neural.conditioning import OutOfRangeError
from abi_fast.seeds import Seed, resolve_seed, stream_key

MOST_PARTICLES = 8_000


class Target(ABC):
    """The likelihood of one data set, as a function of rows of parameters.

    ``subject`` is the ``fingerprint`` of what it gives the probability of.
    """

    subject: str
    affordable_particles = 0
    """How many a search for modes may use, if this is cheap enough for more than the usual."""

    @abstractmethod
    def __call__(self, parameters: Array, key: int, common: bool = False) -> Array:
        """Log-likelihoods. Simulations use the stream ``key``: each row all of it if ``common``."""

    def screen(self, is_strict: bool) -> bool:
        """Whether the data are atypical. If ``is_strict``, far-off data are refused."""
        return False

    def review(self, parameters: Array, key: int, is_strict: bool) -> bool:
        """Likewise, once the ``parameters`` that best explain the data are known."""
        return False


class Likelihood(ABC):
    """The probability of data given parameters, for ``mle``, ``map_estimate`` and ``mcmc``.

    ``prior`` names the parameters, and is the default prior of those calls. A likelihood that
    ``is_simulated`` is a fresh random estimate at each evaluation.
    """

    prior: Prior
    is_simulated = False

    def log_prob(
        self,
        parameters: Any,
        observed: Any,
        *,
        context: Any = None,
        seed: Seed = None,
        outside: Outside = "raise",
        device: Device = None,
        executor: Any = None,
        workers: int | None = None,
    ) -> Array:
        """The log-likelihood of one data set at each row of ``parameters``, summed over trials.

        A simulated likelihood uses the same random numbers, from ``seed``, for every row.
        """
        table = self.prior.as_matrix(parameters)
        backend = backend_for(device, parameters, observed)
        target = self.using(executor, workers)._screened(observed, context, outside, backend)
        if target is None or not len(table):
            return np.full(len(table), np.nan)
        key = 0
        if self.is_simulated or seed is not None:
            key = stream_key(resolve_seed(seed), "likelihood")
        answered = None if outside == "extrapolate" else self.covers(table, outside == "raise")
        if answered is None or outside == "raise" or answered.all():
            return target(table, key, common=True)
        result = np.full(len(table), np.nan)
        if answered.any():
            result[answered] = target(table[answered], key, common=True)
        return result

    def _screened(
        self, observed: Any, context: Any, outside: Outside, backend: Backend
    ) -> Target | None:
        return self._screened_target(self.read_one(observed, context), outside, backend)

    def _screened_target(self, dataset: Any, outside: Outside, backend: Backend) -> Target | None:
        """``None`` if the data are to be answered with NaN."""
        target = self.target(dataset, backend)
        try:
            if is_strict(outside):
                target.screen(is_strict=True)
        except OutOfRangeError:
            if outside == "raise":
                raise
            return None
        return target

    def using(self, executor: Any = None, workers: int | None = None) -> Self:
        """This likelihood with its simulations run elsewhere, as in ``Model.using``."""
        if executor is not None or workers is not None:
            raise ValueError("executor= and workers= run a simulator, and this likelihood has none")
        return self

    def covers(self, parameters: Array, must: bool = False) -> Array:
        """Which rows it can answer for. With ``must``, any other is an error."""
        return np.ones(len(parameters), bool)

    def check_prior(self, draws: Array) -> None:  # noqa: B027 (most likelihoods serve any prior)
        """Refuse a prior, given some draws from it, that reaches where this cannot answer."""

    @abstractmethod
    def read_one(self, observed: Any, context: Any) -> Any:
        """One data set, checked, as ``target`` takes it."""

    @abstractmethod
    def read_many(self, datasets: Any, context: Any) -> Sequence[Any]:
        """Each of many data sets, likewise."""

    @abstractmethod
    def target(self, dataset: Any, backend: Backend) -> Target:
        """The likelihood of one data set that has been read."""


class ModelLikelihood(Likelihood):
    """A likelihood of data that a model describes. It serves any number of trials."""

    layout: DataLayout

    def read_one(self, observed: Any, context: Any) -> Datasets:
        return self.layout.read_one(observed, context, any_length=True)

    def read_many(self, datasets: Any, context: Any) -> Sequence[Datasets]:
        read = self.layout.read_many(datasets, context, any_length=True)
        return [read[index] for index in range(len(read))]


def fingerprint(values: Array, kind: str = "data") -> str:
    """A name for some numbers, which is the same in any order of trials or columns."""
    ordered = np.sort(values.astype(np.float64), axis=None) + 0.0
    digest = hashlib.blake2b(ordered[~np.isnan(ordered)].tobytes(), digest_size=6).hexdigest()
    return f"{kind} {digest} ({values.size:,} value{'s' * (values.size != 1)})"
