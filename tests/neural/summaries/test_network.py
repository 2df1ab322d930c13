"""The summary kernels against the float64 reference, on every back end."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abi_fast.backends import cpu_backend
from abi_fast.model.datasets import offsets_of
from abi_fast.neural.architecture import Front
from abi_fast.neural.flow_set import FlowSet
from abi_fast.neural.summaries import network
from abi_fast.neural.summaries.architecture import (
    JointArchitecture,
    SummaryArchitecture,
    SummaryNetwork,
)
from abi_fast.neural.summaries.network import JointTrainer, PlacedNetwork, TrainingSets
from abi_fast.neural.summaries.rows import MARGIN
from tests.neural.test_kernels import gradient_error
from tests.reference import flow as flow_reference
from tests.reference import summary_network as reference

# parameters, channels, width, depth, lengths, whether a series
SHAPES = [
    (1, 1, 16, 1, [1, 2, 17], False),
    (3, 4, 32, 2, [64, 65, 200, 5], False),
    (2, 2, 48, 3, [130, 3, 40], True),
    (2, 1, 16, 2, [3] * 70, True),
]
STATISTICS = 5


class Case:
    """A network and a flow with random weights, and data sets for them."""

    def __init__(self, backend, parameters, channels, width, depth, lengths, is_series):
        rng = self.rng = np.random.default_rng(1)
        self.backend = backend
        self.architecture = SummaryArchitecture.choose(
            SummaryNetwork(width, depth),
            parameters,
            STATISTICS,
            [True] * channels,
            max(lengths),
            is_series,
        )
        flow = JointArchitecture.draw(parameters, self.architecture.head.outputs, 2, 16, 2, rng)
        self.flow = dataclasses.replace(flow, network=self.architecture)
        self.weights = self.flow.initial_weights(rng)
        self.weights[: self.architecture.size] = self.architecture.initial_weights(0, rng)
        guide = self.architecture.dense_layers(self.weights)[0]
        for dense in guide, *(self.flow.dense_layers(self.weights, layer) for layer in (0, 1)):
            dense[-1][0][:] = rng.normal(0, 0.03, dense[-1][0].shape)
        # The margins are not zero here, so that reading them would show.
        self.channels = rng.standard_normal((channels, sum(lengths) + 2 * MARGIN), np.float32)
        self.spans = np.column_stack([offsets_of(lengths)[:-1] + MARGIN, lengths])
        self.statistics = rng.standard_normal((len(lengths), STATISTICS), np.float32)
        self.features = rng.standard_normal((len(lengths), parameters), np.float32)
        self.set_weights = rng.uniform(0, 2, len(lengths))

    def sets(self):
        tables = self.features, self.statistics, self.set_weights, self.channels
        placed = (self.backend.asarray(table, np.float32) for table in tables)
        return TrainingSets(*placed, self.backend.asarray(self.spans, np.int64))

    def summaries(self):
        weights = self.backend.asarray(self.weights, np.float32)
        placed = PlacedNetwork(self.architecture, self.backend)
        return self.backend.to_host(placed.summarise(weights, self.sets()))

    def expected_summaries(self, weights):
        rows = [self.channels[:, first : first + length] for first, length in self.spans]
        pairs = zip(rows, self.statistics, strict=True)
        return np.array([reference.summaries(self.architecture, weights, *pair) for pair in pairs])

    def expected_loss(self, weights):
        summaries = self.expected_summaries(weights)
        left_over = self.features - summaries[:, : self.flow.features]
        front = Front.identity(self.flow.features, self.flow.context)
        each, _ = flow_reference.log_density_and_noise(
            self.flow, weights, front, left_over, summaries
        )
        return -np.mean(self.set_weights * each)

    def gradient(self, tasks=None):
        xp, flows = self.backend.xp, FlowSet([(self.flow, self.weights)], self.backend)
        placed = PlacedNetwork(self.architecture, self.backend)
        trainer = JointTrainer(placed, flows, 0, 0, len(self.spans), steps=1, key=1)
        losses = xp.zeros(1_000)
        call = trainer.gradient_call(self.sets(), None, losses)
        call.tasks = tasks or call.tasks
        # A part must be set whatever it held.
        parts = call.arguments["gradients"] = xp.zeros((call.tasks, flows.largest_size), "f")
        parts[:, : self.architecture.offsets[2]] = 7
        self.backend.launch(call)
        total = self.backend.to_host(parts).sum(axis=0, dtype=np.float64)
        return self.backend.to_host(losses).sum(), total


def check_summaries(case):
    np.testing.assert_allclose(case.summaries(), case.expected_summaries(case.weights), atol=5e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_summaries_match_the_reference(backend, shape):
    check_summaries(Case(backend, *shape))


@given(
    st.integers(1, 5),
    st.integers(1, 30),
    st.integers(1, 70),
    st.integers(1, 3),
    st.lists(st.integers(1, 150), min_size=1, max_size=20),
    st.booleans(),
)
def test_any_shape_matches_the_reference(parameters, channels, width, depth, lengths, is_series):
    check_summaries(Case(cpu_backend(), parameters, channels, width, depth, lengths, is_series))


@pytest.mark.parametrize("shape", SHAPES)
def test_gradient_matches_finite_differences(backend, shape):
    case = Case(backend, *shape)
    loss, gradient = case.gradient(tasks=1)
    assert loss == pytest.approx(case.expected_loss(case.weights), rel=1e-4)
    places = np.arange(len(gradient))
    parts = [*case.architecture.dense_layers(places), case.flow.dense_layers(places, 0)]
    for block in (block for part in parts for dense in part for block in dense if block.size):
        direction = np.zeros(len(gradient))
        direction[block] = case.rng.normal(size=block.shape) / block.size**0.5
        ends = [case.expected_loss(case.weights + step * direction) for step in (-1e-6, 1e-6)]
        error = gradient @ direction - (ends[1] - ends[0]) / 2e-6
        assert abs(error) <= gradient_error(backend) * np.mean(gradient[block] ** 2) ** 0.5 + 2e-5


@pytest.mark.parametrize("kept_floats", [0, 60_000])
def test_activations_that_are_not_kept_give_the_same_gradient(backend, kept_floats, monkeypatch):
    case = Case(backend, *SHAPES[2])
    _, expected = case.gradient(tasks=1)
    monkeypatch.setattr(network, "KEPT_FLOATS", kept_floats)
    np.testing.assert_array_equal(case.gradient(tasks=1)[1], expected)


def test_tasks_without_data_sets_add_nothing(backend):
    case = Case(backend, *SHAPES[1])
    np.testing.assert_allclose(case.gradient(tasks=7)[1], case.gradient(tasks=1)[1], atol=2e-5)
