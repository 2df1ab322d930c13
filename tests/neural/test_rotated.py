"""The optimiser that steps in each matrix's own axes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abi_fast.backends import Call, cpu_backend
from abi_fast.neural.architecture import Architecture
from abi_fast.neural.flow_set import FlowSet
from abi_fast.neural.rotated import RotatedTrainer
from abi_fast.neural.trainer import Trainer, TrainingRows
from tests.neural.test_kernels import Case


@pytest.mark.parametrize(("lines", "width"), [(1, 16), (37, 80)])
def test_blocks_are_rotated_in_place_or_copied(backend, lines, width):
    rng = np.random.default_rng(1)
    left, block, right = (
        rng.normal(size=one) for one in [(lines,) * 2, (lines, width), (width,) * 2]
    )
    source = np.concatenate([np.arange(16), block.ravel()], dtype=np.float32)
    arrays = {
        "blocks": backend.asarray([[0, 1, 16, -1], [16, lines, width, 3]], np.int32),
        "bases": backend.asarray(np.r_[0, 0, 0, left.ravel(), right.ravel()], np.float32),
        "source": backend.asarray(source),
    }
    for target in backend.xp.zeros(source.size, np.float32), arrays["source"]:
        backend.launch(Call("rotate_blocks", 2, width * (width + 160), **arrays, target=target))
        expected = np.r_[:16, (left @ block @ right).ravel()]
        np.testing.assert_allclose(backend.to_host(target), expected, atol=3e-4)


@given(st.integers(1, 9), st.integers(0, 99), st.integers(1, 70), st.integers(1, 4))
def test_spans_hold_each_trained_weight_once(features, context, width, depth):
    architecture = Architecture.draw(features, context, 3, width, depth, np.random.default_rng(1))
    runs = [(offset, lines * width) for offset, lines, width in architecture.matrix_spans()]
    runs += architecture.bias_spans()
    held = np.concatenate([np.arange(offset, offset + count) for offset, count in sorted(runs)])
    np.testing.assert_array_equal(held, np.arange(architecture.offsets[-1]))


def test_new_axes_leave_the_weights_as_they_are(backend):
    case = Case(backend, 3, 70, 2, 16, 2, rows=64)
    trainer = RotatedTrainer(case.flows(), [1e-9], [0], 32, 32 * 6, 1)
    trainer.advance(TrainingRows(case.put(case.x), case.put(case.context)), 6, [0])
    for flows in trainer.flows, trainer.averaged:
        np.testing.assert_allclose(flows.members()[0][1], case.weights, atol=1e-5)


def test_it_finds_a_small_difference_of_columns_that_plain_steps_miss(set_threads):
    rng = np.random.default_rng(1)
    contexts = np.float32(rng.normal(size=(20_000, 1)) + rng.normal(0, 0.003, (20_000, 8)))
    features = np.float32(rng.normal((contexts[:, :1] - contexts[:, 1:2]) / 0.004, 0.1))
    architecture = Architecture.draw(1, 8, 2, 16, 2, rng)
    member = architecture, architecture.initial_weights(rng)

    def loss(optimiser, threads=2):
        set_threads(threads)
        trainer = optimiser(FlowSet([member], cpu_backend()), [0.01], [0], 256, 256 * 1_000, 1)
        for end in range(50, 1_001, 50):
            trainer.advance(TrainingRows(features, contexts), end, [0])
        return -trainer.averaged.log_density(features, contexts).mean()

    entropy, rotated = np.log(0.1 * np.sqrt(2 * np.pi * np.e)), loss(RotatedTrainer)
    assert rotated == pytest.approx(entropy, abs=0.15)
    assert loss(Trainer) > entropy + 0.5
    assert loss(RotatedTrainer, threads=5) == rotated
