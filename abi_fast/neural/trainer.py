"""Optimiser steps for a set of flows, hundreds of them to a native call."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array, Call
from abi_fast.neural.flow_set import FlowSet

FIRST_MOMENT_RATE = 0.1
SECOND_MOMENT_RATE = 0.01
LARGEST_NORM = 5.0
WARM_UP_SHARE = 0.03
AVERAGING_SHARE = 0.04
"""The weights are averaged over about this share of the steps so far."""


@dataclasses.dataclass(frozen=True)
class TrainingRows:
    """Scaled float32 rows on the device, with weights of mean 1 if they are not all equal."""

    features: Array
    contexts: Array
    weights: Array = None

    def __len__(self) -> int:
        return len(self.features)


class Trainer:
    """AdamW with warm-up and linear decay, over ``total_rows`` rows in batches.

    It changes the weights of ``flows``, and keeps their running average in ``averaged``.
    ``effort`` is a row's cost as a multiple of a flow's, if the gradient does more than a flow's.
    """

    def __init__(
        self,
        flows: FlowSet,
        learning_rates: Sequence[float],
        weight_decays: Sequence[float],
        batch_size: int,
        total_rows: int,
        key: int,
        effort: int = 1,
    ) -> None:
        self.flows = flows
        self.averaged = flows.select(range(len(flows)))
        self.batch_size = batch_size
        self.total_steps = -(-total_rows // batch_size)
        self.step = 0
        self._total_rows = total_rows
        self._key = key
        self._work = batch_size * effort
        self._learning_rates = np.array(learning_rates)
        self._weight_decays = np.array(weight_decays)

        backend, (members, stride) = flows.backend, flows.weights.shape
        self._parts, self._update_tasks = backend.training_tasks(members, self._work, stride)
        counts = [architecture.offsets[-1] for architecture in flows.architectures]
        self._counts = backend.asarray(counts, np.int32)
        self._gradients = backend.xp.zeros((members, self._parts, stride), np.float32)
        self._squares = backend.xp.zeros((members, self._update_tasks), np.float32)
        self._moments = backend.xp.zeros((2, members, stride), np.float32)

    def replan(self, total_steps: int) -> None:
        """Let the learning rate reach zero after this many steps in all."""
        self.total_steps, self._total_rows = total_steps, total_steps * self.batch_size

    def state(self) -> dict[str, NDArray[Any]]:
        """All that the steps so far have changed, for ``restore``."""
        arrays = {name: self.flows.backend.to_host(one).copy() for name, one in self._arrays()}
        return arrays | {"step": np.array([self.step, self.total_steps, self._total_rows])}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        self.step, self.total_steps, self._total_rows = state["step"].tolist()
        for name, array in self._arrays():
            array[:] = self.flows.backend.asarray(state[name], np.float32)

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        yield "weights", self.flows.weights
        yield "averages", self.averaged.weights
        yield "moments", self._moments

    def advance(self, rows: TrainingRows, end: int, members: Sequence[int]) -> NDArray[np.float64]:
        """Train ``members`` up to step ``end``. Returns every member's mean loss on the way."""
        backend = self.flows.backend
        losses = backend.xp.zeros((len(self.flows), self._parts))
        active = backend.asarray(members, np.int32)
        cost = 3 * max(self._work, 64) * self.flows.largest_size * len(members)
        steps_a_call = max(backend.work_per_call // cost, 1)
        rows_seen = min(end * self.batch_size, self._total_rows) - self.step * self.batch_size
        while self.step < end:
            steps = min(steps_a_call, end - self.step)
            gradient = self.gradient_call(rows, active, losses)
            calls = self._update_calls(active, steps)
            backend.launch(gradient, *calls, groups=len(members), repeats=steps)
            self.step += steps
        return backend.to_host(losses).sum(axis=1) * self.batch_size / rows_seen

    def gradient_call(self, rows: TrainingRows, members: Array, losses: Array) -> Call:
        return Call(
            self.flows.gradient_kernel,
            self._parts,
            self.flows.gradient_scratch,
            **self.flows.arguments(),
            members=members,
            features=rows.features,
            contexts=rows.contexts,
            row_weights=rows.weights,
            rows=len(rows),
            batch_size=self.batch_size,
            first_position=self.step * self.batch_size,
            end_position=self._total_rows,
            key=self._key,
            gradients=self._gradients,
            losses=losses,
        )

    def _update_calls(self, members: Array, steps: int) -> list[Call]:
        weights = self.flows.weights, self.averaged.weights
        return [self._sum_call(members), self._adam_call(members, steps, *weights)]

    def _gradient_arguments(self, members: Array) -> dict[str, Any]:
        return {
            "members": members,
            "counts": self._counts,
            "weight_stride": self.flows.largest_size,
            "parts": self._parts,
            "gradients": self._gradients,
            "squares": self._squares,
        }

    def _sum_call(self, members: Array) -> Call:
        return Call("sum_gradients", self._update_tasks, 0, **self._gradient_arguments(members))

    def _adam_call(self, members: Array, steps: int, weights: Array, averages: Array) -> Call:
        return Call(
            "adam_step",
            self._update_tasks,
            0,
            **self._gradient_arguments(members),
            schedule=self.flows.backend.asarray(self._schedule(steps), np.float32),
            member_count=len(self.flows),
            first_rate=FIRST_MOMENT_RATE,
            second_rate=SECOND_MOMENT_RATE,
            largest_norm=LARGEST_NORM,
            weights=weights,
            first_moments=self._moments[0],
            second_moments=self._moments[1],
            averages=averages,
        )

    def _schedule(self, steps: int) -> NDArray[np.float64]:
        done = np.arange(self.step, self.step + steps)[:, None]
        warm_up = np.minimum((done + 1) / max(WARM_UP_SHARE * self.total_steps, 10), 1)
        rates = self._learning_rates * warm_up * (1 - done / self.total_steps)
        first_bias = 1 - (1 - FIRST_MOMENT_RATE) ** (done + 1)
        second_bias = 1 - (1 - SECOND_MOMENT_RATE) ** (done + 1)
        step_sizes = rates * np.sqrt(second_bias) / first_bias
        averaging = 1 / (1 + AVERAGING_SHARE * done)
        return np.stack(np.broadcast_arrays(step_sizes, rates * self._weight_decays, averaging), -1)
