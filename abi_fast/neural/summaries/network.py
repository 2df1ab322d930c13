"""A summary network's kernels: its summaries, and its optimiser steps together with one flow."""

import dataclasses
from typing import Any

import numpy as np

from abi_fast.backends import Array, Backend, Call
from abi_fast.neural.flow_set import FlowSet
from abi_fast.neural.rotated import RotatedTrainer
from abi_fast.neural.summaries.architecture import SummaryArchitecture
from abi_fast.neural.trainer import TrainingRows

KEPT_FLOATS = 2**21
"""A task keeps this many activations for the way back, and computes the rest again."""


@dataclasses.dataclass(frozen=True)
class TrainingSets(TrainingRows):
    """Data sets on the device, with their scaled statistics as ``contexts``.

    ``features`` are needed only for training.
    """

    channels: Array = None
    spans: Array = None

    def arguments(self, sets: slice = slice(None)) -> dict[str, Any]:
        return {
            "channels": self.channels,
            "channel_stride": self.channels.shape[1],
            "spans": self.spans[sets],
            "statistics": self.contexts[sets],
            "sets": len(self.spans[sets]),
        }


class PlacedNetwork:
    """An architecture on a device."""

    def __init__(self, architecture: SummaryArchitecture, backend: Backend) -> None:
        self.architecture, self.backend = architecture, backend
        self.plan = backend.asarray(architecture.plan(), np.int32)
        sizes = backend.xp.zeros(4, np.int64)
        backend.launch(Call("summary_scratch", 1, plan=self.plan, sizes=sizes))
        found = backend.to_host(sizes).tolist()
        self._scratch, self._gradient_scratch, self._tile_floats, self._tile_rows = found

    def summarise(self, weights: Array, sets: TrainingSets) -> Array:
        """``(sets, summaries)``."""
        count, work = len(sets.spans), self.architecture.work(self.architecture.longest)
        summaries = self.backend.xp.empty((count, self.architecture.head.outputs), np.float32)
        step = int(self.backend.work_per_call // work) + 1
        for part in (slice(start, start + step) for start in range(0, count, step)):
            call = Call(
                "summarise",
                self.backend.tasks_for(len(summaries[part]), int(2e6 // work) + 1),
                self._scratch,
                plan=self.plan,
                weights=weights,
                **sets.arguments(part),
                summaries=summaries[part],
            )
            self.backend.launch(call)
        return summaries

    def gradient_room(self, sets: int) -> tuple[int, int]:
        """How many tiles of rows a task with so many sets keeps, and the scratch that it needs."""
        tiles = sets * -(-self.architecture.longest // self._tile_rows)
        kept = min(tiles, KEPT_FLOATS // self._tile_floats)
        return kept, self._gradient_scratch + kept * self._tile_floats


class JointTrainer(RotatedTrainer):
    """Of the one member of ``flows``, which has a ``JointArchitecture``, on ``TrainingSets``."""

    # Fresh simulations of long data sets last only a few steps.
    least_interval = 100

    def __init__(
        self,
        network: PlacedNetwork,
        flows: FlowSet,
        learning_rate: float,
        weight_decay: float,
        batch_size: int,
        steps: int,
        key: int,
    ) -> None:
        self.network = network
        cost = 1 + network.architecture.work(network.architecture.longest) / flows.largest_size
        # A power of two, so that a batch divides evenly among tasks and threads.
        effort = 2 ** int(cost).bit_length()
        rates, decays = [learning_rate], [weight_decay]
        super().__init__(flows, rates, decays, batch_size, steps * batch_size, key, effort)

    def gradient_call(self, rows: TrainingRows, members: Array, losses: Array) -> Call:
        assert isinstance(rows, TrainingSets)
        kept_tiles, scratch = self.network.gradient_room(-(-self.batch_size // self._parts))
        return Call(
            "summary_gradient",
            self._parts,
            self.flows.gradient_scratch + scratch,
            plan=self.network.plan,
            flow_plan=self.flows.arguments()["plans"],
            weights=self.flows.weights,
            weight_stride=self.flows.largest_size,
            kept_tiles=kept_tiles,
            **rows.arguments(),
            features=rows.features,
            set_weights=rows.weights,
            batch_size=self.batch_size,
            first_position=self.step * self.batch_size,
            end_position=self._total_rows,
            key=self._key,
            gradients=self._gradients,
            losses=losses,
        )

    def log_densities(self, sets: TrainingSets) -> Array:
        """``(1, sets)``, by the averaged weights."""
        summaries = self.network.summarise(self.averaged.weights, sets)
        left_over = sets.features - summaries[:, : self.flows.features]
        return self.averaged.paired_log_density(left_over, summaries)
