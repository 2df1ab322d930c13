import subprocess
import sys

import numpy as np
import pytest

import abi_fast as abi


@abi.batched
def noisy(rng, a, b):
    return np.rint(np.column_stack([rng.normal(3 * a), rng.normal(5 * b)]) * 64) / 64


@pytest.fixture(scope="session")
def model():
    return abi.Model(abi.Prior(a=abi.Normal(0, 1), b=abi.Beta(2, 2)), noisy)


@pytest.fixture(scope="session")
def posterior(model):
    return abi.npe(model, 1_000, seed=1, recipes=[abi.Recipe(2, 16), abi.Recipe(3, 8)], epochs=10)


@pytest.fixture(scope="session")
def likelihood(model):
    return abi.nle(model, 1_000, seed=1, recipes=[abi.Recipe(2, 16), abi.Recipe(3, 8)], epochs=10)


@pytest.fixture(scope="session")
def flow(model):
    table = model.simulate(500, seed=1)
    return abi.Flow(2, 2, layers=2, width=16, seed=1).fit(table.parameters, table.data, epochs=5)


@pytest.fixture
def run_python(tmp_path):
    """Runs a script in a new process that has no terminal, and returns its output and errors."""

    def run(script):
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr

    return run
