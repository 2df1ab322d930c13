"""Training several recipes side by side, and mixing them by how they predict held-out rows."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array
from abi_fast.checks import positive_number, whole_number
from abi_fast.neural.architecture import Architecture
from abi_fast.neural.flow_set import Member
from abi_fast.neural.journal import Journal
from abi_fast.neural.mixture import Mixture, mixed
from abi_fast.neural.recipes import Recipe, default_recipes
from abi_fast.neural.regression import regression_front
from abi_fast.neural.rotated import RotatedTrainer
from abi_fast.neural.schedule import CHECKS, Budget, Checks, Supply, train
from abi_fast.neural.trainer import Trainer, TrainingRows
from abi_fast.neural.training_data import TrainingData
from abi_fast.seeds import generator, stream_key

LEAST_SHARE = 0.03

Plan = tuple[Supply, Budget, int]
"""Rows that are not a table's own, the budget for training on them, and the batch size."""


@dataclasses.dataclass(frozen=True)
class Training:
    """The user's overrides. ``None`` leaves the choice to the size of the table."""

    recipes: Sequence[Recipe] | None = None
    epochs: int | None = None
    batch_size: int | None = None
    validation: float | None = None
    patience: int | None = 6
    journal: Journal | None = dataclasses.field(default=None, repr=False)
    slack: float = 0.0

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
    """Mean negative log-densities, ``(checks, flows)``: NaN while a flow is not training.

    ``shares`` is each flow's weight in the mixture, and ``loss`` the mixture's held-out loss.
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


@dataclasses.dataclass(frozen=True)
class Race:
    """Trains members side by side on ``data``. Races on the same held-out rows can be mixed."""

    data: TrainingData
    training: Training
    seed: int
    progress: bool | None

    def recipes(self) -> Sequence[Recipe]:
        data = self.data
        return self.training.recipes or default_recipes(data.count, data.features, data.context)

    def initial_members(self, recipes: Sequence[Recipe], label: str) -> list[Member]:
        data, front, members = self.data, None, []
        for index, recipe in enumerate(recipes):
            rng = generator(stream_key(self.seed, f"weights for {label}"), index)
            shape = recipe.layers, recipe.width, recipe.depth
            architecture = Architecture.draw(data.features, data.context, *shape, rng)
            weights = architecture.initial_weights(rng)
            if recipe.regression:
                front = front or regression_front(data.part(0), data.backend)
                architecture.set_front(weights, front)
            members.append((architecture, weights))
        return members

    def run(
        self,
        recipes: Sequence[Recipe],
        label: str = "training",
        length: float = 1,
        start: Sequence[Member] | None = None,
        plan: Plan | None = None,
        rotated: bool = False,
    ) -> Checks:
        """For ``length`` times the usual steps on the data's own rows, unless ``plan`` has others.

        Members are new, unless ``start`` gives them. One alone can have the ``rotated`` optimiser.
        """
        data = self.data
        batch_size, rows = self.training.batch_and_total(data.count)
        if rotated:
            batch_size = min(2 * batch_size, data.count)
        if plan is None:
            rows = max(round(rows * length), batch_size)
            steps = -(-rows // batch_size)
            supply = _parts_in_turn(data, steps, rows // data.count)
            budget, patience = Budget(steps), None if rotated else self.training.patience
        else:
            (supply, budget, batch_size), patience = plan, None
            rows = budget.planned_steps * batch_size
        trainer = (RotatedTrainer if rotated else Trainer)(
            data.flow_set(start or self.initial_members(recipes, label), data.backend),
            [recipe.learning_rate for recipe in recipes],
            [recipe.weight_decay for recipe in recipes],
            batch_size,
            rows,
            stream_key(self.seed, f"order for {label}"),
        )

        def held_out() -> Array:
            return trainer.averaged.paired_log_density(
                data.held_out.features, data.held_out.contexts
            )

        options = label, self.progress, patience, self.training.journal, self.training.slack
        return train(trainer, budget, supply, held_out, data.held_out_shares, *options)


def _parts_in_turn(data: TrainingData, steps: int, epochs: int) -> Supply:
    """A part is kept for an epoch of its own or more, as loading it costs about as much."""
    turns = data.parts * max(min(epochs, CHECKS // data.parts), 1)
    stay, done = -(-steps // turns), 0

    def rows(more: int) -> TrainingRows:
        nonlocal done
        done += more
        return data.part((done - more) // stay)

    return Supply(rows, stay)


def fit_mixture(
    data: TrainingData, training: Training, seed: int, progress: bool | None
) -> tuple[Mixture, History]:
    """One race of the recipes, mixed."""
    race = Race(data, training, seed, progress)
    return mix([race.run(race.recipes())], data.held_out_shares, data.count)


def mix(
    races: Sequence[Checks], row_shares: NDArray[np.float64], epoch_rows: int
) -> tuple[Mixture, History]:
    """The best mixture of all the races' members. In the history, one race follows another."""
    members = [member for race in races for member in race.members]
    log_densities = np.vstack([race.log_densities for race in races])
    shares = stacked_shares(log_densities, row_shares)
    kept = np.flatnonzero(shares)
    loss = -row_shares @ mixed(log_densities[kept], shares[kept])

    rows = np.concatenate([np.diff([0, *race.steps]) * race.batch_size for race in races]).cumsum()
    losses = np.full((2, len(rows), len(members)), np.nan)
    check = member = 0
    for race in races:
        place = losses[:, check : check + len(race.steps), member : member + len(race.members)]
        place[:] = race.training_loss, race.validation_loss
        check, member = check + len(race.steps), member + len(race.members)
    history = History(rows / epoch_rows, losses[0], losses[1], shares, float(loss))
    return Mixture([members[index] for index in kept], shares[kept].tolist()), history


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
