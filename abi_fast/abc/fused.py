"""Prior, simulator, distance and acceptance as one kernel, for models that need no Python."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from abi_fast.abc.features import Features
from abi_fast.abc.options import Options
from abi_fast.abc.sieve import Criterion, Kept, launch_sieve
from abi_fast.abc.sources import ModelSource
from abi_fast.backends import Backend
from abi_fast.model.model import Model
from abi_fast.model.simulators import CompiledSimulator

TILE_VALUES = 2048


def can_fuse(model: Model, features: Features, options: Options) -> bool:
    """Whether a ``FusedSource`` serves. It gives the same result as a ``ModelSource``."""
    layout, prior = features.layout, model.prior
    return (
        isinstance(model.simulator, CompiledSimulator)
        and prior.native_table is not None
        and not any(map(prior.labels, prior.names))
        and not (layout.lengths or layout.context)
        and features.is_plain
        and not callable(options.distance)
    )


class FusedSource(ModelSource):
    """After its pilot, it stores nothing but a tile of rows a thread, and what passes."""

    @property
    def largest(self) -> int:
        return 2**25 // (self.simulation.model.prior.size + self.features.width) * 2

    @cached_property
    def _entry_address(self) -> int:
        model = self.simulation.model
        assert isinstance(model.simulator, CompiledSimulator)
        return model.simulator.entry(model.prior.as_inputs(self._pilot[0][:1])).address

    def _sift_new(
        self, start: int, stop: int, criteria: Sequence[Criterion], backend: Backend
    ) -> list[Kept]:
        (criterion,) = criteria
        model, columns = self.simulation.model, self.features.width
        values = model.prior.size + columns
        tile = min(max(TILE_VALUES // values // 32, 1) * 32, 512)
        kept = launch_sieve(
            "sift_compiled",
            criterion,
            backend,
            tasks=backend.tasks_for(stop - start, 16),
            scratch=10 * tile + 2 * (tile + 16) * values,
            rows=stop - start,
            width=values if self.keeps_features else model.prior.size,
            tile=tile,
            first_row=start,
            prior=backend.asarray(model.prior.native_table, np.float64),
            parameters=model.prior.size,
            prior_key=self.simulation.prior_key,
            simulator_key=self.simulation.simulator_key,
            simulator=self._entry_address,
            settings=None,
            shape=np.array(self.features.layout.shape, np.int64),
        )
        if kept is not None:
            return [kept]
        # The simulator raised. Run as arrays, it does so again, with its row and parameters.
        for first in range(start, stop, self.chunk):
            self.simulation.run(first, min(first + self.chunk, stop), self.like)
        raise RuntimeError("the simulator failed, but not when the same rows were run again")
