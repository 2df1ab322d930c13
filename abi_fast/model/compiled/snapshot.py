"""A user's function as it is now, with everything that it reads from outside.

Numba freezes globals when it compiles, and never looks at them again. Snapshots are equal when
their code and those values are, so a cache keyed by them recompiles after any change.
"""

import dataclasses
import dis
import functools
import hashlib
import random
import sys
from collections.abc import Hashable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

from abi_fast.model.compiled.pipeline import inlined, outermost, recursive
from abi_fast.model.simulators import Simulator

_LIBRARIES = {"numpy", "scipy", "numba", *sys.stdlib_module_names}
_ATTRIBUTE_LOADS = {"LOAD_ATTR", "LOAD_METHOD"}

Reads = dict[str, "Reads"]
"""Names, each with the attributes that are read from it."""


class Snapshot:
    """A function and the default values that it will be given."""

    def __init__(self, function: FunctionType, defaults: dict[str, Any]) -> None:
        self._function, self._defaults = function, defaults
        seen = {function: 0}
        self._key = _function_key(function, seen), _key(tuple(defaults.items()), {}, seen)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def freeze(self) -> tuple[Any, dict[str, Any]]:
        """The function and the defaults, ready for Numba and beyond the user's reach."""
        made: dict[FunctionType, Any] = {}
        defaults = {name: _frozen(value, {}, made) for name, value in self._defaults.items()}
        return _frozen_function(self._function, made, is_helper=False), defaults


def python_function(value: object) -> Any:
    """What lies under ``numba.njit`` or a simulator's decorator."""
    value = value.function if isinstance(value, Simulator) else value
    return getattr(value, "py_func", value) if isinstance(value, Dispatcher) else value


@functools.lru_cache(maxsize=1024)
def _reads(code: CodeType) -> Reads:
    reads: Reads = {}
    codes, chain = [code], None
    while codes:
        current = codes.pop()
        codes += [inner for inner in current.co_consts if isinstance(inner, CodeType)]
        for instruction in dis.get_instructions(current):
            # Other cells are the function's own variables, as its inner functions see them.
            enclosed = instruction.opname == "LOAD_DEREF" and instruction.argval in code.co_freevars
            if enclosed or instruction.opname == "LOAD_GLOBAL":
                chain = reads.setdefault(instruction.argval, {})
            elif instruction.opname in _ATTRIBUTE_LOADS and chain is not None:
                chain = chain.setdefault(instruction.argval, {})
            elif instruction.opname != "EXTENDED_ARG":
                chain = None
    return reads


def _outside_values(function: FunctionType) -> Iterator[tuple[str, Any, Reads]]:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    for name, reads in _reads(function.__code__).items():
        if name in cells:
            yield name, cells[name].cell_contents, reads
        elif name in function.__globals__:
            yield name, function.__globals__[name], reads


def _attributes(value: object, reads: Reads) -> Iterator[tuple[str, Any, Reads]]:
    return (
        (name, getattr(value, name), more) for name, more in reads.items() if hasattr(value, name)
    )


def _is_helper(value: object) -> bool:
    """Whether this is a user's function that Numba knows only by its Python code."""
    function = python_function(value)
    if not isinstance(function, FunctionType) or _is_library(function.__module__):
        return False
    cpu_target.typing_context.refresh()
    return function not in cpu_target.typing_context._globals


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES


def _is_namespace(value: object) -> bool:
    if isinstance(value, ModuleType):
        return not _is_library(value.__name__)
    return isinstance(value, SimpleNamespace) or dataclasses.is_dataclass(value)


def _refuse_other_randomness(value: object) -> None:
    owner = getattr(value, "__self__", value)
    generators = (np.random.RandomState, np.random.Generator, random.Random)
    if value is np.random or value is random or isinstance(owner, generators):
        raise ValueError(
            "a compiled function must take its random numbers from its rng argument, as in "
            "rng.normal(): np.random, random and other generators would not follow the seed"
        )


def _key(value: Any, reads: Reads, seen: dict[FunctionType, int]) -> object:
    _refuse_other_randomness(value)
    if isinstance(value, np.ndarray):
        digest = hashlib.sha256(np.ascontiguousarray(value).data).digest()
        return str(value.dtype), value.shape, digest
    if isinstance(value, tuple | list):
        return type(value), *(_key(item, {}, seen) for item in value)
    if isinstance(value, int | float | complex | str | np.generic):
        return type(value), value.hex() if isinstance(value, float) else value
    if isinstance(value, ModuleType) or _is_namespace(value):
        parts = _attributes(value, reads)
        return getattr(value, "__name__", None), *(
            (name, _key(part, more, seen)) for name, part, more in parts
        )
    if _is_helper(value):
        function = python_function(value)
        if function in seen:
            return seen[function]
        seen[function] = len(seen)
        defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
        return _function_key(function, seen), _key(defaults, {}, seen)
    return value if isinstance(value, Hashable) else id(value)


def _function_key(function: FunctionType, seen: dict[FunctionType, int]) -> object:
    values = _outside_values(function)
    return function.__code__, *((name, _key(value, reads, seen)) for name, value, reads in values)


def _calls_itself(function: FunctionType) -> bool:
    reached: dict[FunctionType, int] = {}
    _function_key(function, reached)
    return function in reached


def _frozen(value: Any, reads: Reads, made: dict[FunctionType, Any]) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    if type(value) in (tuple, list):
        return tuple(_frozen(item, {}, made) for item in value)
    if _is_namespace(value):
        # Numba reads a module's attributes as constants, and no other object's.
        module = ModuleType(getattr(value, "__name__", type(value).__name__))
        for name, attribute, more in _attributes(value, reads):
            setattr(module, name, _frozen(attribute, more, made))
        return module
    if _is_helper(value):
        function = python_function(value)
        return made[function] if function in made else _frozen_function(function, made)
    return value


def _frozen_function(
    function: FunctionType, made: dict[FunctionType, Any], is_helper: bool = True
) -> Any:
    """A copy with its own globals. A helper that was already compiled gains index checks."""
    scope = {"__name__": __name__}
    cells = {name: CellType(None) for name in function.__code__.co_freevars}
    defaults = _frozen(function.__defaults__, {}, made)
    copy = FunctionType(function.__code__, scope, None, defaults, tuple(cells.values()))
    copy.__kwdefaults__ = function.__kwdefaults__
    if is_helper:
        compiled = made[function] = (recursive if _calls_itself(function) else inlined)(copy)
    else:
        compiled = outermost(copy)
    for name, value, reads in _outside_values(function):
        if name in cells:
            cells[name].cell_contents = _frozen(value, reads, made)
        else:
            scope[name] = _frozen(value, reads, made)
    return compiled
