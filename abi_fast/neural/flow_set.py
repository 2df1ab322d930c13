"""Several flows over the same features and context, evaluated together on one device."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array, Backend, Call
from abi_fast.neural.architecture import Architecture

Member = tuple[Architecture, NDArray[np.float32]]

CELLS_A_TASK = 128
LEAST_BLOCK = 256


def _stacked(lines: Sequence[Any], dtype: type) -> NDArray[Any]:
    table: NDArray[Any] = np.zeros((len(lines), max(map(len, lines))), dtype)
    for target, line in zip(table, lines, strict=True):
        target[: len(line)] = line
    return table


class FlowSet:
    """The members' weights on a device. Arrays in and out are that device's, and float32."""

    gradient_kernel = "flow_gradient"

    def __init__(self, members: Sequence[Member], backend: Backend) -> None:
        self.backend = backend
        self.architectures = [architecture for architecture, _ in members]
        self.features = self.architectures[0].features
        self.weights = backend.asarray(
            _stacked([line for _, line in members], np.float32), np.float32
        )
        plans = _stacked([architecture.plan() for architecture in self.architectures], np.int32)
        self._plans = backend.asarray(plans, np.int32)
        sizes = backend.xp.zeros((len(members), 2), np.int64)
        for plan, size in zip(self._plans, sizes, strict=True):
            backend.launch(Call("flow_scratch", 1, plan=plan, sizes=size))
        self.scratch, self.gradient_scratch = backend.to_host(sizes).max(axis=0).tolist()
        self.largest_size = self.weights.shape[1]

    def __len__(self) -> int:
        return len(self.architectures)

    def members(self) -> list[Member]:
        """Copies on the host."""
        lines = zip(self.architectures, self.backend.to_host(self.weights), strict=True)
        return [(architecture, line[: architecture.size].copy()) for architecture, line in lines]

    def select(self, indices: Sequence[int]) -> Self:
        members = self.members()
        return type(self)([members[index] for index in indices], self.backend)

    def arguments(self) -> dict[str, Any]:
        """What every flow kernel takes."""
        return {
            "plans": self._plans,
            "plan_stride": self._plans.shape[1],
            "weights": self.weights,
            "weight_stride": self.largest_size,
        }

    def blocks(self, rows: int, items: int, passes: int = 1) -> Iterator[tuple[slice, slice]]:
        """Contiguous parts of a ``(rows, items)`` table, each a short call in bounded memory."""
        cost = passes * max(self.largest_size, 8_192 * self.features)
        cells = max(self.backend.work_per_call // cost, LEAST_BLOCK)
        row_step = max(cells // max(items, 1), 1)
        for row in range(0, rows, row_step):
            for item in range(0, items, cells):
                yield slice(row, min(row + row_step, rows)), slice(item, min(item + cells, items))

    def log_density(
        self,
        features: Array,
        contexts: Array,
        repeats: int = 1,
        noise: Array = None,
        out: Array = None,
    ) -> Array:
        """``(members, len(contexts) * repeats)``.

        Each context serves ``repeats`` consecutive cells, and the cells cycle through the rows of
        ``features``. ``noise``, if given, is filled with the cells' images.
        """
        cells = len(contexts) * repeats
        result = self.backend.xp.empty((len(self), cells), np.float32) if out is None else out
        call = Call(
            "flow_log_density",
            self.backend.tasks_for(cells, CELLS_A_TASK),
            self.scratch,
            **self.arguments(),
            features=features,
            feature_rows=len(features),
            contexts=contexts,
            repeats=repeats,
            cells=cells,
            log_densities=result,
            noise=noise,
        )
        self.backend.launch(call, groups=len(self))
        return result

    def paired_log_density(self, features: Array, contexts: Array) -> Array:
        """``log_density`` of any number of rows, each with its own context."""
        result = self.backend.xp.empty((len(self), len(features)), np.float32)
        for rows, _ in self.blocks(len(features), 1, len(self)):
            result[:, rows] = self.log_density(features[rows], contexts[rows])
        return result

    def sample(
        self,
        contexts: Array,
        out: Array,
        key: int,
        first_row: int = 0,
        first_item: int = 0,
        choices: Array = None,
        noise: Array = None,
    ) -> None:
        """Fill ``out``, ``(len(contexts), draws, features)``.

        ``choices`` has the member of each cell, as uint8; without it all come from the first.
        """
        xp = self.backend.xp
        cells = out.shape[0] * out.shape[1]
        if choices is None:
            order, starts = None, xp.array([0, cells], np.int64)
        else:
            order = xp.argsort(choices, kind="stable")
            starts = xp.searchsorted(choices[order], xp.arange(len(self) + 1, dtype=np.uint8))
        call = Call(
            "flow_sample",
            self._tasks(cells),
            self.scratch,
            **self.arguments(),
            contexts=contexts,
            repeats=out.shape[1],
            order=order,
            starts=starts,
            key=key,
            first_row=first_row,
            first_item=first_item,
            noise=noise,
            draws=out,
        )
        self.backend.launch(call, groups=len(starts) - 1)

    def _tasks(self, cells: int) -> int:
        return self.backend.tasks_for(-(-cells // len(self)), CELLS_A_TASK)
