"""Opening any saved object."""

from typing import Any

from abi_fast import storage
from abi_fast.neural.flow import Flow
from abi_fast.neural.posterior import Posterior

_READERS = {"flow": Flow.from_saved, "posterior": Posterior.from_saved}


def load(path: storage.PathLike) -> Any:
    """The object that ``save`` wrote to ``path``. Loading runs no code from the file."""
    saved = storage.read(path)
    if saved.kind not in _READERS:
        raise ValueError(f"{path} holds a {saved.kind!r}, which needs a newer abi_fast")
    return _READERS[saved.kind](saved)
