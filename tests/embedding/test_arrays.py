"""Arrays as other libraries hold them."""

import array
import tracemalloc
import types

import numpy as np
import pytest

import abi_fast as abi


class Tensor:
    """An array that offers DLPack and nothing else."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def unaligned(values):
    return np.frombuffer(b"\0" + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


def buffer(values):
    return memoryview(array.array("d", values.flat)).cast("B").cast("d", values.shape)


FORMS = {
    "Fortran": np.asfortranarray,
    "strided": lambda values: np.repeat(values, 2, axis=-1)[..., ::2],
    "reversed": lambda values: values[::-1].copy()[::-1],
    "unaligned and read-only": unaligned,
    "unaligned float32": lambda values: unaligned(values.astype(np.float32)),
    "DLPack": Tensor,
    "DLPack of Fortran float32": lambda values: Tensor(np.asfortranarray(values, np.float32)),
    "PyTorch's bfloat16": lambda values: types.SimpleNamespace(
        dtype="torch.bfloat16", float=lambda: Tensor(values.astype(np.float32))
    ),
    "buffer": buffer,
    "masked": np.ma.array,
    "list": np.ndarray.tolist,
} | {
    str(dtype): lambda values, dtype=dtype: values.astype(dtype)
    for dtype in ("float16", "float32", ">f4", ">f8", "longdouble", "object")
}

PARAMETERS = np.array([[0.5, 0.25], [-1, 0.5], [0, 0.75]])
DATA = np.array([[1.0, 2], [0, 3], [2, 1]])


@pytest.fixture
def answers(posterior, likelihood, flow, model):
    def of(parameters, datasets, one):
        return [
            flow.log_prob(parameters, datasets),
            flow.sample(datasets, 5, seed=1),
            posterior.log_prob(parameters, one),
            posterior.log_prob_many(parameters, datasets),
            posterior.sample(one, 5, seed=1),
            posterior.sample_many(datasets, 5, seed=1),
            likelihood.log_prob(parameters, one),
            model.prior.log_prob(parameters),
            abi.rejection(abi.Simulations(model.prior, parameters, datasets), one, keep=2, seed=1),
        ]

    return of


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_bits(answers, form):
    arrays = PARAMETERS, DATA, DATA[0]
    for found, expected in zip(answers(*map(form, arrays)), answers(*arrays), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_whole_numbers_give_the_same_bits(answers, dtype):
    found = answers(PARAMETERS, DATA.astype(dtype), DATA[0].astype(dtype))
    for one, expected in zip(found, answers(PARAMETERS, DATA, DATA[0]), strict=True):
        np.testing.assert_array_equal(one, expected)


@pytest.mark.parametrize("form", [np.asarray, Tensor])
def test_contiguous_float32_is_not_copied(form):
    x, context = np.random.default_rng(1).normal(size=(2, 100_000, 4)).astype(np.float32)
    flow, densities, draws = abi.Flow(4, 4, 2, 16), x[:, 0].copy(), x[:, None].copy()
    tracemalloc.start()
    flow.log_prob(form(x), form(context), out=densities)
    flow.sample(form(context), out=draws)
    flow.fit(form(x), form(context), epochs=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 2


@pytest.mark.parametrize("rows", [3, 600])
@pytest.mark.parametrize("step", [1, 2])
def test_out_is_filled_and_returned(flow, posterior, rows, step):
    parameters, data = np.resize(PARAMETERS, (rows, 2)), np.resize(DATA, (rows, 2))
    for call, *arguments in (
        (flow.log_prob, parameters, data),
        (flow.sample, data, 7, 1),
        (posterior.log_prob, parameters, data[0]),
        (posterior.log_prob_many, parameters, data),
        (posterior.sample, data[0], rows, 1),
        (posterior.sample_many, data, 7, 1),
    ):
        expected = np.asarray(call(*arguments))
        out = np.repeat(np.zeros_like(expected), step, axis=-1)[..., ::step]
        assert np.shares_memory(np.asarray(call(*arguments, out=out)), out)
        np.testing.assert_array_equal(out, expected)


def test_an_out_that_cannot_hold_the_result_is_refused(flow):
    x = PARAMETERS.astype(np.float32)
    for out, message in (
        (np.empty(3), "float32 numpy array of shape \\(3,\\), not float64"),
        (np.empty(4, np.float32), "shape \\(4,\\)"),
        ([0, 0, 0], "not list"),
        (np.broadcast_to(np.float32(0), 3), "read-only"),
        (x[:, 0], "overlap"),
    ):
        with pytest.raises(ValueError, match=message):
            flow.log_prob(x, DATA, out=out)
