"""Python operators on LLVM values, so that generated code can be written as formulas."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

DOUBLE = ir.DoubleType()
WORD = ir.IntType(64)


class Value:
    """A float64 or an unsigned 64-bit word, or a vector of either. Operators emit instructions."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw
        self.lanes = raw.type.count if isinstance(raw.type, ir.VectorType) else None
        self.is_float = (raw.type.element if self.lanes else raw.type) == DOUBLE

    def like(self, other: "Value | float") -> "Value":
        """``other`` as a value; a Python number takes this one's type."""
        if isinstance(other, Value):
            return other
        number = float(other) if self.is_float else other
        constant = ir.Constant(self.raw.type, [number] * self.lanes if self.lanes else number)
        return Value(self.builder, constant)

    def _apply(self, instruction: str, other: "Value | float") -> "Value":
        name = "f" + instruction if self.is_float else instruction
        return Value(self.builder, getattr(self.builder, name)(self.raw, self.like(other).raw))

    def __add__(self, other: "Value | float") -> "Value":
        return self._apply("add", other)

    def __sub__(self, other: "Value | float") -> "Value":
        return self._apply("sub", other)

    def __mul__(self, other: "Value | float") -> "Value":
        return self._apply("mul", other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return self._apply("div", other)

    def __and__(self, other: "Value | int") -> "Value":
        return self._apply("and_", other)

    def __or__(self, other: "Value | int") -> "Value":
        return self._apply("or_", other)

    def __xor__(self, other: "Value | int") -> "Value":
        return self._apply("xor", other)

    def __lshift__(self, places: int) -> "Value":
        return self._apply("shl", places)

    def __rshift__(self, places: int) -> "Value":
        return self._apply("lshr", places)

    def compare(self, operator: str, other: "Value | float") -> "Value":
        """A condition, which is false for NaN."""
        emit = self.builder.fcmp_ordered if self.is_float else self.builder.icmp_unsigned
        return Value(self.builder, emit(operator, self.raw, self.like(other).raw))

    def unless(self, condition: "Value", other: "Value | float") -> "Value":
        """This value, or ``other`` where the condition holds."""
        return Value(
            self.builder, self.builder.select(condition.raw, self.like(other).raw, self.raw)
        )

    def reinterpreted(self) -> "Value":
        """A float's bits, or the float that has these bits."""
        element = WORD if self.is_float else DOUBLE
        target = ir.VectorType(element, self.lanes) if self.lanes else element
        return Value(self.builder, self.builder.bitcast(self.raw, target))

    def intrinsic(self, name: str, *others: "Value | float") -> "Value":
        """A call of ``llvm.<name>``, for floats."""
        arguments = [self.raw, *(self.like(other).raw for other in others)]
        function = cgutils.get_or_insert_function(
            self.builder.module,
            ir.FunctionType(self.raw.type, [self.raw.type] * len(arguments)),
            f"llvm.{name}.v{self.lanes}f64" if self.lanes else f"llvm.{name}.f64",
        )
        return Value(self.builder, self.builder.call(function, arguments))

    def multiply_add(self, factor: "Value | float", addend: "Value | float") -> "Value":
        """``self * factor + addend``, rounded once where the processor can."""
        return self.intrinsic("fmuladd", factor, addend)

    def polynomial(self, coefficients: Sequence[float]) -> "Value":
        """The polynomial at this value, constant term first, by Estrin's scheme for low latency."""
        terms, power = [self.like(coefficient) for coefficient in coefficients], self
        while len(terms) > 1:
            pairs = zip(terms[::2], terms[1::2], strict=False)
            odd_one_out = terms[len(terms) // 2 * 2 :]
            terms = [power.multiply_add(high, low) for low, high in pairs] + odd_one_out
            power = power * power
        return terms[0]


def call_inlined(emit: Callable[[Value], Value], argument: Value, result: Any = DOUBLE) -> Value:
    """Call a function that is always inlined, and whose body ``emit`` writes once a module."""
    builder = argument.builder
    signature = ir.FunctionType(result, [argument.raw.type])
    function = cgutils.get_or_insert_function(builder.module, signature, f"abi_{emit.__name__}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        function.attributes.add("alwaysinline")
        inner = ir.IRBuilder(function.append_basic_block())
        inner.ret(emit(Value(inner, function.args[0])).raw)
    return Value(builder, builder.call(function, [argument.raw]))
