"""Training several recipes side by side, and mixing them by how they predict held-out rows."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.checks import positive_number, whole_number
from abi_fast.neural.architecture import Architecture
from abi_fast.neural.flow_set import FlowSet, Member
from abi_fast.neural.mixture import Mixture, mixed
from abi_fast.neural.recipes import Recipe, default_recipes
from abi_fast.neural.regression import regression_front
from abi_fast.neural.trainer import Trainer
from abi_fast.neural.training_data import TrainingData
from abi_fast.progress import progress_bar
from abi_fast.seeds import generator, stream_key

CHECKS = 40
LEAST_SHARE = 0.03
STALL_MARGIN = 0.1
"""In nats: about the difference that chance makes between training and held-out rows."""


@dataclasses.dataclass(frozen=True)
class Training:
    """The user's overrides. ``None`` leaves the choice to the size of the table."""

    recipes: Sequence[Recipe] | None = None
    epochs: int | None = None
    batch_size: int | None = None
    validation: float | None = None
    patience: int | None = 6

    def __post_init__(self) -> None:
        if self.recipes is not None and not (
            isinstance(self.recipes, Sequence)
            and 1 <= len(self.recipes) <= 64
            and all(isinstance(recipe, Recipe) for recipe in self.recipes)
        ):
            raise ValueError(f"recipes must be a list of 1 to 64 Recipe, not {self.recipes!r}")
        for name in "epochs", "batch_size", "patience":
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value))
        if self.validation is not None and positive_number("validation", self.validation) >= 1:
            raise ValueError(f"validation is the share of rows held out, not {self.validation}")

    def batch_and_total(self, rows: int) -> tuple[int, int]:
        """Rows in a step, and rows in all of a member's training."""
        batch_size = self.batch_size or min(64 * max(round(math.sqrt(rows) / 48), 1), 512)
        total = self.epochs * rows if self.epochs else round(600_000 * (rows / 9_000) ** 0.65)
        return min(batch_size, rows), total


@dataclasses.dataclass(frozen=True)
class History:
    """Mean negative log-densities, ``(checks, recipes)``: NaN once a recipe has stopped.

    ``shares`` is each recipe's weight in the mixture, and ``loss`` the mixture's held-out loss.
    """

    epochs: NDArray[np.float64]
    training_loss: NDArray[np.float64]
    validation_loss: NDArray[np.float64]
    shares: NDArray[np.float64]
    loss: float

    def shifted(self, change: float) -> "History":
        """With ``change`` added to every loss, as a change of units does."""
        names = "training_loss", "validation_loss", "loss"
        return dataclasses.replace(self, **{name: getattr(self, name) + change for name in names})


def fit_mixture(
    data: TrainingData, training: Training, seed: int, progress: bool | None
) -> tuple[Mixture, History]:
    """Each recipe keeps its best averaged weights, and stops when they no longer improve."""
    recipes = training.recipes or default_recipes(data.count, data.features, data.context)
    batch_size, total_rows = training.batch_and_total(data.count)
    trainer = Trainer(
        FlowSet(_initial_members(recipes, data, seed), data.backend),
        [recipe.learning_rate for recipe in recipes],
        [recipe.weight_decay for recipe in recipes],
        batch_size,
        total_rows,
        stream_key(seed, "order"),
    )
    best = _Best(trainer.averaged, data)
    turns = min(max(CHECKS, data.parts), trainer.total_steps)
    ends = np.linspace(0, trainer.total_steps, turns + 1).round().astype(int)[1:]
    losses = np.full((2, turns, len(recipes)), np.nan)
    patience = training.patience and training.patience * max(turns // CHECKS, 1)
    active = np.arange(len(recipes))
    with progress_bar(trainer.total_steps, "training", " steps", progress) as bar:
        for turn, end in enumerate(ends.tolist()):
            bar_step = end - trainer.step
            losses[0, turn, active] = trainer.advance(data.part(turn), end, active.tolist())[active]
            losses[1, turn, active] = best.check(trainer.averaged, active, turn)
            bar.update(bar_step)
            if patience:
                # A stall at a high learning rate passes. One that comes of overfitting does not.
                overfits = losses[0, turn] < -best.log_densities @ best.row_weights + STALL_MARGIN
                active = active[((turn - best.turns < patience) | ~overfits)[active]]
            if not len(active):
                break

    shares = stacked_shares(best.log_densities, best.row_weights)
    kept = np.flatnonzero(shares)
    loss = -best.row_weights @ mixed(best.log_densities[kept], shares[kept])
    epochs = ends[: turn + 1] * batch_size / data.count
    history = History(epochs, losses[0, : turn + 1], losses[1, : turn + 1], shares, float(loss))
    return Mixture([best.members[index] for index in kept], shares[kept].tolist()), history


def _initial_members(recipes: Sequence[Recipe], data: TrainingData, seed: int) -> list[Member]:
    front = None
    members = []
    for index, recipe in enumerate(recipes):
        rng = generator(stream_key(seed, "weights"), index)
        shape = recipe.layers, recipe.width, recipe.depth
        architecture = Architecture.draw(data.features, data.context, *shape, rng)
        weights = architecture.initial_weights(rng)
        if recipe.regression:
            front = front or regression_front(data.part(0), data.backend)
            architecture.set_front(weights, front)
        members.append((architecture, weights))
    return members


class _Best:
    """Each member at its best check so far, with its log-density of each held-out row."""

    def __init__(self, flows: FlowSet, data: TrainingData) -> None:
        self._rows, self.row_weights = data.held_out, data.held_out_shares
        self.members = flows.members()
        self.log_densities = self._evaluate(flows)
        self.turns = np.zeros(len(flows), int)

    def check(self, flows: FlowSet, active: NDArray[Any], turn: int) -> NDArray[np.float64]:
        """The held-out loss of the ``active`` members."""
        chosen = flows.select(active.tolist())
        each = self._evaluate(chosen)
        for index, member, log_densities in zip(active, chosen.members(), each, strict=True):
            if (log_densities - self.log_densities[index]) @ self.row_weights > 0:
                self.members[index], self.log_densities[index] = member, log_densities
                self.turns[index] = turn
        return -each @ self.row_weights

    def _evaluate(self, flows: FlowSet) -> NDArray[np.float64]:
        each = flows.paired_log_density(self._rows.features, self._rows.contexts)
        each = flows.backend.to_host(each).astype(np.float64)
        # One row far in a tail must not decide which weights are kept.
        return np.fmax(each, np.median(each, axis=1, keepdims=True) - 30 - 3 * flows.features)


def stacked_shares(
    log_densities: NDArray[np.float64], row_weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The mixture that best predicts the rows (Yao, Vehtari, Simpson and Gelman, 2018), by EM.

    Members with a small share are left out: they would add cost, and stray draws.
    """
    densities = np.exp(np.maximum(log_densities - log_densities.max(axis=0), -300))
    shares = np.full(len(densities), 1 / len(densities))
    for step in range(120):
        if step % 40 == 39:
            shares[shares < min(LEAST_SHARE, shares.max())] = 0
        shares *= densities @ (row_weights / (shares @ densities))
    return shares / shares.sum()
