"""The compiled ``rng``: its Numba type, Philox, and the draws that all others are made from.

An ``rng`` points to a state on the stack. Once a simulator is inlined the state dissolves into
registers, and in code without loops the tests for spare numbers are settled at compile time.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from abi_fast.model.compiled.elementary import ONE_BITS, log_of_normal, sine_and_cosine
from abi_fast.model.compiled.values import DOUBLE, WORD, Value, call_inlined

_LOW_HALF = 2**32 - 1
_FIELDS = {
    "key": WORD,
    "row": WORD,
    "item": WORD,
    "block": WORD,
    "has_spare_bits": WORD,
    "spare_bits": WORD,
    "has_spare_normal": WORD,
    "spare_normal": DOUBLE,
}
_STATE = ir.LiteralStructType(_FIELDS.values())

Rng = Any
"""In annotations, the compiled generator."""


class RngType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="rng")


rng_type = RngType()


@register_model(RngType)
class _RngModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: RngType) -> None:
        super().__init__(manager, numba_type, _STATE.as_pointer())


class _State:
    def __init__(self, pointer: Value) -> None:
        self.builder, self.pointer = pointer.builder, pointer.raw

    def _address(self, field: str) -> Any:
        return cgutils.gep_inbounds(self.builder, self.pointer, 0, list(_FIELDS).index(field))

    def __getitem__(self, field: str) -> Value:
        return Value(self.builder, self.builder.load(self._address(field)))

    def __setitem__(self, field: str, value: Value) -> None:
        self.builder.store(value.raw, self._address(field))

    def take(self, spare: str, make_pair: Callable[[], tuple[Value, Value]]) -> Value:
        """The spare number if there is one, and otherwise the first of a new pair."""
        has_spare = self[f"has_{spare}"]
        with self.builder.if_then(has_spare.compare("!=", 0).raw):
            self[f"has_{spare}"] = has_spare.like(0)
            self.builder.ret(self[spare].raw)
        first, self[spare] = make_pair()
        self[f"has_{spare}"] = has_spare.like(1)
        return first


def new_rng(builder: Any, key: Any, row: Any, item: Any) -> Any:
    """Emit an ``rng`` at the start of a stream."""
    pointer = cgutils.alloca_once_value(builder, ir.Constant(_STATE, None))
    state = _State(Value(builder, pointer))
    for field, raw in {"key": key, "row": row, "item": item}.items():
        state[field] = Value(builder, raw)
    return pointer


def _philox(state: _State) -> tuple[Value, Value]:
    """The next block of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), as 128 bits.

    Each 32-bit word sits in 64 bits with junk above it, which suits SIMD widening multiplies.
    """
    block, key, row = state["block"], state["key"], state["row"]
    state["block"] = block + 1
    # Past 2^32 blocks the count carries into bits that no row reaches, so no stream repeats.
    first, second, third, fourth = block, state["item"], row, (row >> 32) ^ (block >> 32 << 24)
    for round_ in range(10):
        left = (first & _LOW_HALF) * 0xD2511F53
        right = (third & _LOW_HALF) * 0xCD9E8D57
        first = (right >> 32) ^ (second ^ (key + round_ * 0x9E3779B9))
        third = (left >> 32) ^ (fourth ^ ((key >> 32) + round_ * 0xBB67AE85))
        second, fourth = right, left
    return (first & _LOW_HALF) | (second << 32), (third & _LOW_HALF) | (fourth << 32)


def _next_bits(rng: Value) -> Value:
    state = _State(rng)
    return state.take("spare_bits", lambda: _philox(state))


def _bits(rng: Value) -> Value:
    return call_inlined(_next_bits, rng, WORD)


def _unit(rng: Value) -> Value:
    whole = _bits(rng) >> 11
    return Value(rng.builder, rng.builder.uitofp(whole.raw, DOUBLE)) * 2.0**-53


def _to_open_unit(bits: Value) -> Value:
    return ((bits >> 12) | ONE_BITS).reinterpreted() - (1 - 2.0**-53)


def _open_unit(rng: Value) -> Value:
    return _to_open_unit(_bits(rng))


def _exponential(rng: Value) -> Value:
    return log_of_normal(_open_unit(rng)) * -1


def _normal_pair(rng: Value) -> tuple[Value, Value]:
    """Box and Muller's method. Two low bits turn an angle near zero to any side of the circle."""
    radius = (log_of_normal(_open_unit(rng)) * -2).intrinsic("sqrt")
    bits = _bits(rng)
    sine, cosine = sine_and_cosine((_to_open_unit(bits) - 0.5) * (math.pi / 2))
    radius = (radius.reinterpreted() ^ (bits << 63)).reinterpreted()
    swap = (bits & 2).compare("!=", 0)
    return radius * cosine.unless(swap, sine), radius * sine.unless(swap, cosine)


def _normal(rng: Value) -> Value:
    return _State(rng).take("spare_normal", lambda: _normal_pair(rng))


def _draw(emit: Callable[[Value], Value], result: Any) -> Any:
    """A function of an ``rng``, for compiled code to call."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return call_inlined(emit, Value(builder, arguments[0]), context.get_value_type(result)).raw

    return intrinsic(lambda typing_context, rng: (result(rng_type), generate))


random_bits = _draw(_bits, types.uint64)
unit = _draw(_unit, types.float64)  # In [0, 1), in steps of 2^-53.
open_unit = _draw(_open_unit, types.float64)  # In (0, 1), in steps of 2^-52.
unit_exponential = _draw(_exponential, types.float64)
unit_normal = _draw(_normal, types.float64)
