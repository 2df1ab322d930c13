"""Kernel calls, and the packing of their arguments as the C++ declares them."""

import functools
import re
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

# NumPy's arrays, or those of the device's array library.
Array = Any

_TYPE_CODES = {
    "Byte": "B",
    "int": "i",
    "unsigned": "I",
    "Index": "q",
    "Key": "Q",
    "float": "f",
    "double": "d",
}


def is_on_gpu(values: Any) -> bool:
    """Whether this is an array in a GPU's memory: CuPy's, or one that CuPy can view."""
    return hasattr(values, "__cuda_array_interface__")


def on_host(values: Any) -> Any:
    """A NumPy copy of a GPU's array, a view of a DLPack tensor, and anything else as it is."""
    if not is_on_gpu(values):
        # An array's own conversion knows more than DLPack does, such as its missing values.
        is_tensor = not hasattr(values, "__array__") and hasattr(values, "__dlpack__")
        return np.from_dlpack(values) if is_tensor else values
    import cupy

    return cupy.asnumpy(values)


class Call:
    """One kernel on ``tasks`` tasks, each with ``scratch`` floats of private memory.

    The other keywords are the fields of the kernel's ``ABI_ARGUMENTS``. A pointer takes a
    C-contiguous array of its type, or ``None``.
    """

    __slots__ = ("arguments", "kernel", "scratch", "tasks")

    def __init__(self, kernel: str, tasks: int, scratch: int = 0, **arguments: Any) -> None:
        self.kernel = kernel
        self.tasks = tasks
        self.scratch = scratch
        self.arguments = arguments


class Signature:
    """The layout of a kernel's argument structure, read from its C++ text."""

    def __init__(self, declaration: str) -> None:
        fields = re.findall(r"(\w+)\s*(\*?)\s+(\w+);", declaration)
        self._pointees = {
            name: np.dtype(_TYPE_CODES[kind]) if star else None for kind, star, name in fields
        }
        self.names = tuple(self._pointees)
        codes = ["P" if star else _TYPE_CODES[kind] for kind, star, _ in fields]
        # A repeat count of zero pads the end as a C compiler does.
        self._struct = struct.Struct("".join(codes) + "0" + max(codes, key=struct.calcsize))

    def pack(self, arguments: Mapping[str, Any], address_of: Callable[[Array], int]) -> bytes:
        if arguments.keys() != self._pointees.keys():
            raise TypeError(f"missing or unknown: {arguments.keys() ^ self._pointees.keys()}")
        values = []
        for name, pointee in self._pointees.items():
            value = arguments[name]
            if pointee is None:
                values.append(value)
            elif value is None:
                values.append(0)
            elif value.dtype == pointee and value.flags.c_contiguous:
                values.append(address_of(value))
            else:
                raise TypeError(f"{name} must be a contiguous array of {pointee}")
        return self._struct.pack(*values)


signature_of = functools.cache(Signature)
