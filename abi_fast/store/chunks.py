"""The files of a store: its description, and one ``.npz`` for each range of rows."""

import dataclasses
import hashlib
import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any, Self

import numpy as np

from abi_fast.model.supports import Array
from abi_fast.storage import write_atomically

FORMAT_VERSION = 1
DESCRIPTION = "store.json"
_CHUNK_NAME = re.compile(r"rows-(\d{15})-(\d{15})\.npz")

Arrays = dict[str, Array]


def read_description(folder: Path) -> dict[str, Any]:
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        version = int(description["abi_fast_store"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise ValueError(
            f"{folder} is not a store of simulations: it has no readable {DESCRIPTION}"
        ) from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{folder} has format {version}, from a newer abi_fast than this one, which reads up "
            f"to {FORMAT_VERSION}: upgrade abi_fast"
        )
    return description


def write_description(folder: Path, content: dict[str, Any]) -> dict[str, Any]:
    description = {"abi_fast_store": FORMAT_VERSION, **content}
    write_atomically(folder / DESCRIPTION, json.dumps(description, indent=1).encode())
    return description


def stamp_of(description: dict[str, Any]) -> str:
    """What every chunk of a store carries, so that no other store's can pass for one."""
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Rows ``start`` to ``stop``, in their file or else ``held`` in memory."""

    folder: Path
    stamp: str
    start: int
    stop: int
    held: Arrays | None = None

    @property
    def path(self) -> Path:
        return self.folder / f"rows-{self.start:015}-{self.stop:015}.npz"

    def write(self, arrays: Arrays) -> None:
        content, named = io.BytesIO(), dict[str, Any](arrays, stamp=self.stamp)
        np.savez(content, **named)
        write_atomically(self.path, content.getbuffer())

    def read(self, name: str) -> Array:
        """One array, which the archive checks against its CRC."""
        if self.held is not None:
            return self.held[name]
        try:
            with self.path.open("rb") as file, np.load(file) as archive:
                if archive["stamp"] != self.stamp:
                    raise ValueError("it belongs to another store")
                return archive[name]
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
            raise ValueError(
                f"{self.path} is damaged ({error}). Delete it, and the call that made the store "
                "will simulate those rows again"
            ) from error

    def in_memory(self) -> Self:
        names = "parameters", "data", "context", "lengths", "failed"
        return dataclasses.replace(self, held={name: self.read(name) for name in names})


def chunks_in(folder: Path, stamp: str) -> list[Chunk]:
    """In order and without overlaps, but perhaps with gaps."""
    chunks: list[Chunk] = []
    for match in filter(None, (_CHUNK_NAME.fullmatch(at.name) for at in sorted(folder.iterdir()))):
        if not chunks or int(match[1]) >= chunks[-1].stop:
            chunks.append(Chunk(folder, stamp, int(match[1]), int(match[2])))
    return chunks


def gaps(chunks: list[Chunk], count: int) -> list[range]:
    """The rows below ``count`` that no chunk holds."""
    starts, stops = [0, *(one.stop for one in chunks)], [*(one.start for one in chunks), count]
    found = (range(start, min(stop, count)) for start, stop in zip(starts, stops, strict=True))
    return [gap for gap in found if gap]
