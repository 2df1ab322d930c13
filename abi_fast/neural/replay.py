"""Online training whose stream is a store of trials or steps, too large to hold encoded."""

import functools

import numpy as np

from abi_fast.backends import Backend
from abi_fast.model.simulations import Simulations
from abi_fast.neural.ensemble import Training
from abi_fast.neural.online import BATCH_SIZE, DEFAULT_STEPS, REUSE, Online


class Replay(Online):
    """The rows after the pilot's come round again, as often as the steps need."""

    def __init__(self, store: Simulations, seed: int, backend: Backend, training: Training) -> None:
        store.importance_weights()  # It refuses a store that is not from the prior.
        if training.validation:
            raise ValueError("a store this large holds out its first rows: leave out validation=")
        steps = -(-len(store) * (training.epochs or 1) * REUSE // BATCH_SIZE)
        steps = steps if training.epochs else max(steps, DEFAULT_STEPS)
        super().__init__(store, seed, backend, (None, steps, None))
        self._store, self._first = store, 0

    @functools.cached_property
    def pilot(self) -> Simulations:
        rows, columns = self._store.datasets.values.shape
        size = self._pilot_size(rows * columns / len(self._store))
        pilot = self._table(min(size, len(self._store) // 4))
        self._first = len(pilot)
        return pilot

    @property
    def counts(self) -> tuple[int, int]:
        return len(self._store), int(np.count_nonzero(self._store.failed))

    def _table(self, count: int) -> Simulations:
        store, first = self._store, self._first
        rows = first + (self.simulated - first + np.arange(count)) % (len(store) - first)
        self.simulated += count
        # With the whole store's layout, which has settled what columns are counts.
        parts = store.parameters_at(rows), store.datasets[rows], store.layout
        return Simulations.of_datasets(store.prior, *parts, is_trusted=True)
