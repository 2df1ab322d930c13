"""A memory of the last data set, for callers such as samplers that ask about one many times."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from abi_fast.model.datasets import Datasets
from abi_fast.model.layout import DataLayout

Made = TypeVar("Made")


class Latest(Generic[Made]):
    """What was made from a data set, known again by its content. Threads can share it."""

    def __init__(self, layout: DataLayout, any_length: bool = False) -> None:
        self._layout, self._any_length = layout, any_length
        self._entry: tuple[Any, Made] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Latest, (self._layout, self._any_length)

    def of(self, observed: Any, context: Any, make: Callable[..., Made], *options: Any) -> Made:
        """``make(the data set, *options)``, unless the last call had the same ones."""
        read = None
        if context is None and type(observed) is np.ndarray and observed.dtype.kind in "biuf":
            key: Any = _content(observed), options
        else:
            read = self._layout.read_one(observed, context, self._any_length)
            key = _content(read.values), _content(read.context), options
        if (entry := self._entry) is None or entry[0] != key:
            if read is None:
                read = self._layout.read_one(observed, context, self._any_length)
            # Copies, since the user may go on to change the arrays that were read.
            own = Datasets(read.values.copy(), read.offsets, read.context.copy())
            entry = self._entry = key, make(own, *options)
        return entry[1]


def _content(array: Any) -> tuple[Any, ...]:
    return array.dtype, array.shape, array.tobytes()
