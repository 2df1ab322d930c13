import pytest
from hypothesis import settings

import abi_fast as abi
from abi_fast import _native
from abi_fast.backends import cpu_backend

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=_native.instruction_sets())
def backend(request, monkeypatch):
    """Each instruction set that this processor runs, made the one in use."""
    monkeypatch.setenv("ABI_FAST_SIMD", request.param)
    return cpu_backend()


@pytest.fixture
def set_threads():
    """``abi.set_threads``, undone after the test."""
    before = _native.thread_count()
    yield abi.set_threads
    abi.set_threads(before)
