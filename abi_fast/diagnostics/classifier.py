"""A small classifier that does as scikit-learn's ``MLPClassifier((width, width))`` does, compiled.

From one seed it starts with the same weights and, if the rows make whole batches, sees the same
ones. Arrays are ``[feature, row]``, with a last feature of ones that carries the bias.
"""

import itertools
from typing import Any

import numba
import numpy as np

from abi_fast.model.supports import Array

BATCH = 200
PENALTY = 1e-4
LEARNING_RATE = 1e-3
TOLERANCE = 1e-4
PATIENCE = 10
MAX_EPOCHS = 10_000
# The weights of dead units decay into subnormal numbers, on which arithmetic is slow.
NEGLIGIBLE = np.float32(1e-15)

f32 = np.float32
compiled = numba.njit(cache=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})


def fit_predict(x: Array, labels: Array, held_out: Array, width: int, seed: Any) -> Array:
    """Train on float32 rows, and return the held-out rows' labels."""
    stream = np.random.RandomState(seed)
    starts, penalties = [], []
    for inputs, outputs in itertools.pairwise([x.shape[1], width, width, 1]):
        bound = np.sqrt(6 / (inputs + outputs))
        starts.append(stream.uniform(-bound, bound, (inputs + 1, outputs)).T.ravel())
        penalties.append(np.tile([PENALTY / BATCH] * inputs + [0], outputs))
    weights, penalty = np.concatenate(starts, dtype=f32), np.concatenate(penalties, dtype=f32)
    moments = np.zeros((2, len(weights)), f32)
    order, best, stalled = np.arange(len(x)), np.inf, 0
    for epoch in range(MAX_EPOCHS):
        order = order[stream.permutation(len(x))]
        batches = np.resize(order, (-(-len(order) // BATCH), BATCH))
        loss = _epoch(x, labels, batches, width, weights, penalty, moments, epoch * len(batches))
        stalled = stalled + 1 if loss > best - TOLERANCE else 0
        best = min(best, loss)
        if stalled > PATIENCE:
            break
    activity = held_out
    for layer in _layers(weights, x.shape[1], width):
        activity = np.maximum(activity @ layer[:, :-1].T + layer[:, -1], 0)
    return activity[:, 0] > 0


@compiled
def _layers(flat: Array, features: int, width: int) -> tuple[Array, Array, Array]:
    first, second = width * (features + 1), width * (features + width + 2)
    return (
        flat[:first].reshape(width, features + 1),
        flat[first:second].reshape(width, width + 1),
        flat[second:].reshape(1, width + 1),
    )


@compiled
def _epoch(
    x: Array,
    labels: Array,
    batches: Array,
    width: int,
    weights: Array,
    penalty: Array,
    moments: Array,
    steps: int,
) -> float:
    features = x.shape[1]
    gradient = np.empty_like(weights)
    first, second, last = _layers(weights, features, width)
    first_gradient, second_gradient, last_gradient = _layers(gradient, features, width)
    inputs = np.ones((features + 1, BATCH), f32)
    lower, upper = np.ones((width + 1, BATCH), f32), np.ones((width + 1, BATCH), f32)
    lower_error, upper_error = np.empty_like(lower), np.empty((width, BATCH), f32)
    error = np.empty(BATCH, f32)
    loss = 0.0
    for batch in batches:
        for row in range(BATCH):
            for feature in range(features):
                inputs[feature, row] = x[batch[row], feature]
        _rectify(np.dot(first, inputs, lower[:width]))
        _rectify(np.dot(second, lower, upper[:width]))
        np.dot(last[0], upper, error)
        loss += _replace_logits_by_errors(error, labels[batch])
        np.dot(upper, error, last_gradient[0])
        for unit in range(width):
            weight = last[0, unit]
            for row in range(BATCH):
                upper_error[unit, row] = weight * error[row] * f32(upper[unit, row] > 0)
        np.dot(upper_error, lower.T, second_gradient)
        _gate(np.dot(second.T, upper_error, lower_error), lower)
        np.dot(lower_error[:width], inputs.T, first_gradient)
        steps += 1
        loss += _adam(weights, gradient, penalty, moments[0], moments[1], steps)
    return loss / len(batches)


@compiled
def _rectify(activity: Array) -> None:
    for unit in range(len(activity)):
        for row in range(BATCH):
            activity[unit, row] = max(activity[unit, row], f32(0))


@compiled
def _gate(error: Array, activity: Array) -> None:
    for unit in range(len(activity)):
        for row in range(BATCH):
            error[unit, row] *= f32(activity[unit, row] > 0)


@compiled
def _replace_logits_by_errors(logits: Array, labels: Array) -> float:
    """Return the mean cross-entropy, with probabilities clipped as scikit-learn clips them."""
    loss, least = 0.0, np.finfo(f32).eps
    for row, label in enumerate(labels):
        probability = f32(1) / (f32(1) + np.exp(-logits[row]))
        loss -= np.log(max(probability if label else f32(1) - probability, least))
        logits[row] = _flush((probability - f32(label)) / f32(BATCH))
    return loss / BATCH


@compiled
def _adam(
    weights: Array, gradient: Array, penalty: Array, mean: Array, square: Array, step: int
) -> Any:
    """Take one step, and return the penalty's part of the loss before it."""
    rate = f32(LEARNING_RATE * np.sqrt(1 - 0.999**step) / (1 - 0.9**step))
    loss = f32(0)
    for index in range(len(weights)):
        weight = weights[index]
        loss += penalty[index] * weight * weight
        slope = _flush(gradient[index] + penalty[index] * weight)
        mean[index] = _flush(f32(0.9) * mean[index] + f32(0.1) * slope)
        square[index] = max(f32(0.999) * square[index] + f32(0.001) * slope * slope, f32(1e-30))
        weights[index] = _flush(weight - rate * mean[index] / (np.sqrt(square[index]) + f32(1e-8)))
    return loss / 2


@compiled
def _flush(value: Any) -> Any:
    return value if abs(value) > NEGLIGIBLE else f32(0)
