"""A few linear combinations of a wide context, on which a flow has less to overfit."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from abi_fast.neural.flow_set import FlowSet, Member
from abi_fast.neural.regression import regression_front
from abi_fast.neural.schedule import floored
from abi_fast.neural.training_data import TrainingData

MOST_GROUPS = 128
MOST_TESTED_ROWS = 2_000
LEAST_Z_SCORE = 2.5


def used_columns(member: Member, data: TrainingData) -> NDArray[np.int64]:
    """The context's columns that a flow misses when they are swapped between held-out rows."""
    backend, some = data.backend, slice(MOST_TESTED_ROWS)
    flows = FlowSet([member], backend)
    features, contexts = data.held_out.features[some], data.held_out.contexts[some]

    def log_densities(contexts: NDArray[np.float32]) -> NDArray[np.float64]:
        return floored(
            backend.to_host(flows.paired_log_density(features, contexts)), data.features
        )[0]

    whole, used = log_densities(contexts), []
    for group in np.array_split(np.arange(data.context), min(data.context, MOST_GROUPS)):
        columns, swapped = slice(group[0], group[-1] + 1), contexts.copy()
        swapped[:, columns] = backend.xp.roll(contexts[:, columns], len(contexts) // 2, axis=0)
        lost = whole - log_densities(swapped)
        if lost.mean() > LEAST_Z_SCORE * lost.std() / len(lost) ** 0.5:
            used += group.tolist()
    return np.array(used, np.int64)


def projection(member: Member, data: TrainingData, most: int) -> NDArray[np.float32]:
    """``(reduced, context)``: the used columns if at most ``most``, or else a regression's."""
    used = used_columns(member, data)
    if 0 < len(used) <= most:
        return (used[:, None] == np.arange(data.context)).astype(np.float32)
    slopes = regression_front(data.part(0), data.backend).slopes
    contexts = data.backend.to_host(data.held_out.contexts)
    return (slopes / (contexts @ slopes.T).std(axis=0).clip(1e-6)[:, None]).astype(np.float32)


def lifted(member: Member, matrix: NDArray[np.float32]) -> Member:
    """The flow that gives for a context what ``member`` gives for ``matrix @ context``."""
    narrow, old = member
    wide = dataclasses.replace(narrow, context=matrix.shape[1])
    new = np.zeros(wide.size, np.float32)

    def widened(inputs: NDArray[np.floating]) -> NDArray[np.floating]:
        return np.hstack([inputs[:, : narrow.context] @ matrix, inputs[:, narrow.context :]])

    for layer in range(wide.layers):
        pairs = zip(narrow.dense_layers(old, layer), wide.dense_layers(new, layer), strict=True)
        for depth, ((weights, bias), (new_weights, new_bias)) in enumerate(pairs):
            new_weights[:], new_bias[:] = widened(weights) if depth == 0 else weights, bias
    front = narrow.front(old)
    centre, gain = np.zeros(wide.context), np.ones(wide.context)
    slopes = front.slopes @ matrix
    wide.set_front(
        new, dataclasses.replace(front, context_centre=centre, context_gain=gain, slopes=slopes)
    )
    return wide, new
