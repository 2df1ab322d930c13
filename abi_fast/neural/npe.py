"""Amortized neural posterior estimation (Papamakarios and Murray, 2016)."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Device, backend_for
from abi_fast.diagnostics.typicality import Typicality
from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.neural.conditioning import Conditioning
from abi_fast.neural.encoding import ParameterEncoder, continuous_supports
from abi_fast.neural.ensemble import Training, fit_mixture
from abi_fast.neural.held_out import held_out_calibration
from abi_fast.neural.posterior import Posterior
from abi_fast.neural.recipes import Recipe
from abi_fast.neural.training_data import TrainingData, table_of, usable_rows
from abi_fast.seeds import Seed, generator, resolve_seed, stream_key

logger = logging.getLogger(__name__)


def npe(
    model: Model | Simulations,
    simulations: int | None = None,
    seed: Seed = None,
    *,
    recipes: Sequence[Recipe] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    validation: float | None = None,
    patience: int | None = 6,
    scaling: Literal["auto", "linear"] = "auto",
    supports: Mapping[str, tuple[float, float]] | None = None,
    progress: bool | None = None,
    device: Device = None,
) -> Posterior:
    """Learn the posterior of every data set that ``model`` can give.

    A model is simulated ``simulations`` times (10,000 by default); of a table, that many first
    rows are used (all by default). Failed runs are counted and left out, which is right for any
    data set that was observed. The other keywords override the defaults: see docs/npe.md.

    >>> import abi_fast as abi
    >>> coin = abi.batched(lambda rng, p: rng.binomial(10, p))
    >>> posterior = abi.npe(abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin), 2_000, seed=1)
    >>> posterior.sample(7, seed=1)["p"].mean().round(1).item()
    0.7
    """
    if scaling not in ("auto", "linear"):
        raise ValueError(f"scaling must be 'auto' or 'linear', not {scaling!r}")
    if not isinstance(model, Model | Simulations):
        raise TypeError(f"npe takes a Model or Simulations, not {type(model).__name__}")
    limits = continuous_supports(model.prior, supports or {}, "npe")
    if model.layout.lengths:
        raise ValueError("npe needs data of one fixed shape: return summaries from the simulator")
    training = Training(recipes, epochs, batch_size, validation, patience)
    seed, backend = resolve_seed(seed), backend_for(device)
    table = table_of(model, simulations, seed, progress, backend)
    rows, weights = usable_rows(table)
    if failed := int(table.failed.sum()):
        logger.warning("%d of %d simulations failed, and are left out", failed, len(table))

    parameters = ParameterEncoder.fit(limits, table, rows, bend=scaling == "auto")
    conditioning = Conditioning.fit(table.layout, table.datasets, rows, bend=scaling == "auto")

    def encode(some: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        return parameters.encode(table.parameters[some]), conditioning.encode(table.datasets[some])

    data = TrainingData(encode, rows, weights, validation, stream_key(seed, "split"), backend)
    mixture, history = fit_mixture(data, training, seed, progress)
    _, change = parameters.encode_with_log_derivative(table.parameters[data.held_out_rows])
    history = history.shifted(-data.held_out_shares @ change)
    calibration = held_out_calibration(mixture, parameters, table, data, seed)
    if calibration and not calibration.passed:
        logger.warning("the posterior is %s. abi_fast.diagnose says more", calibration)
    typicality = Typicality.fit(
        lambda some: conditioning.encode(table.datasets[some]),
        rows,
        None if weights is None else weights[rows],
        generator(stream_key(seed, "typicality")),
    )
    parts = parameters, conditioning, mixture, typicality
    return Posterior(table.prior, len(table), failed, history, calibration, *parts)
