"""Digests by which saved work is known to belong to a model, in this process or a later one."""

import functools
import hashlib
import json
import pickle
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from abi_fast.execution.parcels import is_users, names_in
from abi_fast.model.prior import Prior
from abi_fast.model.simulators import Simulator
from abi_fast.model.supports import record_to_json

if TYPE_CHECKING:
    from abi_fast.model.model import Model

DEEPEST = 40
CHECKED_ROWS = 100


def identity_of(model: "Model", seed: int, *others: Any) -> tuple[dict[str, Any], str]:
    """JSON that must be the same to resume a job, and a digest of the values that its code reads.

    Those may differ by just a counter or a scratch folder, so a change in them is only a reason to
    run ``CHECKED_ROWS`` rows again and compare. ``others`` are further functions that take part.
    """
    from importlib.metadata import version

    declared = model.declared
    priors = model.prior, declared.context, declared.covariates
    samplers = [prior.functions for prior in priors if isinstance(prior, Prior)]
    code, values = digests(model.simulator, samplers, others, version("abi_fast"), np.__version__)
    job = {
        "seed": seed,
        "prior": model.prior.to_json(),
        "outputs": [
            [name, kind and record_to_json(kind)] for name, kind in declared.outputs.items()
        ],
        "trials": declared.trials,
        "steps": declared.steps,
        "covariates": declared.covariates and declared.covariates.to_json(),
        "context": declared.context and declared.context.to_json(),
        "simulator": model.simulator.description(),
        "batch_size": model.simulator.batch_size,
        "code": code,
    }
    return json.loads(json.dumps(job)), values


def digests(*objects: Any) -> tuple[str, str]:
    """Of the user's code that some objects reach, and of the values that it reads."""
    walk = _Walk()
    walk.visit(objects, (), 0)
    return hashlib.sha256(b"".join(sorted(walk.codes))).hexdigest(), walk.values.hexdigest()


def are_alike(saved: Any, again: Any) -> bool:
    """Whether simulations are the same but for the rounding of another processor."""
    if saved.shape != again.shape:
        return False
    if not saved.size:
        return True
    finite = np.where(np.isfinite(saved), saved, 0)
    return np.allclose(saved, again, rtol=0, atol=1e-6 * finite.std(axis=0), equal_nan=True)


def digest_of(*arrays: Any) -> str:
    """Of the shapes and values of arrays."""
    digest = hashlib.sha256()
    for array in map(np.ascontiguousarray, arrays):
        digest.update(repr(array.shape).encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


class _Walk:
    def __init__(self) -> None:
        self.codes: set[bytes] = set()
        self.values = hashlib.sha256()
        self._seen: dict[Any, Any] = {}

    def visit(self, value: Any, names: tuple[str, ...], depth: int) -> None:
        """``names`` are those in the code that reached ``value``: all it can read of a module."""
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.values.update(digest_of(value).encode())
        elif isinstance(value, bytes):
            self.values.update(value)
        elif value is None or isinstance(value, int | float | complex | str | np.generic):
            self.values.update(f"{value!r},".encode())
        elif (id(value), names) not in self._seen and depth < DEEPEST:
            self._seen[id(value), names] = value  # Held, so that no other object takes its id.
            if isinstance(value, FunctionType) and is_users(value.__module__):
                self.codes.add(hashlib.sha256(repr(_plain(value.__code__)).encode()).digest())
                names = names_in(value.__code__)
            for part in _parts(value, names):
                self.visit(part, names, depth + 1)


def _parts(value: Any, names: tuple[str, ...]) -> list[Any]:
    if isinstance(value, Simulator):
        return [value.description(), getattr(value, "__wrapped__", None)]
    if type(value).__name__ == "CPUDispatcher":
        return [value.py_func]
    if isinstance(value, FunctionType):
        if not is_users(value.__module__):
            return [value.__qualname__, getattr(value, "__wrapped__", None)]
        cells = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
        read = [value.__globals__.get(name) for name in names_in(value.__code__, "LOAD_GLOBAL")]
        return [value.__defaults__, value.__kwdefaults__, *cells, *read]
    if isinstance(value, ModuleType):
        own = vars(value) if is_users(value.__name__) else {}
        return [value.__name__, *(own[name] for name in names if name in own)]
    if isinstance(value, type):
        return [value.__name__, *_members(value, names)]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__, *_members(type(value.__self__), (value.__name__,))]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, dict | list | tuple):
        return [*value.items()] if isinstance(value, dict) else [*value]
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if is_users(type(value).__module__) and hasattr(value, "__dict__"):
        return [type(value), vars(value)]
    try:
        return [pickle.dumps(value)]
    except Exception:  # Such as a lock or an open file, which holds no setting.
        return [type(value).__name__]


def _members(kind: type, names: tuple[str, ...]) -> list[Any]:
    """Those of a user's class that are named, or that those name in turn."""
    bases = [base for base in reversed(kind.__mro__) if is_users(base.__module__)]
    left = {name: member for base in bases for name, member in vars(base).items()}
    found, wanted = [], [*names, "__call__", "__init__"]
    while wanted:
        if (member := left.pop(wanted.pop(), None)) is not None:
            found.append(getattr(member, "fget", getattr(member, "__func__", member)))
            if isinstance(found[-1], FunctionType):
                wanted += names_in(found[-1].__code__)
    return found


def _plain(constant: Any) -> Any:
    """Code without its file, lines and name, and sets in an order that every process shares."""
    if isinstance(constant, CodeType):
        return constant.co_code, constant.co_names, [*map(_plain, constant.co_consts)]
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
