"""What the library does to the process that hosts it."""

import io
import logging
import math
import os
import sys

import numpy as np
import pytest

import abi_fast as abi
from abi_fast import checks, limits


def test_a_whole_job_is_quiet_and_leaves_the_process_as_it_was(run_python):
    assert run_python("""
import logging, multiprocessing, os, random, signal, sys, threading, warnings
import numpy as np, scipy.optimize, scipy.stats  # SciPy adds filters of warnings.

def state():
    tiny, one = np.float32(1e-38), np.float32(1)
    return dict(
        random=(random.getstate(), str(np.random.get_state())),
        floats=(np.geterr(), str(tiny / 100), str(tiny / 100 * 100), str(one / 3), str(-one / 3)),
        printing=(np.get_printoptions(), sys.stdout, sys.stderr, sys.excepthook),
        warnings=(list(warnings.filters), warnings.showwarning),
        logging=(list(logging.root.handlers), logging.root.level),
        start_method=multiprocessing.get_start_method(allow_none=True),
        threads=threading.enumerate(),
        system=(dict(os.environ), os.listdir(), signal.getsignal(signal.SIGINT)),
    )

before = state()
import abi_fast as abi

@abi.batched
def fragile(rng, p):
    return np.where(rng.random(len(p)) < 0.1, np.nan, rng.normal(p))

model, small = abi.Model(abi.Prior(p=abi.Beta(2, 2)), fragile), [abi.Recipe(2, 8)]
posterior = abi.npe(model, 1_000, recipes=small, epochs=5)
assert posterior.failed
abi.diagnose(posterior, model, simulations=200)
abi.mcmc(abi.nle(model, 1_000, recipes=small, epochs=5), 0.5, draws=100)
abi.smc_abc(model, 0.5, simulations=2_000, particles=100)
changed = {name: now for name, now in state().items() if now != before[name]}
assert not changed, changed
""") == ("", "")


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_warnings_unless_the_host_takes_them(monkeypatch, caplog):
    logger = logging.getLogger("abi_fast.neural.npe")
    monkeypatch.setattr(sys, "stderr", Terminal())
    logger.warning("to the host")
    monkeypatch.setattr(logging.root, "handlers", [])
    logger.warning("to the person")
    assert (caplog.messages, sys.stderr.getvalue()) == (["to the host"], "to the person\n")


def test_a_progress_bar_can_be_asked_for(capsys):
    abi.Flow(1).fit(np.arange(50.0)[:, None], epochs=2, progress=True)
    assert "Training" in capsys.readouterr().err


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="there is no CPU affinity")
def test_threads_follow_the_affinity_of_a_forked_worker_and_the_quota(run_python):
    printed, _ = run_python("""
import os, abi_fast as abi
from abi_fast import _native
_native.thread_count()
if os.fork() == 0:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    os._exit(_native.thread_count())
print(os.waitstatus_to_exitcode(os.wait()[1]))
_native.limit_default_threads(1)
print(_native.thread_count())
abi.set_threads(3)
print(_native.thread_count())
""")
    assert printed.split() == ["1", "1", "3"]


@pytest.mark.parametrize(
    ("membership", "files", "processors", "memory"),
    [
        (None, {}, math.inf, None),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, math.inf, None),
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "4096"}, 2, 4096),
        (
            "0::/job/step",
            {"job/cpu.max": "1000 100000", "job/step/cpu.max": "9 1", "job/memory.max": "512"},
            1,
            512,
        ),
        (
            "4:memory:/docker/one\n2:cpu,cpuacct:/docker/one\n1:name=systemd:/",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "1024",
            },
            3,
            1024,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "9"}, math.inf, None),
    ],
)
def test_limits_of_both_versions_of_cgroups(tmp_path, membership, files, processors, memory):
    texts = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (texts | {"proc/self/cgroup": membership} if membership else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert limits.processor_quota(tmp_path) == processors
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    assert limits.memory_bytes(tmp_path) == (memory or installed)


def test_a_result_beyond_the_memory_limit_is_refused(posterior, monkeypatch):
    monkeypatch.setattr(checks, "memory_bytes", lambda: 10**8)
    with pytest.raises(ValueError, match=r"0\.2 GB or more, and this process may use 0\.1 GB"):
        posterior.sample([1, 2], draws=10**7)
