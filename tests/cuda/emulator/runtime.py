"""A stand-in for the ``cupy`` module, whose kernels are compiled with shim.h and run here."""

import ctypes
import functools
import hashlib
import os
import subprocess
import threading
import types
from pathlib import Path

import numpy as np

from tests.cuda.emulator import arrays

SHIM = Path(__file__).with_name("shim.h")
FOOTER = "ABI_KERNELS(EMULATE_KERNEL)\nEMULATE(count_repeats)\n"
# The checked longjmp refuses to jump to another stack.
FLAGS = "-O1", "-shared", "-fPIC", "-fno-strict-aliasing", "-fno-gnu-unique", "-U_FORTIFY_SOURCE"


class KernelFault(RuntimeError):
    """What a GPU would answer with an error, a hang or corrupt memory."""


def compiled(code, options, folder):
    """The path of a library for this source, which is built unless ``folder`` has it."""
    digest = hashlib.sha256(repr((code, options, FLAGS, SHIM.read_text())).encode())
    library = folder / f"{digest.hexdigest()[:24]}.so"
    if not library.exists():
        unfinished = library.with_suffix(f".{os.getpid()}")
        command = ["g++", *FLAGS, *options, "-include", SHIM, "-xc++", "-", "-o", unfinished]
        subprocess.run(command, input=code + FOOTER, text=True, check=True)
        unfinished.rename(library)
    return library


class Kernel:
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, gpu, function):
        self._gpu, self._function = gpu, function
        function.restype = ctypes.c_char_p

    def __call__(self, grid, block, args, *, shared_mem=0):
        if not all(type(one) is tuple for one in (grid, block, args)):
            raise TypeError("grid, block and args must be tuples")
        columns, lines = (*grid, 1)[:2]
        allowed = min(self.max_dynamic_shared_size_bytes, self._gpu.shared_bytes)
        if not (0 < columns < 2**31 and 0 < lines < 2**16 and shared_mem <= allowed):
            raise KernelFault("invalid configuration")
        values = [_argument(one) for one in args]
        settings = (ctypes.c_int64 * 5)(columns, lines, *block, shared_mem, self._gpu.backwards)
        self._gpu.cuda.get_current_stream().queue(lambda: self._run(values, settings))

    def _run(self, values, settings):
        addresses = (ctypes.c_void_p * len(values))(*(one.ctypes.data for one in values))
        sizes = (ctypes.c_size_t * len(values))(*(one.nbytes for one in values))
        if fault := self._function(addresses, sizes, settings):
            raise KernelFault(fault.decode())


def _argument(value):
    """A copy of what CuPy would pass: an address, or the bytes of one NumPy element."""
    if isinstance(value, arrays.DeviceArray):
        return np.array(value.data.ptr, np.uint64)
    if not isinstance(value, np.ndarray | np.generic) or value.size != 1:
        raise TypeError(f"{value!r} cannot be passed to a kernel")
    return np.array(value)


class Stream:
    def __init__(self, gpu, non_blocking=False):
        self._gpu, self._can_capture, self._captured = gpu, non_blocking, None

    def __enter__(self):
        self._gpu.current.stream = self
        return self

    def __exit__(self, *exception):
        del self._gpu.current.stream

    def queue(self, work):
        work() if self._captured is None else self._captured.append(work)

    def synchronize(self):
        if self._captured is not None:
            raise KernelFault("operation not permitted when stream is capturing")

    def begin_capture(self):
        if not self._can_capture:
            raise KernelFault("the default stream cannot be captured")
        self._captured = []

    def end_capture(self):
        captured, self._captured = self._captured, None

        def launch():
            self._gpu.replays += 1
            for work in captured:
                work()

        return types.SimpleNamespace(launch=launch)


class EmulatedCupy(types.ModuleType):
    """A small GPU. With ``backwards``, blocks and threads take their turns in falling order."""

    __version__ = "emulated"
    ndarray = arrays.DeviceArray
    empty = staticmethod(arrays.empty)
    array = staticmethod(arrays.array)
    asarray = staticmethod(arrays.asarray)
    asnumpy = staticmethod(arrays.asnumpy)

    def __init__(self, folder, backwards=False, shared_bytes=227 * 1024, free_bytes=2**30):
        super().__init__("cupy")
        self._folder, self.backwards, self.shared_bytes = folder, backwards, shared_bytes
        self.replays = 0
        self.current = threading.local()
        properties = {
            "name": b"emulated GPU",
            "major": 9,
            "minor": 0,
            "multiProcessorCount": 2,
            "sharedMemPerBlockOptin": shared_bytes,
        }
        default_stream = Stream(self)
        self.cuda = types.SimpleNamespace(
            Stream=functools.partial(Stream, self),
            get_current_stream=lambda: getattr(self.current, "stream", default_stream),
            runtime=types.SimpleNamespace(
                getDevice=lambda: 0,
                getDeviceProperties=lambda number: properties,
                memGetInfo=lambda: (free_bytes, free_bytes),
            ),
        )

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return arrays.function_named(name)

    def get_default_memory_pool(self):
        return types.SimpleNamespace(free_bytes=lambda: 0)

    def RawModule(self, code, *, options):
        # PyDLL keeps the GIL, as the shim runs one block at a time.
        library = ctypes.PyDLL(compiled(code, options, self._folder))
        return types.SimpleNamespace(
            get_function=lambda name: Kernel(self, library[f"emulate_{name}"])
        )
