"""Makes each scalar sampler a method of ``rng``, with ``size=`` and NumPy's broadcasting."""

import inspect
from typing import Any

import numpy as np
from numba.core import cgutils, errors, types
from numba.core.cpu import CPUContext
from numba.core.typing import templates
from numba.extending import lower_builtin
from numba.np import arrayobj

from abi_fast.model.compiled import continuous, discrete
from abi_fast.model.compiled.stream import RngType, rng_type

_NUMBERS = (types.Integer, types.Float, types.Boolean)
_SEQUENCES = (types.Array, types.BaseTuple, types.List)


def _as_array(values: Any) -> Any:
    return np.asarray(values)


class _Method:
    """The typing and the code of one method."""

    def __init__(self, sampler: Any) -> None:
        self.sampler, self.name = sampler, sampler.__name__
        _, *parameters = inspect.signature(sampler.py_func).parameters.values()
        self.is_real = [parameter.annotation is float for parameter in parameters]
        self.result = (
            types.int64 if sampler.py_func.__annotations__["return"] is int else types.float64
        )
        positional = inspect.Parameter.POSITIONAL_OR_KEYWORD
        self.size_position = sum(parameter.kind is positional for parameter in parameters)
        parameters.insert(self.size_position, inspect.Parameter("size", positional, default=None))
        self.signature = inspect.Signature(
            [inspect.Parameter(each.name, positional, default=each.default) for each in parameters]
        )

    def resolve(self, context: Any, arguments: Any, keywords: Any) -> Any:
        try:
            bound = self.signature.bind(*arguments, **keywords)
        except TypeError as error:
            raise errors.TypingError(f"rng.{self.name}{self.signature}: {error}") from None
        given = [
            types.unliteral(bound.arguments[name])
            if name in bound.arguments
            else context.resolve_value_type(parameter.default)
            for name, parameter in self.signature.parameters.items()
        ]
        size = given.pop(self.size_position)
        lengths = (
            [] if size == types.none else size if isinstance(size, types.BaseTuple) else [size]
        )
        if not all(isinstance(length, types.Integer) for length in lengths):
            raise errors.TypingError(f"rng.{self.name}: size must be an int or a tuple of ints")
        arrays = [_array_type(context, each) for each in given if isinstance(each, _SEQUENCES)]
        dimensions = max((array.ndim for array in arrays), default=0)
        if size != types.none and dimensions > len(lengths):
            raise errors.TypingError(f"rng.{self.name}: an argument has more axes than size")
        scalars = self._scalar_types(context, given)
        taken = [
            each if isinstance(each, _SEQUENCES) else scalar
            for each, scalar in zip(given, scalars, strict=True)
        ]
        taken.insert(self.size_position, size)
        dimensions = max(dimensions, len(lengths))
        result = types.Array(self.result, dimensions, "C") if dimensions else self.result
        return templates.signature(result, *taken, recvr=rng_type).replace(pysig=self.signature)

    def _scalar_types(self, context: Any, given: list[Any]) -> list[Any]:
        """What the sampler is compiled for: few combinations, to keep compiling short."""
        scalars = []
        for each, is_real in zip(given, self.is_real, strict=True):
            element = _array_type(context, each).dtype if isinstance(each, _SEQUENCES) else each
            element = element.type if isinstance(element, types.Optional) else element
            if element == types.none and not is_real:
                scalars.append(types.none)
            elif isinstance(element, _NUMBERS):
                is_float = is_real or isinstance(element, types.Float)
                scalars.append(types.float64 if is_float else types.int64)
            else:
                raise errors.TypingError(f"rng.{self.name} takes real numbers, not {each}")
        return scalars

    def _compiled(self, context: Any, kinds: tuple[Any, ...]) -> Any:
        if isinstance(context, CPUContext):
            self.sampler.compile(kinds)
            return self.sampler.overloads[kinds]
        # The CUDA target makes a device function of any dispatcher that it is shown.
        twin = context.typing_context.resolve_value_type(self.sampler).dispatcher
        return twin.compile_device(kinds)

    def lower(self, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rng, *values = arguments
        given = list(signature.args[1:])
        size_type, size = given.pop(self.size_position), values.pop(self.size_position)
        scalars = self._scalar_types(context.typing_context, given)
        compiled = self._compiled(context, (rng_type, *scalars))
        context.add_linking_libs([compiled.library])

        arrays = {
            position: _Operand(context, builder, each, values[position])
            for position, each in enumerate(given)
            if isinstance(each, _SEQUENCES)
        }

        def draw(indices: list[Any]) -> Any:
            for position, operand in arrays.items():
                values[position] = operand.element(indices, scalars[position])
            return context.call_internal(
                builder, compiled.fndesc, compiled.signature, [rng, *values]
            )

        if isinstance(signature.return_type, types.Array):
            result_type = signature.return_type
            if size_type == types.none:
                shape = _broadcast_shape(builder, list(arrays.values()), result_type.ndim)
            else:
                shape = _read_size(context, builder, size_type, size)
            for operand in arrays.values():
                operand.check_fits(shape, f"{self.name}: the shapes cannot be broadcast together")
            array = arrayobj._empty_nd_impl(context, builder, result_type, shape)
            with cgutils.loop_nest(builder, shape, cgutils.intp_t) as indices:
                pointer = cgutils.get_item_pointer(context, builder, result_type, array, indices)
                builder.store(draw(indices), pointer)
            result = array._getvalue()
        else:
            result = draw([])
        for operand in arrays.values():
            context.nrt.decref(builder, operand.type, operand.value)
        return result


class _Operand:
    """An argument that is an array, a list or a tuple, held as an array."""

    def __init__(self, context: Any, builder: Any, given: Any, value: Any) -> None:
        self.context, self.builder = context, builder
        self.type = _array_type(context.typing_context, given)
        if isinstance(given, types.Array):
            context.nrt.incref(builder, given, value)
            self.value = value
        else:
            self.value = context.compile_internal(builder, _as_array, self.type(given), [value])
        self.array = context.make_array(self.type)(context, builder, self.value)
        self.shape = cgutils.unpack_tuple(builder, self.array.shape)

    def check_fits(self, shape: list[Any], message: str) -> None:
        builder = self.builder
        for own, wanted in zip(self.shape[::-1], shape[::-1], strict=False):
            differs = builder.icmp_signed("!=", own, wanted)
            with builder.if_then(builder.and_(differs, builder.not_(_is_one(builder, own)))):
                self.context.call_conv.return_user_exc(builder, ValueError, (message,))

    def element(self, indices: list[Any], scalar: Any) -> Any:
        context, builder = self.context, self.builder
        own = [
            builder.select(_is_one(builder, length), index.type(0), index)
            for length, index in zip(
                self.shape, indices[len(indices) - self.type.ndim :], strict=True
            )
        ]
        pointer = cgutils.get_item_pointer(context, builder, self.type, self.array, own)
        item = arrayobj.load_item(context, builder, self.type, pointer)
        return context.cast(builder, item, self.type.dtype, scalar)


def _array_type(context: Any, sequence: Any) -> Any:
    if isinstance(sequence, types.Array):
        return sequence
    as_array = context.resolve_value_type(np.asarray)
    return context.resolve_function_type(as_array, (sequence,), {}).return_type


def _is_one(builder: Any, length: Any) -> Any:
    return builder.icmp_signed("==", length, length.type(1))


def _read_size(context: Any, builder: Any, kind: Any, size: Any) -> list[Any]:
    if isinstance(kind, types.BaseTuple):
        parts = zip(kind, cgutils.unpack_tuple(builder, size), strict=True)
        return [length for part in parts for length in _read_size(context, builder, *part)]
    length = context.cast(builder, size, kind, types.intp)
    with builder.if_then(cgutils.is_neg_int(builder, length)):
        context.call_conv.return_user_exc(builder, ValueError, ("size is negative",))
    return [length]


def _broadcast_shape(builder: Any, operands: list[_Operand], dimensions: int) -> list[Any]:
    shape = [cgutils.intp_t(1)] * dimensions
    for operand in operands:
        for axis, length in enumerate(operand.shape, dimensions - operand.type.ndim):
            shape[axis] = builder.select(_is_one(builder, length), shape[axis], length)
    return shape


def _register(method: _Method) -> Any:
    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = f"rng.{method.name}"

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return method.resolve(self.context, arguments, keywords)

    lower_builtin(Template.key, RngType, types.VarArg(types.Any))(method.lower)
    return types.BoundFunction(Template, rng_type)


_METHODS = {
    sampler.__name__: _register(_Method(sampler))
    for sampler in (*continuous.SAMPLERS, *discrete.SAMPLERS)
}


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = RngType

    def generic_resolve(self, rng: RngType, name: str) -> Any:
        return _METHODS.get(name)
