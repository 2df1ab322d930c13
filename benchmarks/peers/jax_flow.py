"""A flow of abi_fast's shapes in plain JAX, with a whole epoch of AdamW compiled."""

import functools
import itertools

import jax
import jax.numpy as jnp

from benchmarks.peers import best_seconds

BINS = 8
SPLINE_PARAMETERS = 3 + 3 * BINS


def _initial_weights(features, context, layers, width, depth):
    keys = iter(jax.random.split(jax.random.key(1), layers * (depth + 1)))
    weights = []
    for layer in range(layers):
        kept = (features + layer % 2) // 2
        sizes = [context + kept, *[width] * depth, (features - kept) * SPLINE_PARAMETERS]
        weights.append(
            [
                (0.05 * jax.random.normal(next(keys), shape), jnp.zeros(shape[1]))
                for shape in itertools.pairwise(sizes)
            ]
        )
    return weights


def _spline(raw, x):
    """An affine map and a rational-quadratic spline: the image, and its log-derivative."""
    u = (x - raw[..., 0]) * jnp.exp(raw[..., 1])
    widths, heights, inner = jnp.split(raw[..., 3:], 3, axis=-1)
    widths, heights = 8 * jax.nn.softmax(widths), 8 * jax.nn.softmax(heights)
    slopes = jnp.exp(inner.at[..., -1].set(0))
    inside = jnp.clip(u, -4, 4)
    # Selecting by a mask is faster on a GPU than a gather, whose gradient is a scatter.
    ends = widths.cumsum(-1) - 4
    chosen = jax.nn.one_hot((inside[..., None] >= ends[..., :-1]).sum(-1), BINS)
    tables = widths, heights, ends, heights.cumsum(-1) - 4, jnp.roll(slopes, 1, -1), slopes
    width, height, right, top, d0, d1 = ((table * chosen).sum(-1) for table in tables)
    t, s = (inside - right) / width + 1, height / width
    denominator = s + (d0 + d1 - 2 * s) * t * (1 - t)
    y = top - height + height * (s * t**2 + d0 * t * (1 - t)) / denominator
    derivative = s**2 * (d1 * t**2 + 2 * s * t * (1 - t) + d0 * (1 - t) ** 2) / denominator**2
    return y + (u - inside) + raw[..., 2], raw[..., 1] + jnp.log(derivative)


def _loss(weights, x, context):
    total = 0
    for layer, (*hidden_layers, (matrix, bias)) in enumerate(weights):
        kept, moved = jnp.split(x, [(x.shape[1] + layer % 2) // 2], axis=1)
        inputs, hidden = jnp.hstack([context, kept]), 0
        for inner_matrix, inner_bias in hidden_layers:
            inputs = hidden = hidden + jax.nn.silu(inputs @ inner_matrix + inner_bias)
        raw = (hidden @ matrix + bias).reshape(*moved.shape, SPLINE_PARAMETERS)
        moved, change = _spline(raw, moved)
        x, total = jnp.hstack([moved, kept]), total + change.sum(1)
    return (0.5 * (x**2).sum(1) - total).mean()


def _step(carry, batch):
    weights, first, second = carry
    loss, gradient = jax.value_and_grad(_loss)(weights, *batch)
    norm = jnp.sqrt(sum((part**2).sum() for part in jax.tree.leaves(gradient)))
    gradient = jax.tree.map(lambda g: g * jnp.minimum(1, 5 / norm), gradient)
    first = jax.tree.map(lambda m, g: m + 0.1 * (g - m), first, gradient)
    second = jax.tree.map(lambda v, g: v + 0.01 * (g * g - v), second, gradient)
    weights = jax.tree.map(
        lambda w, m, v: w - 1e-3 * (m / (jnp.sqrt(v) + 1e-8) + 0.01 * w), weights, first, second
    )
    return (weights, first, second), loss


@functools.partial(jax.jit, static_argnames="batch_size")
def _epoch(weights, x, context, batch_size):
    rows = jax.random.permutation(jax.random.key(1), len(x)).reshape(-1, batch_size)
    zeros = jax.tree.map(jnp.zeros_like, weights)
    return jax.lax.scan(_step, (weights, zeros, zeros), (x[rows], context[rows]))


def training_rate(x, context, layers, width, depth, batch_size):
    """Rows a second, on JAX's default device."""
    x, context = jnp.asarray(x), jnp.asarray(context)
    weights = _initial_weights(x.shape[1], context.shape[1], layers, width, depth)
    epoch = functools.partial(_epoch, weights, x, context, batch_size)
    _, losses = epoch()
    assert losses[-1] < losses[0]
    return len(x) / best_seconds(lambda: jax.block_until_ready(epoch()))
