"""A stand-in for CuPy's arrays, computed by NumPy and at least as strict as CuPy.

It does not convert to NumPy's arrays or mix with them. A function, method or keyword is accepted
only if the installed CuPy has it.
"""

import contextvars
import inspect
import operator
import re
import types

import cupy as real_cupy
import numpy as np

downloads = contextvars.ContextVar("downloads", default=None)
"""If set to a list, it gets the number of elements in each copy to the host."""

_FROM_SHAPES = {"zeros", "ones", "full", "arange", "linspace", "eye"}
_FROM_SEQUENCES = {"concatenate", "stack", "hstack", "vstack", "column_stack"}


def _wrapped(result):
    if isinstance(result, tuple | list):
        return type(result)(map(_wrapped, result))
    # Even a sum is an array, which stays on the device.
    return (
        DeviceArray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result
    )


def _unwrapped(value, host_allowed=False):
    if isinstance(value, tuple | list):
        return type(value)(_unwrapped(item, host_allowed) for item in value)
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value._values if isinstance(value, DeviceArray) else value


def _check_keywords(original, keywords):
    if isinstance(original, real_cupy.ufunc):
        known = ["out", "dtype", "casting"]
    elif inspect.isfunction(original):
        known = inspect.signature(original).parameters
    else:  # Cython writes a signature on the first line of a docstring.
        known = re.findall(r"\w+", original.__doc__.splitlines()[0])
    if unknown := set(keywords) - set(known):
        raise TypeError(f"CuPy's {original} does not take {unknown}")


def _apply(function, original, arguments, keywords):
    _check_keywords(original, keywords)
    if isinstance(original, real_cupy.ufunc) and any(
        type(one) in (list, tuple) for one in arguments
    ):
        raise TypeError("Unsupported type <class 'list'>")
    with np.errstate(all="ignore"):
        result = function(*_unwrapped(arguments), **{k: _unwrapped(v) for k, v in keywords.items()})
    out = keywords.get("out")
    return _wrapped(result) if out is None else out[0] if isinstance(out, tuple) else out


def function_named(name):
    """What CuPy's module has under this name."""
    original, function = getattr(real_cupy, name), getattr(np, name)
    if isinstance(function, type) or not callable(function):
        return original

    def call(*arguments, **keywords):
        if name not in _FROM_SHAPES and not isinstance(original, real_cupy.ufunc):
            for first in arguments[0] if name in _FROM_SEQUENCES else arguments[:1]:
                if not isinstance(first, DeviceArray):
                    raise TypeError(f"{name} takes CuPy's arrays, not {type(first)}")
        return _apply(function, original, arguments, keywords)

    return call


def empty(shape, dtype=float):
    """Poisoned, and aligned as CuPy's memory pool does."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.full(size + 512, 0xFF, np.uint8)
    return DeviceArray(memory[-memory.ctypes.data % 512 :][:size].view(dtype).reshape(shape))


def asarray(values, dtype=None, order=None, *, blocking=False):
    if hasattr(values, "__cuda_array_interface__") and not isinstance(values, DeviceArray):
        view = types.SimpleNamespace(
            owner=values, __array_interface__=values.__cuda_array_interface__
        )
        values = DeviceArray(np.asarray(view))
    if isinstance(values, DeviceArray):
        converted = np.asarray(values._values, dtype, order)
        return values if converted is values._values else DeviceArray(converted)
    converted = np.array(_unwrapped(values, host_allowed=True), dtype, order=order)
    if converted.dtype.kind not in "biufc":
        raise ValueError(f"Unsupported dtype {converted.dtype}")
    return DeviceArray(converted)


def array(values, dtype=None):
    return asarray(values, dtype).copy()


def asnumpy(values):
    return asarray(values).get()


class DeviceArray:
    __array_priority__ = 100
    __hash__ = None
    device = types.SimpleNamespace(id=0)

    def __init__(self, values):
        self._values = values

    @property
    def data(self):
        return types.SimpleNamespace(ptr=self._values.ctypes.data if self.size else 0)

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__

    def get(self):
        if (sizes := downloads.get()) is not None:
            sizes.append(self.size)
        return self._values.copy()

    def tolist(self):
        return self.get().tolist()

    def item(self):
        return self.get().item()

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        original, own = getattr(real_cupy.ndarray, name), getattr(self._values, name)
        if not callable(own):
            return _wrapped(own)
        return lambda *arguments, **keywords: _apply(own, original, arguments, keywords)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        if method != "__call__" or not hasattr(real_cupy, ufunc.__name__):
            return NotImplemented
        return function_named(ufunc.__name__)(*arguments, **keywords)

    def __array_function__(self, function, kinds, arguments, keywords):
        if function.__module__ != "numpy" or not hasattr(real_cupy, function.__name__):
            return NotImplemented
        return function_named(function.__name__)(*arguments, **keywords)

    def __getitem__(self, index):
        return _wrapped(self._values[_unwrapped(index, host_allowed=True)])

    def __setitem__(self, index, value):
        if isinstance(value, list | tuple):
            raise ValueError("a list cannot be used for fill")
        self._values[_unwrapped(index, host_allowed=True)] = _unwrapped(value)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __repr__(self):
        return repr(self._values)


def _operator(function, reflected=False):
    def method(self, *others):
        operands = (*others, self) if reflected else (self, *others)
        return _apply(function, real_cupy.add, operands, {})

    return method


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "matmul",
    "and",
    "or",
    "xor",
    "lshift",
    "rshift",
):
    _function = getattr(operator, f"__{_name}__")
    setattr(DeviceArray, f"__{_name}__", _operator(_function))
    setattr(DeviceArray, f"__r{_name}__", _operator(_function, reflected=True))
    setattr(DeviceArray, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
for _name in "eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "invert":
    setattr(DeviceArray, f"__{_name}__", _operator(getattr(operator, _name)))
