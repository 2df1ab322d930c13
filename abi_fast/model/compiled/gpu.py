"""Runs a compiled simulator through Numba's CUDA target. Nothing else imports numba-cuda.

The ``rng`` and its samplers are the CPU's, so a row has the same stream on both devices.
"""

import functools
import inspect
import logging
import math
from types import FunctionType
from typing import Any
from unittest import mock

import numpy as np
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from abi_fast.backends import Backend
from abi_fast.model.compiled import functions
from abi_fast.model.compiled.entry import Entry
from abi_fast.model.compiled.results import result_axes, walk
from abi_fast.model.compiled.stream import new_rng, rng_type
from abi_fast.model.simulators import Floats, Inputs, Streams
from abi_fast.pacing import paced_ranges

logger = logging.getLogger(__name__)

BLOCK_THREADS = 128
FEWEST_BLOCKS = 128
"""Numba warns of a smaller grid."""

# An exception ends the thread, and so leaves its row unfinished.
_KERNEL = """
def kernel(key, rows, items, outputs, finished, {tables}):
    index = cuda.grid(1)
    if index < len(rows):
        rng = start_stream(key, rows[index], items[index])
        store(simulator(rng, {arguments}), outputs[index])
        finished[index] = 1
"""


def simulate(entry: Entry, inputs: Inputs, streams: Streams, backend: Backend) -> Floats | None:
    """The results for every row, or ``None`` if the CPU must run them, or raise their error."""
    with global_compiler_lock:
        kernel = _kernel_of(entry, backend)
    if kernel is None or entry.fixed_shape is None:
        return None
    cuda, xp, width = _numba_cuda(), backend.xp, math.prod(entry.fixed_shape)
    results = np.empty((streams.count, width))
    values_a_row = 3 + width + sum(math.prod(each.shape) for each in entry.inputs)
    largest = backend.values_per_call // values_a_row
    for start, stop in paced_ranges(streams.count, FEWEST_BLOCKS * BLOCK_THREADS, largest):
        rows, items = (backend.asarray(part, np.int64) for part in streams.between(start, stop))
        tables = [
            backend.asarray(inputs[each.name][start:stop], np.int64 if each.whole else np.float64)
            for each in entry.inputs
        ]
        outputs, finished = xp.empty((stop - start, width)), xp.zeros(stop - start, np.uint8)
        blocks = max(-(-(stop - start) // BLOCK_THREADS), FEWEST_BLOCKS)
        # Numba waits for CuPy's stream when it takes an array, and then launches on its own.
        kernel[blocks, BLOCK_THREADS](
            np.uint64(streams.key), rows, items, outputs, finished, *tables
        )
        cuda.synchronize()
        if not finished.all():
            return None
        results[start:stop] = backend.to_host(outputs)
    return results.reshape(streams.count, *entry.fixed_shape)


@functools.cache
def _numba_cuda() -> Any:
    # numba-cuda 0.30 registers np.row_stack, which NumPy 2.5 no longer has (its issue 907).
    with mock.patch.object(np, "row_stack", lambda arrays: np.vstack(arrays), create=True):
        import numba.cuda.np.arrayobj
        from numba.cuda.ufuncs import ufunc_db

    # It has these functions of a float only under their names in math.
    twins = {name: name for name in ("exp", "expm1", "log1p", "sqrt", "floor", "ceil", "fabs")}
    for name, twin in (twins | {"absolute": "fabs"}).items():
        loops = ufunc_db().setdefault(getattr(np, name), {})
        loops.setdefault("d->d", functools.partial(_call, getattr(math, twin)))
    return numba.cuda


def _call(function: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.get_function(function, signature)(builder, arguments)


@functools.cache
def _kernel_of(entry: Entry, backend: Backend) -> Any:
    try:
        if entry.fixed_shape is None:
            raise ValueError("it returns an array, and only numbers and tuples need no allocation")
        return _compile(entry)
    except Exception as error:
        logger.warning("%s runs on the CPU: %s", entry.function.__name__, functions.essence(error))
        return None


def _compile(entry: Entry) -> Any:
    cuda = _numba_cuda()
    tables = [f"table_{position}" for position in range(len(entry.inputs))]
    values = {
        each.name: f"{table}[index]" for each, table in zip(entry.inputs, tables, strict=True)
    }
    defaults = {f"default_{name}": value for name, value in entry.defaults.items()}
    _, *names = inspect.signature(entry.function).parameters
    arguments = [values.get(name, f"default_{name}") for name in names]
    scope = {"__name__": __name__, "cuda": cuda, "start_stream": _start_stream, "store": _store}
    scope |= {"simulator": cuda.jit(device=True)(_positional(entry.function)), **defaults}
    exec(_KERNEL.format(tables=", ".join(tables), arguments=", ".join(arguments)), scope)
    signature = types.void(
        types.uint64,
        types.int64[::1],
        types.int64[::1],
        types.float64[:, ::1],
        types.uint8[::1],
        *(
            types.Array(types.int64 if each.whole else types.float64, 1 + len(each.shape), "C")
            for each in entry.inputs
        ),
    )
    # The target has the code that checks indices, but no option to turn it on.
    with mock.patch("numba.cuda.target.CUDATargetContext.enable_boundscheck", True):
        return cuda.jit(signature)(scope["kernel"])


def _positional(function: Any) -> FunctionType:
    """Without keyword-only arguments, to which a compiled caller would pass the wrong values."""
    code = function.__code__
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    return FunctionType(code, function.__globals__, closure=function.__closure__)


@intrinsic
def _start_stream(typing_context: Any, key: Any, row: Any, item: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return new_rng(builder, *arguments)

    return rng_type(types.uint64, types.int64, types.int64), generate


@intrinsic
def _store(typing_context: Any, result: Any, row: Any) -> Any:
    """Write a number, or nested tuples of them, along a contiguous row."""
    if None in result_axes(result):
        raise ValueError("it returns an array or a list: return a tuple")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        numbers: list[Any] = []
        walk(context, builder, result, arguments[0], on_number=numbers.append)
        target = context.make_array(row)(context, builder, arguments[1]).data
        for position, number in enumerate(numbers):
            builder.store(number, builder.gep(target, [cgutils.intp_t(position)]))
        return context.get_dummy_value()

    return types.void(result, row), generate
