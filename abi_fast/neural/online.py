"""Training on simulations that are made as they are needed, and then dropped."""

import functools
import logging
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Backend
from abi_fast.checks import positive_number, whole_number
from abi_fast.model.datasets import Datasets
from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.neural.ensemble import History, Race, Training, mix
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.recipes import Recipe, default_recipes
from abi_fast.neural.schedule import Budget, Supply
from abi_fast.neural.trainer import TrainingRows
from abi_fast.neural.training_data import LEAST_ROWS, TrainingData, lengths_of
from abi_fast.seeds import stream_key

logger = logging.getLogger(__name__)

DEFAULT_STEPS = 5_000
FEW_STEPS = 200
BATCH_SIZE = 256
CHUNK_VALUES = 2**22
PILOT_SIZES = 1_000, 10_000
PILOT_HELD_OUT = 0.3
REUSE = 4
"""Steps that see each data set of trials or steps, which costs more to read than to train on."""
RESUMED = Recipe(learning_rate=3e-3, weight_decay=0.01)

Encode = Callable[[NDArray[Any], Datasets], TrainingRows]
"""From parameters and their data sets to rows on the device."""


class Online:
    """A stream of simulations that never repeat, and the budget for training on it.

    ``simulated`` and ``failed`` count data sets, with those of any training that is resumed.
    """

    def __init__(
        self,
        model: Model | Simulations,
        seed: int,
        backend: Backend,
        limits: tuple[int | None, int | None, float | None],
        counts: tuple[int, int] = (0, 0),
    ) -> None:
        simulations, steps, seconds = limits
        if simulations is None and steps is None and seconds is None:
            steps = DEFAULT_STEPS
        self._steps = None if steps is None else whole_number("training_steps", steps)
        self._deadline = None
        if seconds is not None:
            self._deadline = time.monotonic() + positive_number("seconds", seconds)
        self.simulated, self.failed = counts
        self._limit = None
        if simulations is not None:
            self._limit = self.simulated + whole_number("simulations", simulations, 1_000)
        self._model, self._seed, self._backend = model, seed, backend
        self._lengths = lengths_of(model)

    @functools.cached_property
    def pilot(self) -> Simulations:
        """The table that fixes the scales and judges the training. No step sees it."""
        size = self._pilot_size(self._table(LEAST_ROWS).datasets.values.size / LEAST_ROWS)
        return self._table(min(size, (self._limit - self.simulated) // 4) if self._limit else size)

    @property
    def counts(self) -> tuple[int, int]:
        """How many different data sets there were, and how many of them failed."""
        return self.simulated, self.failed

    def _pilot_size(self, values: float) -> int:
        self._chunk = int(CHUNK_VALUES / values) + 1
        return min(max(self._chunk, PILOT_SIZES[0]), PILOT_SIZES[1])

    def _table(self, count: int) -> Simulations:
        assert isinstance(self._model, Model)
        seed = stream_key(self._seed, f"simulations from {self.simulated}")
        table = self._model.simulate(count, seed, progress=False, device=self._backend)
        self.simulated += count
        self.failed += int(np.count_nonzero(table.failed))
        return table

    def plan(self, encode: Encode, batch_size: int, share: float = 1) -> tuple[Supply, Budget]:
        """For one network's training, with a ``share`` of the time and simulations left."""
        reuse = min(REUSE if self._lengths else 1, batch_size)
        steps, deadline, now = self._steps, self._deadline, time.monotonic()
        if self._limit:
            affordable = int(share * (self._limit - self.simulated)) * reuse // batch_size
            if not affordable:
                raise ValueError(f"the simulations are too few for one batch of {batch_size:,}")
            steps = min(affordable, steps or affordable)

        def rows(steps: int) -> TrainingRows | None:
            table = self._table(steps * batch_size // reuse)
            ran: Any = ~table.failed if table.failed.any() else slice(None)
            return (
                None if table.failed.all() else encode(table.parameters[ran], table.datasets[ran])
            )

        supply = Supply(rows, self._chunk * reuse // batch_size + 1, self)
        return supply, Budget(steps, deadline and now + share * (deadline - now))

    def fit_mixture(
        self,
        data: TrainingData,
        encode: Encode,
        training: Training,
        start: Mixture | None,
        progress: bool | None,
    ) -> tuple[Mixture, History]:
        """As ``ensemble.fit_mixture``, from new flows or those of ``start``.

        ``data`` is the pilot.
        """
        batch_size = training.batch_size or BATCH_SIZE
        supply, budget = self.plan(encode, batch_size)
        # Fresh rows are not overfitted, so these are the recipes of a large table.
        recipes = training.recipes or default_recipes(100_000, data.features, data.context)[:3]
        checks = Race(data, training, self._seed, progress).run(
            [RESUMED] * len(start.members) if start else recipes,
            start=start.members if start else None,
            plan=(supply, budget, batch_size),
        )
        if checks.steps[-1] < FEW_STEPS and not start:
            logger.warning("the budget allowed only %d training steps", checks.steps[-1])
        return mix([checks], data.held_out_shares, self.counts[0])
