"""Opening any saved object."""

from pathlib import Path
from typing import Any

from abi_fast import checkpoints, storage
from abi_fast.likelihood.neural import NeuralLikelihood
from abi_fast.neural.flow import Flow
from abi_fast.neural.focus import FocusedPosterior
from abi_fast.neural.posterior import Posterior
from abi_fast.store.chunks import DESCRIPTION
from abi_fast.store.table import open_store

_READERS = {
    "flow": Flow.from_saved,
    "likelihood": NeuralLikelihood.from_saved,
    "posterior": Posterior.from_saved,
    "focused posterior": FocusedPosterior.from_saved,
}


def load(path: storage.PathLike) -> Any:
    """What ``save`` wrote to ``path``, or a store's table. Loading runs no code from the file.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Flow(2, 3).save(f"{folder}/flow.abi")
    ...     load(f"{folder}/flow.abi")
    Flow(features=2, context=3, layers=6, width=64, depth=2)
    """
    if (Path(path).expanduser() / DESCRIPTION).exists():
        return open_store(path)
    saved = storage.read(path)
    if saved.kind == checkpoints.KIND:
        raise ValueError(f"{path} is a checkpoint: repeat the call that made it, to finish the job")
    if saved.kind not in _READERS:
        raise ValueError(f"{path} holds a {saved.kind!r}, which needs a newer abi_fast")
    return _READERS[saved.kind](saved)
