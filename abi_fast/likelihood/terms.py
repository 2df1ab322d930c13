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

    def __call__(self, encoded: Array, parameters: Array) -> Array:
        """At rows of parameters, given on the device both ``encoded`` and as they are."""
        total = self._backend.xp.full(len(encoded), self._offset)
        for piece in self._pieces:
            rows, values = len(piece.features), piece.inputs.size + encoded.shape[1]
            work = rows * len(self._flows) * self._flows.largest_size
            step = min(BLOCK_CELLS // rows, BLOCK_VALUES // values)
            step = max(min(step, 4 * self._backend.work_per_call // work), 1)
            for block in (slice(start, start + step) for start in range(0, len(encoded), step)):
                each = self._log_densities(piece, encoded[block], parameters[block])
                total[block] += (each * piece.repeats).sum(axis=1)
        return total

    def _log_densities(self, piece: _Piece, encoded: Array, parameters: Array) -> Array:
        xp, (count, size), (features, inputs, _) = self._backend.xp, encoded.shape, piece
        contexts = xp.empty((count, len(inputs), size + inputs.shape[1]), np.float32)
        contexts[..., :size], contexts[..., size:] = encoded[:, None], inputs
        repeats, change = len(features) // len(inputs), 0.0
        if self._edges:
            features, change = beyond_edges(self._edges, features, parameters[:, None], xp)
        tables = (table.reshape(-1, table.shape[-1]) for table in (features, contexts))
        each = self._flows.log_density(next(tables), next(tables), repeats)
        joint = each[0] if len(each) == 1 else mixed(each, self._shares)
        return joint.reshape(count, -1) + change
