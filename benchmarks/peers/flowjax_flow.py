"""FlowJAX's spline coupling flow, with each whole loop compiled."""

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
import paramax
from flowjax.bijections import RationalQuadraticSpline
from flowjax.distributions import StandardNormal
from flowjax.flows import coupling_flow

from benchmarks.peers import best_seconds


def rates(x, context, layers, width, depth, batch_size):
    """Training rows a second, and draws a second with one draw for each row of the context."""
    key = jax.random.key(1)
    x, context = jnp.asarray(x), jnp.asarray(context)
    flow = coupling_flow(
        key,
        base_dist=StandardNormal(x.shape[1:]),
        transformer=RationalQuadraticSpline(knots=7, interval=4),  # Eight bins.
        cond_dim=context.shape[1],
        flow_layers=layers,
        nn_width=width,
        nn_depth=depth,
    )
    weights, structure = eqx.partition(flow, eqx.is_inexact_array)
    optimiser = optax.chain(optax.clip_by_global_norm(5.0), optax.adamw(1e-3))

    def step(carry, batch):
        weights, state = carry
        gradient = jax.grad(lambda w: -eqx.combine(w, structure).log_prob(*batch).mean())(weights)
        updates, state = optimiser.update(gradient, state, weights)
        return (eqx.apply_updates(weights, updates), state), None

    @jax.jit
    def epoch(weights, key, x, context):
        rows = jax.random.permutation(key, len(x)).reshape(-1, batch_size)
        return jax.lax.scan(step, (weights, optimiser.init(weights)), (x[rows], context[rows]))

    @jax.jit
    def sample(weights, key, context):
        # Faster than its `sample`, which makes a key a draw; and blocks of rows stay in cache.
        transform = paramax.unwrap(eqx.combine(weights, structure)).bijection.transform
        noise = jax.random.normal(key, x.shape)
        return jax.lax.map(lambda row: transform(*row), (noise, context), batch_size=2048)

    training = best_seconds(lambda: jax.block_until_ready(epoch(weights, key, x, context)))
    sampling = best_seconds(lambda: jax.block_until_ready(sample(weights, key, context)))
    return {"training": len(x) / training, "sampling": len(x) / sampling}
