"""A compiler pass that spares a simulator the allocation of a result that it writes out."""

from collections import Counter
from typing import Any

from numba.core import ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass


@register_pass(mutates_CFG=False, analysis_only=False)
class ReturnTuples(FunctionPass):  # type: ignore[misc]
    """Turn ``return np.array([a, b])`` and ``return [a, b]`` into ``return a, b``.

    That saves an allocation a row, which would also stop the loop from being vectorised.
    """

    _name = "abi_fast_return_tuples"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        statements = [statement for block in code.blocks.values() for statement in block.body]
        mentions = Counter(name.name for statement in statements for name in statement.list_vars())
        # Only variables that are set once and read once, which nothing else can have changed.
        temporaries = {
            statement.target.name: statement
            for statement in statements
            if isinstance(statement, ir.Assign) and mentions[statement.target.name] == 2
        }
        chains = [
            _literal_chain(code, temporaries, statement.value)
            for statement in statements
            if isinstance(statement, ir.Return)
        ]
        if not all(chains) or len({len(chain[-1].value.items) for chain in chains}) != 1:
            return False
        for *wrappers, literal in chains:
            literal.value = ir.Expr.build_tuple(literal.value.items, literal.loc)
            for wrapper in wrappers:
                wrapper.value = literal.target
        code._definitions = ir_utils.build_definitions(code.blocks)
        return True


def _literal_chain(code: Any, temporaries: dict[str, Any], variable: Any) -> list[Any]:
    """The assignments that lead back from a variable to a list or tuple written out, or none."""
    chain = []
    while (statement := temporaries.get(variable.name)) is not None:
        chain.append(statement)
        value = statement.value
        operation = getattr(value, "op", None)
        if operation in ("build_list", "build_tuple"):
            return chain
        if isinstance(value, ir.Var):
            variable = value
        elif operation == "cast":
            variable = value.value
        elif operation == "call" and _is_plain_array_call(code, value):
            variable = value.args[0]
        else:
            break
    return []


def _is_plain_array_call(code: Any, call: Any) -> bool:
    callee = ir_utils.guard(ir_utils.find_callname, code, call)
    makes_array = callee in (("array", "numpy"), ("asarray", "numpy"))
    return makes_array and len(call.args) == 1 and not call.kws
