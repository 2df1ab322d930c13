"""The CPU's kernel tests, against the same plain references, on the GPU."""

import numpy as np
import pytest

from abi_fast.abc.metrics import Metric, Norm
from abi_fast.abc.sieve import Criterion, sift_table
from abi_fast.backends import cpu_backend
from abi_fast.neural.trainer import Trainer, TrainingRows
from tests.abc import test_sieve as sieve
from tests.neural import test_kernels as flows
from tests.neural import test_rotated as rotated
from tests.neural.summaries import test_network as networks

pytestmark = pytest.mark.cuda

# Each order of threads meets each size of tile, and scratch in each kind of memory.
in_both_orders = pytest.mark.parametrize(
    "cupy",
    [{"backwards": False}, {"backwards": True, "shared_bytes": 48 * 1024}],
    ids=["forwards", "backwards"],
    indirect=True,
)


@pytest.fixture(params=["large tiles", "small tiles"])
def tiled(request, gpu):
    return gpu if request.param == "large tiles" else gpu.for_training


@in_both_orders
def test_philox_words_are_those_of_the_cpu(gpu):
    arguments = 0xFEDCBA9876543210, 37, 41, 2**32 - 3, 7
    expected = cpu_backend().random_words(*arguments)
    np.testing.assert_array_equal(gpu.to_host(gpu.random_words(*arguments)), expected)


@in_both_orders
@pytest.mark.parametrize("shape", flows.SHAPES)
def test_flows_and_their_gradients_match_the_reference(tiled, shape):
    flows.check_values(flows.Case(tiled, *shape))
    flows.test_gradient_matches_finite_differences(tiled, shape)


@in_both_orders
def test_a_task_sums_the_gradients_of_several_tiles(gpu, monkeypatch):
    monkeypatch.setattr(gpu.for_training, "training_tasks", lambda *sizes: (2, 3))
    flows.test_gradient_matches_finite_differences(gpu.for_training, (3, 2, 2, 20, 2, 75))


@in_both_orders
@pytest.mark.parametrize("shape", [flows.SHAPES[0], (2, 17, 2, 16, 1, 0)])
def test_sharing_a_context_changes_no_bit(gpu, shape):
    flows.test_sharing_a_context_changes_no_bit(gpu, shape)


@in_both_orders
def test_steps_match_plain_adamw(gpu):
    flows.test_steps_match_plain_adamw(gpu.for_training)


@in_both_orders
def test_rotations(gpu):
    rotated.test_blocks_are_rotated_in_place_or_copied(gpu.for_training, 37, 80)
    rotated.test_new_axes_leave_the_weights_as_they_are(gpu.for_training)


def test_spline_edges_stay_finite_and_monotone(gpu):
    flows.test_spline_edges_stay_finite_and_monotone(gpu, strength=100)


@in_both_orders
def test_replayed_steps_give_the_bits_of_single_steps(gpu):
    def trained(ends):
        case = flows.Case(gpu.for_training, 2, 1, 2, 8, 1, rows=100)
        trainer = Trainer(case.flows(copies=2), [0.01, 0.02], [0, 0.3], 16, 16 * 19, key=1)
        for end in ends:
            trainer.advance(TrainingRows(case.put(case.x), case.put(case.context)), end, [0, 1])
        return gpu.to_host(trainer.flows.weights)

    np.testing.assert_array_equal(trained([19]), trained(range(1, 20)))
    assert getattr(gpu.xp, "replays", 2) == 2


@in_both_orders
@pytest.mark.parametrize("shape", [networks.SHAPES[0], (2, 2, 16, 2, [35, 3] + [2] * 17, True)])
def test_summary_networks_and_their_gradients_match_the_reference(gpu, shape):
    networks.test_summaries_match_the_reference(gpu.for_training, shape)
    networks.test_gradient_matches_finite_differences(gpu.for_training, shape)


@in_both_orders
@pytest.mark.parametrize("norm", Norm)
def test_the_sieve_keeps_what_numpy_does(gpu, norm):
    rng = np.random.default_rng(1)
    table = rng.normal(size=(9_001, 3)).astype(np.float32 if norm % 2 else np.float64)
    table[5, 1] = np.nan
    weights = rng.uniform(0.5, 2, (3,) * (1 + (norm is Norm.WHITENED)))
    metric = Metric(rng.normal(size=3), norm, weights)
    expected = sieve.plain_scores(table, metric)
    limit = np.nanquantile(expected, 0.6) * (1 + 1e-11)
    scores, positions = sift_table(table, Criterion(metric, limit, share=0), gpu)
    np.testing.assert_array_equal(positions, np.flatnonzero(expected <= limit))
    np.testing.assert_allclose(scores, expected[positions], rtol=1e-11)


def test_built_in_summaries(gpu):
    sieve.test_built_in_summaries_leave_out_missing_values(gpu, offset=0)
    sieve.test_autocorrelations(gpu)
