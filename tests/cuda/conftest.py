import contextlib
import os
import sys

import pytest

from abi_fast.backends import cuda_backend


@pytest.fixture
def emulate(request, monkeypatch):
    """Makes ``import cupy`` give an emulated GPU with these settings, and returns that module."""
    pytest.importorskip("cupy")
    from tests.cuda.emulator.runtime import EmulatedCupy

    def install(**settings):
        module = EmulatedCupy(request.config.cache.mkdir("emulator"), **settings)
        monkeypatch.setitem(sys.modules, "cupy", module)
        return module

    return install


@pytest.fixture
def has_gpu():
    return pytest.importorskip("cupy").cuda.is_available()


@pytest.fixture
def cupy(request, has_gpu):
    """CuPy itself where there is a GPU, and otherwise the emulator."""
    if has_gpu:
        if "ABI_FAST_NO_POOL" in os.environ:
            # Within one of the pool's blocks, a sanitizer would not see an overrun.
            sys.modules["cupy"].cuda.set_allocator(None)
        return sys.modules["cupy"]
    assert "ABI_FAST_REQUIRE_GPU" not in os.environ, "CuPy sees no GPU"
    return request.getfixturevalue("emulate")(**getattr(request, "param", {}))


@pytest.fixture
def gpu(cupy):
    return cuda_backend()


@pytest.fixture
def at_most_downloaded(emulate):
    """A context in which no copy from an emulated GPU may have more than so many elements."""
    from tests.cuda.emulator.arrays import downloads

    @contextlib.contextmanager
    def limit(elements):
        token = downloads.set(sizes := [])
        try:
            yield
        finally:
            downloads.reset(token)
        assert max(sizes, default=0) <= elements

    return limit
