"""Devices that run kernels. A back end knows arrays, and nothing of priors or methods."""

from abi_fast import _native
from abi_fast.backends.base import Backend
from abi_fast.backends.calls import Array, Call, is_on_gpu, on_host
from abi_fast.backends.devices import (
    Device,
    NoGpuError,
    backend_for,
    beside,
    cpu_backend,
    cuda_backend,
    default_device,
    home_of,
    places,
    set_device,
)
from abi_fast.checks import whole_number
from abi_fast.limits import processor_quota

__all__ = [
    "Array",
    "Backend",
    "Call",
    "Device",
    "backend_for",
    "beside",
    "cpu_backend",
    "home_of",
    "is_on_gpu",
    "on_host",
    "places",
    "set_device",
    "set_threads",
    "show_config",
]

MOST_THREADS = 1024

_native.limit_default_threads(int(min(processor_quota(), MOST_THREADS)))


def set_threads(n: int) -> None:
    """Use ``n`` CPU threads. No result depends on it.

    The default is one for each processor that the CPU affinity and a container's quota allow.
    """
    _native.set_thread_count(whole_number("the number of threads", n, high=MOST_THREADS))


def show_config() -> None:
    """Print the version, the instruction set, the threads, and which device is used and why."""
    from importlib.metadata import version

    print(f"abi_fast {version('abi_fast')}")
    available = ", ".join(_native.instruction_sets())
    print(f"instruction set: {cpu_backend().instruction_set} (available: {available})")
    print(f"threads: {_native.thread_count()}")
    try:
        gpu = cuda_backend()
        print(f"GPU: {gpu.description}, through CuPy {gpu.xp.__version__}; 'auto' takes it")
    except NoGpuError as error:
        print(f"GPU: none, since {error.reason}; 'auto' takes the CPU")
    if device := default_device():
        print(f"device: {backend_for(device).name}, by set_device({device!r})")
    else:
        print("device: not set, so cpu for NumPy's arrays and cuda for CuPy's")
