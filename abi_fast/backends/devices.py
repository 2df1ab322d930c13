"""The choice of a device for a call, and of a home for its results."""

import functools
import os
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from abi_fast.backends.base import Backend
from abi_fast.backends.calls import Array, is_on_gpu
from abi_fast.backends.cpu import CpuBackend
from abi_fast.backends.cuda import CudaBackend

Device = Literal["cpu", "cuda", "auto"] | None

LEAST_CAPABILITY = 7, 5

_cpu_backend_for = functools.cache(CpuBackend)
_cuda_backend_for = functools.cache(CudaBackend)
_default_device: Device = None


class NoGpuError(ValueError):
    """A GPU was asked for, and none can be used. ``reason`` says why."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"device='cuda' cannot be used: {self.reason}. Use device='cpu' or 'auto'"


def cpu_backend() -> CpuBackend:
    """The CPU, with the instruction set that ``ABI_FAST_SIMD`` names, or else its fastest."""
    return _cpu_backend_for(os.environ.get("ABI_FAST_SIMD"))


def cuda_backend() -> CudaBackend:
    """CuPy's current GPU."""
    try:
        import cupy
    except ImportError as error:
        raise NoGpuError(f"CuPy, of the 'cuda' extra, cannot be imported ({error})") from error
    try:
        backend = _cuda_backend_for(cupy, cupy.cuda.runtime.getDevice())
    except RuntimeError as error:
        raise NoGpuError(f"CuPy sees no GPU ({error})") from error
    if backend.capability < LEAST_CAPABILITY:
        raise NoGpuError(f"the {backend.description} has a compute capability below 7.5")
    return backend


def set_device(device: Device) -> None:
    """The device of every call that names none. With ``None``, work runs where its data are."""
    global _default_device
    if device is not None:
        backend_for(device)
    _default_device = device


def default_device() -> Device:
    return _default_device


def backend_for(device: Device | Backend, *data: Any) -> Backend:
    """Where a call runs: on ``device``, or else on the default one, or else where ``data`` are.

    >>> backend_for(None, [1.0, 2.0]).name
    'cpu'
    """
    device = _default_device if device is None else device
    if device is None:
        return home_of(*data)
    if isinstance(device, Backend):
        return device
    name = device.lower() if isinstance(device, str) else None
    if name not in ("cpu", "cuda", "auto"):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'auto', not {device!r}")
    try:
        return cpu_backend() if name == "cpu" else cuda_backend()
    except NoGpuError:
        if name == "cuda":
            raise
        return cpu_backend()


def home_of(*data: Any) -> Backend:
    """Where results belong: on the GPU if any of these arrays, or dicts of arrays, is there."""
    for one in data:
        if type(one) is np.ndarray:
            continue
        if any(map(is_on_gpu, one.values() if isinstance(one, Mapping) else [one])):
            return cuda_backend()
    return cpu_backend()


def places(device: Device, *data: Any) -> tuple[Backend, Backend]:
    """Where a call runs, and where its results belong."""
    home = home_of(*data)
    return home if device is None and _default_device is None else backend_for(device), home


def beside(array: Array, constant: Any) -> Array:
    """A NumPy ``constant`` on the device of ``array``, since CuPy does not mix the two."""
    return cuda_backend().asarray(constant) if is_on_gpu(array) else constant
