"""Stands in for numba-cuda's launches. Its compiler makes PTX, and LLVM code that runs here."""

import ctypes
import re
import types

import llvmlite.binding as llvm
import numpy as np

from abi_fast.model.compiled.gpu import _numba_cuda

CAPABILITIES = (7, 5), (9, 0)
_REGISTERS = "tid", "ntid", "ctaid"


class Kernel:
    def __init__(self, function, signature):
        from numba.cuda import compile_ptx
        from numba.cuda.compiler import compile_cuda

        for capability in CAPABILITIES:
            ptx, _ = compile_ptx(function, signature, cc=capability)
            assert ".entry" in ptx
            assert ".extern .func" not in ptx
        self._types = signature.args
        compiled = compile_cuda(function, signature.return_type, signature.args, cc=CAPABILITIES[0])
        machine = llvm.Target.from_default_triple().create_target_machine(opt=0)
        registers = (_REGISTER.format(name=name) for name in _REGISTERS)
        module = llvm.parse_assembly("".join(registers))
        for text in compiled.library.llvm_strs:
            module.link_in(llvm.parse_assembly(_for_host(text)))
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        address = self._engine.get_function_address(compiled.fndesc.llvm_func_name)
        self._run = ctypes.CFUNCTYPE(ctypes.c_int)(address)

    def __getitem__(self, sizes):
        return lambda *arguments: self._launch(*sizes, arguments)

    def _launch(self, blocks, threads, arguments):
        words = []
        for value, kind in zip(arguments, self._types, strict=True):
            if isinstance(value, np.generic):
                words.append(int(value))
                continue
            assert (str(kind.dtype), kind.ndim) == (value.dtype, value.ndim)
            assert value.flags.c_contiguous
            words += [
                0,
                0,
                value.size,
                value.itemsize,
                value.data.ptr,
                *value.shape,
                *value.strides,
            ]
        call = ctypes.byref(ctypes.c_uint64()), *map(ctypes.c_uint64, words)
        thread, size, block = (
            ctypes.c_int.from_address(self._engine.get_global_value_address(name))
            for name in _REGISTERS
        )
        size.value = threads
        for index in range(blocks * threads):
            block.value, thread.value = divmod(index, threads)
            self._run(*call)


_REGISTER = """
@{name} = global i32 0
define i32 @read_{name}() {{
  %value = load i32, i32* @{name}
  ret i32 %value
}}
"""


def _for_host(text):
    """With the C library in place of libdevice, and variables in place of special registers."""
    text = re.sub(r"^target .*", "", text, flags=re.MULTILINE)
    text = re.sub(r"llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.x", r"read_\1", text)
    return text.replace("__nv_isnand", "isnan").replace("__nv_isinfd", "isinf").replace("__nv_", "")


def install(monkeypatch):
    cuda = _numba_cuda()
    real_jit = cuda.jit

    def jit(signature=None, **options):
        if signature is None:
            return real_jit(signature, **options)
        return lambda function: Kernel(function, signature)

    device = types.SimpleNamespace(compute_capability=CAPABILITIES[0])
    monkeypatch.setattr("numba.cuda.dispatcher.get_current_device", lambda: device)
    monkeypatch.setattr(cuda, "jit", jit)
    monkeypatch.setattr(cuda, "synchronize", lambda: None)
