"""One conditional flow with a plain array interface, for other libraries."""

import dataclasses
import math
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from abi_fast import storage
from abi_fast.backends import Array, Backend, Device, backend_for, is_on_gpu, places
from abi_fast.checks import fits_in_memory, positive_number, whole_number
from abi_fast.model.tables import as_array
from abi_fast.neural.architecture import Architecture, Front
from abi_fast.neural.flow_set import LEAST_BLOCK, FlowSet
from abi_fast.neural.scaling import evenly_spaced
from abi_fast.neural.trainer import Trainer, TrainingRows
from abi_fast.progress import progress_bar
from abi_fast.robust import robust_centre_and_spread
from abi_fast.seeds import Seed, generator, resolve_seed, stream_key

if TYPE_CHECKING:
    from abi_fast.neural.compiled_flow import CompiledFlow


class Flow:
    """A float32 density of ``features`` numbers given ``context`` numbers.

    It has ``layers`` coupling layers, each an affine map and a rational-quadratic spline (Durkan
    and others, 2019) set by a residual network of ``depth`` hidden layers of ``width`` units. It
    starts as a standard normal. The first ``fit`` also fixes each column's centre and scale.
    Calls run on their own ``device``, or else on the flow's, and return the kind of array given.

    >>> rng = np.random.default_rng(1)
    >>> context = rng.normal(size=(4_000, 1))
    >>> x = 3 * context + rng.normal(size=(4_000, 1))
    >>> flow = Flow(1, 1, seed=1).fit(x, context, epochs=20)
    >>> flow.sample([[1.0]], draws=2_000, seed=1).mean().round().item()
    3.0
    """

    def __init__(
        self,
        features: int,
        context: int = 0,
        layers: int = 6,
        width: int = 64,
        depth: int = 2,
        seed: Seed = None,
        device: Device = None,
    ) -> None:
        backend_for(device)
        self.device = device
        self._seed = resolve_seed(seed)
        rng = generator(stream_key(self._seed, "weights"))
        self._architecture = Architecture.draw(features, context, layers, width, depth, rng)
        self._weights = self._architecture.initial_weights(rng)
        self._placed: dict[Backend, FlowSet] = {}
        self.history: list[float] = []
        """The mean negative log-density during each epoch so far."""

    @property
    def features(self) -> int:
        return self._architecture.features

    @property
    def context(self) -> int:
        return self._architecture.context

    @property
    def n_weights(self) -> int:
        """Trained weights, without padding."""
        return self._architecture.n_weights

    def fit(
        self,
        x: ArrayLike,
        context: ArrayLike | None = None,
        epochs: int = 50,
        batch_size: int = 256,
        learning_rate: float = 2e-3,
        weight_decay: float = 0.01,
        progress: bool | None = None,
        device: Device = None,
    ) -> Self:
        """Make ``epochs`` shuffled passes over the rows, going on from the present weights.

        The learning rate warms up and then falls to zero within the call. If the call is
        interrupted, the flow stays as it was.
        """
        backend, home = self._places(device, x, context)
        backend = backend.for_training
        rows = TrainingRows(*map(backend.asarray, self._pairs(x, context, home)))
        count = whole_number("the number of rows", len(rows))
        if len(rows.contexts) != count:
            raise ValueError(f"x has {count} rows, and context has {len(rows.contexts)}")
        epochs = whole_number("epochs", epochs, high=1_000_000)
        batch_size = min(whole_number("batch_size", batch_size), count)
        weights = self._weights.copy()
        if not self.history:
            self._architecture.set_front(weights, _standardising_front(rows, backend))
        trainer = Trainer(
            FlowSet([(self._architecture, weights)], backend),
            [positive_number("learning_rate", learning_rate)],
            [0.0 if weight_decay == 0 else positive_number("weight_decay", weight_decay)],
            batch_size,
            epochs * count,
            stream_key(self._seed, f"order after {len(self.history)} epochs"),
        )
        losses = []
        with progress_bar(epochs, "Training", "epoch", progress) as bar:
            for epoch in range(1, epochs + 1):
                end = trainer.total_steps if epoch == epochs else epoch * count // batch_size
                losses.append(float(trainer.advance(rows, end, [0])[0]))
                bar.update()
        # Averaging pays once there have been steps enough to settle.
        trained = trainer.averaged if trainer.total_steps > 500 else trainer.flows
        self._weights, self._placed = trained.members()[0][1], {}
        self.history += losses
        return self

    def log_prob(
        self,
        x: ArrayLike,
        context: ArrayLike | None = None,
        device: Device = None,
        out: Array = None,
    ) -> Array:
        """The log-density of each row of ``x``, given its row of ``context``, or the only one.

        >>> Flow(1).log_prob([[0.0], [2.0]]).round(2)
        array([-0.92, -2.92], dtype=float32)
        """
        backend, home = self._places(device, x, context)
        features, contexts = self._pairs(x, context, home)
        flows = self._on(backend)
        result = home.result(out, (len(features),), np.float32, features, contexts)
        # For a few rows, division into blocks would cost more than the arithmetic.
        if 0 < len(features) <= LEAST_BLOCK and home is backend and result.flags.c_contiguous:
            flows.log_density(features, contexts, len(features) // len(contexts), out=result)
            return _without_overflow(result)
        for rows, _ in flows.blocks(len(features), 1):
            block = backend.asarray(features[rows])
            given = backend.asarray(contexts if len(contexts) == 1 else contexts[rows])
            result[rows] = home.asarray(
                flows.log_density(block, given, len(block) // len(given))[0]
            )
        return _without_overflow(result)

    def sample(
        self,
        context: ArrayLike | None = None,
        draws: int = 1,
        seed: Seed = None,
        device: Device = None,
        out: Array = None,
    ) -> Array:
        """``(n, draws, features)`` for ``(n, context)``. Without a context, n is 1.

        >>> Flow(2, 1).sample([[0.0], [1.0], [2.0]], draws=10).shape
        (3, 10, 2)
        """
        backend, home = self._places(device, context)
        contexts = self._contexts(context, 1, home)
        draws = whole_number("draws", draws, high=2**32)
        if out is None:
            fits_in_memory("the draws", len(contexts) * draws * self.features, 4)
        key, flows = stream_key(resolve_seed(seed), "noise"), self._on(backend)
        result = home.result(out, (len(contexts), draws, self.features), np.float32, contexts)
        for rows, items in flows.blocks(len(contexts), draws):
            place = result[rows, items]
            is_direct = home is backend and place.flags.c_contiguous
            block = place if is_direct else backend.xp.empty(place.shape, np.float32)
            flows.sample(backend.asarray(contexts[rows]), block, key, rows.start, items.start)
            if not is_direct:
                place[...] = home.asarray(block)
        return _without_overflow(result)

    def compiled(self) -> "CompiledFlow":
        """The flow as it is now, for use inside ``@numba.njit`` functions. See ``CompiledFlow``."""
        from abi_fast.neural.compiled_flow import CompiledFlow

        return CompiledFlow(self._architecture, self._weights)

    def save(self, path: storage.PathLike) -> None:
        """Write a file for ``abi_fast.load``."""
        record = {"architecture": self._architecture.to_json(), "seed": self._seed}
        arrays = {"weights": self._weights, "history": np.array(self.history)}
        storage.write(path, storage.Saved("flow", record, arrays))

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Self:
        flow = cls.__new__(cls)
        flow._seed, flow._placed, flow.device = saved.record["seed"], {}, None
        flow._architecture = Architecture.from_json(saved.record["architecture"])
        flow._weights, flow.history = saved.arrays["weights"], saved.arrays["history"].tolist()
        return flow

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_placed": {}}

    def __repr__(self) -> str:
        shape = self._architecture
        return (
            f"Flow(features={shape.features}, context={shape.context}, layers={shape.layers}, "
            f"width={shape.width}, depth={shape.depth})"
        )

    def _places(self, device: Device, *data: Any) -> tuple[Backend, Backend]:
        return places(self.device if device is None else device, *data)

    def _on(self, backend: Backend) -> FlowSet:
        placed = self._placed
        if backend not in placed:
            placed[backend] = FlowSet([(self._architecture, self._weights)], backend)
        return placed[backend]

    def _contexts(self, context: ArrayLike | None, rows: int, backend: Backend) -> Array:
        if context is not None:
            return _table("context", context, self.context, backend)
        if self.context:
            raise ValueError(f"this flow needs a context of {self.context} columns")
        return backend.xp.empty((rows, 0), np.float32)

    def _pairs(
        self, x: ArrayLike, context: ArrayLike | None, backend: Backend
    ) -> tuple[Array, Array]:
        features = _table("x", x, self.features, backend)
        contexts = self._contexts(context, len(features), backend)
        if len(contexts) not in (1, len(features)):
            raise ValueError(f"x has {len(features)} rows, and context has {len(contexts)}")
        return features, contexts


def _table(name: str, values: ArrayLike, columns: int, backend: Backend) -> Array:
    if type(values) is np.ndarray and values.dtype == np.float32 and backend.xp is np:
        table = np.asarray(values, order="C")
    else:
        array = backend.asarray(values) if is_on_gpu(values) else as_array(values)
        if array.dtype.kind in "cmM":
            raise ValueError(f"{name} must be real, not {array.dtype}")
        with np.errstate(over="ignore"):
            table = backend.asarray(array, np.float32)
    if table.ndim != 2 or table.shape[1] != columns:
        raise ValueError(f"{name} must have shape (rows, {columns}), not {table.shape}")
    if not _is_finite(table):
        row, column = backend.xp.argwhere(~backend.xp.isfinite(table))[0].tolist()
        raise ValueError(f"{name} is not a finite float32 in row {row}, column {column}")
    return table


def _is_finite(table: Array) -> bool:
    if table.size <= 100 and isinstance(table, np.ndarray):
        # Quicker than a reduction of NumPy's, and float32 values cannot overflow it.
        return math.isfinite(sum(table.ravel().tolist()))
    # The extremes show any NaN or infinity, without a second table.
    return -np.inf < table.min() <= table.max() < np.inf


def _without_overflow(result: Array) -> Array:
    if not _is_finite(result) and (rows := np.isnan(result).nonzero()[0]).size:
        raise ValueError(f"row {int(rows[0])} is so far from the training data that it overflows")
    return result


def _standardising_front(rows: TrainingRows, backend: Backend) -> Front:
    features, contexts = rows.features.shape[1], rows.contexts.shape[1]
    # A rough centre and scale will do, and sorting many rows would cost as much as an epoch.
    some = evenly_spaced(len(rows), 2_000)
    table = np.hstack([backend.to_host(rows.features[some]), backend.to_host(rows.contexts[some])])
    centre, spread = robust_centre_and_spread(table.astype(np.float64))
    return dataclasses.replace(
        Front.identity(features, contexts),
        context_centre=centre[features:],
        context_gain=1 / spread[features:],
        intercept=centre[:features],
        factor=np.diag(spread[:features]),
    )
