"""The flow in plain float64 NumPy, written from the paper's formulas."""

import numpy as np
from scipy.special import expit


def bounded_exp(x):
    return np.exp(np.clip(x, -6, 6))


def knots(raw):
    """Inputs, outputs and slopes at the nine knots, for rows of 27 raw parameters."""
    steps, zeros = 0.5 * raw[:, 19:], np.zeros((len(raw), 1))
    log_slopes = np.hstack([steps[:, 3::-1].cumsum(1)[:, ::-1], zeros, steps[:, 4:].cumsum(1)])
    log_heights = raw[:, 3:11] + raw[:, 11:19] + (log_slopes[:, 1:] + log_slopes[:, :-1]) / 2
    xs, ys = (
        np.hstack([zeros, 0.625 * bounded_exp(v).cumsum(1)]) for v in (raw[:, 3:11], log_heights)
    )
    return xs - xs[:, [4]], ys - ys[:, [4]] + raw[:, [2]], bounded_exp(log_slopes)


def spline(raw, x):
    """The image of x and the log of its derivative."""
    scale = bounded_exp(raw[:, 1])
    u = (x - raw[:, 0]) * scale
    xs, ys, slopes = knots(raw)
    row, k = np.arange(len(x)), (u[:, None] >= xs[:, 1:-1]).sum(axis=1)
    width, height = xs[row, k + 1] - xs[row, k], ys[row, k + 1] - ys[row, k]
    s, d0, d1 = height / width, slopes[row, k], slopes[row, k + 1]
    t = np.clip((u - xs[row, k]) / width, 0, 1)
    denominator = s + (d0 + d1 - 2 * s) * t * (1 - t)
    y = ys[row, k] + height * (s * t**2 + d0 * t * (1 - t)) / denominator
    derivative = s**2 * (d1 * t**2 + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2) / denominator**2
    for end, beyond in (0, u < xs[:, 0]), (-1, u > xs[:, -1]):
        y = np.where(beyond, ys[:, end] + (u - xs[:, end]) * slopes[:, end], y)
        derivative = np.where(beyond, slopes[:, end], derivative)
    return y, np.log(scale * derivative)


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
