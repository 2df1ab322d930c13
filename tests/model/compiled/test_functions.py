import _thread
import dataclasses
import functools
import math
import subprocess
import sys
import threading
import types

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

from abi_fast.model.compiled.functions import summarize
from abi_fast.model.simulators import CompilationError, SimulationError, simulator

X = {"x": np.array([0.0, 1.0, 2.0])}
OFFSET = 1.0
TABLE = np.array([1.0, 2.0])
settings = types.ModuleType("settings")


@dataclasses.dataclass
class Options:
    gain: float


def shifted(x):
    return x + OFFSET


def test_changed_globals_closures_and_attributes_are_picked_up(monkeypatch):
    options, weights, table = Options(1.0), [1.0, 0.0], TABLE.copy()
    settings.shift = shifted
    made = simulator(lambda rng, x: (settings.shift(x), options.gain, weights[1], table[0]))
    assert made.run(X, 0, 0)[0].tolist() == [1, 1, 0, 1]
    before = made.entry(X)
    assert made.entry(X) is before
    monkeypatch.setitem(globals(), "OFFSET", 2.0)
    assert made.run(X, 0, 0)[0].tolist() == [2, 1, 0, 1]
    options.gain = 3.0
    assert made.run(X, 0, 0)[0].tolist() == [2, 3, 0, 1]
    weights[1] = 4.0
    assert made.run(X, 0, 0)[0].tolist() == [2, 3, 4, 1]
    table[0] = 5.0
    assert made.run(X, 0, 0)[0].tolist() == [2, 3, 4, 5]


@numba.njit(fastmath=True)
def lookup(rng, index):
    return TABLE[index] + 0 * rng.random()


def family_size(rng, depth):
    return 1 if depth == 0 else family_size(rng, depth - 1) + family_size(rng, depth - 1)


def test_helpers_take_rng_recurse_and_have_their_indices_checked():
    made = simulator(lambda rng, x: lookup(rng, int(x)) + family_size(rng, 3))
    assert made.run({"x": X["x"][:2]}, 0, 0).tolist() == [9, 10]
    with pytest.raises(SimulationError, match=r"row 42 \(x=2.0\): IndexError"):
        made.run(X, 0, 40)


def test_flat_indices_are_checked():
    def overwrite(rng, read, write):
        table = np.ones((2, 2))
        table.flat[write] = 5
        return table.flat[read]

    made, inside, outside = simulator(overwrite), np.array([3]), np.array([4])
    assert made.run({"read": inside, "write": inside}, 0, 0).tolist() == [5]
    for read, write in [(inside, outside), (outside, inside)]:
        with pytest.raises(SimulationError, match="IndexError"):
            made.run({"read": read, "write": write}, 0, 0)


def test_an_argument_hides_a_global_of_its_name(monkeypatch):
    monkeypatch.setitem(globals(), "rng", np.random.default_rng(1))
    made = simulator(lambda rng, x: [rng.normal(x, 0.0) for _ in range(2)])
    assert made.run(X, 0, 0).tolist() == [[0, 0], [1, 1], [2, 2]]


def test_the_first_failing_row_is_reported_with_its_own_message(set_threads):
    @simulator
    def fragile(rng, k):
        if k > 50_000 and rng.random() < 0.01:
            raise ValueError(f"bad luck at {k}")
        return k

    rows = set()
    for threads in (1, 7):
        set_threads(threads)
        with pytest.raises(SimulationError, match=r"row (\d+) \(k=\1\).*luck at \1") as caught:
            fragile.run({"k": np.arange(100_000)}, 0, 0)
        rows.add(caught.value.row)
    assert len(rows) == 1


def test_defaults_keyword_only_arguments_and_partials():
    def scaled(rng, x, weights=TABLE, *, gain=None):
        return x * weights[1] if gain is None else x * gain

    assert simulator(scaled).run(X, 0, 0).tolist() == [0, 2, 4]
    assert simulator(functools.partial(scaled, gain=3)).run(X, 0, 0).tolist() == [0, 3, 6]


def appended(rng, x):
    values = [x]
    values.append(x + 1)
    return values


def branching(rng, x):
    if x > 1:
        return np.array([x, 1])
    return [math.nan, 1 / x]


@pytest.mark.parametrize(
    "function",
    [
        appended,
        branching,
        lambda rng, x: [[x, 1.0], [2.0, 3.0]],
        lambda rng, x: (np.arange(6) * x).reshape(2, 3).T,
        lambda rng, x: np.asarray(x),
        lambda rng, x: np.float32(x),
    ],
)
def test_results_equal_the_python_functions(function):
    with np.errstate(divide="ignore"):
        expected = [function(None, x) for x in X["x"]]
    np.testing.assert_array_equal(simulator(function).run(X, 0, 0), expected)


def test_large_strided_and_whole_inputs():
    made = simulator(lambda rng, table, k: table[k, -1])
    table = np.arange(3 * 40 * 50).reshape(40, 50, 3).T
    assert made.run({"table": table, "k": np.array([5, 0, 49])}, 0, 0).tolist() == [
        table[0, 5, -1],
        table[1, 0, -1],
        table[2, 49, -1],
    ]
    with pytest.raises(ValueError, match=r"k has a whole number beyond"):
        made.run({"table": table, "k": np.array([0, 0, 2**53 + 1])}, 0, 0)


def test_no_array_is_leaked():
    made, inputs = simulator(lambda rng, x: rng.normal([x, x], 1.0)), {"x": np.zeros(1000)}
    _nrt_python.memsys_enable_stats()
    try:
        made.run(inputs, 0, 0)
        counts = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert counts.alloc == counts.free >= 1000


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng, x: np.random.normal(x), "from its rng argument"),  # noqa: NPY002
        (lambda rng, x: (x, np.zeros(2)), "parts of different shapes"),
        (lambda rng, x: (np.zeros(3), np.zeros(2)), "parts of different shapes"),
        (lambda rng, x: x if x > 0 else None, "returns None"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(ValueError, match=message):
        simulator(function).run(X, 0, 0)


def unsupported(x):
    return np.fft.fftshift(x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng, x: unsupported(x), r"(?s)fftshift.*return np.fft.fftshift\(x\)"),
        (lambda rng, x: rng.gaussian(x), "Unknown attribute 'gaussian'"),
        (lambda rng, x: rng.normal(mean=x), "unexpected keyword argument 'mean'"),
        (lambda rng, x: rng.normal(size=x), "size must be an int"),
        (lambda rng, x: np.ones(2)[x], r"getitem\(array\(float64, 1d, C\), float64\)"),
    ],
)
def test_code_that_numba_refuses_gets_a_short_error_with_advice(function, message):
    with pytest.raises(CompilationError, match=message) as caught:
        simulator(function).run(X, 0, 0)
    assert "remove the decorator" in str(caught.value)
    assert "test_functions.py" in str(caught.value)
    assert len(str(caught.value).splitlines()) == 4


def test_print_works(capsys):
    simulator(lambda rng, x: (print("x is", np.full(1, x)), x)[1]).run({"x": np.ones(1)}, 0, 0)
    assert capsys.readouterr().out == "x is [1.]\n"


def test_an_interrupt_stops_a_run_that_would_take_hours():
    @simulator
    def slow(rng, x):
        for _ in range(1_000_000):
            x += rng.random()
        return x

    before = slow.run(X, 0, 0)
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        slow.run({"x": np.zeros(10**6)}, 0, 0)
    np.testing.assert_array_equal(slow.run(X, 0, 0), before)


def test_decorating_does_not_import_numba():
    script = "import sys, abi_fast.model.simulators as s; s.simulator(lambda rng: 1); "
    subprocess.run([sys.executable, "-c", script + "assert 'numba' not in sys.modules"], check=True)


def test_summaries_of_fixed_and_ragged_data_sets():
    def summary(data):
        return data[:, 0].sum(), data[-1, 1]

    data = np.random.default_rng(1).normal(size=(6000, 2))
    blocks = data.reshape(-1, 3, 2)
    np.testing.assert_allclose(summarize(summary, blocks), [summary(each) for each in blocks])
    offsets = np.unique([0, *np.random.default_rng(2).integers(6000, size=900), 6000])
    expected = [summary(each) for each in np.split(data, offsets[1:-1])]
    np.testing.assert_allclose(summarize(summary, data, offsets), expected)
    with pytest.raises(IndexError, match="data set 1"):
        summarize(summary, data, np.array([0, 5, 5, 9]))


def test_strings_arrive_as_text():
    @simulator
    def shifted(rng, family, offset):
        if family == "broken":
            raise ValueError("no such family")
        return offset + (1 if family == "lów" else 2 if family in ("high", "x") else 3)

    families = np.array(["lów", "high", "higher", "broken"])
    inputs = {"family": families[:3], "offset": np.array([10.0, 20, 30])}
    assert shifted.run(inputs, 1, 0).tolist() == [11, 22, 33]
    with pytest.raises(SimulationError, match=r"row 3 \(family=broken"):
        shifted.run({"family": families, "offset": np.zeros(4)}, 1, 0)

    @simulator
    def series(rng, cues):
        return np.array([cue == "high" for cue in cues])

    assert series.run({"cues": families.reshape(2, 2)}, 1, 0).tolist() == [[0, 1], [0, 0]]
