"""Calls of the CPU's kernels from code that Numba compiles."""

import collections
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from abi_fast import _native
from abi_fast.backends.cpu import find_kernel
from abi_fast.backends.devices import cpu_backend

_WORD = ir.IntType(64)


def arguments_of(kernel: str) -> Any:
    """A named tuple type for ``run_kernel``. The kernel's fields must all be of 64 bits."""
    _, signature = find_kernel(cpu_backend().instruction_set, kernel)
    return collections.namedtuple(kernel, signature.names)


def handle_of(kernel: str, scratch: int) -> NDArray[np.int64]:
    """What ``run_kernel`` needs to find a kernel. It holds addresses in this process."""
    found, _ = find_kernel(cpu_backend().instruction_set, kernel)
    return np.array([_native.run_on_caller_address, found.address, scratch], np.int64)


@intrinsic
def run_kernel(typing_context: Any, handle: Any, arguments: Any) -> Any:
    """Run one task on the calling thread, and say whether there was memory enough.

    A pointer is given as a C-contiguous array, or as 0.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def data_of(kind: Any, array: Any) -> Any:
            return context.make_array(kind)(context, builder, array).data

        fields = zip(arguments, cgutils.unpack_tuple(builder, values[1]), strict=True)
        words = [
            builder.ptrtoint(data_of(kind, value), _WORD)
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in fields
        ]
        packed = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, words))
        entry, kernel, scratch = (
            builder.load(cgutils.gep(builder, data_of(handle, values[0]), at)) for at in range(3)
        )
        entry_type = ir.FunctionType(ir.IntType(8), [_WORD, packed.type, _WORD])
        function = builder.inttoptr(entry, entry_type.as_pointer())
        return builder.trunc(builder.call(function, [kernel, packed, scratch]), ir.IntType(1))

    return types.boolean(handle, arguments), generate
