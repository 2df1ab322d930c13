"""A flow inside the user's own Numba code, through the kernels that ``Flow`` calls."""

import math
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import lower_constant
from numba.extending import (
    NativeValue,
    make_attribute_wrapper,
    models,
    overload_method,
    register_jitable,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from abi_fast.backends import cpu_backend
from abi_fast.backends.jit import arguments_of, handle_of, run_kernel
from abi_fast.model.tables import as_array, as_numbers
from abi_fast.neural.architecture import Architecture
from abi_fast.neural.flow_set import FlowSet

_LogDensity = arguments_of("flow_log_density")
_Sample = arguments_of("flow_sample")

_ARRAYS = {
    "_plan": types.int32[::1],
    "_weights": types.float32[::1],
    "_density_kernel": types.int64[::1],
    "_sample_kernel": types.int64[::1],
}

_in_machine_code: list["CompiledFlow"] = []
"""Flows that were compiled in as constants. Numba never frees its code, so they must stay."""


class _FlowType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="CompiledFlow")


class CompiledFlow:
    """What ``Flow.compiled`` returns: an argument or a global of ``@numba.njit`` functions.

    It never changes. Its calls run on the caller's thread, and need no interpreter lock.

    >>> import abi_fast as abi
    >>> @numba.njit
    ... def entropy(flow):
    ...     return -flow.log_prob(flow.sample(None, 10_000, 1)).mean()
    >>> round(entropy(abi.Flow(1).compiled()), 1)
    1.4
    """

    _numba_type_ = _FlowType()

    def __init__(self, architecture: Architecture, weights: NDArray[np.float32]) -> None:
        flows = FlowSet([(architecture, weights)], cpu_backend())
        self._architecture, self._weights = architecture, flows.weights[0]
        self._plan = np.array(architecture.plan(), np.int32)
        self._density_kernel = handle_of("flow_log_density", flows.scratch)
        self._sample_kernel = handle_of("flow_sample", flows.scratch)

    def log_prob(self, x: NDArray[Any], context: NDArray[Any] | None = None) -> Any:
        """A number for one row of ``x``, or an array for a table, as in ``Flow.log_prob``."""
        return _log_prob_from_python(self, _narrowed(x), _narrowed(context))

    def sample(self, context: NDArray[Any] | None, draws: int, seed: int) -> NDArray[np.float32]:
        """``(n, draws, features)`` for n contexts; ``(draws, features)`` for one row, or ``None``.

        A seed always gives the same draws, which are not those of ``Flow.sample``.
        """
        return _sample_from_python(self, _narrowed(context), draws, seed)

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledFlow, (self._architecture, self._weights)


def _narrowed(values: Any) -> NDArray[np.float32] | None:
    """Numba takes no lists, and would compile anew for each type of array."""
    with np.errstate(over="ignore"):
        return None if values is None else as_numbers(as_array(values)).astype("f", "C", copy=False)


@register_model(_FlowType)
class _FlowModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: _FlowType) -> None:
        # Numba takes no member whose name starts with an underscore.
        super().__init__(manager, numba_type, [(name[1:], kind) for name, kind in _ARRAYS.items()])


for _name in _ARRAYS:
    make_attribute_wrapper(_FlowType, _name[1:], _name)


@unbox(_FlowType)
def _as_argument(numba_type: _FlowType, flow: Any, call: Any) -> Any:
    arrays = []
    for name, kind in _ARRAYS.items():
        attribute = call.pyapi.object_getattr_string(flow, name)
        arrays.append(call.unbox(kind, attribute).value)
        call.pyapi.decref(attribute)
    return NativeValue(cgutils.pack_struct(call.builder, arrays), call.pyapi.c_api_error())


@lower_constant(_FlowType)
def _as_constant(context: Any, builder: Any, numba_type: _FlowType, flow: CompiledFlow) -> Any:
    _in_machine_code.append(flow)
    arrays = []
    for name, kind in _ARRAYS.items():
        values, array = getattr(flow, name), context.make_array(kind)(context, builder)
        # Numba does not cache a function that holds such an address, which another process lacks.
        address = context.add_dynamic_addr(builder, values.ctypes.data, info=name)
        data = builder.bitcast(address, array.data.type)
        size, step = (context.get_constant(types.intp, n) for n in (values.size, values.itemsize))
        populate_array(array, data, [size], [step], step, None)
        arrays.append(array._getvalue())
    return cgutils.pack_struct(builder, arrays)


@register_jitable
def _table(values: Any, columns: int) -> Any:
    if values is None:
        if columns:
            raise ValueError("this flow needs a context")
        return np.empty((1, 0), np.float32)
    if values.shape[-1] != columns:
        raise ValueError("x or context has the wrong number of columns for this flow")
    table = np.ascontiguousarray(np.asarray(np.atleast_2d(values), np.float32))
    for value in table.flat:
        if not math.isfinite(value):
            raise ValueError("x and context must be finite as float32")
    return table


@register_jitable
def _run(kernel: Any, arguments: Any, result: Any) -> Any:
    if not run_kernel(kernel, arguments):
        raise MemoryError
    for value in result.flat:
        if math.isnan(value):
            raise ValueError("a row is so far from the training data that it overflows")
    return result


@register_jitable
def _log_densities(flow: Any, features: Any, contexts: Any) -> Any:
    if len(contexts) != 1 and len(contexts) != len(features):
        raise ValueError("context must have one row, or as many as x")
    result = np.empty(len(features), np.float32)
    arguments = _LogDensity(
        plans=flow._plan,
        plan_stride=0,
        weights=flow._weights,
        weight_stride=0,
        features=features,
        feature_rows=len(features),
        contexts=contexts,
        repeats=len(features) if len(contexts) == 1 else 1,
        cells=len(features),
        log_densities=result,
        noise=0,
    )
    return _run(flow._density_kernel, arguments, result)


@register_jitable
def _draws(flow: Any, contexts: Any, draws: int, seed: int) -> Any:
    if not 1 <= draws <= 2**32:
        raise ValueError("draws must be from 1 to 2**32")
    result = np.empty((len(contexts), draws, np.int64(flow._plan[0])), np.float32)
    starts = np.empty(2, np.int64)
    starts[0], starts[1] = 0, len(contexts) * draws
    arguments = _Sample(
        plans=flow._plan,
        plan_stride=0,
        weights=flow._weights,
        weight_stride=0,
        contexts=contexts,
        repeats=draws,
        order=0,
        starts=starts,
        key=seed,
        first_row=0,
        first_item=0,
        noise=0,
        draws=result,
    )
    return _run(flow._sample_kernel, arguments, result)


def _place_in_result(name: str, kind: Any) -> Any:
    """The index that drops a result's first axis where the argument had none."""
    if kind is None or isinstance(kind, types.NoneType | types.Omitted):
        return 0
    is_table = isinstance(kind, types.Array) and kind.ndim in (1, 2)
    if not (is_table and isinstance(kind.dtype, types.Float | types.Integer | types.Boolean)):
        raise numba.TypingError(f"{name} must be a real array of one or two axes, not {kind}")
    return 0 if kind.ndim == 1 else ()


@overload_method(_FlowType, "log_prob")
def _log_prob(flow, x, context=None):  # type: ignore[no-untyped-def]
    place, _ = _place_in_result("x", x), _place_in_result("context", context)

    def log_prob(flow, x, context=None):  # type: ignore[no-untyped-def]
        features, contexts = _table(x, flow._plan[0]), _table(context, flow._plan[1])
        return _log_densities(flow, features, contexts)[place]

    return log_prob


@overload_method(_FlowType, "sample")
def _sample(flow, context, draws, seed):  # type: ignore[no-untyped-def]
    place = _place_in_result("context", context)
    if not (isinstance(draws, types.Integer) and isinstance(seed, types.Integer)):
        raise numba.TypingError(f"draws and seed must be integers, not {draws} and {seed}")

    def sample(flow, context, draws, seed):  # type: ignore[no-untyped-def]
        return _draws(flow, _table(context, flow._plan[1]), np.int64(draws), seed)[place]

    return sample


@numba.njit(nogil=True)
def _log_prob_from_python(flow: Any, x: Any, context: Any) -> Any:
    return flow.log_prob(x, context)


@numba.njit(nogil=True)
def _sample_from_python(flow: Any, context: Any, draws: int, seed: int) -> Any:
    return flow.sample(context, draws, seed)
