"""The CPU back end: the extension's kernels, on its thread pool."""

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from abi_fast import _native
from abi_fast.backends.base import Backend
from abi_fast.backends.calls import Call, Signature, on_host, signature_of


@functools.cache
def find_kernel(instruction_set: str, name: str) -> tuple[_native.Kernel, Signature]:
    kernel = _native.find_kernel(instruction_set, name)
    return kernel, signature_of(kernel.declaration)


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    work_per_call = 5_000_000_000
    values_per_call = 2**26

    def __init__(self, instruction_set: str | None = None) -> None:
        available = _native.instruction_sets()
        self.instruction_set = instruction_set.lower() if instruction_set else available[0]
        if self.instruction_set not in available:
            raise ValueError(
                f"this processor does not run {instruction_set!r}: "
                f"set ABI_FAST_SIMD to one of {available}, or unset it"
            )

    def launch(self, *calls: Call, groups: int = 1, repeats: int = 1) -> None:
        packed = []
        for call in calls:
            kernel, signature = find_kernel(self.instruction_set, call.kernel)
            arguments = signature.pack(call.arguments, _native.address_of)
            packed.append((kernel, arguments, call.tasks, call.scratch))
        _native.launch(packed, groups, repeats)

    def tasks_for(self, items: int, grain: int) -> int:
        # Several tasks a thread, so that one slow thread does not hold up the rest.
        return min(-(-items // grain), 8 * _native.thread_count())

    def training_tasks(self, networks: int, batch_size: int, weights: int) -> tuple[int, int]:
        # Each part of a gradient is a copy to write and sum, so have only enough to fill 16 cores.
        parts = min(-(-batch_size // 64), -(-16 // networks))
        return parts, min(-(-weights // 8_192), 2 * parts)

    def asarray(self, values: Any, dtype: DTypeLike | None = None) -> NDArray[Any]:
        return np.asarray(
            values if type(values) is np.ndarray else on_host(values), dtype, order="C"
        )

    def to_host(self, array: NDArray[Any]) -> NDArray[Any]:
        return array
