"""Prior, simulator, distance and acceptance as one kernel, for models that need no Python."""

from collections.abc import Iterator, Sequence

import numpy as np

from abi_fast.abc.features import Features
from abi_fast.abc.options import Options
from abi_fast.abc.sieve import Criterion, Kept, launch_sieve
from abi_fast.abc.sources import ModelSource
from abi_fast.backends import Array, Backend
from abi_fast.model.model import Model
from abi_fast.model.simulators import CompiledSimulator
from abi_fast.models.native import NativeSimulator

TILE_VALUES = 2048


def can_fuse(model: Model, features: Features, options: Options, backend: Backend) -> bool:
    """Whether a ``FusedSource`` serves. It gives the same result as a ``ModelSource``."""
    layout, prior = features.layout, model.prior
    kinds = CompiledSimulator | NativeSimulator if backend.name == "cpu" else NativeSimulator
    return (
        isinstance(model.simulator, kinds)
        and prior.native_table is not None
        and not any(map(prior.labels, prior.names))
        and not (layout.lengths or layout.context)
        and features.is_plain
        and not callable(options.distance)
    )


class FusedSource(ModelSource):
    """After its pilot, it stores nothing but a tile of rows a thread, and what passes."""

    def largest(self, backend: Backend) -> int:
        return backend.values_per_call // (self.simulation.model.prior.size + self.features.width)

    def _kernel(self) -> tuple[str, int, Array | None]:
        """Its name, and its ``simulator`` and ``settings``."""
        prior, simulator = self.simulation.model.prior, self.simulation.model.simulator
        if isinstance(simulator, NativeSimulator):
            return "sift_native", simulator.model_id, simulator.settings(prior.columns)
        assert isinstance(simulator, CompiledSimulator)
        return "sift_compiled", simulator.entry(prior.as_inputs(self._pilot[0][:1])).address, None

    def _sift_new(
        self, start: int, stop: int, criteria: Sequence[Criterion], backend: Backend
    ) -> Iterator[Kept]:
        (criterion,) = criteria
        model, columns = self.simulation.model, self.features.width
        values = model.prior.size + columns
        tile = min(max(TILE_VALUES // values // 64, 1) * 64, 512)
        kernel, simulator, settings = self._kernel()
        kept = launch_sieve(
            kernel,
            criterion,
            backend,
            tasks=backend.tasks_for(stop - start, 16),
            scratch=10 * tile + 3 * (tile + 16) * values,
            rows=stop - start,
            width=values if self.keeps_features else model.prior.size,
            tile=tile,
            first_row=start,
            prior=backend.asarray(model.prior.native_table, np.float64),
            parameters=model.prior.size,
            prior_key=self.simulation.prior_key,
            simulator_key=self.simulation.simulator_key,
            simulator=simulator,
            settings=None if settings is None else backend.asarray(settings, np.float32),
            shape=backend.asarray(self.features.layout.shape, np.int64),
        )
        if kept is not None:
            return iter([kept])
        # The simulator raised. Run as arrays, it does so again, with its row and parameters.
        for first in range(start, stop, self.chunk):
            self.simulation.run(first, min(first + self.chunk, stop), self.like)
        raise RuntimeError("the simulator failed, but not when the same rows were run again")
