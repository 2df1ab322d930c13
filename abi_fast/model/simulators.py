"""The three kinds of simulator (plain, batched and compiled) behind one interface."""

import functools
import inspect
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Backend
from abi_fast.checks import whole_number
from abi_fast.seeds import generator

if TYPE_CHECKING:
    from abi_fast.model.compiled.entry import Entry

Inputs = Mapping[str, NDArray[Any]]
Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

DEFAULT_BATCH_SIZE = 4096
NOT_NUMBERS = "the function must return real numbers (one, or a tuple, list or array of them)"
UNEVEN_PARTS = "the function returned parts of different shapes; join them with np.hstack"


class SimulationError(RuntimeError):
    """A simulator raised. ``row`` and ``inputs`` say where; ``__cause__`` is its exception.

    For a batched simulator they are the first row of the batch and the whole batch's inputs.
    """

    def __init__(self, row: int, inputs: Mapping[str, Any], reason: str) -> None:
        super().__init__(row, inputs, reason)
        self.row, self.inputs, self.reason = row, dict(inputs), reason

    def __str__(self) -> str:
        with np.printoptions(threshold=6, edgeitems=2):
            values = ", ".join(f"{name}={value}" for name, value in self.inputs.items())
        return f"the simulator failed at row {self.row} ({values}): {self.reason}"


class CompilationError(ValueError):
    """Numba cannot compile a user's function. ``details`` has its whole report."""

    details = ""


class Simulator(ABC):
    """A function ``f(rng, <inputs by name>)``, and the means to run it over many rows.

    Calling it calls the function itself, with a NumPy generator.
    """

    batch_size = 1
    """Rows per unit of seeding. Work split at multiples of this gives the same result."""

    def __init__(self, function: Callable[..., Any]) -> None:
        arguments = _named_arguments(function)
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.argument_names = tuple(argument.name for argument in arguments)
        self.required_names = tuple(
            argument.name for argument in arguments if argument.default is argument.empty
        )

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle finds a function by its name, which a decorator has given to this object.
        name = getattr(self.function, "__qualname__", "")
        if _lookup(self.function.__module__, name) is self:
            self.function.__qualname__ = f"{name}.function"
        return type(self), (self.function,), {"batch_size": self.batch_size}

    def description(self) -> Any:
        """As JSON, what decides its results apart from a user's code."""
        return type(self).__name__

    def on(self, backend: Backend) -> "Simulator":
        """A copy that runs on ``backend``, or itself if it cannot. Both give NumPy arrays."""
        return self

    def run(
        self,
        inputs: Inputs,
        key: int,
        first_row: int,
        offsets: Integers | None = None,
        rows: Integers | None = None,
    ) -> Floats:
        """Simulate once for each row of ``inputs``, giving an array ``(n, *output shape)``.

        Row ``i`` uses the stream of row ``first_row + i``, or of ``rows[i]``. With ``offsets``
        the inputs are trials: data set ``j`` is ``offsets[j]:offsets[j + 1]``, its stream is that
        of row ``first_row + j`` (or ``rows[j]``), and each trial is an item of it. Inputs that
        the function does not name are left out.
        """
        count = _row_count(inputs, offsets, rows)
        if missing := [name for name in self.required_names if name not in inputs]:
            raise ValueError(f"the simulator needs a value for {', '.join(missing)}")
        if count == 0:
            return np.empty(0)
        used = {name: inputs[name] for name in self.argument_names if name in inputs}
        return self._run(used, Streams(key, first_row, count, offsets, rows))

    @abstractmethod
    def _run(self, inputs: Inputs, streams: "Streams") -> Floats: ...


class Streams:
    """Which random stream each of ``count`` calls of a simulator uses."""

    def __init__(
        self, key: int, first_row: int, count: int, offsets: Integers | None, rows: Integers | None
    ) -> None:
        self.key, self.first_row, self.count = key, first_row, count
        self.offsets = None if offsets is None else np.asarray(offsets, dtype=np.int64)
        self.rows = None if rows is None else np.ascontiguousarray(rows, dtype=np.int64)

    def between(self, start: int, stop: int) -> tuple[Integers, Integers]:
        """The stream's row and item for each call from ``start`` to ``stop``."""
        if self.offsets is None:
            return self._rows_of(start, stop), np.zeros(stop - start, dtype=np.int64)
        first, last = np.searchsorted(self.offsets, [start, stop - 1], side="right") - 1
        lengths = np.diff(self.offsets[first : last + 2].clip(start, stop))
        items = np.arange(start, stop) - np.repeat(self.offsets[first : last + 1], lengths)
        return np.repeat(self._rows_of(first, last + 1), lengths), items

    def _rows_of(self, start: int, stop: int) -> Integers:
        if self.rows is None:
            return np.arange(self.first_row + start, self.first_row + stop)
        return self.rows[start:stop]

    def row(self, index: int) -> int:
        """The stream's row for one call."""
        return int(self.between(index, index + 1)[0][0])

    def error(self, inputs: Inputs, index: int | slice, cause: BaseException) -> SimulationError:
        """The error to raise when a call, or a batch of them, has raised ``cause``."""
        row = self.row(index.start if isinstance(index, slice) else index)
        values = {name: column[index].copy() for name, column in inputs.items()}
        return SimulationError(row, values, f"{type(cause).__name__}: {cause}")


class PlainSimulator(Simulator):
    """An undecorated function, called once a row with a NumPy generator."""

    _CHUNK = 1024

    def _run(self, inputs: Inputs, streams: Streams) -> Floats:
        rng = generator(streams.key)
        bits = rng.bit_generator
        # Setting the state costs a tenth of making a generator, and less still from lists.
        counter = [0, 0, 0, 0]
        state = {**bits.state, "buffer": [0] * 4}
        state["state"] = {"counter": counter, "key": [streams.key, 0]}
        outputs, shape = np.empty(0), None
        for start in range(0, streams.count, self._CHUNK):
            stop = min(start + self._CHUNK, streams.count)
            rows, items = streams.between(start, stop)
            # Copies, so that a simulator that writes to a vector leaves the caller's alone.
            columns = [column[start:stop].copy() for column in inputs.values()]
            calls = zip(range(start, stop), rows.tolist(), items.tolist(), *columns, strict=True)
            for index, row, item, *values in calls:
                counter[1:3] = item, row
                bits.state = state
                try:
                    result = self.function(rng, **dict(zip(inputs, values, strict=False)))
                except Exception as cause:
                    raise streams.error(inputs, index, cause) from cause
                if shape != () or not isinstance(result, float | int):
                    result = _as_numbers(result)
                    if shape is None:
                        shape = result.shape
                        outputs = np.empty((streams.count, *shape))
                    if result.shape != shape:
                        raise changed_shape(shape, result.shape, row)
                outputs[index] = result
        return outputs


class BatchedSimulator(Simulator):
    """A function of arrays with a leading axis, called once a batch with a NumPy generator."""

    def __init__(self, function: Callable[..., Any], size: int = DEFAULT_BATCH_SIZE) -> None:
        super().__init__(function)
        self.batch_size = whole_number("size", size)

    def _run(self, inputs: Inputs, streams: Streams) -> Floats:
        outputs = None
        for batch, rng in self._batches(streams):
            try:
                values = {name: column[batch].copy() for name, column in inputs.items()}
                result = self.function(rng, **values)
            except Exception as cause:
                raise streams.error(inputs, batch, cause) from cause
            result = _as_batch(result, batch.stop - batch.start)
            if outputs is None:
                outputs = np.empty((streams.count, *result.shape[1:]))
            if result.shape[1:] != outputs.shape[1:]:
                raise changed_shape(outputs.shape[1:], result.shape[1:], streams.row(batch.start))
            outputs[batch] = result
        assert outputs is not None
        return outputs

    def _batches(self, streams: Streams) -> Iterator[tuple[slice, np.random.Generator]]:
        """The trials of ``batch_size`` data sets share a row, and each batch of them is an item."""
        size, offsets = self.batch_size, streams.offsets
        starts = range(0, streams.count, size) if offsets is None else offsets[:-1:size].tolist()
        for start, stop in zip(starts, [*starts[1:], streams.count], strict=True):
            for item, first in enumerate(range(start, stop, size)):
                rng = generator(streams.key, streams.row(start), item)
                yield slice(first, min(first + size, stop)), rng


class CompiledSimulator(Simulator):
    """A function of one row that Numba compiles, and that runs on the native thread pool."""

    _gpu: Backend | None = None

    def on(self, backend: Backend) -> Simulator:
        placed = CompiledSimulator(self.function)
        placed._gpu = None if backend.name == "cpu" else backend
        return placed

    def entry(self, inputs: Inputs) -> "Entry":
        """The C function for inputs like these, in this order. The function must name them all."""
        from abi_fast.model.compiled.functions import compile_simulator

        return compile_simulator(self.function, inputs)

    def _run(self, inputs: Inputs, streams: Streams) -> Floats:
        from abi_fast.model.compiled import functions

        entry = self.entry(inputs)
        if self._gpu is not None:
            from abi_fast.model.compiled import gpu

            if (results := gpu.simulate(entry, inputs, streams, self._gpu)) is not None:
                return results
        return functions.simulate(entry, inputs, streams)


@overload
def batched(function: Callable[..., Any], /, *, size: int = ...) -> Simulator: ...
@overload
def batched(*, size: int = ...) -> Callable[[Callable[..., Any]], Simulator]: ...
def batched(
    function: Callable[..., Any] | None = None, /, *, size: int = DEFAULT_BATCH_SIZE
) -> Simulator | Callable[[Callable[..., Any]], Simulator]:
    """Mark a simulator that takes arrays of up to ``size`` rows and a NumPy generator.

    It returns an array with the same leading axis, or a tuple of them, one for each column.

    >>> @batched(size=100)
    ... def noisy(rng, mean):
    ...     return rng.normal(mean, 1.0)
    >>> noisy.run({"mean": np.zeros(250)}, key=1, first_row=0).shape
    (250,)
    """
    if function is None:
        return functools.partial(BatchedSimulator, size=size)
    return BatchedSimulator(function, size)


def simulator(function: Callable[..., Any]) -> Simulator:
    """Mark a simulator of one row, to be compiled by Numba at its first run.

    Its ``rng`` has the methods of a NumPy generator, and it runs on every thread.

    >>> @simulator
    ... def coin(rng, p):
    ...     return rng.binomial(10, p)
    >>> coin.run({"p": np.array([0.0, 1.0])}, key=1, first_row=0)
    array([ 0., 10.])
    """
    return CompiledSimulator(function.function if isinstance(function, Simulator) else function)


def as_simulator(function: Callable[..., Any]) -> Simulator:
    """A decorated simulator as it is, and any other function as one that is called once a row."""
    return function if isinstance(function, Simulator) else PlainSimulator(function)


def changed_shape(first: tuple[int, ...], other: tuple[int, ...], row: int) -> ValueError:
    """The error for a simulator whose output has no one shape."""
    return ValueError(
        f"the function returned shape {other} at row {row}, after shape {first}. Every call must "
        "return one shape; for data of varying length, declare trials= or steps= in the Model"
    )


def _named_arguments(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """The arguments after the generator."""
    if not callable(function):
        raise ValueError(f"a simulator must be a function f(rng, ...), not {function!r}")
    signature = inspect.signature(function)
    arguments = list(signature.parameters.values())
    named = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    takes_generator = arguments and arguments[0].kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD
    if not takes_generator or any(argument.kind not in named for argument in arguments[1:]):
        raise ValueError(
            "a simulator takes a random generator and then each input by name, as in "
            f"f(rng, mean, sd); this one takes {signature}"
        )
    return arguments[1:]


def _lookup(module: str, name: str) -> object:
    try:
        return pkgutil.resolve_name(f"{module}:{name}")
    except (ValueError, AttributeError, ImportError):
        return None


def _row_count(inputs: Inputs, offsets: Integers | None, rows: Integers | None) -> int:
    counts = {len(column) for column in inputs.values()}
    if offsets is not None:
        counts.add(int(offsets[-1]))
        if rows is not None and len(rows) != len(offsets) - 1:
            raise ValueError(f"{len(rows)} rows were given for {len(offsets) - 1} data sets")
    elif rows is not None:
        counts.add(len(rows))
    if len(counts) != 1:
        raise ValueError(f"the inputs must agree on one number of rows, not {sorted(counts)}")
    return counts.pop()


def _as_numbers(result: object) -> NDArray[Any]:
    """One call's result as an array. NumPy alone would read ``None`` as NaN and parse text."""
    try:
        array = np.asarray(result)
    except ValueError:
        raise ValueError(UNEVEN_PARTS) from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{NOT_NUMBERS}, not {result!r:.80}")
    return array


def _as_batch(result: object, count: int) -> NDArray[Any]:
    array = _as_numbers(result)
    if isinstance(result, tuple) and array.ndim > 1:
        array = array.swapaxes(0, 1)
    if array.shape[:1] != (count,) or (isinstance(result, tuple) and array.ndim == 1):
        raise ValueError(
            f"a batched simulator given {count} rows must return an array with {count} rows, or "
            f"a tuple of such columns, not a {type(result).__name__} of shape {array.shape}"
        )
    return array
