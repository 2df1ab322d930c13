import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import abi_fast as abi
from tests.reference.model_zoo import MEAN, MODELS, assert_same_table

PLAIN = MODELS["plain"]


def chunks(folder):
    return sorted(folder.glob("rows-*.npz"))


class Counting:
    def __init__(self, sd=1.0, fails_at=None):
        self.sd, self.fails_at, self.calls = sd, fails_at, 0

    def __call__(self, rng, mean):
        self.calls += 1
        if self.calls == self.fails_at:
            raise KeyboardInterrupt
        return rng.normal(mean, self.sd)


@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=4)
@given(st.lists(st.integers(1, 120), min_size=2, max_size=4))
def test_any_sequence_of_lengths_gives_the_unbroken_tables(tmp_path_factory, name, counts):
    model, folder = MODELS[name], tmp_path_factory.mktemp("store")
    tables = [model.simulate(n, seed=1, store=folder) for n in counts]
    for n, table in zip(counts, tables, strict=True):
        assert_same_table(table, model.simulate(n, seed=1))
    assert_same_table(abi.load(folder), model.simulate(max(counts), seed=1))


def test_numpy_alone_reads_it(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        table = MODELS["batched"].simulate(1000, seed=1, store=tmp_path, executor=pool)
    assert json.loads((tmp_path / "store.json").read_text())["abi_fast_store"] == 1
    assert len(chunks(tmp_path)) > 5
    for name in "parameters", "data":
        joined = np.concatenate([np.load(path)[name] for path in chunks(tmp_path)])
        np.testing.assert_array_equal(joined, getattr(table, name))


def test_only_missing_rows_are_simulated(tmp_path):
    def run(n, **options):
        model = abi.Model(MEAN, simulator := Counting())
        return model.simulate(n, store=tmp_path, **options), simulator.calls

    assert [run(n, seed=1)[1] for n in (500, 500, 200, 700)] == [500, 0, 0, 200]
    lost = chunks(tmp_path)[1]
    rows = len(np.load(lost)["failed"])
    lost.unlink()
    with pytest.raises(ValueError, match="lacks rows"):
        abi.load(tmp_path)
    table, calls = run(700)  # Without a seed, it takes the store's.
    assert calls == rows
    assert_same_table(table, abi.Model(MEAN, Counting()).simulate(700, seed=1))


def test_ctrl_c_keeps_what_had_finished(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        abi.Model(MEAN, Counting(fails_at=100)).simulate(500, seed=1, store=tmp_path)
    assert 0 < len(abi.load(tmp_path)) < 100
    model = abi.Model(MEAN, Counting())
    assert_same_table(model.simulate(500, seed=1, store=tmp_path), model.simulate(500, seed=1))


SCRIPT = """
import os, resource, signal, sys
import abi_fast as abi

def simulator(rng, mean):
    global calls
    calls += len(mean)
    if calls > 150_000 and os.environ["FAULT"] == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if calls > 150_000 and os.environ["FAULT"] == "disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    return rng.normal(mean[:, None], size=(len(mean), 9))

calls = 0
model = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), abi.batched(simulator))
table = model.simulate(200_000, seed=1, store=sys.argv[1])
print(calls, (table.data == model.simulate(200_000, seed=1).data).all())
"""


@pytest.mark.parametrize(("fault", "status"), [("kill", -9), ("disk", 1)])
def test_the_same_call_resumes_in_a_new_process(tmp_path, fault, status):
    def run(fault):
        command = [sys.executable, "-c", SCRIPT, tmp_path]
        return subprocess.run(command, env=os.environ | {"FAULT": fault}, capture_output=True)

    assert run(fault).returncode == status
    kept = len(abi.load(tmp_path))
    assert 0 < kept < 200_000
    (tmp_path / ".0123456789abcdef.partial").write_bytes(b"half a chunk")
    assert run("none").stdout.split() == [b"%d" % (200_000 - kept), b"True"]
    assert not list(tmp_path.glob(".*.partial"))


def normal(rng, mean):
    return rng.normal(mean)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (abi.Model(MEAN, normal), {"seed": 2}, r"seed differs \(1, not 2\)"),
        (abi.Model(MEAN, normal), {"given": {"mean": 0}}, "given differs"),
        (abi.Model(abi.Prior(mean=abi.Normal(0, 2)), normal), {}, "prior differs"),
        (abi.Model(MEAN, normal, trials=3), {}, "trials differs"),
        (abi.Model(MEAN, normal, outputs="y"), {}, "outputs differs"),
        (abi.Model(MEAN, abi.batched(normal)), {}, "simulator differs"),
        (abi.Model(MEAN, lambda rng, mean: rng.normal(min(mean, 9))), {}, "code of its simulator"),
    ],
)
def test_another_job_is_refused(tmp_path, model, options, message):
    abi.Model(MEAN, normal).simulate(50, seed=1, store=tmp_path)
    before = chunks(tmp_path)
    with pytest.raises(ValueError, match=message):
        model.simulate(60, store=tmp_path, **{"seed": 1} | options)
    assert chunks(tmp_path) == before


def closure(sd):
    return lambda rng, mean: rng.normal(mean, sd)


@pytest.mark.parametrize("make", [closure, Counting, lambda sd: abi.batched(closure(sd), size=7)])
def test_a_changed_setting_of_the_simulator_is_refused(tmp_path, make):
    abi.Model(MEAN, make(1.0)).simulate(50, seed=1, store=tmp_path)
    with pytest.raises(ValueError, match="no longer gives the stored rows"):
        abi.Model(MEAN, make(1.01)).simulate(60, seed=1, store=tmp_path)


def test_another_ready_model_is_refused(tmp_path):
    abi.models.beta_binomial(10).simulate(50, seed=1, store=tmp_path)
    with pytest.raises(ValueError, match="another model"):
        abi.models.beta_binomial(11).simulate(50, seed=1, store=tmp_path)


def test_a_simulator_with_randomness_of_its_own_can_resume(tmp_path):
    model = abi.Model(MEAN, lambda rng, mean: np.random.default_rng().normal(mean))
    first = model.simulate(20, seed=1, store=tmp_path).data
    np.testing.assert_array_equal(model.simulate(40, seed=1, store=tmp_path).data[:20], first)


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not a store"):
        PLAIN.simulate(5, store=tmp_path)
    with pytest.raises(ValueError, match="is a file"):
        PLAIN.simulate(5, store=tmp_path / "notes.txt")
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "store.json").write_text('{"abi_fast_store": 2}')
    with pytest.raises(ValueError, match="newer abi_fast"):
        PLAIN.simulate(5, store=tmp_path)


@pytest.mark.parametrize("damage", ["truncated", "flipped", "foreign"])
def test_a_damaged_chunk_is_named_and_can_be_replaced(tmp_path, damage):
    folder = tmp_path / "store"
    PLAIN.simulate(500, seed=1, store=folder)
    path = chunks(folder)[1]
    content = bytearray(path.read_bytes())
    content[300] ^= 1
    path.write_bytes(content[:999] if damage == "truncated" else content)
    if damage == "foreign":
        PLAIN.simulate(500, seed=2, store=tmp_path / "other")
        shutil.copy(chunks(tmp_path / "other")[1], path)
    with pytest.raises(ValueError, match=f"{path.name} is damaged"):
        abi.load(folder)[np.arange(500)]
    path.unlink()
    assert_same_table(PLAIN.simulate(500, seed=1, store=folder), PLAIN.simulate(500, seed=1))


def test_a_second_writer_is_refused(tmp_path):
    script = "import sys, abi_fast; abi_fast.models.two_moons().simulate(5, store=sys.argv[1])"
    errors = []

    def starts_another(rng, mean):
        errors.append(subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True))
        return mean

    abi.Model(MEAN, starts_another).simulate(1, store=tmp_path)
    assert b"another process is filling" in errors[0].stderr


def test_a_second_thread_is_refused(tmp_path):
    def starts_another(rng, mean):
        with ThreadPoolExecutor(1) as pool:
            error = pool.submit(PLAIN.simulate, 5, store=tmp_path).exception()
        return "another thread is filling" in str(error)

    assert abi.Model(MEAN, starts_another).simulate(1, store=tmp_path).data.all()
