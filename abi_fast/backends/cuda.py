"""The CUDA back end: the same kernels, compiled by NVRTC and launched through CuPy."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from abi_fast import _native
from abi_fast.backends import cuda_source
from abi_fast.backends.base import Backend
from abi_fast.backends.calls import Array, Call, is_on_gpu, signature_of
from abi_fast.backends.cuda_source import BLOCK_THREADS

logger = logging.getLogger(__name__)

LARGE_TILE, SMALL_TILE = 64, 16
REPEATS_A_GRAPH = 8
MOST_GROUPS = 65_535
SCRATCH_ALIGNMENT = 64
SUMS_BYTES = 4 * BLOCK_THREADS

Start = Callable[[int, int], None]
"""Queues one call, given its repeat and the address of a count of earlier repeats, or zero."""


class CudaBackend(Backend):
    """One GPU. Work goes on CuPy's current stream, and is complete when ``launch`` returns."""

    name = "cuda"

    def __init__(self, cupy: Any, number: int, tile_rows: int = LARGE_TILE) -> None:
        self.xp, self.number, self.tile_rows = cupy, number, tile_rows
        properties = cupy.cuda.runtime.getDeviceProperties(number)
        self.description = properties["name"].decode()
        self.capability = properties["major"], properties["minor"]
        self._processors = properties["multiProcessorCount"]
        self._shared_bytes = properties["sharedMemPerBlockOptin"]
        self._module = functools.cache(self._compile)
        self._kernel = functools.cache(self._load)

    @functools.cached_property
    def for_training(self) -> "CudaBackend":
        # A batch of 256 then fills 16 blocks, and a tile's activations fit in shared memory.
        is_small = self.tile_rows == SMALL_TILE
        return self if is_small else CudaBackend(self.xp, self.number, SMALL_TILE)

    def free_bytes(self) -> int:
        free, _ = self.xp.cuda.runtime.memGetInfo()
        return free + self.xp.get_default_memory_pool().free_bytes()

    @property
    def work_per_call(self) -> int:
        # Callers hold at most a byte for every 64 multiply-adds, so this bounds memory too.
        return min(200_000_000_000, 8 * self.free_bytes())

    @property
    def values_per_call(self) -> int:
        return self.free_bytes() // 64

    def tasks_for(self, items: int, grain: int) -> int:
        return min(-(-items // min(grain, BLOCK_THREADS)), 8 * self._processors)

    def training_tasks(self, networks: int, batch_size: int, weights: int) -> tuple[int, int]:
        # A block for each multiprocessor of a large GPU, unless the parts would pass a gigabyte.
        most = min(128 // networks, 2**28 // (networks * weights))
        parts = min(-(-batch_size // self.tile_rows), max(most, 1))
        return parts, min(-(-weights // (2 * BLOCK_THREADS)), 128)

    def asarray(self, values: Any, dtype: DTypeLike | None = None) -> Array:
        if not is_on_gpu(values):
            return self.xp.asarray(np.asarray(values, dtype, order="C"), blocking=True)
        if isinstance(values, self.xp.ndarray) and values.device.id != self.number:
            raise ValueError(
                f"an array is on GPU {values.device.id}, but GPU {self.number} is current: "
                f"make the call inside `with cupy.cuda.Device({values.device.id}):`"
            )
        return self.xp.asarray(values, dtype, order="C")

    def to_host(self, array: Array) -> NDArray[Any]:
        return self.xp.asnumpy(array)

    def launch(self, *calls: Call, groups: int = 1, repeats: int = 1) -> None:
        calls = tuple(call for call in calls if call.tasks)
        if not (calls and groups):
            return
        starts = [self._prepare(call, groups) for call in calls]
        # Capturing a graph costs about as much as launching its kernels once.
        replays = repeats // REPEATS_A_GRAPH if repeats >= 2 * REPEATS_A_GRAPH else 0
        if replays:
            count = self.xp.zeros(1, np.int64)
            graph = self._capture(starts, count, cuda_source.families()[calls[0].kernel])
            for _ in range(replays):
                graph.launch()
        for repeat in range(replays * REPEATS_A_GRAPH, repeats):
            for start in starts:
                start(repeat, 0)
        self.xp.cuda.get_current_stream().synchronize()

    def _capture(self, starts: Sequence[Start], count: Array, family: str) -> Any:
        """A graph of some repeats. Its arguments are frozen, so it keeps ``count`` on the GPU."""
        count_repeats = self._kernel(family, "count_repeats")
        # The default stream cannot be captured.
        with self.xp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                for repeat in range(REPEATS_A_GRAPH):
                    for start in starts:
                        start(repeat, count.data.ptr)
                count_repeats((1,), (1,), (count, np.int64(REPEATS_A_GRAPH)))
            finally:
                graph = stream.end_capture()
        return graph

    def _prepare(self, call: Call, groups: int) -> Start:
        family = cuda_source.families()[call.kernel]
        kernel = self._kernel(family, f"abi_{call.kernel}")
        arguments = _by_value(_signature(call.kernel).pack(call.arguments, self._address_of))
        scratch_bytes = -(-4 * call.scratch // SCRATCH_ALIGNMENT) * SCRATCH_ALIGNMENT
        columns, lines = call.tasks, min(groups, MOST_GROUPS)
        scratch, shared_bytes = None, SUMS_BYTES + scratch_bytes
        if shared_bytes > self._shared_bytes:
            blocks = max(min(2 * self._processors, self.free_bytes() // 4 // scratch_bytes), 1)
            lines = min(lines, blocks)
            columns = min(columns, blocks // lines)
            scratch = self.xp.empty(lines * columns * scratch_bytes, np.uint8)
            shared_bytes = SUMS_BYTES

        def start(repeat: int, count_address: int) -> None:
            address = 0 if scratch is None else scratch.data.ptr
            # The Launch of csrc/cuda/entry.h.
            fields = call.tasks, groups, repeat, count_address, address, scratch_bytes // 4
            launch = _by_value(np.array(fields, np.uint64).tobytes())
            kernel((columns, lines), (BLOCK_THREADS,), (arguments, launch), shared_mem=shared_bytes)

        return start

    def _address_of(self, array: Array) -> int:
        if not isinstance(array, self.xp.ndarray):
            raise TypeError(f"a CUDA kernel takes CuPy arrays, not {type(array).__name__}")
        return array.data.ptr

    def _compile(self, family: str) -> Any:
        logger.info("loading the %s kernels, which are compiled at their first use", family)
        options = cuda_source.options_for(self.tile_rows)
        return self.xp.RawModule(code=cuda_source.source_of(family), options=options)

    def _load(self, family: str, name: str) -> Any:
        kernel = self._module(family).get_function(name)
        kernel.max_dynamic_shared_size_bytes = self._shared_bytes
        return kernel


@functools.cache
def _signature(kernel: str) -> Any:
    return signature_of(_native.find_kernel(_native.instruction_sets()[0], kernel).declaration)


def _by_value(structure: bytes) -> NDArray[np.void]:
    """CuPy passes a NumPy array of one element to a kernel by value."""
    return np.frombuffer(bytearray(structure), f"V{len(structure)}")
