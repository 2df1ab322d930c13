"""Amortized neural posterior estimation (Papamakarios and Murray, 2016)."""

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Device, backend_for
from abi_fast.checkpoints import checkpoint_and_seed
from abi_fast.diagnostics.typicality import Typicality
from abi_fast.model.datasets import Datasets
from abi_fast.model.fingerprint import digest_of
from abi_fast.model.model import Model
from abi_fast.model.origins import Origin, opened
from abi_fast.model.simulations import Simulations
from abi_fast.neural.budgets import (
    check_resumable,
    default_simulations,
    online_training,
)
from abi_fast.neural.conditioning import Conditioning
from abi_fast.neural.encoding import ParameterEncoder, continuous_supports
from abi_fast.neural.ensemble import Race, Training
from abi_fast.neural.held_out import held_out_calibration
from abi_fast.neural.journal import Journal, store_and_seed
from abi_fast.neural.near_limits import refuse_underflow
from abi_fast.neural.online import PILOT_HELD_OUT
from abi_fast.neural.posterior import Posterior
from abi_fast.neural.random_rows import RandomRows
from abi_fast.neural.recipes import Recipe, default_recipes
from abi_fast.neural.stages import fit_in_stages
from abi_fast.neural.summaries.architecture import SummaryNetwork
from abi_fast.neural.summaries.conditioning import SummaryConditioning
from abi_fast.neural.summaries.training import SummaryTraining
from abi_fast.neural.trainer import TrainingRows
from abi_fast.neural.training_data import (
    TrainingData,
    lengths_of,
    table_of,
    usable_rows,
)
from abi_fast.seeds import Seed, generator, stream_key
from abi_fast.storage import PathLike

logger = logging.getLogger(__name__)

TYPICAL_ROWS = 20_000
"""As many as ``Typicality`` could use."""

MANY_SUMMARISED = 30_000
"""Beyond this, a few learned summaries are not overfitted, and the first recipes suffice."""

Contexts = Callable[[NDArray[Any]], NDArray[np.float32]]
"""From a table's row numbers to what the flows are given."""


def npe(
    model: Origin,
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
    summary_network: SummaryNetwork | None = None,
    seconds: float | None = None,
    training_steps: int | None = None,
    resume: Posterior | None = None,
    progress: bool | None = None,
    device: Device = None,
    executor: Any = None,
    workers: int | None = None,
    checkpoint: PathLike | None = None,
) -> Posterior:
    """Learn the posterior of every data set that ``model`` can give.

    A model is simulated ``simulations`` times (10,000 by default); of a table, that many first
    rows are used (all by default). Failed runs are counted and left out, which is right for any
    data set that was observed. The other keywords override the defaults: see docs/npe.md.

    With ``trials=`` or ``steps=`` it learns summaries of the data, and by default simulates up to
    100,000 times. A budget of ``seconds`` or ``training_steps`` makes it train online, on fresh
    simulations, as does a posterior to ``resume``. See docs/trials-and-series.md.

    A table may be the path of a store. ``executor`` or ``workers`` spreads the simulations. A run
    with a ``checkpoint`` file goes on from it when it is called again. See docs/scaling-out.md.

    >>> import abi_fast as abi
    >>> coin = abi.batched(lambda rng, p: rng.binomial(10, p))
    >>> posterior = abi.npe(abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin), 2_000, seed=1)
    >>> posterior.sample(7, seed=1)["p"].mean().round(1).item()
    0.7
    """
    if scaling not in ("auto", "linear"):
        raise ValueError(f"scaling must be 'auto' or 'linear', not {scaling!r}")
    model = opened(model, executor, workers)
    if not isinstance(model, Model | Simulations):
        raise TypeError(f"npe takes a Model or Simulations, not {type(model).__name__}")
    limits = continuous_supports(model.prior, supports or {}, "npe")
    if isinstance(model, Model) and model.prior.is_independent:
        refuse_underflow(model.prior, model.prior.sample(1_000, seed=0))  # Before any is paid for.
    training = Training(recipes, epochs, batch_size, validation, patience)
    store, seed = store_and_seed(checkpoint, seed)
    saved, seed = checkpoint_and_seed(checkpoint, "npe", seed)
    backend, bend = backend_for(device), scaling == "auto"
    lengths = lengths_of(model)
    if summary_network is not None and not (
        isinstance(summary_network, SummaryNetwork) and lengths
    ):
        raise ValueError("summary_network must be a SummaryNetwork, for data of trials= or steps=")
    budget, journal = (simulations, training_steps, seconds), None
    online = online_training(model, seed, backend, budget, resume, training)
    if saved:
        old = resume and digest_of(*(one for _, one in sorted(resume.to_saved().arrays.items())))
        networks = scaling, limits, summary_network, old
        journal = Journal(saved, model, budget=budget, training=training, networks=networks)
        training = dataclasses.replace(training, journal=journal)
    if online:
        table, validation = online.pilot, PILOT_HELD_OUT
        if journal:
            journal.check_first_rows(table)
    else:
        count = default_simulations(model) if simulations is None else simulations
        table = table_of(model, count, seed, progress, backend, store)
    if resume is not None:
        check_resumable(resume, model, recipes or supports or summary_network or not bend)
    rows, weights = usable_rows(table)
    parameters = resume._parameters if resume else ParameterEncoder.fit(limits, table, rows, bend)

    def split(contexts: Contexts, validation: float | None) -> TrainingData:
        return TrainingData(
            lambda some: (parameters.encode(table.parameters_at(some)), contexts(some)),
            rows,
            weights,
            validation,
            stream_key(seed, "split"),
            backend,
        )

    conditioning: Conditioning | SummaryConditioning
    if lengths:
        # The mixture is judged on the same rows, which the summary network has not trained on.
        held_out = split(lambda some: np.empty((len(some), 0), "f"), validation).held_out_rows
        validation = len(held_out) / len(rows)
        start: Any = resume._conditioning if resume else summary_network or SummaryNetwork()
        conditioning, summaries, descriptions = SummaryTraining(
            table, rows, weights, held_out, parameters, seed, backend.for_training
        ).run(start, bend, training.epochs, online, progress, journal)
    elif resume:
        conditioning = resume._conditioning
    else:
        conditioning = Conditioning.fit(table.layout, table.datasets, rows, bend)

    def contexts(some: NDArray[Any]) -> NDArray[np.float32]:
        return summaries[some] if lengths else conditioning.encode(table.datasets[some])

    def fresh_rows(values: NDArray[Any], datasets: Datasets) -> TrainingRows:
        tables = parameters.encode(values), conditioning.encode(datasets)
        return TrainingRows(*(backend.asarray(one, np.float32) for one in tables))

    data = split(contexts, validation)
    if online:
        flows = resume._mixture if resume else None
        mixture, history = online.fit_mixture(data, fresh_rows, training, flows, progress)
        simulated, failed = online.counts
    else:
        if lengths and not recipes and data.count >= MANY_SUMMARISED:
            few = default_recipes(data.count, data.features, data.context)[:3]
            training = dataclasses.replace(training, recipes=few)
        mixture, history = fit_in_stages(Race(data, training, seed, progress))
        simulated, failed = len(table), int(table.failed.sum())
    if failed:
        logger.warning("%d of %d simulations failed, and are left out", failed, simulated)
    _, change = parameters.encode_for_density(table.parameters_at(data.held_out_rows), table.prior)
    history = history.shifted(-data.held_out_shares @ change)
    if resume and _loss_of(resume, table[data.held_out_rows]) < history.loss:
        logger.warning("further training gave no better posterior, so the old one is kept")
        return dataclasses.replace(resume, simulations=simulated, failed=failed)
    calibration = held_out_calibration(mixture, parameters, table, data, seed)
    if calibration and not calibration.passed:
        logger.warning("the posterior is %s. abi_fast.diagnose says more", calibration)
    typicality = Typicality.fit(
        descriptions.__getitem__ if lengths else contexts,
        rows[:TYPICAL_ROWS] if isinstance(rows, RandomRows) else rows,
        None if weights is None else weights[rows],
        generator(stream_key(seed, "typicality")),
    )
    parts = parameters, conditioning, mixture, typicality
    return Posterior(table.prior, simulated, failed, history, calibration, *parts)


def _loss_of(posterior: Posterior, table: Simulations) -> float:
    return -posterior.log_prob_many(table.parameters, table, outside="extrapolate").mean()
