"""Training within a budget of steps or seconds, on rows that may be new at each check."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array
from abi_fast.neural.flow_set import Member
from abi_fast.neural.journal import Journal, State
from abi_fast.neural.trainer import Trainer, TrainingRows
from abi_fast.progress import progress_bar

CHECKS = 40
STALL_MARGIN = 0.1
"""In nats: about the difference that chance makes between training and held-out rows."""
FIRST_GUESS = 300
"""Steps planned for a budget of time, until the first few have been timed."""


@dataclasses.dataclass(frozen=True)
class Budget:
    """Training ends after ``steps``, or when ``time.monotonic()`` is ``deadline`` if sooner."""

    steps: int | None
    deadline: float | None = None

    @property
    def planned_steps(self) -> int:
        return self.steps or FIRST_GUESS

    def stretches(self, trainer: Trainer, longest: int) -> Iterator[int]:
        """How many steps to make before each check. The decay is replanned to end on time."""
        began, first = time.monotonic(), trainer.step
        while trainer.step < trainer.total_steps:
            stretch = min(-(-trainer.total_steps // CHECKS), trainer.total_steps - trainer.step)
            # Under a deadline, no stretch is longer than those that have been timed.
            yield min(stretch, longest, max(trainer.step - first, 2) if self.deadline else stretch)
            if self.deadline:
                share = (self.deadline - began) / (time.monotonic() - began)
                affordable = max(first + int((trainer.step - first) * share), trainer.step)
                trainer.replan(min(affordable, self.steps or affordable))


class Stream(Protocol):
    """Simulations, of which these counts decide the next."""

    simulated: int
    failed: int


@dataclasses.dataclass(frozen=True)
class Supply:
    """``rows(steps)`` gives the rows for up to ``most_steps``, or ``None`` if all failed.

    A resumed training finds its place in the ``stream``, or else by asking for all its rows again.
    """

    rows: Callable[[int], TrainingRows | None]
    most_steps: int
    stream: Stream | None = None


@dataclasses.dataclass
class Checks:
    """Each member at its best, with its held-out log-densities, and the losses on the way.

    A member's losses are NaN once it has stopped.
    """

    members: list[Member]
    log_densities: NDArray[np.float64]
    batch_size: int
    steps: list[int] = dataclasses.field(default_factory=list)
    training_loss: list[NDArray[np.float64]] = dataclasses.field(default_factory=list)
    validation_loss: list[NDArray[np.float64]] = dataclasses.field(default_factory=list)

    def state(self) -> State:
        names = "log_densities", "steps", "training_loss", "validation_loss"
        best = {f"best.{index}": weights for index, (_, weights) in enumerate(self.members)}
        return best | {name: np.array(getattr(self, name)) for name in names}

    def restore(self, state: State) -> None:
        self.members = [(one, state[f"best.{at}"]) for at, (one, _) in enumerate(self.members)]
        self.log_densities, self.steps = state["log_densities"].copy(), state["steps"].tolist()
        self.training_loss = list(state["training_loss"])
        self.validation_loss = list(state["validation_loss"])

    def since_best(self) -> NDArray[np.int64]:
        """How many checks ago each member was at its best."""
        return np.nan_to_num(self.validation_loss[::-1], nan=np.inf).argmin(axis=0)


def floored(log_densities: NDArray[Any], features: int) -> NDArray[np.float64]:
    """Each member's, limited below: one row far in a tail must not decide between weights."""
    each = log_densities.astype(np.float64)
    return np.fmax(each, np.median(each, axis=1, keepdims=True) - 30 - 3 * features)


def train(
    trainer: Trainer,
    budget: Budget,
    supply: Supply,
    held_out: Callable[[], Array],
    held_out_shares: NDArray[Any],
    label: str,
    progress: bool | None,
    patience: int | None = None,
    journal: Journal | None = None,
    slack: float = 0.0,
) -> Checks:
    """``held_out()`` gives the averaged members' log-densities of rows that they never see.

    A member stops when it has overfitted for ``patience`` checks. Its later weights replace its
    best ones unless they are worse by ``slack`` nats.
    """

    def evaluate() -> NDArray[np.float64]:
        return floored(trainer.flows.backend.to_host(held_out()), trainer.flows.features)

    checks = Checks(trainer.averaged.members(), evaluate(), trainer.batch_size)
    active = np.ones(len(checks.members), bool)
    losses = np.full(len(active), np.nan)

    def check() -> None:
        each = evaluate()
        least = np.fmin.reduce([-checks.log_densities @ held_out_shares, *checks.validation_loss])
        for index, member in enumerate(trainer.averaged.members()):
            if -each[index] @ held_out_shares < least[index] + slack:
                checks.members[index], checks.log_densities[index] = member, each[index]
        checks.steps.append(trainer.step)
        checks.training_loss.append(np.where(active, losses, np.nan))
        checks.validation_loss.append(np.where(active, -each @ held_out_shares, np.nan))
        if patience:
            # A stall at a high learning rate passes. One that comes of overfitting does not.
            overfits = losses < -checks.log_densities @ held_out_shares + STALL_MARGIN
            active[overfits & (checks.since_best() >= patience)] = False

    def state() -> State:
        """All that a finished training leaves behind."""
        counts = [stream.simulated, stream.failed] if stream else []
        return checks.state() | {"counts": np.array(counts, np.int64)}

    entry, stream = journal and journal.next_entry(label), supply.stream
    stretches: list[int] = []
    if entry and (saved := entry.saved()):
        checks.restore(saved)
        if stream:
            stream.simulated, stream.failed = saved["counts"].tolist()
        if "step" not in saved:
            return checks
        trainer.restore(saved)
        active[:], losses = saved["active"], saved["losses"]
        budget = Budget(
            budget.steps, budget.deadline and time.monotonic() + saved["seconds"].item()
        )
        stretches = saved["stretches"].tolist()
        for stretch in () if stream else stretches:
            supply.rows(stretch)

    with progress_bar(trainer.total_steps, label, " steps", progress) as bar:
        bar.update(trainer.step)
        for stretch in budget.stretches(trainer, supply.most_steps):
            if rows := supply.rows(stretch):
                members = np.flatnonzero(active).tolist()
                losses = trainer.advance(rows, trainer.step + stretch, members)
            else:
                trainer.step += stretch
            del rows
            bar.total = trainer.total_steps
            bar.update(stretch)
            due = (checks.steps or [0])[-1] + trainer.total_steps // CHECKS
            if trainer.step >= min(due, trainer.total_steps):
                check()
            if not active.any():
                break
            stretches.append(stretch)
            if entry and entry.checkpoint.clock.is_due():
                left = budget.deadline - time.monotonic() if budget.deadline else 0.0
                loop = {"active": active, "losses": losses, "stretches": stretches, "seconds": left}
                entry.save(state() | trainer.state() | {k: np.array(v) for k, v in loop.items()})
    # A deadline can end the training between two checks.
    if checks.steps[-1:] != [trainer.step]:
        check()
    if entry:
        entry.save(state())
    return checks
