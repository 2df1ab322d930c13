"""The flow in plain float64 NumPy, written from the paper's formulas."""

import numpy as np
from scipy.special import expit, softmax

BOUND, BINS, LEAST = 3.0, 8, 6e-3


def soften(x):
    return x / (1 + np.abs(x) / 6)


def knots(logits):
    lengths = LEAST + (2 * BOUND - BINS * LEAST) * softmax(logits, axis=-1)
    return np.concatenate([np.zeros((len(logits), 1)), lengths.cumsum(axis=-1)], axis=-1) - BOUND


def spline(raw, x):
    """The image of x and the log of its derivative, for rows of 27 raw parameters."""
    log_scale = soften(raw[:, 1])
    u = (x - raw[:, 0]) * np.exp(log_scale)
    xs, ys, slopes = knots(raw[:, 2:10]), knots(raw[:, 10:18]), np.exp(soften(raw[:, 18:]))
    row, k = np.arange(len(x)), (u[:, None] >= xs[:, 1:-1]).sum(axis=1)
    width, height = xs[row, k + 1] - xs[row, k], ys[row, k + 1] - ys[row, k]
    s, d0, d1 = height / width, slopes[row, k], slopes[row, k + 1]
    t = np.clip((u - xs[row, k]) / width, 0, 1)
    denominator = s + (d0 + d1 - 2 * s) * t * (1 - t)
    y = ys[row, k] + height * (s * t**2 + d0 * t * (1 - t)) / denominator
    derivative = s**2 * (d1 * t**2 + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2) / denominator**2
    for side, slope in ((-1, slopes[:, 0]), (1, slopes[:, -1])):
        beyond = side * u > BOUND
        y = np.where(beyond, side * BOUND + (u - side * BOUND) * slope, y)
        derivative = np.where(beyond, slope, derivative)
    return y, log_scale + np.log(derivative)


def conditioner(dense, inputs):
    hidden = 0
    for matrix, bias in dense[:-1]:
        sums = inputs @ matrix.T + bias
        inputs = hidden = hidden + sums * expit(sums)
    return hidden @ dense[-1][0].T + dense[-1][1]


def log_density_and_noise(architecture, weights, front, x, context):
    weights, x = np.asarray(weights, np.float64), np.asarray(x, np.float64)
    context = (context - front.context_centre) * front.context_gain
    z = np.linalg.solve(front.factor, (x - front.intercept - context @ front.slopes.T).T).T
    total = -np.log(abs(np.linalg.det(front.factor)))
    for layer, order in enumerate(architecture.orders):
        kept = architecture.kept(layer)
        inputs = np.hstack([context, z[:, order[:kept]].clip(-8, 8)])
        raw = conditioner(architecture.dense_layers(weights, layer), inputs)
        for index, feature in enumerate(order[kept:]):
            z[:, feature], change = spline(raw[:, 27 * index : 27 * index + 27], z[:, feature])
            total = total + change
    return total - 0.5 * (z**2 + np.log(2 * np.pi)).sum(axis=1), z
