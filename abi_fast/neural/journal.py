"""The trainings of one call, kept in its checkpoint.

Everything else in the call is quick and follows from the seed. So a resumed call does that again,
and each of its trainings goes on from where it was, which may be its end.
"""

import dataclasses
import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from abi_fast.backends import on_host
from abi_fast.checkpoints import Checkpoint
from abi_fast.model.fingerprint import CHECKED_ROWS, are_alike, digest_of, identity_of
from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.seeds import Seed
from abi_fast.storage import PathLike
from abi_fast.store.filling import seed_for

State = dict[str, NDArray[Any]]

BLOCK_VALUES = 2**19


@dataclasses.dataclass(frozen=True)
class Entry:
    """The place of one training in a checkpoint."""

    checkpoint: Checkpoint
    prefix: str

    def saved(self) -> State:
        """Empty if the training has not begun."""
        own = (name for name in self.checkpoint.arrays if name.startswith(self.prefix))
        return {name.removeprefix(self.prefix): self.checkpoint.arrays[name] for name in own}

    def save(self, state: State) -> None:
        for name in self.saved():
            del self.checkpoint.arrays[self.prefix + name]
        self.checkpoint.arrays |= {self.prefix + name: array for name, array in state.items()}
        self.checkpoint.save()


class Journal:
    """It refuses the checkpoint of another ``source``, or of a call with other ``options``."""

    def __init__(self, checkpoint: Checkpoint, source: Model | Simulations, **options: Any) -> None:
        self._checkpoint, self._source, self._trainings = checkpoint, source, 0
        checkpoint.claim(abi_fast_version=version("abi_fast"))
        checkpoint.claim(**{name: repr(value) for name, value in options.items()})
        checkpoint.claim(source="model" if isinstance(source, Model) else "table")
        if isinstance(source, Model):
            checkpoint.claim(**identity_of(source, checkpoint.seed)[0])
        else:
            checkpoint.claim(prior=source.prior.to_json(), layout=source.layout.to_json())
            checkpoint.claim(proposal=source.proposal and source.proposal.to_json())
            checkpoint.claim(table=_digest_of_table(source))

    def check_first_rows(self, table: Simulations) -> None:
        """For a table that is not stored, which the model must give again."""
        if isinstance(self._source, Model):
            head = table[:CHECKED_ROWS].datasets.values
            if not are_alike(self._checkpoint.arrays.setdefault("head", head), head):
                raise self._checkpoint.refusal("the simulator no longer gives the same rows")

    def next_entry(self, label: str) -> Entry:
        self._trainings += 1
        self._checkpoint.claim(**{f"training_{self._trainings}": label})
        return Entry(self._checkpoint, f"{self._trainings}/")


def store_and_seed(checkpoint: PathLike | None, seed: Seed) -> tuple[Path | None, Seed]:
    """Where a model's table is kept. It is begun before the checkpoint, so it may hold the seed."""
    if checkpoint is None:
        return None, seed
    store = Path(f"{os.fspath(checkpoint)}.simulations").expanduser()
    return store, seed if Path(checkpoint).expanduser().exists() else seed_for(store, seed)


def _digest_of_table(table: Simulations) -> str:
    datasets = table.datasets
    parts, digest = [table.resident[0], datasets.values, datasets.context], ""
    for part in parts:
        step = BLOCK_VALUES // max(part.shape[1], 1) + 1
        for start in range(0, len(part), step):
            digest = digest_of(digest, on_host(part[start : start + step]))
    return digest_of(digest, () if datasets.offsets is None else datasets.offsets)
