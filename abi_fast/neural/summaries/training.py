"""Training a summary network together with one flow, which is then put aside."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Backend, cpu_backend
from abi_fast.model.datasets import Datasets
from abi_fast.model.simulations import Simulations
from abi_fast.neural.encoding import ParameterEncoder
from abi_fast.neural.flow_set import FlowSet
from abi_fast.neural.journal import Journal
from abi_fast.neural.online import Online
from abi_fast.neural.regression import regression_front
from abi_fast.neural.schedule import Budget, Supply, train
from abi_fast.neural.summaries.architecture import (
    JointArchitecture,
    SummaryArchitecture,
    SummaryNetwork,
)
from abi_fast.neural.summaries.conditioning import (
    SummaryConditioning,
    fit_statistics,
    scaled_statistics,
)
from abi_fast.neural.summaries.network import JointTrainer, PlacedNetwork, TrainingSets
from abi_fast.neural.summaries.rows import RowEncoder
from abi_fast.neural.trainer import TrainingRows
from abi_fast.seeds import generator, stream_key

BATCH_SIZE = 256
LEARNING_RATE = 1.4e-2
ONLINE_DECAY = 0.01
DECAY = 0.08
VISITS = 300_000
"""These two are for a table of 9,000 training sets, and change with the root of its size."""
FEW_SETS = 50_000
"""Fewer are seen so often that they need more decay still."""
FLOW_SHAPE = 4, 32, 2
"""Layers, width and depth."""

SUMMARY_SHARE = 0.6
"""Of an online budget of time or simulations."""

MOST_WORK = 5e11
"""Multiply-adds in all forward passes, beyond which a table of long data sets gets fewer epochs."""


@dataclasses.dataclass(frozen=True)
class SummaryTraining:
    """One table's ``rows``, of which ``held_out`` are never trained on."""

    table: Simulations
    rows: NDArray[np.int64]
    weights: NDArray[np.float64] | None
    held_out: NDArray[np.int64]
    parameters: ParameterEncoder
    seed: int
    backend: Backend

    @functools.cached_property
    def _training(self) -> NDArray[np.int64]:
        return np.setdiff1d(self.rows, self.held_out)

    def run(
        self,
        start: SummaryNetwork | SummaryConditioning,
        bend: bool,
        epochs: int | None,
        online: Online | None,
        progress: bool | None,
        journal: Journal | None,
    ) -> tuple[SummaryConditioning, NDArray[np.float32], NDArray[np.float32]]:
        """The trained network, and its ``describe`` of the table.

        It trains on the table, or if it is ``online`` on fresh simulations.
        """
        learning_rate, datasets = LEARNING_RATE, self.table.datasets
        if isinstance(start, SummaryConditioning):
            encoded, learning_rate = start.rows.encode(datasets), learning_rate / 2
        else:
            encoder = RowEncoder.fit(self.table.layout, datasets, self.rows, bend)
            encoded = encoder.encode(datasets)
            start = self._untrained(start, encoder, encoded.statistics, bend)
        # One copy on the device serves the training and the held-out sets.
        channels = self.backend.asarray(encoded.channels, np.float32)
        encoded = dataclasses.replace(encoded, channels=channels)

        def place(some: NDArray[np.int64]) -> TrainingSets:
            features = self.parameters.encode(self.table.parameters[some])
            weights = None if self.weights is None else self.weights[some]
            return start.place(encoded[some], self.backend, features, weights)

        def place_fresh(parameters: NDArray[Any], fresh: Datasets) -> TrainingSets:
            features = self.parameters.encode(parameters)
            return start.place(start.rows.encode(fresh), self.backend, features)

        if online:
            supply, budget = online.plan(place_fresh, BATCH_SIZE, SUMMARY_SHARE)
            decay = ONLINE_DECAY
        else:
            sets = place(self._training)
            budget = Budget(_steps_for(start.architecture, len(sets), epochs))
            supply = Supply(lambda _: sets, budget.planned_steps)
            decay = DECAY * (9_000 / len(sets) * max(FEW_SETS / len(sets), 1)) ** 0.5
        trainer = self._trainer(start, learning_rate, decay, budget.planned_steps)
        held_out = place(self.held_out)
        shares = np.ones(len(held_out)) if self.weights is None else self.weights[self.held_out]
        checks = train(
            trainer,
            budget,
            supply,
            lambda: trainer.log_densities(held_out),
            shares / shares.sum(),
            "learning summaries",
            progress,
            journal=journal,
        )
        ((_, weights),) = checks.members
        trained = dataclasses.replace(start, weights=weights[: start.architecture.size].copy())
        return trained, *trained.describe_rows(encoded, self.backend)

    def _untrained(
        self, wanted: SummaryNetwork, encoder: RowEncoder, statistics: Datasets, bend: bool
    ) -> SummaryConditioning:
        layout = encoder.layout
        assert layout.lengths is not None
        exact = fit_statistics(encoder, statistics, self.rows, bend)
        tables = [
            self.parameters.encode(self.table.parameters[self._training]),
            scaled_statistics(exact, statistics[self._training]),
            *([] if self.weights is None else [self.weights[self._training]]),
        ]
        front = regression_front(TrainingRows(*tables), cpu_backend())
        parameters, inputs = front.slopes.shape
        architecture = SummaryArchitecture.choose(
            wanted, parameters, inputs, encoder.leading, layout.lengths[1], bool(layout.steps)
        )
        rng = generator(stream_key(self.seed, "summary weights"))
        weights = architecture.initial_weights(parameters, rng)
        return SummaryConditioning(encoder, exact, front, architecture, weights)

    def _trainer(
        self, start: SummaryConditioning, learning_rate: float, weight_decay: float, steps: int
    ) -> JointTrainer:
        architecture, rng = start.architecture, generator(stream_key(self.seed, "joint flow"))
        features, context = len(start.front.factor), architecture.head.outputs
        flow = JointArchitecture.draw(features, context, *FLOW_SHAPE, rng)
        flow = dataclasses.replace(flow, network=architecture)
        weights = flow.initial_weights(rng)
        weights[: architecture.size] = start.weights
        return JointTrainer(
            PlacedNetwork(architecture, self.backend),
            FlowSet([(flow, weights)], self.backend),
            learning_rate,
            weight_decay,
            BATCH_SIZE,
            steps,
            stream_key(self.seed, "joint order"),
        )


def _steps_for(architecture: SummaryArchitecture, sets: int, epochs: int | None) -> int:
    if epochs:
        return -(-epochs * sets // BATCH_SIZE)
    visits = VISITS * (sets / 9_000) ** 0.5
    affordable = max(MOST_WORK / architecture.work(architecture.longest), 4 * sets)
    return int(min(visits, affordable) // BATCH_SIZE) + 1
