"""What a method takes its simulations from: a model, a table, or the path of a store."""

import os
from typing import Any

from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.storage import PathLike
from abi_fast.store.table import open_store

Origin = Model | Simulations | PathLike


def opened(origin: Origin, executor: Any, workers: int | None) -> Model | Simulations:
    """A model on its workers, or a table. Anything else is left for the caller to refuse."""
    if isinstance(origin, Model):
        return origin.using(executor, workers)
    table = open_store(origin) if isinstance(origin, str | os.PathLike) else origin
    if isinstance(table, Simulations) and not (executor is None and workers is None):
        raise ValueError("executor= and workers= run a model's simulator, and a table has none")
    return table
