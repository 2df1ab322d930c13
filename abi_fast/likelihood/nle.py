"""Neural likelihood estimation (Papamakarios, Sterratt and Murray, 2019).

Counts and categories are a factor of their own, as in Boelts, Lueckmann, Gao and Macke (2022).
"""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from abi_fast.backends import Backend, Device, backend_for
from abi_fast.checkpoints import checkpoint_and_seed
from abi_fast.checks import fits_in_memory, whole_number
from abi_fast.likelihood.coding import Coding, Split
from abi_fast.likelihood.edges import beyond_edges
from abi_fast.likelihood.factors import Rows
from abi_fast.likelihood.intervals import IntervalData, IntervalMixture
from abi_fast.likelihood.neural import NeuralLikelihood
from abi_fast.likelihood.recipes import AMPLE_UNITS, idle_recipes, real_recipes, whole_recipes
from abi_fast.likelihood.region import EXAMPLES
from abi_fast.likelihood.sample import Sample
from abi_fast.likelihood.units import range_of
from abi_fast.model.model import Model
from abi_fast.model.origins import Origin, opened
from abi_fast.model.simulations import Simulations
from abi_fast.model.simulators import PlainSimulator
from abi_fast.model.supports import Array
from abi_fast.neural.data_range import DataRange
from abi_fast.neural.ensemble import History, Training, fit_mixture
from abi_fast.neural.journal import Journal, store_and_seed
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.recipes import Recipe
from abi_fast.neural.training_data import DEFAULT_SIMULATIONS, LEAST_ROWS, TrainingData, lengths_of
from abi_fast.seeds import Seed, generator, stream_key
from abi_fast.storage import PathLike

logger = logging.getLogger(__name__)

MOST_WHOLE_ROWS = 2**24
"""Each whole part of each unit is a row. Of more than this, a random share is trained on."""
DEFAULT_TRIALS = 2_000_000
"""A trial is cheap, and its likelihood's error is multiplied by the number observed."""
DEFAULT_PLAIN_TRIALS = 300_000
HELD_OUT_NOISE = 5e-3
"""Nats a unit. A flow that does not overfit gains less in its last steps, which chance can undo."""


def nle(
    model: Origin,
    simulations: int | None = None,
    seed: Seed = None,
    *,
    recipes: Sequence[Recipe] | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    validation: float | None = None,
    patience: int | None = 6,
    device: Device = None,
    progress: bool | None = None,
    executor: Any = None,
    workers: int | None = None,
    checkpoint: PathLike | None = None,
) -> NeuralLikelihood:
    """Learn the likelihood of ``model``, including the probability that a run fails.

    With ``trials=`` it learns one trial's, which serves any number, and ``simulations`` counts
    trials: by default 2,000,000, or 300,000 of plain Python. Otherwise it counts data sets
    (10,000). Of a table or a store, that many first ones are used (all by default), from whatever
    distribution of parameters. The rest is as for ``npe``.

    >>> import abi_fast as abi
    >>> coin = abi.batched(lambda rng, p: rng.binomial(10, p))
    >>> likelihood = abi.nle(abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin), 3_000, seed=1)
    >>> abi.mcmc(likelihood, 7, seed=1)["p"].mean().round(1).item()
    0.7
    """
    model = opened(model, executor, workers)
    if not isinstance(model, Model | Simulations):
        raise TypeError(f"nle takes a Model, Simulations or a store, not {type(model).__name__}")
    training = Training(recipes, epochs, batch_size, validation, patience)
    store, seed = store_and_seed(checkpoint, seed)
    (saved, seed), backend = checkpoint_and_seed(checkpoint, "nle", seed), backend_for(device)
    journal = Journal(saved, model, budget=simulations, training=training) if saved else None
    training = dataclasses.replace(training, journal=journal)
    sample = _sample(model, simulations, seed, progress, backend, store)
    if journal and lengths_of(model):
        journal.check_first_rows(sample.table)
    ran = sample.ran
    failed = len(sample) - len(ran)
    if len(ran) < LEAST_ROWS:
        raise ValueError(
            f"training needs {LEAST_ROWS} simulations or more. Of these {len(sample):,}, "
            f"{failed:,} failed"
        )
    if failed:
        logger.info("%d of %d simulations failed", failed, len(sample))

    coding, real_rows = Coding.fit(sample)
    fitter = _Fitter(sample, coding, training, seed, backend, progress)
    fits: dict[str, tuple[Mixture, History]] = {}
    if coding.whole.varies.any():
        fits["whole"] = fitter.whole()
    if coding.real:
        fits |= fitter.real(real_rows)

    def extent(rows: Any, table: Callable[[Array], Array]) -> DataRange:
        return range_of(table(sample.some_of(rows)), map(table, sample.blocks_of(rows)), len(rows))

    examples = np.empty((0, model.prior.size))
    if not model.prior.is_independent:
        examples = np.unique(
            sample[np.arange(0, len(sample), len(sample) // EXAMPLES + 1)][0], axis=0
        )
    return NeuralLikelihood(
        model.prior,
        sample.layout.layout,
        len(sample),
        failed,
        {name: history for name, (_, history) in fits.items()},
        sample.fails_as_one,
        coding,
        {name: mixture for name, (mixture, _) in fits.items()},
        extent(range(len(sample)), lambda rows: sample[rows][0]),
        extent(ran, lambda rows: np.hstack(sample[rows][1])),
        examples,
    )


def _sample(
    source: Model | Simulations,
    simulations: int | None,
    seed: int,
    progress: bool | None,
    backend: Backend,
    store: PathLike | None,
) -> Sample:
    if isinstance(source, Model):
        is_plain = isinstance(source.simulator, PlainSimulator)
        trials = DEFAULT_PLAIN_TRIALS if is_plain else DEFAULT_TRIALS
        default = trials if source.declared.trials else DEFAULT_SIMULATIONS
        count = whole_number(
            "simulations", default if simulations is None else simulations, LEAST_ROWS
        )
        fits_in_memory("the simulations", 4 * count * (source.prior.size + 1))
        return Sample.of_model(source.on(backend), count, seed, progress, store)
    offsets = source.datasets.offsets if source.layout.trials else None
    if simulations is not None:
        total = len(source) if offsets is None else int(offsets[-1])
        count = whole_number("simulations", simulations, LEAST_ROWS, total)
        source = source[: count if offsets is None else int(offsets.searchsorted(count))]
    return Sample(source)


@dataclasses.dataclass(frozen=True)
class _Fitter:
    sample: Sample
    coding: Coding
    training: Training
    seed: int
    backend: Backend
    progress: bool | None

    def whole(self) -> tuple[Mixture, History]:
        sample, coding, key = self.sample, self.coding, stream_key(self.seed, "whole")
        size, rng = int(coding.whole.varies.sum()), generator(key, 1)

        def trained_on(rows: Array) -> Array:
            places = coding.whole.present(Split.of(sample, coding.parts, rows).whole)
            is_kept = rng.random(len(places)) < MOST_WHOLE_ROWS / (size * len(sample))
            return np.bincount(places[is_kept], minlength=len(rows) * size) > 0

        def encode(places: Array) -> tuple[Array, Array]:
            units, owners = np.unique(places // size, return_inverse=True)
            parameters, whole, _, known = Split.of(sample, coding.parts, units)
            rows = coding.whole_rows(whole, known, owners * size + places % size)
            return self._encoded(parameters[owners], rows)

        places = sample.where(trained_on, size)
        data = IntervalData(encode, places, None, self.training.validation, key, self.backend)
        # A regression needs a value, and has only the ends of an interval.
        chosen = self.training.recipes or whole_recipes(len(sample), data.context)
        recipes = [dataclasses.replace(recipe, regression=False) for recipe in chosen]
        mixture, history = self._fit(data, recipes, key)
        return IntervalMixture(mixture.members, mixture.shares.tolist()), history

    def real(self, rows: Array) -> dict[str, tuple[Mixture, History]]:
        assert self.coding.real is not None
        key, edges = stream_key(self.seed, "real"), self.coding.real.edges
        idle = self.coding.real.idle

        def rows_of(units: Array) -> tuple[Array, Rows]:
            parameters, whole, real, known = Split.of(self.sample, self.coding.parts, units)
            noise = generator(key, int(units[0])).standard_normal(real.shape)
            rows = self.coding.real_rows(whole, real, known, noise)
            features, change = beyond_edges(edges, rows.features, parameters)
            return parameters, Rows(features, rows.inputs, rows.offsets + change)

        def encode(units: Array) -> tuple[Array, Array]:
            return self._encoded(*rows_of(units))

        every = TrainingData(encode, rows, None, self.training.validation, key, self.backend)
        data, fits = every, {}
        if idle.any():
            data = every.mapped(lambda features, contexts: (features[:, ~idle], contexts))
            rest = every.mapped(lambda features, contexts: (features[:, idle], contexts[:, :0]))
            recipes = self.training.recipes or idle_recipes(rest.count, rest.features)
            fits["idle"] = self._fit(rest, recipes, stream_key(key, "idle"))
        recipes = self.training.recipes or real_recipes(data.count, data.features, data.context)
        mixture, history = self._fit(data, recipes, key)
        change = -float(rows_of(data.held_out_rows)[1].offsets.mean())
        return {"real": (mixture, history.shifted(change)), **fits}

    def _encoded(self, parameters: Array, rows: Rows) -> tuple[Array, Array]:
        encoded = self.coding.parameters.encode(parameters)
        return rows.features, np.hstack([encoded, rows.inputs], dtype=np.float32)

    def _fit(
        self, data: TrainingData, recipes: Sequence[Recipe], key: int
    ) -> tuple[Mixture, History]:
        training = dataclasses.replace(self.training, recipes=recipes)
        if len(self.sample) > AMPLE_UNITS or data.features == 1:
            slack = HELD_OUT_NOISE * min(len(self.sample) / data.count, 1)
            training = dataclasses.replace(training, patience=None, slack=slack)
        return fit_mixture(data, training, key, self.progress)
