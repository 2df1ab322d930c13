"""The file from which a long job goes on after an interruption."""

import json
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from abi_fast import storage
from abi_fast.pacing import SavingClock
from abi_fast.seeds import Seed, resolve_seed

KIND = "checkpoint"


class Checkpoint:
    """One call's ``record`` and ``arrays``, as last saved. Without a seed, it has the saved one."""

    def __init__(self, path: storage.PathLike, method: str, seed: Seed) -> None:
        self.path, self.clock = path, SavingClock()
        self.record: dict[str, Any] = {}
        self.arrays: dict[str, NDArray[Any]] = {}
        if Path(path).expanduser().exists():
            saved = storage.read(path)
            if saved.kind != KIND:
                raise ValueError(f"{path} holds a {saved.kind}, not a checkpoint: use a new path")
            self.record, self.arrays = saved.record, saved.arrays
        elif not Path(path).expanduser().resolve().parent.is_dir():
            raise FileNotFoundError(f"there is no folder for the checkpoint {path}")
        self.seed = resolve_seed(self.record.get("seed") if seed is None else seed)
        self.claim(method=method, seed=self.seed)

    def claim(self, **job: Any) -> None:
        """Record these facts about the job, or refuse a file that has others."""
        job = json.loads(json.dumps(job))
        storage.refuse_another_job(f"the checkpoint {self.path}", job | self.record, job)
        self.record |= job

    def refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"the checkpoint {self.path} is from another model or call: {reason}. Repeat that "
            "call, or use a new path"
        )

    def save(self) -> None:
        storage.write(self.path, storage.Saved(KIND, self.record, self.arrays))


def checkpoint_and_seed(
    path: storage.PathLike | None, method: str, seed: Seed
) -> tuple[Checkpoint | None, int]:
    """From the arguments of a public call."""
    if path is None:
        return None, resolve_seed(seed)
    checkpoint = Checkpoint(path, method, seed)
    return checkpoint, checkpoint.seed
