"""Neural likelihood estimation (Papamakarios, Sterratt and Murray, 2019).

Counts and categories are a factor of their own, as in Boelts, Lueckmann, Gao and Macke (2022).
"""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from abi_fast.backends import Backend, Device, backend_for
from abi_fast.checks import fits_in_memory, whole_number
from abi_fast.likelihood.edges import beyond_edges
from abi_fast.likelihood.factors import RealCoding, Rows, WholeCoding, scaling_of
from abi_fast.likelihood.intervals import IntervalData, IntervalMixture
from abi_fast.likelihood.neural import Coding, NeuralLikelihood
from abi_fast.likelihood.parts import Parts
from abi_fast.likelihood.units import Sample, range_of
from abi_fast.model.columns import kinds_of
from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.model.supports import Array
from abi_fast.neural.encoding import ColumnEncoder
from abi_fast.neural.ensemble import History, Training, fit_mixture
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.recipes import Recipe
from abi_fast.neural.training_data import DEFAULT_SIMULATIONS, LEAST_ROWS, TrainingData
from abi_fast.seeds import Seed, generator, resolve_seed, stream_key

logger = logging.getLogger(__name__)

LEAST_REAL_ROWS = 20
DEFAULT_TRIALS = 300_000
"""A trial is cheap, and its likelihood's error is multiplied by the number observed."""

# A flow of one feature needs no layers to couple features, so its weights go into depth.
SINGLE_RECIPES = (
    Recipe(layers=3, width=48, depth=3, learning_rate=5e-3, weight_decay=0.03),
    Recipe(layers=2, width=32, depth=2, learning_rate=4e-3, weight_decay=0.5, regression=True),
)
INTERVAL_RECIPES = (
    Recipe(layers=1, width=64, depth=3, learning_rate=5e-3, weight_decay=0.05),
    Recipe(layers=2, width=32, depth=2, learning_rate=4e-3, weight_decay=0.3),
)


def nle(
    model: Model | Simulations,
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
) -> NeuralLikelihood:
    """Learn the likelihood of ``model``, including the probability that a run fails.

    With ``trials=`` it learns one trial's, which serves any number, and ``simulations`` counts
    trials (300,000 by default); otherwise data sets (10,000). Of a table, that many first ones are
    used (all by default), from whatever distribution of parameters. The rest is as for ``npe``.

    >>> import abi_fast as abi
    >>> coin = abi.batched(lambda rng, p: rng.binomial(10, p))
    >>> likelihood = abi.nle(abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin), 3_000, seed=1)
    >>> abi.mcmc(likelihood, 7, seed=1)["p"].mean().round(1).item()
    0.7
    """
    if not isinstance(model, Model | Simulations):
        raise TypeError(f"nle takes a Model or Simulations, not {type(model).__name__}")
    training = Training(recipes, epochs, batch_size, validation, patience)
    seed, backend = resolve_seed(seed), backend_for(device)
    sample, starts = _sample(model, simulations, seed, progress, backend)
    outputs, known = sample.units
    failed = sample.layout.failed(outputs)
    if (ran := np.count_nonzero(~failed)) < LEAST_ROWS:
        raise ValueError(
            f"training needs {LEAST_ROWS} simulations or more. Of these {len(failed):,}, "
            f"{failed.sum():,} failed"
        )
    if ran < len(failed):
        logger.info("%d of %d simulations failed", failed.sum(), len(failed))

    parts = Parts.fit(sample.layout.output_kinds, outputs[~failed])
    whole, real = parts.split(np.where(failed[:, None], np.nan, outputs))
    whole[failed] = np.nan
    whole = np.hstack([failed[:, None], whole])
    # A table may mark a failed data set in all its trials, and then it is a single event.
    fails_as_one = starts is not None and _fail_together(failed, starts)
    if starts is not None and fails_as_one:
        whole[~np.isin(np.arange(len(whole)), starts), 0] = np.nan
    real_rows = np.flatnonzero(~np.isnan(real).all(axis=1))
    real_coding = None
    if len(real_rows) >= LEAST_REAL_ROWS:
        real_coding = RealCoding.fit(
            real[real_rows], parts.real_kinds, sample.parameters[real_rows]
        )
    coding = Coding(
        ColumnEncoder(kinds_of(model.prior.supports), scaling_of(sample.parameters)),
        ColumnEncoder(sample.layout.known_kinds, scaling_of(known)),
        parts,
        WholeCoding.fit(whole, np.vstack([[0, 1], parts.whole_limits])),
        real_coding,
    )
    fitter = _Fitter(sample, coding, training, seed, backend, progress)
    fits: dict[str, tuple[Mixture, History]] = {}
    if coding.whole.varies.any():
        fits["whole"] = fitter.whole(whole)
    if coding.real:
        fits["real"] = fitter.real(whole, real, real_rows)
    return NeuralLikelihood(
        model.prior,
        sample.layout.layout,
        len(failed),
        int(failed.sum()),
        {name: history for name, (_, history) in fits.items()},
        fails_as_one,
        coding,
        {name: mixture for name, (mixture, _) in fits.items()},
        range_of(sample.parameters),
        range_of(np.hstack(sample.units)[~failed]),
    )


def _sample(
    source: Model | Simulations,
    simulations: int | None,
    seed: int,
    progress: bool | None,
    backend: Backend,
) -> tuple[Sample, Array | None]:
    """The units, and for a table of trials, where each data set starts."""
    if isinstance(source, Model):
        default = DEFAULT_TRIALS if source.declared.trials else DEFAULT_SIMULATIONS
        count = whole_number(
            "simulations", default if simulations is None else simulations, LEAST_ROWS
        )
        fits_in_memory("the simulations", 4 * count * (source.prior.size + 1))
        return Sample.of_model(source.on(backend), count, seed, progress), None
    offsets = source.datasets.offsets if source.layout.trials else None
    if simulations is not None:
        total = len(source) if offsets is None else int(offsets[-1])
        count = whole_number("simulations", simulations, LEAST_ROWS, total)
        source = source[: count if offsets is None else int(offsets.searchsorted(count))]
    return Sample.of_table(source), None if offsets is None else offsets[: len(source)]


def _fail_together(failed: Array, starts: Array) -> bool:
    every, some = np.logical_and.reduceat(failed, starts), np.logical_or.reduceat(failed, starts)
    return bool(len(starts) < len(failed) and some.any() and (every == some).all())


@dataclasses.dataclass(frozen=True)
class _Fitter:
    sample: Sample
    coding: Coding
    training: Training
    seed: int
    backend: Backend
    progress: bool | None

    def whole(self, whole: Array) -> tuple[Mixture, History]:
        def encode(places: Array) -> tuple[Array, Array]:
            return self._encoded(*self.coding.whole_rows(whole, self.sample.units.known, places))

        # A regression needs a value, and has only the ends of an interval.
        chosen = self.training.recipes or INTERVAL_RECIPES
        recipes = [dataclasses.replace(recipe, regression=False) for recipe in chosen]
        places, key = self.coding.whole.present(whole), stream_key(self.seed, "whole")
        data = IntervalData(encode, places, None, self.training.validation, key, self.backend)
        mixture, history = self._fit(data, recipes, key)
        return IntervalMixture(mixture.members, mixture.shares.tolist()), history

    def real(self, whole: Array, real: Array, rows: Array) -> tuple[Mixture, History]:
        assert self.coding.real is not None
        key, edges = stream_key(self.seed, "real"), self.coding.real.edges

        def rows_of(units: Array) -> Rows:
            noise = generator(key, int(units[0])).standard_normal((len(units), real.shape[1]))
            known = self.sample.units.known[units]
            rows = self.coding.real_rows(whole[units], real[units], known, noise)
            features, change = beyond_edges(edges, rows.features, self.sample.parameters[units])
            return Rows(features, rows.inputs, rows.offsets + change)

        def encode(units: Array) -> tuple[Array, Array]:
            return self._encoded(units, rows_of(units))

        data = TrainingData(encode, rows, None, self.training.validation, key, self.backend)
        recipes = self.training.recipes or (SINGLE_RECIPES if real.shape[1] == 1 else None)
        mixture, history = self._fit(data, recipes, key)
        return mixture, history.shifted(-float(rows_of(data.held_out_rows).offsets.mean()))

    def _encoded(self, units: Array, rows: Rows) -> tuple[Array, Array]:
        parameters = self.coding.parameters.encode(self.sample.parameters[units])
        return rows.features, np.hstack([parameters, rows.inputs], dtype=np.float32)

    def _fit(
        self, data: TrainingData, recipes: Sequence[Recipe] | None, key: int
    ) -> tuple[Mixture, History]:
        training = dataclasses.replace(self.training, recipes=recipes)
        return fit_mixture(data, training, key, self.progress)
