"""Logarithm, exponential, sine and cosine in a form that LLVM can vectorise over rows.

A call into the C library would make the whole loop scalar. These are Taylor series on a reduced
argument, good to 2 units in the last place for every float64, and the same in every lane.
"""

import functools
import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

from abi_fast.model.compiled.values import DOUBLE, Value

ONE_BITS = 0x3FF << 52
_SIGN_BIT = 1 << 63
_ROOT_HALF_BITS = 0x3FE6A09E667F3BCD
# Adding this rounds a float to a whole number, and leaves that number in the low bits.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = 0x4338 << 48

# Constants in pieces that are short enough for their products with a whole number to be exact.
_LOG_TWO = (float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33"))
_HALF_PI = tuple(
    float.fromhex(piece)
    for piece in ("0x1.921fb544", "0x42d18469p-64", "0x898cc517p-96", "0x01b839a252049c11p-160")
)
_LARGEST_REDUCED = 2.0**20
_VECTOR_WIDTHS = (2, 4, 8)


def log_of_normal(x: Value, exponent_offset: Value | float = 0.0) -> Value:
    """``log(x / 2**exponent_offset)`` for ``x`` that is positive, finite and not subnormal."""
    # Split x into 2^exponent (1 + f), with 1 + f between the roots of 1/2 and of 2.
    moved = x.reinterpreted() + (ONE_BITS - _ROOT_HALF_BITS)
    exponent = ((moved >> 52) | _ROUNDER_BITS).reinterpreted() - (_ROUNDER + 1023) - exponent_offset
    f = ((moved & (2**52 - 1)) + _ROOT_HALF_BITS).reinterpreted() - 1
    # log(1 + f) = 2 atanh(s), rearranged so that the leading term, f, has no rounding error.
    s = f / (f + 2)
    series = (s * s).polynomial([2 / (2 * k + 3) for k in range(10)])
    half_square = f * f * 0.5
    small = s.multiply_add((s * s).multiply_add(series, half_square), exponent * _LOG_TWO[1])
    return exponent.multiply_add(_LOG_TWO[0], f - (half_square - small))


def log(x: Value) -> Value:
    subnormal = x.compare("<", 2.0**-1022)
    result = log_of_normal(x.unless(subnormal, x * 2.0**54), x.like(0).unless(subnormal, 54))
    special = x.unless(x.compare("<", 0), math.nan).unless(x.compare("==", 0), -math.inf)
    return special.unless(x.compare(">", 0) & x.compare("<", math.inf), result)


def exp(x: Value) -> Value:
    x = x.unless(x.compare(">", 710), 710)
    x = x.unless(x.compare("<", -746), -746)
    rounded = x.multiply_add(1 / math.log(2), _ROUNDER)
    power = rounded - _ROUNDER
    rest = power.multiply_add(-_LOG_TWO[1], power.multiply_add(-_LOG_TWO[0], x))
    series = rest.polynomial([1 / math.factorial(k) for k in range(2, 14)])
    result = (rest * rest).multiply_add(series, rest) + 1
    # Two factors, because 2^power itself may overflow or be subnormal.
    biased = rounded.reinterpreted() - (_ROUNDER_BITS - 2 * 1023)
    half = biased >> 1
    return result * (half << 52).reinterpreted() * ((biased - half) << 52).reinterpreted()


def sine_and_cosine(angle: Value) -> tuple[Value, Value]:
    """Both, for an angle within a quarter of π."""
    square = angle * angle
    odd = square.polynomial([(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)])
    even = square.polynomial([(-1) ** k / math.factorial(2 * k) for k in range(2, 9)])
    cosine = square.multiply_add(square.multiply_add(even, -0.5), 1)
    return (angle * square).multiply_add(odd, angle), cosine


def _wave(name: str, x: Value) -> Value:
    """``sin`` or ``cos``. Only lanes with a huge argument take the C library's answer."""
    builder, size = x.builder, x.intrinsic("fabs")
    rounded = size.multiply_add(2 / math.pi, _ROUNDER)
    quarters, angle = rounded - _ROUNDER, size
    for piece in _HALF_PI:
        angle = quarters.multiply_add(-piece, angle)
    sine, cosine = sine_and_cosine(angle)
    quadrant = rounded.reinterpreted() + (1 if name == "cos" else 0)
    sign = quadrant << 62 if name == "cos" else (quadrant << 62) ^ x.reinterpreted()
    unsigned = sine.unless((quadrant & 1).compare("!=", 0), cosine)
    result = (unsigned.reinterpreted() ^ (sign & _SIGN_BIT)).reinterpreted()
    huge = size.compare(">", _LARGEST_REDUCED)
    mask = builder.bitcast(huge.raw, ir.IntType(x.lanes or 1))
    with builder.if_then(cgutils.is_not_null(builder, mask), likely=False):
        builder.ret(result.unless(huge, x.intrinsic(name)).raw)
    return result


def _declare_wave(module: Any, name: str, lanes: int = 1) -> Any:
    kind = ir.VectorType(DOUBLE, lanes) if lanes > 1 else DOUBLE
    signature = ir.FunctionType(kind, [kind])
    function = cgutils.get_or_insert_function(module, signature, f"abi_{name}_{lanes}")
    function.attributes.add("readnone")
    function.attributes.add("nounwind")
    # llvmlite lets through only the attributes that it has a name for.
    set.add(function.attributes, "willreturn")
    return function


@functools.cache
def _wave_library(name: str) -> Any:
    """Machine code for every width. Numba's linker finds it by name."""
    library = cpu_target.target_context.codegen().create_library(f"abi_{name}")
    module = library.create_ir_module(name)
    for lanes in (1, *_VECTOR_WIDTHS):
        function = _declare_wave(module, name, lanes)
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(_wave(name, Value(builder, function.args[0])).raw)
    library.add_ir_module(module)
    library.finalize()
    return library


def call_wave(name: str, x: Value) -> Value:
    """Call ``sin`` or ``cos``, telling the vectoriser of its wider versions.

    Inlined, its branch would become a select, and every lane would pay for the C library.
    """
    _wave_library(name)
    call = x.builder.call(_declare_wave(x.builder.module, name), [x.raw])
    variants = ",".join(
        f"_ZGV_LLVM_N{lanes}v_abi_{name}_1(abi_{name}_{lanes})" for lanes in _VECTOR_WIDTHS
    )
    set.add(call.attributes, f'"vector-function-abi-variant"="{variants}"')
    # The optimiser would drop the wide versions' declarations before the vectoriser looks for them.
    if f"abi_{name}_versions" not in x.builder.module.globals:
        wide = [_declare_wave(x.builder.module, name, lanes) for lanes in _VECTOR_WIDTHS]
        versions = ir.Constant.literal_struct(wide)
        cgutils.global_constant(x.builder, f"abi_{name}_versions", versions, linkage="weak_odr")
    return Value(x.builder, call)
