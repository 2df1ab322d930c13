"""The C function that runs a compiled function over a chunk. Its contract is compiled_entry.h.

It is written as LLVM code, because Numba's own loop could not keep the ``rng`` and vector inputs
on the stack, nor turn an exception into a status without a branch.
"""

import ctypes
import inspect
import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import callconv, cgutils, types
from numba.core.compiler import CompileResult
from numba.core.environment import lookup_environment
from numba.np.arrayobj import populate_array
from numpy.ctypeslib import ndpointer
from numpy.typing import NDArray

from abi_fast.model.compiled.results import result_axes, walk
from abi_fast.model.compiled.stream import new_rng, rng_type
from abi_fast.model.compiled.values import DOUBLE, WORD

_WORDS, _DOUBLES = WORD.as_pointer(), DOUBLE.as_pointer()
_ARGUMENTS = {
    "count": WORD,
    "key": WORD,
    "first_row": WORD,
    "rows": _WORDS,
    "items": _WORDS,
    "offsets": _WORDS,
    "inputs": _DOUBLES,
    "input_stride": WORD,
    "outputs": _DOUBLES,
    "output_stride": WORD,
    "shape": _WORDS,
    "status": _WORDS,
}
_LOOP_ARGUMENTS = _ARGUMENTS | {"found_shape": _WORDS}
_REPLAY = ctypes.PYFUNCTYPE(
    ctypes.c_int64,
    *(ctypes.c_uint64 if kind == WORD else ndpointer() for kind in _LOOP_ARGUMENTS.values()),
)
_CHANGED_SHAPE, _OTHER_ERROR = 1, 2
_VECTORS_AT_ONCE = 2
_LARGEST_ON_STACK = 256


class Input(NamedTuple):
    """One argument's layout. A ``ragged`` one has a further, leading axis of varying length.

    For ``text``, the last axis of ``shape`` holds the code points of a string.
    """

    name: str
    shape: tuple[int, ...] = ()
    whole: bool = False
    ragged: bool = False
    text: bool = False

    @property
    def numba_type(self) -> Any:
        element = types.int64 if self.whole else types.float64
        element = types.UnicodeCharSeq(self.shape[-1]) if self.text else element
        axes = len(self.shape) + self.ragged - self.text
        return types.Array(element, axes, "C") if axes else element


class Entry:
    """A compiled function as machine code, at ``address``, reading ``inputs`` as its columns."""

    def __init__(
        self,
        compiled: CompileResult,
        function: Callable[..., Any],
        defaults: dict[str, Any],
        inputs: tuple[Input, ...],
    ) -> None:
        self.function, self.defaults, self.inputs = function, defaults, inputs
        names = list(inspect.signature(function).parameters)
        self._compiled = compiled  # It owns constants that the code refers to.
        self._axes = result_axes(compiled.signature.return_type)
        context = compiled.target_context
        self.library = context.codegen().create_library("abi_entry")
        self.library.add_linking_library(compiled.library)
        module = self.library.create_ir_module("abi_entry")
        with context.push_code_library(self.library):
            loop = _Loop(module, compiled, names, inputs).write()
            entry, replay = _write_entry(loop, len(self._axes)), _write_replay(context, loop)
        self.library.add_ir_module(module)
        self.address: int = self.library.get_pointer_to_function(entry)
        self._replay = _REPLAY(self.library.get_pointer_to_function(replay))
        # Numba's print finds Python objects through these.
        for variable in self.library._final_module.global_variables:
            if (environment := lookup_environment(variable.name)) is not None:
                context.codegen().set_env(variable.name, environment)

    @property
    def fixed_shape(self) -> tuple[int, ...] | None:
        """The shape of every result, if its type alone tells it."""
        known = tuple(length for length in self._axes if length is not None)
        return known if known == self._axes else None

    def output_shape(
        self, values: list[NDArray[Any]], key: int = 0, row: int = 0, item: int = 0
    ) -> tuple[int, ...]:
        """Run one row, given a value for each input: its result's shape, or its exception."""
        length = len(values[0]) if any(each.ragged for each in self.inputs) else 1
        tables = [
            np.reshape(value, (length, math.prod(each.shape))).T
            for value, each in zip(values, self.inputs, strict=True)
        ]
        found = np.zeros(len(self._axes), dtype=np.int64)
        arguments = {
            "count": 1,
            "key": key,
            "first_row": row,
            "rows": np.zeros(1, dtype=np.int64),
            "items": np.array([item], dtype=np.int64),
            "offsets": np.array([0, length], dtype=np.int64),
            "inputs": np.ascontiguousarray(np.vstack([np.empty((0, length)), *tables])),
            "input_stride": length,
            "outputs": np.empty(self.fixed_shape or ()),
            "output_stride": 1,
            "shape": found - 1,  # No array matches this, and so none is stored.
            "status": np.zeros(1, dtype=np.int64),
            "found_shape": found,
        }
        self._replay(*(arguments[name] for name in _LOOP_ARGUMENTS))
        return self.fixed_shape or tuple(found.tolist())


def _start(module: Any, name: str, kinds: Iterable[Any]) -> tuple[Any, Any]:
    function = ir.Function(module, ir.FunctionType(WORD, kinds), name)
    return function, ir.IRBuilder(function.append_basic_block())


def _write_entry(loop: Any, axes: int) -> str:
    function, builder = _start(loop.module, f"entry.{loop.name}", _ARGUMENTS.values())
    unread = cgutils.alloca_once(builder, WORD, size=axes + 1)
    builder.ret(builder.call(loop, [*function.args, unread]))
    return function.name


def _write_replay(context: Any, loop: Any) -> str:
    """The loop for a caller that has the GIL, which raises the exception of its one row."""
    function, builder = _start(loop.module, f"replay.{loop.name}", _LOOP_ARGUMENTS.values())
    python = context.get_python_api(builder)
    thread = python.save_thread()
    status = builder.call(loop, function.args)
    python.restore_thread(thread)
    with builder.if_then(builder.icmp_unsigned(">", status, WORD(_OTHER_ERROR))):
        exception = builder.inttoptr(status, callconv.excinfo_ptr_t)
        outcome = context.call_conv._get_return_status(builder, callconv.RETCODE_USEREXC, exception)
        context.call_conv.raise_error(builder, python, outcome)
    builder.ret(status)
    return function.name


def _interleaved(module: Any) -> Any:
    """A hint to work on several vectors at once, as Philox is one long chain of dependence."""
    hint = module.add_metadata(["llvm.loop.interleave.count", cgutils.int32_t(_VECTORS_AT_ONCE)])
    loop = module.add_metadata([hint])
    loop.operands = (loop, hint)
    return loop


class _Loop:
    """Writes the loop over rows. The status of a row that raised is its exception's address."""

    def __init__(
        self, module: Any, compiled: CompileResult, names: list[str], inputs: tuple[Input, ...]
    ) -> None:
        self.compiled, self.context = compiled, compiled.target_context
        self.names, self.inputs = names, inputs
        self.result_type = compiled.signature.return_type
        name = f"loop.{compiled.fndesc.mangled_name}"
        self.function, self.builder = _start(module, name, _LOOP_ARGUMENTS.values())
        self.function.attributes.add("noinline")
        self.given = dict(zip(_LOOP_ARGUMENTS, self.function.args, strict=True))
        for argument in self.function.args:
            if argument.type != WORD:
                argument.add_attribute("noalias")
        self.on_heap: list[Any] = []
        self.buffers = {
            each.name: self._buffer(each) for each in inputs if each.shape or each.ragged
        }

    def write(self) -> Any:
        builder = self.builder
        # Numba loses a function's arrays when it raises, so stop at the first such loss.
        allocates = re.search("NRT_MemInfo_(alloc|new)", self.compiled.library.get_llvm_str())
        failed = cgutils.alloca_once_value(builder, WORD(0))
        with cgutils.for_range(builder, self.given["count"]) as loop:
            status = self._run_row(loop.index)
            builder.store(status, self._at("status", loop.index))
            builder.store(builder.or_(builder.load(failed), status), failed)
            if allocates:
                with builder.if_then(cgutils.is_not_null(builder, status)):
                    loop.do_break()
            last_block = builder.block
        last_block.terminator.set_metadata("llvm.loop", _interleaved(builder.module))
        for buffer in self.on_heap:
            self.context.nrt.free(builder, buffer)
        builder.ret(builder.load(failed))
        return self.function

    def _run_row(self, row: Any) -> Any:
        context, builder = self.context, self.builder
        callee = context.declare_function(builder.module, self.compiled.fndesc)
        outcome, result = context.call_conv.call_function(
            builder, callee, self.result_type, self.compiled.signature.args, self._arguments(row)
        )
        exception = builder.ptrtoint(outcome.excinfoptr, WORD)
        error = builder.select(outcome.is_user_exc, exception, WORD(_OTHER_ERROR))
        status = cgutils.alloca_once_value(builder, builder.select(outcome.is_ok, WORD(0), error))
        if context.data_model_manager[self.result_type].contains_nrt_meminfo():
            with builder.if_then(outcome.is_ok, likely=True):
                self._check_shape(result, status)
                with builder.if_then(cgutils.is_null(builder, builder.load(status))):
                    self._store(result, row)
                context.nrt.decref(builder, self.result_type, result)
        else:
            self._store(result, row)
        return builder.load(status)

    def _at(self, name: str, index: Any) -> Any:
        return self.builder.gep(self.given[name], [index], inbounds=True)

    def _read(self, name: str, index: Any) -> Any:
        return self.builder.load(self._at(name, index))

    def _buffer(self, each: Input) -> Any:
        """Room for one row's array, which the function may then change as it likes."""
        builder, columns = self.builder, math.prod(each.shape)
        element = cgutils.int32_t if each.text else WORD if each.whole else DOUBLE
        if columns <= _LARGEST_ON_STACK and not each.ragged:
            return cgutils.alloca_once(builder, element, size=columns)
        length = self.given["input_stride"] if each.ragged else WORD(1)
        size = builder.add(builder.mul(length, WORD(8 * columns)), WORD(8))
        self.on_heap.append(self.context.nrt.allocate_unchecked(builder, size))
        return builder.bitcast(self.on_heap[-1], element.as_pointer())

    def _number(self, each: Input, column: Any, row: Any) -> Any:
        builder = self.builder
        value = self._read(
            "inputs", builder.add(builder.mul(column, self.given["input_stride"]), row)
        )
        return builder.fptosi(value, WORD) if each.whole else value

    def _array(self, each: Input, first_column: int, row: Any) -> Any:
        builder, buffer, columns = self.builder, self.buffers[each.name], math.prod(each.shape)
        shape, length = [WORD(axis) for axis in each.shape], WORD(1)
        if each.ragged:
            row, stop = self._read("offsets", row), self._read("offsets", builder.add(row, WORD(1)))
            length = builder.sub(stop, row)
            shape.insert(0, length)
        with cgutils.loop_nest(builder, [length, WORD(columns)], WORD) as (trial, column):
            value = self._number(
                each, builder.add(column, WORD(first_column)), builder.add(row, trial)
            )
            position = builder.add(builder.mul(trial, WORD(columns)), column)
            value = builder.trunc(value, cgutils.int32_t) if each.text else value
            builder.store(value, builder.gep(buffer, [position], inbounds=True))
        size = 4 if each.text else 8
        strides = [WORD(size * math.prod(each.shape[axis:])) for axis in range(len(each.shape) + 1)]
        if each.text:
            # A whole string is one element.
            shape, strides = shape[:-1], strides[:-1]
            string = ir.ArrayType(cgutils.int32_t, each.shape[-1])
            buffer = builder.bitcast(buffer, string.as_pointer())
            if not shape:
                return builder.load(buffer)
        array = self.context.make_array(each.numba_type)(self.context, builder)
        populate_array(array, buffer, shape, strides[-len(shape) :], strides[-1], meminfo=None)
        return array._getvalue()

    def _arguments(self, row: Any) -> list[Any]:
        builder, values, column = self.builder, {}, 0
        for each in self.inputs:
            if each.name in self.buffers:
                values[each.name] = self._array(each, column, row)
            else:
                values[each.name] = self._number(each, WORD(column), row)
            column += math.prod(each.shape)
        if self.compiled.signature.args[0] == rng_type:
            stream = builder.add(self.given["first_row"], self._read("rows", row))
            rng = new_rng(builder, self.given["key"], stream, self._read("items", row))
            values[self.names[0]] = rng
        # An argument left to its default is a constant within the function.
        return [values.get(name, self.context.get_dummy_value()) for name in self.names]

    def _check_shape(self, result: Any, status: Any) -> None:
        builder = self.builder

        def compare(axis: int, length: Any) -> None:
            builder.store(length, self._at("found_shape", WORD(axis)))
            with builder.if_then(
                builder.icmp_signed("!=", length, self._read("shape", WORD(axis)))
            ):
                builder.store(WORD(_CHANGED_SHAPE), status)

        walk(self.context, builder, self.result_type, result, compare)

    def _store(self, result: Any, row: Any) -> None:
        builder = self.builder
        position = cgutils.alloca_once_value(builder, row)

        def append(number: Any) -> None:
            builder.store(number, self._at("outputs", builder.load(position)))
            builder.store(
                builder.add(builder.load(position), self.given["output_stride"]), position
            )

        walk(self.context, builder, self.result_type, result, on_number=append)
