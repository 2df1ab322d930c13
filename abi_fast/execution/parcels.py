"""A job on its way to another process, and what comes back."""

import dis
import functools
import io
import logging
import pickle
import pkgutil
import site
import sys
import sysconfig
import time
import traceback
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any, NamedTuple

logger = logging.getLogger(__name__)

Job = Callable[..., Any]
Globals = dict[str, Any]


class Outcome(NamedTuple):
    """A range's result and how long it took, or its exception and the cause of that."""

    result: Any = None
    seconds: float = 0.0
    error: BaseException | None = None
    cause: BaseException | None = None


class WorkerTraceback(Exception):
    """Stands for an exception that could not be sent from a worker."""


def is_users(module: str | None) -> bool:
    """Whether a module is the user's own, rather than part of Python or an installed package."""
    name = (module or "__main__").partition(".")[0]
    if name == "abi_fast" or name in sys.stdlib_module_names:
        return False
    installed = sysconfig.get_path("purelib"), site.getusersitepackages(), *site.getsitepackages()
    return not (getattr(sys.modules.get(name), "__file__", None) or "").startswith(installed)


def packed(job: Job) -> bytes:
    """The job, with the user's functions whole, and the globals that they read as they are now.

    Sent by name, a function would see its module as the worker imports it, if it can.
    """
    try:
        return _pickled(job, lambda function: function.__globals__)
    except Exception:
        pass  # Perhaps a global, such as a lock or a C library, which importing makes anew.
    try:
        return _pickled(job, functools.partial(_portable_globals, {}))
    except Exception as error:
        raise ValueError(
            f"the model cannot be sent to a worker: {error}. Make that object inside the "
            "simulator, or use a ThreadPoolExecutor"
        ) from error


def _pickled(value: Any, globals_of: Callable[[FunctionType], Globals]) -> bytes:
    import cloudpickle

    copies: dict[FunctionType, FunctionType] = {}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            is_own = isinstance(value, FunctionType) and is_users(value.__module__)
            if is_own and value not in copies.values():
                return _itself, (copies.setdefault(value, _unlisted(value, globals_of(value))),)
            return super().reducer_override(value)

    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _Imported(NamedTuple):
    """A global that a worker takes from its own import of the module."""

    module: str
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        logger.warning("%s.%s cannot be sent, so workers will import it as written", *self)
        return pkgutil.resolve_name, (f"{self.module}:{self.name}",)


def _portable_globals(known: dict[int, Globals], function: FunctionType) -> Globals:
    """Its module's globals, with an ``_Imported`` for each that it reads and cannot be sent."""
    import cloudpickle

    module = function.__globals__.get("__name__", "__main__")
    portable = known.setdefault(id(function.__globals__), dict(function.__globals__))
    for name in portable.keys() & names_in(function.__code__, "LOAD_GLOBAL"):
        try:
            if module != "__main__" and not isinstance(portable[name], _Imported):
                cloudpickle.dumps(portable[name])
        except Exception:
            portable[name] = _Imported(module, name)
    return portable


def names_in(code: CodeType, operation: str = "LOAD_") -> tuple[str, ...]:
    """The globals and attributes that code loads, its inner functions included."""
    named = (one for one in dis.get_instructions(code) if one.opcode in dis.hasname)
    own = tuple(one.argval for one in named if one.opname.startswith(operation))
    inner = (names_in(one, operation) for one in code.co_consts if isinstance(one, CodeType))
    return sum(inner, own)


def _unlisted(function: FunctionType, namespace: Globals) -> FunctionType:
    """A copy, which no module holds, so that cloudpickle cannot refer to it by name."""
    parts = function.__name__, function.__defaults__, function.__closure__
    copy = FunctionType(function.__code__, namespace, *parts)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    vars(copy).update(vars(function))
    return copy


def _itself(value: Any) -> Any:
    return value


_unpacked = functools.lru_cache(maxsize=2)(pickle.loads)


def simulate_range(job: Job | bytes, *arguments: Any) -> Outcome:
    """What a worker runs. Dask's dashboard shows this name."""
    try:
        function = _unpacked(job) if isinstance(job, bytes) else job
        began = time.perf_counter()
        return Outcome(function(*arguments), time.perf_counter() - began)
    except Exception as error:
        if not isinstance(job, bytes):
            return Outcome(error=error, cause=error.__cause__)
        return Outcome(error=_portable(error), cause=error.__cause__ and _portable(error.__cause__))


def _portable(error: BaseException) -> BaseException:
    """A copy that is known to survive pickling, with its traceback as a note."""
    text = "".join(traceback.format_exception(error, chain=False)).rstrip()
    try:
        copy = pickle.loads(pickle.dumps(error))
    except Exception:
        return WorkerTraceback(text)
    if error.__cause__ is None:
        copy.add_note(f"On the worker: {text}")
    return copy
