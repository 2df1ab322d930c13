"""Compiles users' simulators and summaries, and runs them on the thread pool."""

import functools
import inspect
import linecache
import math
import re
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import NDArray

from abi_fast import _native
from abi_fast.model.compiled import arrays, methods  # noqa: F401 (they register rng's methods)
from abi_fast.model.compiled.entry import Entry, Input
from abi_fast.model.compiled.snapshot import Snapshot, python_function
from abi_fast.model.compiled.stream import rng_type
from abi_fast.model.simulators import (
    UNEVEN_PARTS,
    CompilationError,
    Floats,
    Inputs,
    Integers,
    Streams,
    changed_shape,
)
from abi_fast.pacing import paced_ranges

_LARGEST_CALL = 2**20
_LARGEST_EXACT = 2**53
_PREAMBLES = ("Failed in", "- Resolution failure")
_LIBRARY_FOLDERS = [Path(file).resolve().parent for file in (numba.__file__, __file__)]
_ADVICE = (
    "Keep to numbers, NumPy arrays, math and the methods of rng. Or remove the decorator, to run "
    "the function as plain Python, or write a simulator on whole arrays with @abi.batched."
)


def compile_simulator(function: Callable[..., Any], inputs: Inputs) -> Entry:
    """The entry of ``function(rng, ...)``, whose columns are inputs like these, in this order."""
    return _entry(function, _layout_of(inputs), takes_rng=True)


def _layout_of(inputs: Inputs) -> tuple[Input, ...]:
    return tuple(
        Input(name, _as_numbers(values[:1]).shape[1:], kind != "f", text=kind == "U")
        for name, values in inputs.items()
        for kind in values.dtype.kind
    )


def _as_numbers(values: NDArray[Any]) -> NDArray[Any]:
    """With each string as its code points, along a further axis."""
    if values.dtype.kind != "U":
        return values
    return np.ascontiguousarray(values).view(np.uint32).reshape(*values.shape, -1)


def compile_summary(function: Callable[..., Any], shape: tuple[int, ...], ragged: bool) -> Entry:
    """The entry of ``function(data)``, for data sets of this shape, or ``ragged`` rows of it."""
    name = next(iter(inspect.signature(function).parameters))
    return _entry(function, (Input(name, shape, ragged=ragged),), takes_rng=False)


def simulate(entry: Entry, inputs: Inputs, streams: Streams) -> Floats:
    """A simulator's results for every row of its inputs."""
    columns = [_as_numbers(column) for column in inputs.values()]

    def replay(index: int) -> tuple[int, ...]:
        (row,), (item,) = streams.between(index, index + 1)
        values = [column[index] for column in columns]
        try:
            return entry.output_shape(values, streams.key, int(row), int(item))
        except Exception as cause:
            raise streams.error(inputs, index, cause) from cause

    return _run(entry, columns, streams, None, replay)


def summarize(
    function: Callable[..., Any], data: Floats, offsets: Integers | None = None
) -> Floats:
    """``function`` of each data set: ``data[i]``, or ``data[offsets[i] : offsets[i + 1]]``.

    >>> summarize(lambda x: (x.sum(), len(x)), np.arange(5.0), np.array([0, 2, 5]))
    array([[1., 2.],
           [9., 3.]])
    """
    if offsets is not None:
        offsets = np.ascontiguousarray(offsets, dtype=np.int64)
        if offsets[0] < 0 or offsets[-1] > len(data) or np.any(np.diff(offsets) < 0):
            raise ValueError("offsets must not decrease, nor lie outside the data")
    count = len(data) if offsets is None else len(offsets) - 1
    if count == 0:
        return np.empty(0)
    entry = compile_summary(function, data.shape[1:], offsets is not None)

    def replay(index: int) -> tuple[int, ...]:
        data_set = data[index] if offsets is None else data[offsets[index] : offsets[index + 1]]
        try:
            return entry.output_shape([data_set])
        except Exception as error:
            error.add_note(f"raised by the summary of data set {index}")
            raise

    return _run(entry, [data], Streams(0, 0, count, None, None), offsets, replay)


def map_rows(function: Callable[..., Any], inputs: Inputs) -> Floats:
    """``function``, which takes no generator, of each row of its inputs."""
    entry, columns = _entry(function, _layout_of(inputs), takes_rng=False), list(inputs.values())

    def replay(index: int) -> tuple[int, ...]:
        row = {name: column[index] for name, column in inputs.items()}
        try:
            return entry.output_shape(list(row.values()))
        except Exception as error:
            error.add_note(f"raised for {row}")
            raise

    return _run(entry, columns, Streams(0, 0, len(columns[0]), None, None), None, replay)


def _run(
    entry: Entry,
    values: list[NDArray[Any]],
    streams: Streams,
    offsets: Integers | None,
    replay: Callable[[int], tuple[int, ...]],
) -> Floats:
    shape = replay(0) if entry.fixed_shape is None else entry.fixed_shape
    tables = [_as_table(column, each) for column, each in zip(values, entry.inputs, strict=True)]
    outputs = np.empty((streams.count, *shape))
    counted = streams.offsets is None and streams.rows is None
    for start, stop in paced_ranges(streams.count, _native.thread_count(), _LARGEST_CALL):
        rows, items = (None, None) if counted else streams.between(start, stop)
        failed = start + _native.run_compiled(
            entry.address,
            stop - start,
            streams.key,
            streams.first_row + start,
            _address(rows),
            _address(items),
            _address(None if offsets is None else offsets[start:]),
            [_describe(table[start:] if offsets is None else table) for table in tables],
            _address(outputs[start:]),
            shape,
        )
        if failed < stop:
            other = replay(failed)
            if other == shape:
                raise ValueError(UNEVEN_PARTS)
            raise changed_shape(shape, other, streams.row(failed))
    return outputs


def _address(array: NDArray[Any] | None) -> int:
    return 0 if array is None else array.ctypes.data


def _as_table(values: NDArray[Any], each: Input) -> NDArray[Any]:
    if each.whole and values.size and max(-int(values.min()), int(values.max())) > _LARGEST_EXACT:
        raise ValueError(f"{each.name} has a whole number beyond 2**53, the limit for an input")
    table = np.require(values, np.int64 if each.whole else np.float64, "A")
    return table.reshape(len(values), math.prod(each.shape))


def _describe(table: NDArray[Any]) -> _native.InputTable:
    row_stride, column_stride = table.strides
    whole = table.dtype == np.int64
    return _native.InputTable(_address(table), table.shape[1], row_stride, column_stride, whole)


def _entry(function: Callable[..., Any], inputs: tuple[Input, ...], takes_rng: bool) -> Entry:
    parameters = inspect.signature(python_function(function)).parameters
    if isinstance(function, functools.partial) and not function.args:
        function = function.func
    function = python_function(function)
    if not isinstance(function, FunctionType):
        raise CompilationError(f"Numba compiles only functions, not {function!r}.\n{_ADVICE}")
    given = {each.name for each in inputs}
    defaults = {
        name: parameter.default
        for name, parameter in list(parameters.items())[takes_rng:]
        if name not in given
    }
    if missing := [name for name, value in defaults.items() if value is inspect.Parameter.empty]:
        raise ValueError(f"{function.__name__} needs a value for {', '.join(missing)}")
    # Numba compiles one function at a time anyway, and so no two threads repeat the work.
    with global_compiler_lock:
        return _compile(Snapshot(function, defaults), inputs, takes_rng)


@functools.cache
def _compile(snapshot: Snapshot, inputs: tuple[Input, ...], takes_rng: bool) -> Entry:
    """Keyed by value, so that an unpickled copy is not compiled again. Numba never frees code."""
    dispatcher, defaults = snapshot.freeze()
    names = list(inspect.signature(dispatcher.py_func).parameters)
    kinds = {each.name: each.numba_type for each in inputs}
    try:
        kinds |= {name: types.Omitted(value) for name, value in defaults.items()}
        signature = tuple(kinds.get(name, rng_type) for name in names)
        dispatcher.compile(signature)
    except Exception as error:
        reason = f"Numba cannot compile {dispatcher.__name__}: {essence(error)}"
        failure = CompilationError(f"{reason}\n{_ADVICE}")
        failure.details = str(error)
        raise failure from None
    return Entry(dispatcher.overloads[signature], dispatcher.py_func, defaults, inputs)


def essence(error: Exception) -> str:
    """The cause and the user's line, out of a report that may run to pages."""
    report = re.sub(r"\x1b\[[0-9;]*m", "", str(error))
    report = re.sub(r"\s*\n\s*>>>", "", report)
    lines = [line.strip() for line in report.splitlines()]
    cause = next((line for line in lines if line and not line.startswith(_PREAMBLES)), "")
    for path, number in re.findall(r'File "(.+?)", line (\d+)', report):
        if not any(folder in Path(path).resolve().parents for folder in _LIBRARY_FOLDERS):
            source = linecache.getline(path, int(number)).strip()
            return f'{cause:.300}\n  File "{path}", line {number}\n    {source}'
    return f"{cause:.300}"
