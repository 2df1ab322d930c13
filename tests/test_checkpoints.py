import subprocess
import sys
import types

import numpy as np
import pytest

import abi_fast as abi
from abi_fast.abc import sources
from abi_fast.neural import online, schedule, stages, training_data
from abi_fast.neural.ensemble import Training
from abi_fast.neural.trainer import Trainer
from abi_fast.pacing import SavingClock

PRIOR = abi.Prior(mean=abi.Uniform(-3, 3, size=2))


class Fuse:
    """Counts rows, and interrupts after some. Its state is no setting of a simulator."""

    __slots__ = ("length", "rows")

    def __init__(self, length=np.inf):
        self.rows, self.length = 0, length

    def __reduce__(self):
        return Fuse, ()


def model_with(fuse, sd=1.0):
    def simulator(rng, mean):
        fuse.rows += len(mean)
        if fuse.rows > fuse.length:
            raise KeyboardInterrupt
        return rng.normal(mean, sd)

    return abi.Model(PRIOR, abi.batched(simulator, size=10))


def smc(model, observed=(1, 0), **options):
    return abi.smc_abc(model, observed, **{"simulations": 5_000, "seed": 1} | options)


def test_smc_resumes_to_the_bits_of_an_unbroken_run(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_VALUES", 1_000)
    path, expected = tmp_path / "run", smc(model_with(Fuse()))
    for length in 50, 1_500, 2_000:
        with pytest.raises(KeyboardInterrupt):
            smc(model_with(Fuse(length)), checkpoint=path)
    for most_rows in 2_500, 1:  # Reading the data takes one simulation.
        found = smc(model_with(Fuse(most_rows)), checkpoint=path, seed=None)
        np.testing.assert_array_equal(np.asarray(found), np.asarray(expected))
        assert found.generations == expected.generations


@pytest.mark.parametrize(
    ("sd", "options", "message"),
    [
        (1.0, {"seed": 2}, "seed differs"),
        (1.0, {"observed": (1, 0.1)}, "observed data differs"),
        (1.0, {"simulations": 6_000}, "simulations differs"),
        (1.0, {"distance": "manhattan"}, "distance differs"),
        (1.0, {"summary": lambda x: -x}, "code"),
        (1.0, {"summary": "moments"}, "another model or call"),
        (1.1, {}, "does not give the simulations"),
    ],
)
def test_smc_refuses_another_job(tmp_path, sd, options, message):
    smc(model_with(Fuse()), checkpoint=tmp_path / "run")
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=message):
        smc(model_with(Fuse(), sd), checkpoint=tmp_path / "run", **options)
    assert (tmp_path / "run").read_bytes() == before


def test_a_checkpoint_needs_a_path_of_its_own(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="not saved by abi_fast"):
        smc(model_with(Fuse(0)), checkpoint=tmp_path / "notes")
    with pytest.raises(FileNotFoundError, match="no folder"):
        smc(model_with(Fuse(0)), checkpoint=tmp_path / "absent" / "run")


SMALL = [abi.Recipe(layers=2, width=16, depth=1), abi.Recipe(layers=2, width=16, depth=2)]
TRIALS = abi.Model(PRIOR, abi.batched(lambda rng, mean: rng.normal(mean)), trials=(2, 5))


@pytest.fixture
def training_fuse(monkeypatch):
    """Counts stretches of training, with a checkpoint after every fifth."""
    fuse, advance = Fuse(), Trainer.advance

    def counted(*given):
        fuse.rows += 1
        if fuse.rows > fuse.length:
            raise KeyboardInterrupt
        return advance(*given)

    monkeypatch.setattr(Trainer, "advance", counted)
    monkeypatch.setattr(SavingClock, "is_due", lambda self: fuse.rows % 5 == 0)
    return fuse


@pytest.mark.parametrize("kind", ["table", "parts", "taught", "online", "trials"])
def test_npe_resumes_to_the_bits_of_an_unbroken_run(tmp_path, monkeypatch, training_fuse, kind):
    model, observed = model_with(simulated := Fuse()), [1, 0]
    options = {"simulations": 600, "recipes": SMALL, "epochs": 10, "seed": 1}
    if kind == "parts":
        monkeypatch.setattr(training_data, "RESIDENT_VALUES", 700)
    if kind == "taught":
        monkeypatch.setattr(stages, "DISAGREEMENT", -np.inf)
        monkeypatch.setattr(stages, "DIFFICULTY", np.inf)
        monkeypatch.setattr(Training, "batch_and_total", lambda self, rows: (64, 1_500))
        options = {"simulations": 600, "seed": 1}
    if kind == "online":
        options = {"training_steps": 60, "recipes": SMALL, "seed": 1}
    if kind == "trials":
        model, observed = TRIALS, [[1, 0], [1, 1]]
        options = {"training_steps": 40, "recipes": SMALL, "seed": 1}
    expected = abi.npe(model, **options)
    stretches, options["checkpoint"] = training_fuse.rows, tmp_path / "run"
    for length in stretches // 3, stretches // 2:
        training_fuse.rows, training_fuse.length = 0, length
        with pytest.raises(KeyboardInterrupt):
            abi.npe(model, **options)
    for length in stretches // 6 + 11, 0:
        training_fuse.rows, training_fuse.length, simulated.rows = 0, length, 0
        found = abi.npe(model, **options | {"seed": None})
        draws = [np.asarray(one.sample(observed, seed=1)) for one in (found, expected)]
        np.testing.assert_array_equal(*draws)
        np.testing.assert_array_equal(found.history.training_loss, expected.history.training_loss)
        assert found.simulations == expected.simulations
        assert kind == "online" or not simulated.rows


def test_npe_resumes_within_a_budget_of_seconds(tmp_path, monkeypatch, training_fuse):
    options = {"seconds": 60, "recipes": SMALL, "seed": 1, "checkpoint": tmp_path / "run"}
    model, training_fuse.length = model_with(Fuse()), 5
    # A second passes with each stretch.
    clock = types.SimpleNamespace(monotonic=lambda: float(training_fuse.rows))
    for module in online, schedule:
        monkeypatch.setattr(module, "time", clock)
    with pytest.raises(KeyboardInterrupt):
        abi.npe(model, **options)
    training_fuse.rows, training_fuse.length = 0, np.inf
    abi.npe(model, **options)
    assert 50 <= training_fuse.rows <= 56


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (model_with(Fuse()), {"seed": 2}, "seed differs"),
        (model_with(Fuse()), {"epochs": 2}, "training differs"),
        (model_with(Fuse()), {"simulations": 200}, "budget differs"),
        (model_with(Fuse()), {"scaling": "linear"}, "networks differs"),
        (model_with(Fuse(), 1.1), {}, "no longer gives the stored rows"),
        (model_with(Fuse()).simulate(100, seed=2), {}, "another model or call"),
    ],
)
def test_npe_refuses_another_job(tmp_path, source, options, message):
    first = {"simulations": 100, "seed": 1, "recipes": SMALL, "epochs": 1}
    abi.npe(model_with(Fuse()), checkpoint=tmp_path / "run", **first)
    with pytest.raises(ValueError, match=message):
        abi.npe(source, checkpoint=tmp_path / "run", **first | options)


def test_npe_refuses_another_table(tmp_path):
    options = {"seed": 1, "recipes": SMALL, "epochs": 1, "checkpoint": tmp_path / "run"}
    table = model_with(Fuse()).simulate(500, seed=1)
    abi.npe(table, **options)
    table.data[-1, 0] += 1
    with pytest.raises(ValueError, match="table differs"):
        abi.npe(table, **options)


def test_npe_keeps_the_simulations_of_a_run_that_never_trained(tmp_path):
    options = {"simulations": 1_000, "recipes": SMALL, "epochs": 1, "checkpoint": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        abi.npe(model_with(Fuse(900)), **options)
    kept = len(abi.load(tmp_path / "run.simulations"))
    abi.npe(model_with(fuse := Fuse()), **options)
    assert fuse.rows == 1_000 - kept < 1_000


@pytest.mark.parametrize("model", [model_with(Fuse()), TRIALS])
def test_nle_resumes_to_the_bits_of_an_unbroken_run(tmp_path, training_fuse, model):
    options = {"simulations": 600, "recipes": SMALL, "epochs": 10, "seed": 1}
    expected = abi.nle(model, **options)
    training_fuse.rows, training_fuse.length = 0, training_fuse.rows * 3 // 4
    with pytest.raises(KeyboardInterrupt):
        abi.nle(model, checkpoint=tmp_path / "run", **options)
    training_fuse.rows = 0
    found = abi.nle(model, checkpoint=tmp_path / "run", **options)
    query = {"mean": [1, 0]}, [[1, 0], [0, 0]] if model is TRIALS else [1, 0]
    assert found.log_prob(*query) == expected.log_prob(*query)


SCRIPT = """
import os, signal, sys
import numpy as np
import abi_fast as abi
from abi_fast import checkpoints, pacing

def save_and_count(checkpoint, save=checkpoints.Checkpoint.save, saves=[]):
    saves.append(save(checkpoint))
    if len(saves) == 3 and sys.argv[2] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.Checkpoint.save, pacing.SavingClock.is_due = save_and_count, lambda clock: True
prior = abi.Prior(mean=abi.Uniform(-3, 3))
model = abi.Model(prior, abi.batched(lambda rng, mean: rng.normal(mean), size=100))
recipes = [abi.Recipe(layers=2, width=16, depth=1)]
methods = {
    "smc": lambda **more: abi.smc_abc(model, 1, simulations=3_000, seed=1, **more),
    "npe": lambda **more: abi.npe(model, 300, 1, recipes=recipes, epochs=2, **more).sample(1, 9, 1),
}
method = methods[sys.argv[1]]
print(np.array_equal(method(checkpoint="run"), method()))
"""


@pytest.mark.parametrize("method", ["smc", "npe"])
def test_a_killed_run_resumes_in_a_new_process(tmp_path, method):
    def run(fault):
        command = [sys.executable, "-c", SCRIPT, method, fault]
        return subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE)

    assert run("kill").returncode == -9
    assert run("none").stdout.strip() == b"True"
