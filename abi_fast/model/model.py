"""A prior and a simulator, and the running of the one on draws of the other."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from abi_fast.backends import Backend, Device, backend_for
from abi_fast.checks import whole_number
from abi_fast.execution.workers import Work, Workers
from abi_fast.model.datasets import Datasets, offsets_of, positions_within
from abi_fast.model.declarations import Declarations, Length, Outputs
from abi_fast.model.design import Design
from abi_fast.model.groups import By, grouped
from abi_fast.model.layout import DataLayout
from abi_fast.model.plan import Plan, read_given
from abi_fast.model.prior import Prior
from abi_fast.model.scipy_distribution import keyed_uniforms
from abi_fast.model.simulations import Simulations, restored_limits
from abi_fast.model.simulators import as_simulator
from abi_fast.model.supports import Array
from abi_fast.model.tables import listed, named_columns
from abi_fast.seeds import Seed, resolve_seed, stream_key
from abi_fast.storage import PathLike
from abi_fast.store.filling import filled_store, seed_for

CHUNK_VALUES = 2**19

RangeInputs = Callable[[int, int], tuple[Array, Array | None]]
"""From a range of rows to the ``parameters`` and ``context`` of ``simulate_rows``."""


class Model:
    """A prior, a simulator ``f(rng, <inputs by name>)``, and what its data look like.

    ``trials`` or ``steps``, a number or ``(low, high)``, says that the simulator returns one
    exchangeable trial, or an ordered series. ``outputs`` names its columns, and may give their
    kinds. ``context`` is the prior of a data set's known inputs; ``covariates`` is that of each
    trial's or step's, or a fixed table of them.

    >>> import abi_fast as abi
    >>> model = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), lambda rng, mean: rng.normal(mean),
    ...                   trials=5)
    >>> model.simulate(100, seed=1).data.shape
    (100, 5)
    """

    def __init__(
        self,
        prior: Prior,
        simulator: Callable[..., Any],
        *,
        trials: Length = None,
        steps: Length = None,
        outputs: Outputs = None,
        covariates: Any = None,
        context: Prior | None = None,
    ) -> None:
        self.prior = prior
        self.simulator = as_simulator(simulator)
        self.declared = Declarations.checked(prior, outputs, trials, steps, covariates, context)
        self._layout: DataLayout | None = None
        #: Where the simulator runs, if that is not in this process.
        self.workers: Workers | None = None
        self._check_arguments()

    def _check_arguments(self) -> None:
        sources = [self.prior, self.declared.context, self.declared.covariates]
        offered = [name for source in sources if source for name in source.names]
        offered += ["steps"] if self.declared.steps else []
        if unknown := [name for name in self.simulator.required_names if name not in offered]:
            raise ValueError(
                f"the simulator takes {listed(unknown)}, but the model has only {listed(offered)}"
            )
        # A sampler's parameter can act through the others. An independent one cannot act at all.
        independent = [one for one in sources if isinstance(one, Prior) and one.is_independent]
        taken = self.simulator.argument_names
        if unused := [name for one in independent for name in one.names if name not in taken]:
            raise ValueError(
                f"the simulator has no argument {listed(unused)}, only {listed(taken)}"
            )

    @property
    def layout(self) -> DataLayout:
        """What a data set looks like. If nothing has been simulated yet, this simulates one."""
        if self._layout is None:
            self.simulate_rows(0, 0, 1, self.prior.draw(1, 0, 1))
        assert self._layout is not None
        return self._layout

    def check(self, datasets: Any, *, by: By = None, context: Any = None) -> None:
        """Refuse data sets that break the declarations, before any training is paid for."""
        with grouped(datasets, by) as (each, _):
            self.layout.read_many(each, context)

    def on(self, backend: Backend) -> "Model":
        """This model with its simulator on ``backend``, if it can run there."""
        simulator = self.simulator if backend.name == "cpu" else self.simulator.on(backend)
        if simulator is self.simulator:
            return self
        placed = copy.copy(self)
        placed.simulator = simulator
        return placed

    def using(self, executor: Any = None, workers: int | None = None) -> "Model":
        """This model, with all its simulations run on ``executor`` or on new local processes.

        That is a ``concurrent.futures.Executor`` or a Dask ``Client``. No result depends on it.
        """
        if executor is None and workers is None:
            return self
        placed = copy.copy(self)
        placed.workers = Workers(executor, workers)
        return placed

    @property
    def alone(self) -> "Model":
        """This model without its workers, as it is sent to them."""
        local = copy.copy(self)
        local.workers = None
        return local

    def simulate(
        self,
        n: int,
        seed: Seed = None,
        given: Any = None,
        progress: bool | None = None,
        device: Device | Backend = None,
        *,
        executor: Any = None,
        workers: int | None = None,
        store: PathLike | None = None,
    ) -> Simulations:
        """Draw ``n`` sets of parameters from the prior, and simulate a data set from each.

        ``given`` fixes parameters or context by name, each at one value or at one for each row, as
        ``Draws`` has. It can also fix ``"trials"`` or ``"steps"``, and covariates. The simulator
        runs on ``device`` if it can, and the table is on the host.

        ``executor`` or a number of ``workers`` spreads the work, as in ``using``. ``store`` is a
        folder that keeps the rows as they finish: only those that it lacks are simulated.
        """
        n = whole_number("n", n)
        seed = resolve_seed(seed) if store is None else seed_for(store, seed)
        placed = self.on(backend_for(device, given)).using(executor, workers)
        model, values = placed._with_design(_by_name(given))
        fixed = tuple(values)
        if model.declared.covariates is not self.declared.covariates:
            assert model.declared.covariates is not None
            fixed += model.declared.covariates.names
        blocks = read_given(self.prior, n, values) | read_given(self.declared.context, n, values)
        plan = Plan(model, n, seed, blocks, fixed)
        return plan.table(progress) if store is None else filled_store(store, plan, progress)

    def _with_design(self, given: dict[str, Any]) -> tuple["Model", dict[str, Any]]:
        """The model with any given length and covariates, and the rest of what was given."""
        declared = self.declared
        names = [*self.prior.names, *(declared.context.names if declared.context else ())]
        values = {name: given.pop(name) for name in names if name in given}
        if not given:
            return self, values
        axis = "trials" if declared.trials else "steps"
        lengths = declared.trials or declared.steps
        covariates = declared.covariates.names if declared.covariates else ()
        names += [axis, *covariates] if lengths else []
        if lengths is None or any(name not in names for name in given):
            unknown = [name for name in given if name not in names]
            raise ValueError(f"given has {listed(unknown)}, but the model has {listed(names)}")
        length = given.pop(axis, None)
        design = declared.covariates
        if given:
            if len(given) < len(covariates):
                raise ValueError(f"given must hold all of the covariates {listed(covariates)}")
            design = Design({name: given[name] for name in covariates})
            length = len(design.table) if length is None else length
        model = Model(
            self.prior,
            self.simulator,
            outputs=declared.outputs,
            covariates=design,
            context=declared.context,
            trials=length if declared.trials else None,
            steps=length if declared.steps else None,
        )
        model.workers = self.workers
        return model, values

    def simulate_ranges(
        self,
        key: int,
        start: int,
        parameters: Array,
        like: Datasets | None = None,
        context: Array | None = None,
    ) -> Iterator[tuple[int, int, Datasets]]:
        """``simulate_rows`` at each row of ``parameters``, in ranges of bounded time and memory."""

        def inputs(low: int, high: int) -> tuple[Array, Array | None]:
            rows = slice(low - start, high - start)
            return parameters[rows], None if context is None else context[rows]

        return self.simulate_spans(key, [range(start, start + len(parameters))], inputs, like)

    def simulate_spans(
        self, key: int, spans: list[range], inputs: RangeInputs, like: Datasets | None = None
    ) -> Iterator[tuple[int, int, Datasets]]:
        """``simulate_ranges`` over ``spans`` of rows, whose inputs are made as they are needed."""
        work = Work(
            functools.partial((self.alone if self.workers else self)._rows_and_shape, key, like),
            lambda start, stop: (start, stop, *inputs(start, stop)),
            spans,
            sum(map(len, spans)),
            self.simulator.batch_size,
            lambda: self._largest_range(like),
        )
        for start, stop, (datasets, shape) in (self.workers or Workers()).run(work):
            self._settle_layout(shape)
            yield start, stop, datasets

    def _rows_and_shape(
        self,
        key: int,
        like: Datasets | None,
        start: int,
        stop: int,
        parameters: Array,
        context: Array | None,
    ) -> tuple[Datasets, tuple[int, ...]]:
        return self.simulate_rows(key, start, stop, parameters, like, context), self.layout.shape

    def _largest_range(self, like: Datasets | None) -> int:
        if self._layout is None:
            return 1
        length = (self._layout.lengths or (1, 1))[1] if like is None else len(like.values)
        return CHUNK_VALUES // (length * (len(self._layout.columns) + self.prior.size))

    def simulate_rows(
        self,
        key: int,
        start: int,
        stop: int,
        parameters: Array,
        like: Datasets | None = None,
        context: Array | None = None,
    ) -> Datasets:
        """Rows ``start`` to ``stop`` of the stream ``key``, at a row of ``parameters`` each or one.

        Lengths, covariates and context are drawn, unless ``like``, one data set, supplies them.
        The result does not depend on how rows are divided, at multiples of the simulator's
        ``batch_size``. Failed runs are kept: ``layout.failed`` finds them.
        """
        count, declared = stop - start, self.declared
        if len(parameters) != count:
            parameters = np.broadcast_to(parameters, (count, self.prior.size))
        if self.workers and count:
            ranges = self.simulate_ranges(key, start, parameters, like, context)
            return Datasets.joined([datasets for _, _, datasets in ranges])
        inputs = self.prior.as_inputs(parameters)
        if like is not None:
            context = np.repeat(like.context, count, axis=0)
        if declared.context is None:
            context = np.empty((count, 0))
        else:
            if context is None:
                context = declared.context.draw(stream_key(key, "context"), start, stop)
            inputs |= declared.context.as_inputs(context)
        lengths = self.lengths_of_rows(key, start, stop)
        if lengths is None:
            outputs = self.simulator.run(inputs, key, start)
            return Datasets(self._as_columns(outputs), None, context)
        offsets = offsets_of(lengths if like is None else np.full(count, len(like.values)))
        covariates = self._covariates(key, start, offsets, like)
        known = declared.covariates.as_inputs(covariates) if declared.covariates else {}
        run = self._run_trials if declared.trials else self._run_series
        outputs = run(inputs, known, key, start, offsets)
        return Datasets(np.hstack([outputs, covariates]) if known else outputs, offsets, context)

    def lengths_of_rows(self, key: int, start: int, stop: int) -> Array | None:
        """The trials or steps of some rows of the stream ``key``, if the data have any."""
        limits = self.declared.trials or self.declared.steps
        if limits is None:
            return None
        low, high = limits
        if low == high:
            return np.full(stop - start, low)
        uniforms = keyed_uniforms(stream_key(key, "lengths"), start, stop)
        return low + (uniforms * (high - low + 1)).astype(np.int64)

    def _covariates(self, key: int, start: int, offsets: Array, like: Datasets | None) -> Array:
        source, count = self.declared.covariates, len(offsets) - 1
        if source is None:
            return np.empty((offsets[-1], 0))
        if like is not None:
            own = like.values[:, -len(source.columns) :].astype(np.float64)
            if like.values.dtype == np.float32 and isinstance(source, Prior):
                own = restored_limits(source, own)
            return np.tile(own, (count, 1))
        if isinstance(source, Design):
            return source.table[positions_within(offsets)]
        # Each data set owns a stretch of the stream that is long enough for the longest.
        _, stride = self.declared.trials or self.declared.steps or (0, 0)
        drawn = source.draw(stream_key(key, "covariates"), start * stride, (start + count) * stride)
        return drawn[(np.arange(stride) < np.diff(offsets)[:, None]).ravel()]

    def _run_trials(
        self,
        inputs: dict[str, Array],
        known: dict[str, Array],
        key: int,
        start: int,
        offsets: Array,
    ) -> Array:
        lengths = np.diff(offsets)
        repeated = {name: np.repeat(values, lengths, axis=0) for name, values in inputs.items()}
        return self._as_columns(self.simulator.run(repeated | known, key, start, offsets))

    def _run_series(
        self,
        inputs: dict[str, Array],
        known: dict[str, Array],
        key: int,
        start: int,
        offsets: Array,
    ) -> Array:
        """One run has one shape, so series are run by length: a batch at a time, if batched."""
        lengths, unit = np.diff(offsets), self.simulator.batch_size
        batches = np.arange(len(lengths)) // unit if unit > 1 else 0
        groups = batches * (lengths.max() + 1) + lengths
        order = np.argsort(groups, kind="stable")
        values = None
        for members in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            steps = int(lengths[members[0]])
            places = offsets[members, None] + np.arange(steps)
            group = {name: column[members] for name, column in inputs.items()}
            group |= {name: column[places] for name, column in known.items()}
            group["steps"] = lengths[members]
            series = self.simulator.run(group, key, start, rows=start + members)
            if series.shape[1:2] != (steps,):
                raise ValueError(
                    f"the simulator must return a series of {steps} steps, along its first axis, "
                    f"not shape {series.shape[1:]}. It can take the length as an argument, steps"
                )
            columns = self._as_columns(series.reshape(places.size, *series.shape[2:]))
            if values is None:
                values = np.empty((offsets[-1], columns.shape[1]))
            values[places.ravel()] = columns
        assert values is not None
        return values

    def _as_columns(self, outputs: Array) -> Array:
        """The outputs as rows of a table."""
        return outputs.reshape(len(outputs), self._settle_layout(outputs.shape[1:]).output_size)

    def _settle_layout(self, shape: tuple[int, ...]) -> DataLayout:
        """The first outputs to be seen settle it."""
        layout = self._layout = self._layout or self.declared.layout(shape)
        if shape != layout.shape:
            raise ValueError(
                f"the simulator returned shape {shape}, after shape {layout.shape}. "
                "For data of varying length, declare trials= or steps= in the Model"
            )
        return layout

    def __repr__(self) -> str:
        shown = [repr(self.prior), getattr(self.simulator, "__name__", "simulator")]
        for field in dataclasses.fields(self.declared):
            if value := getattr(self.declared, field.name):
                shown.append(f"{field.name}={value!r}")
        return f"Model({', '.join(shown)})"


def _by_name(given: Any) -> dict[str, Any]:
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    named = named_columns(given)
    if named is None:
        raise ValueError(f"given must be a dict by name, or Draws, not {type(given).__name__}")
    return {name: named[name] for name in named.names}
