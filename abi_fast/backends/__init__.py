"""Devices that run kernels. A back end knows arrays, and nothing of priors or methods."""

import functools
import os

from abi_fast import _native
from abi_fast.backends.base import Backend
from abi_fast.backends.calls import Array, Call
from abi_fast.backends.cpu import CpuBackend
from abi_fast.checks import whole_number

__all__ = ["Array", "Backend", "Call", "cpu_backend", "set_threads", "show_config"]

_cpu_backend_for = functools.cache(CpuBackend)


def cpu_backend() -> CpuBackend:
    """The CPU, with the instruction set that ``ABI_FAST_SIMD`` names, or else its fastest."""
    return _cpu_backend_for(os.environ.get("ABI_FAST_SIMD"))


def set_threads(n: int) -> None:
    """Use ``n`` CPU threads. The default is one a usable processor; no result depends on it."""
    _native.set_thread_count(whole_number("the number of threads", n, high=1024))


def show_config() -> None:
    """Print the version, the instruction set and the number of threads."""
    from importlib.metadata import version

    print(f"abi_fast {version('abi_fast')}")
    available = ", ".join(_native.instruction_sets())
    print(f"instruction set: {cpu_backend().instruction_set} (available: {available})")
    print(f"threads: {_native.thread_count()}")
