"""Peak memory beyond the inputs and outputs, the interpreter and its libraries included."""

import subprocess
import sys

import pytest

from benchmarks import ROOT
from benchmarks.memory import JOBS, ROWS


@pytest.mark.parametrize("job", JOBS)
def test_peak(job, compare):
    output = subprocess.check_output([sys.executable, "-m", "benchmarks.memory", job], cwd=ROOT)
    measure = f"Extra memory of {job}, {ROWS:,} rows"
    compare(measure, int(output) / 1e6, "the limit", 300, unit="MB", target=1, lower_is_better=True)
