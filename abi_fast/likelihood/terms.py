"""A learned factor of one data set's likelihood, laid out to be evaluated at many parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abi_fast.backends import Array, Backend
from abi_fast.likelihood.edges import Edge, beyond_edges
from abi_fast.likelihood.factors import Rows
from abi_fast.neural.mixture import Mixture, mixed

LEAST_SHARED = 6
"""Rows with the same inputs, for which one pass of the network is worth a launch of its own."""
STRAY_NATS, STRAY_NATS_A_FEATURE = 15, 3
"""On the flows' scale, where a row of the model's own costs about 1.4 nats a feature or less."""
BLOCK_CELLS = 2**16
BLOCK_VALUES = 2**20


class _Piece(NamedTuple):
    """Distinct rows, each seen ``repeats`` times, with their inputs or one for all."""

    features: Array
    inputs: Array
    repeats: Array


class Terms:
    """The sum of a mixture's log-densities of some rows, as a function of the parameters.

    Equal rows are evaluated once, and rows with equal inputs share a pass of the network.
    """

    def __init__(
        self, mixture: Mixture, rows: Rows, edges: Sequence[Edge], backend: Backend
    ) -> None:
        self._backend, self._flows, self._edges = backend, mixture.on(backend), edges
        self._shares = backend.asarray(mixture.shares, np.float32)
        self._offset = float(rows.offsets.sum())
        width = rows.inputs.shape[1]
        table = np.hstack([rows.inputs, rows.features])
        table, repeats = np.unique(table, axis=0, return_counts=True)
        # Sorted, so rows with equal inputs are neighbours.
        changes = np.flatnonzero((table[1:, :width] != table[:-1, :width]).any(axis=1)) + 1
        groups = np.split(np.arange(len(table)), changes)
        shared = [group for group in groups if len(group) >= LEAST_SHARED]
        rest = np.setdiff1d(np.arange(len(table)), np.concatenate([changes[:0], *shared]))
        step = min(BLOCK_CELLS, BLOCK_VALUES // (width + 8))
        self._pieces = [
            _Piece(
                backend.asarray(table[some, width:], np.float64 if edges else np.float32),
                backend.asarray(table[some if group is rest else some[:1], :width], np.float32),
                backend.asarray(repeats[some], np.float64),
            )
            for group in [*shared, rest]
            for some in (group[start : start + step] for start in range(0, len(group), step))
        ]
        work = len(self._flows) * self._flows.largest_size
        cells = min(BLOCK_CELLS, 4 * backend.work_per_call // work)
        self._most_rows = [cells // len(piece.features) for piece in self._pieces]

    def __call__(self, encoded: Array, parameters: Array) -> Array:
        """At rows of parameters, given on the device both ``encoded`` and as they are."""
        total, count = self._offset, len(encoded)
        for piece, most in zip(self._pieces, self._most_rows, strict=True):
            step = max(min(most, BLOCK_VALUES // (piece.inputs.size + encoded.shape[1])), 1)
            if count <= step:
                total = total + self._sum(piece, encoded, parameters)
            else:
                blocks = (slice(start, start + step) for start in range(0, count, step))
                sums = [self._sum(piece, encoded[block], parameters[block]) for block in blocks]
                total = total + self._backend.xp.concatenate(sums)
        return total

    def has_stray(self, encoded: Array, parameters: Array) -> bool:
        """Whether some row is all but impossible at each of a few rows of parameters."""
        floor = -STRAY_NATS - sum(edge.centre for edge in self._edges)
        return any(
            self._log_densities(piece, encoded, parameters)
            .reshape(len(encoded), -1)
            .max(axis=0)
            .min()
            < floor - STRAY_NATS_A_FEATURE * piece.features.shape[1]
            for piece in self._pieces
        )

    def _sum(self, piece: _Piece, encoded: Array, parameters: Array) -> Array:
        each, repeats = self._log_densities(piece, encoded, parameters), piece.repeats
        if len(repeats) == 1:
            return each * repeats
        return (each.reshape(len(encoded), len(repeats)) * repeats).sum(axis=1)

    def _log_densities(self, piece: _Piece, encoded: Array, parameters: Array) -> Array:
        """A sampler may ask for one row at a time, so no array call is made that can be spared."""
        xp, (count, size), (features, inputs, _) = self._backend.xp, encoded.shape, piece
        contexts, rows = encoded, len(features)
        if inputs.shape != (1, 0):
            contexts = xp.empty((count, len(inputs), size + inputs.shape[1]), np.float32)
            contexts[..., :size], contexts[..., size:] = encoded[:, None], inputs
            contexts = contexts.reshape(-1, contexts.shape[-1])
        if self._edges:
            features, change = beyond_edges(self._edges, features, parameters[:, None], xp)
            features = features.reshape(-1, features.shape[-1])
        each = self._flows.log_density(features, contexts, rows // len(inputs))
        joint = each[0] if len(each) == 1 else mixed(each, self._shares)
        return joint + change.ravel() if self._edges else joint
