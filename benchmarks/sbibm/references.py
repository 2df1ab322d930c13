"""The observations and reference posteriors, read from the authors' wheel."""

import bz2
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

from benchmarks import RESULTS

OBSERVATIONS = range(1, 11)
DRAWS = 10_000
# These tasks share the references of another, and have an observation file in its folder.
VARIANTS = {
    "slcp_distractors": ("slcp", "observation_distractors.csv"),
    "bernoulli_glm_raw": ("bernoulli_glm", "observation_raw.csv"),
}


def wheel():
    """Return the wheel's path, downloading it into `ABI_SBIBM_DATA` if it is not there."""
    folder = Path(os.environ.get("ABI_SBIBM_DATA", RESULTS / "downloads"))
    path = folder / "sbibm-1.1.0-py2.py3-none-any.whl"
    if not path.exists():
        download = ["download", "--quiet", "--no-deps", "--dest", folder, "sbibm==1.1.0"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    return path


def observation(task, number):
    folder, name = VARIANTS.get(task, (task, "observation.csv"))
    return _parse(_read(folder, number, name))


def reference(task, number):
    folder, _ = VARIANTS.get(task, (task, None))
    return _parse(bz2.decompress(_read(folder, number, "reference_posterior_samples.csv.bz2")))


def _read(folder, number, name):
    with zipfile.ZipFile(wheel()) as archive:
        return archive.read(f"sbibm/tasks/{folder}/files/num_observation_{number}/{name}")


def _parse(text):
    return np.loadtxt(text.decode().splitlines(), delimiter=",", skiprows=1)
