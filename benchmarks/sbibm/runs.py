"""Draws and scores kept on disk, so that an interrupted comparison resumes."""

import io
import shutil
from dataclasses import dataclass

import numpy as np

from benchmarks import RESULTS, peers
from benchmarks.sbibm import references
from benchmarks.sbibm.c2st import fold_accuracy
from benchmarks.sbibm.methods import METHODS
from benchmarks.sbibm.tasks import TASKS

FOLDER = RESULTS / "sbibm"


@dataclass(frozen=True)
class Run:
    """One method on one task with one budget."""

    method: str
    task: str
    simulations: int

    @property
    def folder(self):
        return FOLDER / self.method / self.task / str(self.simulations)

    def draws_path(self, number):
        return self.folder / f"draws_{number}.npz"

    def score_path(self, number, fold, scorer):
        return self.folder / f"c2st_{number}_{scorer}_fold_{fold}.txt"

    def discard(self):
        if self.folder.exists():
            shutil.rmtree(self.folder)

    def draw(self, numbers):
        """Run the method on those of the numbered observations that have no draws yet."""
        missing = [number for number in numbers if not self.draws_path(number).exists()]
        if not missing:
            return
        observations = np.stack([references.observation(self.task, number) for number in missing])
        result = METHODS[self.method](TASKS[self.task], self.simulations, observations)
        for number, draws in zip(missing, result.pop("draws"), strict=True):
            archive = io.BytesIO()
            np.savez(archive, draws=draws.astype(np.float32), **result)
            _write(self.draws_path(number), archive.getvalue())

    def score(self, number, fold, scorer):
        """One fold's C2ST accuracy for one observation, computed if it is not kept."""
        path = self.score_path(number, fold, scorer)
        if not path.exists():
            draws = peers.load(self.draws_path(number))["draws"]
            accuracy = fold_accuracy(references.reference(self.task, number), draws, fold, scorer)
            _write(path, str(accuracy).encode())
        return float(path.read_text())

    def times(self, number):
        """The wall and processor seconds of the training behind one observation's draws."""
        kept = peers.load(self.draws_path(number))
        return {name: kept[name] for name in ("seconds", "cpu_seconds")}


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_bytes(content)
    partial.replace(path)
