"""Bringing a store up to the rows that a call asks for."""

import contextlib
import fcntl
import logging
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from abi_fast.model.datasets import Datasets
from abi_fast.model.fingerprint import CHECKED_ROWS, are_alike
from abi_fast.model.plan import Block, Plan
from abi_fast.model.simulations import Simulations
from abi_fast.pacing import SavingClock
from abi_fast.progress import progress_bar
from abi_fast.seeds import Seed, resolve_seed
from abi_fast.storage import PathLike, refuse_another_job
from abi_fast.store import chunks as files
from abi_fast.store.chunks import Arrays, Chunk
from abi_fast.store.table import table_of_chunks

logger = logging.getLogger(__name__)

CHUNK_VALUES = 2**19

_writers: dict[Path, int] = {}
"""The thread that is filling each store. A file's lock keeps out only other processes."""


def seed_for(path: PathLike, seed: Seed) -> int:
    """Without a seed, a store goes on with its own."""
    folder = Path(path).expanduser()
    if seed is None and (folder / files.DESCRIPTION).exists():
        return files.read_description(folder)["seed"]
    return resolve_seed(seed)


def filled_store(path: PathLike, plan: Plan, progress: bool | None) -> Simulations:
    """The plan's table, of which only the rows that the store lacks are simulated."""
    folder = Path(path).expanduser().resolve()
    count, unit = plan.count, plan.model.simulator.batch_size
    with _alone_in_process(folder), _locked(folder):
        store = _Store(folder, plan)
        found = store.chunks()
        # A batch that is cut short has other rows than a whole one, so it serves only its own n.
        whole, short = count - count % unit, [chunk for chunk in found if chunk.stop % unit]
        found = [chunk for chunk in found if not chunk.stop % unit]
        last = [chunk.in_memory() for chunk in short if chunk.stop == count]
        for chunk in short:
            if chunk.stop < count:
                chunk.path.unlink()
        spans = files.gaps(found, whole) + [range(whole, count)] * (whole < count and not last)
        is_longest = all(chunk.stop < count for chunk in found + short)
        with progress_bar(sum(map(len, spans)), "simulating", " data sets", progress) as bar:
            for blocks in _grouped(plan.blocks(spans, bar), whole):
                chunk = store.chunk_of(blocks)
                if chunk.stop <= whole or is_longest:
                    chunk.write(chunk.held or {})
                if chunk.stop > whole:
                    last = [chunk]
        found = [chunk for chunk in store.chunks() if chunk.start < whole]
    return store.table(found, last)


@contextlib.contextmanager
def _alone_in_process(folder: Path) -> Iterator[None]:
    if _writers.setdefault(folder, threading.get_ident()) != threading.get_ident():
        raise ValueError(f"another thread is filling the store {folder}")
    try:
        yield
    finally:
        _writers.pop(folder, None)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if folder.is_file():
        raise ValueError(f"a store is a folder, and {folder} is a file")
    folder.mkdir(parents=True, exist_ok=True)
    if any(not entry.name.startswith(".") for entry in folder.iterdir()):
        files.read_description(folder)
    with (folder / ".lock").open("w") as lock:
        try:
            # Unlike flock's, this lock is not inherited by a worker that outlives its parent.
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise ValueError(f"another process is filling the store {folder}") from None
        for partial in folder.glob(f".{'[0-9a-f]' * 16}.partial"):
            partial.unlink()
        yield


def _grouped(blocks: Iterable[Block], whole: int) -> Iterator[list[Block]]:
    """Consecutive blocks, as often as they should be saved, and once more if the run fails."""
    group: list[Block] = []
    clock, size = SavingClock(), 0
    try:
        for block in blocks:
            if group and (block.start != group[-1].stop or block.start == whole):
                ready, group, size = group, [], 0
                yield ready
            group.append(block)
            size += block.parameters.size + block.datasets.values.size
            if size >= CHUNK_VALUES or clock.is_due():
                ready, group, size = group, [], 0
                yield ready
    except (Exception, KeyboardInterrupt):
        if group:
            yield group
        raise
    if group:
        yield group


class _Store:
    """A folder that is known to be new, or to belong to a plan."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder, self.plan = folder, plan
        # Before anything runs, as a simulator may change what it reads.
        self._job, self._values = plan.identity()
        self._description: dict[str, Any] | None = None
        if (folder / files.DESCRIPTION).exists():
            self._description = files.read_description(folder)
            refuse_another_job(f"the store {folder}", self._description, self._job)
            if self._description["values"] != self._values:
                self._compare_rows()

    @property
    def description(self) -> dict[str, Any]:
        """It is first written with the first chunk, which shows the layout."""
        if self._description is None:
            content = {"values": self._values, "layout": self.plan.model.layout.to_json()}
            self._description = files.write_description(self.folder, self._job | content)
        return self._description

    def chunks(self) -> list[Chunk]:
        if self._description is None:
            return []
        return files.chunks_in(self.folder, files.stamp_of(self._description))

    def _compare_rows(self) -> None:
        unit, spans, saved = self.plan.model.simulator.batch_size, list[range](), []
        for chunk in self.chunks():
            if (wanted := CHECKED_ROWS - sum(map(len, spans))) > 0:
                stop = min(chunk.start + wanted + -wanted % unit, chunk.stop)
                spans.append(range(chunk.start, stop))
                rows = chunk.read("lengths")[: stop - chunk.start]
                saved.append(chunk.read("data")[: rows.sum() if len(rows) else len(spans[-1])])
        again = [block.datasets.values for block in self.plan.blocks(spans)]
        if saved and not are_alike(np.vstack(saved), np.vstack(again)):
            raise ValueError(
                f"the store {self.folder} is from another model: a value that the simulator reads "
                "has changed, and it no longer gives the stored rows. Use a new path"
            )
        if saved:
            logger.warning(
                "a value that the simulator reads has changed since the store %s was begun. It is "
                "resumed, since its first %d rows come out the same",
                *(self.folder, sum(map(len, spans))),
            )

    def chunk_of(self, blocks: list[Block]) -> Chunk:
        stamp, layout = files.stamp_of(self.description), self.plan.model.layout
        if list(layout.shape) != self.description["layout"]["shape"]:
            raise ValueError(
                f"the store {self.folder} is from another model: its data have shape "
                f"{tuple(self.description['layout']['shape'])}, not {layout.shape}"
            )
        datasets = Datasets.joined([block.datasets for block in blocks])
        arrays: Arrays = {
            "parameters": np.concatenate([block.parameters for block in blocks]),
            "data": datasets.values,
            "context": datasets.context,
            "lengths": datasets.lengths if layout.lengths else np.empty(0, np.int64),
            "failed": layout.failed(datasets),
        }
        if layout.covariates or any(layout.output_kinds):
            layout.check_values(datasets, skipped=arrays["failed"], first=blocks[0].start)
        return Chunk(self.folder, stamp, blocks[0].start, blocks[-1].stop, arrays)

    def table(self, chunks: list[Chunk], last: list[Chunk]) -> Simulations:
        plan = self.plan
        layout = plan.model.declared.layout(tuple(self.description["layout"]["shape"]))
        return table_of_chunks(chunks + last, plan.count, plan.model.prior, layout, plan.fixed)
