"""Other libraries, called in a process and an environment of their own.

A peer is a module of this package whose functions take and return NumPy arrays, numbers and
strings. `make peers` builds the environment; `ABI_PEER_PYTHON` names another interpreter.
"""

import os
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np

from benchmarks import ROOT

PYTHON = Path(os.environ.get("ABI_PEER_PYTHON", ROOT / ".venv-peers" / "bin" / "python"))


def call(function, *, cores=None, **arguments):
    """Return the dict that a peer's `"module.function"` returns, run on `cores` cores or all."""
    if not PYTHON.exists():
        raise FileNotFoundError(f"{PYTHON} is missing: run `make peers` or set ABI_PEER_PYTHON")
    # Peers leave logs where they run.
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "arguments.npz"), **arguments)
        process = subprocess.run(
            [PYTHON.absolute(), "-m", __name__, function, str(cores or os.cpu_count())],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT), "KERAS_BACKEND": "jax"},
            capture_output=True,
            text=True,
        )
        if process.returncode:
            raise RuntimeError(f"{function} failed:\n{process.stderr[-4000:]}")
        return load(Path(folder, "result.npz"))


def fastest(function, **arguments):
    """The greater of each rate that `call` returns, on one core and on all of them."""
    one, every = call(function, cores=1, **arguments), call(function, **arguments)
    return {name: max(one[name], every[name]) for name in one}


def best_seconds(job, rounds=3):
    """For a peer's own use: the least time of a job, after one run to warm and compile it."""
    job()
    return min(timeit.repeat(job, number=1, repeat=rounds))


def load(path):
    """Read an archive of arrays, with its scalars as Python values."""
    with np.load(path) as archive:
        return {name: array if array.ndim else array.item() for name, array in archive.items()}
