"""Numba's compiler, adjusted so that a whole simulator inlines into one loop over rows."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, codegen, compiler, lowering, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import register_pass

from abi_fast.model.compiled import elementary
from abi_fast.model.compiled.tuples import ReturnTuples
from abi_fast.model.compiled.values import Value, call_inlined

_SUBSTITUTES: dict[object, Callable[[Value], Value]] = {
    getattr(module, name): emit
    for module in (math, np)
    for name, emit in {
        "log": functools.partial(call_inlined, elementary.log),
        "exp": functools.partial(call_inlined, elementary.exp),
        "sin": functools.partial(elementary.call_wave, "sin"),
        "cos": functools.partial(elementary.call_wave, "cos"),
    }.items()
}


class _Lower(lowering.Lower):  # type: ignore[misc]
    def pre_lower(self) -> None:
        super().pre_lower()
        # Numba's own option for this spreads to every NumPy routine that is called.
        if self.metadata["always_inline"]:
            self.function.attributes.discard("noinline")
            self.function.attributes.add("alwaysinline")

    def lower_call(self, result_type: Any, call: Any) -> Any:
        callee, signature = self.typeof(call.func.name), self.fndesc.calltypes[call]
        emit = _SUBSTITUTES.get(callee.typing_key) if isinstance(callee, types.Function) else None
        if emit is None or call.vararg or signature != types.float64(types.float64):
            return super().lower_call(result_type, call)
        argument = self._cast_var(call.args[0], types.float64)
        result = emit(Value(self.builder, argument)).raw
        return self.context.cast(self.builder, result, types.float64, result_type)

    def lower_getitem(
        self, result_type: Any, node: Any, value: Any, index: Any, signature: Any
    ) -> Any:
        self._check_flat_index(value, index)
        return super().lower_getitem(result_type, node, value, index, signature)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        self._check_flat_index(target, index)
        return super().lower_setitem(target, index, value, signature)

    def _check_flat_index(self, indexed: Any, index: Any) -> None:
        """Numba's own checks leave out ``array.flat[index]``."""
        kind = self.typeof(indexed.name)
        if isinstance(kind, types.NumpyFlatType):
            measure = self.context.get_function(len, types.intp(kind))
            length = measure(self.builder, [self.loadvar(indexed.name)])
            position = self._cast_var(index, types.intp)
            cgutils.do_boundscheck(self.context, self.builder, position, length)


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into a caller, and optimised there.

    Numba would make machine code at every level of calls. That is slow, and it unrolls loops
    before their lengths are known, which stops the loop over rows from being vectorised.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "abi_fast_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> bool:
        state.library = _Unoptimised(state.targetctx.codegen(), state.func_id.func_qualname)
        state.flags.no_compile = True
        state.metadata["always_inline"] = state.pipeline.always_inline
        super().run_pass(state)
        # Callers look a function up by its Python entry point. Any new built-in can stand for it.
        state.cr = state.cr._replace(cfunc=[].copy)
        state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return True


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    always_inline = False

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class _InliningCompiler(_Compiler):
    always_inline = True


class _OutermostCompiler(_InliningCompiler):
    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.add_pass_after(ReturnTuples, untyped_passes.IRProcessing)
        pipeline.finalize()
        return [pipeline]


INLINED_OPTIONS = {
    "pipeline_class": _InliningCompiler,
    "boundscheck": True,
    "error_model": "numpy",
    "fastmath": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}

# Decorators for functions that only compiled code can call. Indices are checked, and arithmetic is
# NumPy's, in which dividing by zero gives infinity. A routine is a piece that is worth a call.
inlined = numba.njit(**INLINED_OPTIONS)
routine = numba.njit(**INLINED_OPTIONS | {"pipeline_class": _Compiler})
outermost = numba.njit(**INLINED_OPTIONS | {"pipeline_class": _OutermostCompiler})
# Recursive calls are resolved by address, so they need machine code of their own.
recursive = numba.njit(**INLINED_OPTIONS | {"pipeline_class": compiler.Compiler})
