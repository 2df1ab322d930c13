"""Saved objects: one safetensors file of plain arrays, with JSON in its header."""

import dataclasses
import hashlib
import json
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

FORMAT_VERSION = 1

PathLike = str | os.PathLike[str]
Record = TypeVar("Record")


@dataclasses.dataclass(frozen=True)
class Saved:
    """An object taken apart. ``record`` is plain JSON."""

    kind: str
    record: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def arrays_of(prefix: str, record: Any) -> dict[str, NDArray[Any]]:
    """The fields of a dataclass of arrays, named for a file."""
    return {
        f"{prefix}.{f.name}": np.asarray(getattr(record, f.name))
        for f in dataclasses.fields(record)
    }


def from_arrays(prefix: str, kind: type[Record], arrays: Mapping[str, NDArray[Any]]) -> Record:
    """The inverse of ``arrays_of``."""
    names = (name for name in arrays if name.startswith(f"{prefix}."))
    return kind(**{name.removeprefix(f"{prefix}."): arrays[name][()] for name in names})


def write_atomically(path: PathLike, content: bytes | memoryview) -> None:
    """Whatever happens, ``path`` holds either its old content or all of the new."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"cannot save {path}: it is a folder")
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def refuse_another_job(what: str, saved: Mapping[str, Any], job: Mapping[str, Any]) -> None:
    """Refuse saved work unless it has every entry of ``job``, which is plain JSON."""
    for name, wanted in job.items():
        if (found := saved.get(name)) != wanted:
            difference = f"its {name.replace('_', ' ')} differs"
            if name == "code":
                difference = "the code of its simulator differs, or the version of Python"
            elif not isinstance(wanted, str | dict) and len(f"{found}{wanted}") < 80:
                difference += f" ({found}, not {wanted})"
            raise ValueError(
                f"{what} is from another model or call: {difference}. Repeat that call, or use "
                "a new path"
            )


def _checksum(text: str, arrays: Mapping[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def write(path: PathLike, saved: Saved) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in saved.arrays.items()}
    text = json.dumps(saved.record, allow_nan=False)
    header = {
        "abi_fast_format": str(FORMAT_VERSION),
        "kind": saved.kind,
        "record": text,
        "sha256": _checksum(text, arrays),
    }
    write_atomically(path, safetensors.numpy.save(arrays, header))


def read(path: PathLike) -> Saved:
    source = Path(path).expanduser()
    if source.is_dir():
        raise IsADirectoryError(f"{path} is a folder, not a saved file")
    try:
        with safetensors.safe_open(source, "np") as file:
            header = file.metadata() or {}
            version = header.get("abi_fast_format", "")
            if not version.isdecimal():
                raise ValueError(f"{path} was not saved by abi_fast")
            if int(version) > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has format {version}, from a newer abi_fast than this one, which "
                    f"reads up to {FORMAT_VERSION}: upgrade abi_fast"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated, or was not saved by abi_fast: {error}") from error
    if header.get("sha256") != _checksum(header.get("record", ""), arrays):
        raise ValueError(f"{path} is damaged: its content does not match its checksum")
    return Saved(header.get("kind", ""), json.loads(header["record"]), arrays)
