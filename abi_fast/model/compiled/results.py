"""Code that measures a compiled function's result, and copies it into columns of float64."""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.cpython.listobj import ListInstance
from numba.np.arrayobj import load_item

from abi_fast.model.simulators import NOT_NUMBERS, UNEVEN_PARTS

_NUMBERS = (types.Integer, types.Float, types.Boolean)


def result_axes(kind: Any) -> tuple[int | None, ...]:
    """The shape of a result of this Numba type, with None for a length that only a run tells."""
    if isinstance(kind, _NUMBERS):
        return ()
    if isinstance(kind, types.Array):
        return (None,) * kind.ndim + result_axes(kind.dtype)
    if isinstance(kind, types.List):
        return (None, *result_axes(kind.dtype))
    if isinstance(kind, types.BaseTuple) and len(kind):
        parts = {result_axes(part) for part in kind}
        if len(parts) > 1 and (
            len({len(part) for part in parts}) > 1 or not any(None in part for part in parts)
        ):
            raise ValueError(UNEVEN_PARTS)
        return (len(kind), *(parts.pop() if len(parts) == 1 else (None,) * len(parts.pop())))
    if isinstance(kind, types.Optional):
        raise ValueError(f"{NOT_NUMBERS}, but some path through it returns None")
    raise ValueError(f"{NOT_NUMBERS}, not {kind}")


def walk(
    context: Any,
    builder: Any,
    kind: Any,
    value: Any,
    on_length: Callable[[int, Any], None] = lambda axis, length: None,
    on_number: Callable[[Any], None] | None = None,
    axis: int = 0,
) -> None:
    """Emit a visit, in C order, of every length in a result, and of every number as a float."""

    def visit(part_kind: Any, part: Any) -> None:
        walk(context, builder, part_kind, part, on_length, on_number, axis + 1)

    if isinstance(kind, types.BaseTuple):
        on_length(axis, cgutils.intp_t(len(kind)))
        for part_kind, part in zip(kind, cgutils.unpack_tuple(builder, value), strict=True):
            visit(part_kind, part)
    elif isinstance(kind, types.List):
        items = ListInstance(context, builder, kind, value)
        on_length(axis, items.size)
        with cgutils.for_range(builder, items.size) as loop:
            visit(kind.dtype, items.getitem(loop.index))
    elif isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        shape = cgutils.unpack_tuple(builder, array.shape)
        for index, length in enumerate(shape, axis):
            on_length(index, length)
        if on_number is not None:
            with cgutils.loop_nest(builder, shape, cgutils.intp_t) as indices:
                pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
                visit(kind.dtype, load_item(context, builder, kind, pointer))
    elif on_number is not None:
        on_number(context.cast(builder, value, kind, types.float64))
