"""A pytest plugin that runs the tests of every instruction set on NEON, under qemu-user.

``make test-neon`` cross-compiles the runner and loads this.
"""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

from abi_fast import _native
from abi_fast.backends.calls import signature_of
from abi_fast.backends.cpu import CpuBackend

RUNNER = Path(__file__).parents[2] / "build/neon/runner"
MAPPED_AT = 0x2000000000


def launch(backend, *calls, groups=1, repeats=1):
    memory, placed, words = bytearray(), {}, []

    def append(content):
        memory.extend(bytes(-len(memory) % 64))
        memory.extend(content)
        return len(memory) - len(content)

    def address_of(array):
        identity = array.ctypes.data, array.nbytes
        if identity not in placed:
            placed[identity] = array, append(array.tobytes())
        return MAPPED_AT + placed[identity][1]

    for call in calls:
        declaration = _native.find_kernel(backend.instruction_set, call.kernel).declaration
        packed = signature_of(declaration).pack(call.arguments, address_of)
        words += [call.kernel, call.tasks, call.scratch, append(packed)]
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(memory)
        command = ["qemu-aarch64", RUNNER, file.name, groups, repeats, *words]
        subprocess.run(list(map(str, command)), check=True)
        after = Path(file.name).read_bytes()
    for array, offset in placed.values():
        content = after[offset : offset + array.nbytes]
        if content != memory[offset : offset + array.nbytes]:
            array[...] = np.frombuffer(content, array.dtype).reshape(array.shape)


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if hasattr(item, "callspec") and item.callspec.params.get("backend") == "baseline"
    ]


@pytest.fixture(autouse=True)
def on_neon(monkeypatch):
    monkeypatch.setattr(CpuBackend, "launch", launch)
