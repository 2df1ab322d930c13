"""The flow kernels against the float64 reference, on every back end."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abi_fast.backends import cpu_backend
from abi_fast.neural import trainer as training
from abi_fast.neural.architecture import Architecture, Front
from abi_fast.neural.flow_set import FlowSet
from abi_fast.neural.trainer import Trainer, TrainingRows
from tests.reference import flow as reference

# features, context, layers, width, depth, rows
SHAPES = [(1, 2, 5, 16, 2, 70), (2, 0, 2, 5, 1, 1), (3, 17, 3, 40, 3, 131), (6, 1, 2, 80, 2, 33)]


class Case:
    """A flow with random weights, and rows for it."""

    def __init__(self, backend, features, context, layers, width, depth, rows, strength=0.3):
        rng = self.rng = np.random.default_rng(1)
        self.backend = backend
        self.architecture = Architecture.draw(features, context, layers, width, depth, rng)
        self.weights = self.architecture.initial_weights(rng)
        for layer in range(layers):
            matrix, bias = self.architecture.dense_layers(self.weights, layer)[-1]
            # Larger, and the map would be too flat in places for float32 to invert.
            matrix[:] = rng.normal(0, strength / (3 * depth * width**0.5), matrix.shape)
            bias[:] = rng.normal(0, strength, bias.shape)
        self.front = Front(
            rng.normal(size=context),
            rng.uniform(0.5, 1, context),
            rng.normal(size=features),
            rng.normal(0, 0.1, (features, context)),
            np.eye(features) + rng.normal(0, 0.1, (features, features)),
        )
        self.architecture.set_front(self.weights, self.front)
        self.x = rng.normal(0, 1.8, (rows, features)).astype(np.float32)
        self.context = rng.normal(size=(rows, context)).astype(np.float32)

    def flows(self, copies=1):
        return FlowSet([(self.architecture, self.weights)] * copies, self.backend)

    def put(self, values):
        return self.backend.asarray(values, np.float32)

    def expected(self, weights=None):
        weights = self.weights if weights is None else weights
        return reference.log_density_and_noise(
            self.architecture, weights, self.front, self.x, self.context
        )

    def forward(self, x, context, repeats=1):
        noise = self.backend.xp.empty((len(context) * repeats, x.shape[1]), np.float32)
        density = self.flows().log_density(self.put(x), self.put(context), repeats, noise)
        return self.backend.to_host(density)[0], self.backend.to_host(noise)

    def inverse(self, noise, context):
        out = self.backend.xp.empty((len(context), len(noise) // len(context), noise.shape[1]), "f")
        self.flows().sample(self.put(context), out, key=0, noise=self.put(noise))
        return self.backend.to_host(out).reshape(noise.shape)

    def gradient(self, row_weights=None):
        xp, count = self.backend.xp, len(self.x)
        trainer = Trainer(self.flows(), [0], [0], count, count, key=1)
        weights = None if row_weights is None else self.put(row_weights)
        rows = TrainingRows(self.put(self.x), self.put(self.context), weights)
        losses = xp.zeros(count)
        call = trainer.gradient_call(rows, xp.zeros(1, np.int32), losses)
        self.backend.launch(call)
        parts = self.backend.to_host(call.arguments["gradients"])[0]
        return self.backend.to_host(losses).sum(), parts.sum(axis=0, dtype=np.float64)


def gradient_error(backend):
    """Relative, and greater where the factors are rounded to bfloat16."""
    return 2e-2 if getattr(backend, "instruction_set", "").endswith("bf16") else 2e-3


def check_values(case):
    density, noise = case.forward(case.x, case.context)
    expected_density, expected_noise = case.expected()
    np.testing.assert_allclose(density, expected_density, rtol=2e-4, atol=5e-4)
    np.testing.assert_allclose(noise, expected_noise, rtol=2e-4, atol=2e-4)
    np.testing.assert_allclose(case.inverse(expected_noise, case.context), case.x, atol=2e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_density_noise_and_inverse_match_the_reference(backend, shape):
    check_values(Case(backend, *shape))


@given(*(st.integers(*ends) for ends in [(1, 9), (0, 20), (2, 4), (1, 70), (1, 3), (1, 300)]))
def test_any_shape_matches_the_reference(features, context, layers, width, depth, rows):
    check_values(Case(cpu_backend(), features, context, layers, width, depth, rows))


def test_the_reference_density_has_the_jacobian_of_its_map():
    case = Case(None, 3, 2, 4, 8, 2, rows=1)
    density, noise = case.expected()
    case.x, case.context = case.x + 1e-7 * np.eye(3), np.repeat(case.context, 3, axis=0)
    determinant = np.linalg.det((case.expected()[1] - noise) / 1e-7)
    expected = np.log(abs(determinant)) - 0.5 * (noise**2 + np.log(2 * np.pi)).sum()
    assert density[0] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_gradient_matches_finite_differences(backend, shape):
    case = Case(backend, *shape)
    row_weights = case.rng.uniform(0, 2, len(case.x))
    loss, gradient = case.gradient(row_weights)
    assert loss == pytest.approx(-np.mean(row_weights * case.expected()[0]), rel=1e-4)
    unused = np.ones(len(gradient), bool)
    for layer in range(case.architecture.layers):
        for pair in case.architecture.dense_layers(np.arange(len(gradient)), layer):
            for indices in map(np.ravel, pair):
                unused[indices] = False
                step = np.zeros(len(gradient))
                step[indices] = case.rng.normal(0, 1e-8, len(indices))
                change = (
                    case.expected(case.weights - step)[0] - case.expected(case.weights + step)[0]
                )
                error = gradient @ step - np.mean(row_weights * change) / 2
                assert (
                    abs(error)
                    <= 1e-8 * gradient_error(backend) * np.linalg.norm(gradient[indices]) + 1e-13
                )
    assert np.count_nonzero(~unused) == case.architecture.n_weights
    assert not gradient[unused].any()


@pytest.mark.parametrize("shape", SHAPES)
def test_sharing_a_context_changes_no_bit(backend, shape):
    case = Case(backend, *shape[:-1], rows=150)
    contexts = case.context[:3]
    shared = case.forward(case.x, contexts, repeats=150)
    spelled_out = np.repeat(contexts, 150, axis=0)
    alone = case.forward(np.tile(case.x, (3, 1)), spelled_out)
    np.testing.assert_array_equal(shared[0], alone[0])
    np.testing.assert_array_equal(
        case.inverse(alone[1], contexts), case.inverse(alone[1], spelled_out)
    )


def test_steps_match_plain_adamw(backend):
    case, steps = Case(backend, 2, 1, 2, 8, 2, rows=100), 4
    trainer = Trainer(case.flows(copies=2), [0.5, 0.01], [0, 0.3], 100, 100 * steps, key=1)
    initial = case.weights.copy()
    trainer.advance(TrainingRows(case.put(case.x), case.put(case.context)), steps, members=[1])

    trained = slice(case.architecture.offsets[-1])
    first = second = average = 0
    for step in range(steps):
        gradient = case.gradient()[1][trained]
        gradient *= min(1, training.LARGEST_NORM / np.linalg.norm(gradient))
        first, second = 0.9 * first + 0.1 * gradient, 0.99 * second + 0.01 * gradient**2
        rate = 0.01 * (step + 1) / 10 * (1 - step / steps)
        direction = first / (1 - 0.9 ** (step + 1))
        direction /= (np.sqrt(second) + 1e-8) / np.sqrt(1 - 0.99 ** (step + 1))
        case.weights[trained] -= rate * (direction + 0.3 * case.weights[trained])
        average += (case.weights - average) / (1 + training.AVERAGING_SHARE * step)
    np.testing.assert_array_equal(trainer.flows.members()[0][1], initial)
    np.testing.assert_allclose(trainer.flows.members()[1][1], case.weights, atol=2e-5)
    np.testing.assert_allclose(trainer.averaged.members()[1][1], average, atol=2e-5)


@pytest.mark.parametrize("strength", [0.3, 5, 100])
def test_spline_edges_stay_finite_and_monotone(backend, strength):
    case = Case(backend, 1, 0, 1, 4, 1, rows=1, strength=strength)
    case.architecture.set_front(case.weights, Front.identity(1, 0))
    dense = case.architecture.dense_layers(case.weights.astype(float), 0)
    raw = reference.conditioner(dense, np.empty((1, 0)))
    (inputs,), (outputs,), _ = reference.knots(raw)
    inputs = inputs / reference.bounded_exp(raw[0, 1]) + raw[0, 0]
    points = np.float32([*inputs, *outputs, -1e6, 1e6, *case.rng.standard_cauchy(200)])
    points = np.concatenate([points, np.nextafter(points, 1e9), np.nextafter(points, -1e9)])
    case.x, case.context = np.sort(points)[:, None], np.empty((len(points), 0))

    assert np.isfinite(case.forward(case.x, case.context)[0]).all()
    assert np.isfinite(case.gradient()[1]).all()
    inverse = case.inverse(case.x, case.context)[:, 0]
    assert np.isfinite(inverse).all()
    assert (np.diff(inverse) >= 0).all()


def test_a_deep_flow_with_extreme_weights_and_inputs_stays_finite(backend):
    case = Case(backend, 3, 2, 6, 16, 2, rows=200, strength=5)
    case.x = case.rng.standard_cauchy((200, 3))
    case.x[:2] = [[1e6], [-1e6]]
    assert np.isfinite(case.forward(case.x, case.context)[0]).all()
    assert np.isfinite(case.inverse(case.x, case.context)).all()
    assert np.isfinite(case.gradient()[1]).all()
