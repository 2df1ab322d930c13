"""The emulator catches the faults that it is there to catch."""

import shutil

import numpy as np
import pytest

from abi_fast.backends import Call, cuda_backend, cuda_source

pytestmark = pytest.mark.cuda


def sum_of_squares(count):
    gpu = cuda_backend()
    squares = gpu.xp.empty(1, np.float32)
    call = Call(
        "sum_gradients",
        1,
        members=gpu.xp.zeros(1, np.int32),
        counts=gpu.asarray([count], np.int32),
        weight_stride=count,
        parts=1,
        gradients=gpu.xp.ones(count, np.float32),
        squares=squares,
    )
    gpu.launch(call)
    return float(squares[0])


@pytest.fixture
def rewrite(monkeypatch, tmp_path):
    """Changes a line in a copy of the loops' header."""

    def change(old, new):
        shutil.copytree(cuda_source.HEADERS, tmp_path / "include")
        monkeypatch.setattr(cuda_source, "HEADERS", tmp_path / "include")
        header = tmp_path / "include/cuda/block.h"
        assert header.read_text().count(old) == 1
        header.write_text(header.read_text().replace(old, new))

    return change


@pytest.mark.parametrize("backwards", [False, True])
def test_the_kernel_is_right_as_it_is(emulate, backwards):
    emulate(backwards=backwards)
    assert sum_of_squares(512) == 512


def test_a_removed_barrier_reads_poison(emulate, rewrite):
    rewrite("= sum;\n  __syncthreads();", "= sum;")
    emulate()
    assert np.isnan(sum_of_squares(512))


def test_a_barrier_that_some_threads_miss_is_a_fault(emulate, rewrite):
    rewrite("= sum;\n  __syncthreads();", "= sum;\n  if (threadIdx.x) __syncthreads();")
    emulate()
    with pytest.raises(RuntimeError, match="different barriers"):
        sum_of_squares(512)


def test_a_changed_header_changes_the_text_that_cupy_caches_by(rewrite):
    before = cuda_source.source_of("optimiser")
    rewrite("#pragma once", "#pragma once\n")
    assert cuda_source.source_of("optimiser") != before


@pytest.mark.parametrize(
    "misuse",
    [
        np.asarray,
        lambda array: array + np.ones(2),
        lambda array: np.ones(2) * array,
        lambda array: np.hstack([array, np.ones(2)]),
        lambda array: np.ones(2).__setitem__(..., array),
        lambda array: array.__setitem__(..., np.ones(2)),
        lambda array: array.max(initial=0),
    ],
)
def test_arrays_are_as_strict_as_cupys(cupy, misuse):
    with pytest.raises((TypeError, ValueError)):
        misuse(cupy.ones(2))
