"""What a device offers to the rest of the library."""

import abc
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from abi_fast.backends.calls import Array, Call


class Backend(abc.ABC):
    """A device: its arrays, and the kernels of ``csrc/kernels/`` compiled for it."""

    name: str
    xp: Any
    """The array module: NumPy, or one with its interface."""

    @property
    @abc.abstractmethod
    def work_per_call(self) -> int:
        """Multiply-adds that take about a tenth of a second, so that Ctrl-C is answered."""

    @property
    @abc.abstractmethod
    def values_per_call(self) -> int:
        """The most float64 values that one launch should be able to leave behind."""

    @property
    def for_training(self) -> "Backend":
        """This device with the tiles that suit a batch. It shares arrays, but not scratch sizes."""
        return self

    @abc.abstractmethod
    def launch(self, *calls: Call, groups: int = 1, repeats: int = 1) -> None:
        """Run the calls in order, ``repeats`` times, in each of ``groups`` independent groups."""

    @abc.abstractmethod
    def tasks_for(self, items: int, grain: int) -> int:
        """How many tasks should share ``items``, when ``grain`` of them are worth a CPU task.

        It depends on the threads, so use it only where the result does not depend on the split.
        """

    @abc.abstractmethod
    def training_tasks(self, networks: int, batch_size: int, weights: int) -> tuple[int, int]:
        """Tasks for one network's gradient, and for its update.

        They fix the order of sums, so they never depend on the threads.
        """

    @abc.abstractmethod
    def asarray(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        """A C-contiguous array on this device, from any device. One already is not copied."""

    @abc.abstractmethod
    def to_host(self, array: Array) -> NDArray[Any]:
        """The array as NumPy's."""

    def result(self, out: Array, shape: tuple[int, ...], dtype: type, *inputs: Array) -> Array:
        """The user's ``out=``, if it can hold a result computed from ``inputs``, or a new array."""
        if out is None:
            return self.xp.empty(shape, dtype)
        if not isinstance(out, self.xp.ndarray) or (out.shape, out.dtype) != (shape, dtype):
            is_array = isinstance(out, self.xp.ndarray)
            found = f"{out.dtype} of shape {out.shape}" if is_array else type(out).__name__
            raise ValueError(
                f"out must be a {np.dtype(dtype)} {self.xp.__name__} array of shape {shape}, "
                f"not {found}"
            )
        if isinstance(out, np.ndarray):
            if not out.flags.writeable:
                raise ValueError("out is read-only")
            if any(isinstance(one, np.ndarray) and np.shares_memory(out, one) for one in inputs):
                raise ValueError("out must not overlap an input")
        return out

    def random_words(
        self, key: int, rows: int, items: int, first_row: int = 0, first_item: int = 0
    ) -> Array:
        """A uint32 table: the first word of the stream of each row and item."""
        words = self.xp.empty((rows, items), np.uint32)
        self.launch(
            Call(
                "random_words",
                self.tasks_for(words.size, 16_384),
                key=key,
                first_row=first_row,
                rows=rows,
                first_item=first_item,
                items=items,
                words=words,
            )
        )
        return words
