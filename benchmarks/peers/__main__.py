"""The peer's side of `call`."""

import os
import pkgutil
import sys

import numpy as np

from benchmarks.peers import load

name, cores = sys.argv[1:]
# JAX sizes its thread pools by the affinity, and PyTorch by the variable.
allowed = sorted(os.sched_getaffinity(0))[: int(cores)]
os.sched_setaffinity(0, allowed)
os.environ["OMP_NUM_THREADS"] = str(len(allowed))

function = pkgutil.resolve_name(f"benchmarks.peers.{name}")
np.savez("result.npz", **function(**load("arguments.npz")))
