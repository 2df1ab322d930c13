"""A prior and a simulator, and the running of the one on draws of the other."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from abi_fast.backends import Backend, Device, backend_for
from abi_fast.checks import fits_in_memory, whole_number
from abi_fast.model.datasets import Datasets, offsets_of, positions_within
from abi_fast.model.declarations import Declarations, Length, Outputs
from abi_fast.model.design import Design
from abi_fast.model.layout import DataLayout
from abi_fast.model.prior import Prior
from abi_fast.model.scipy_distribution import keyed_uniforms
from abi_fast.model.simulations import Simulations
from abi_fast.model.simulators import as_simulator
from abi_fast.model.supports import Array, Discrete, Integers
from abi_fast.model.tables import listed, named_columns
from abi_fast.pacing import paced_ranges
from abi_fast.progress import progress_bar
from abi_fast.seeds import Seed, resolve_seed, stream_key

CHUNK_VALUES = 2**20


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

    def on(self, backend: Backend) -> "Model":
        """This model with its simulator on ``backend``, if it can run there."""
        simulator = self.simulator if backend.name == "cpu" else self.simulator.on(backend)
        if simulator is self.simulator:
            return self
        placed = copy.copy(self)
        placed.simulator = simulator
        return placed

    def simulate(
        self,
        n: int,
        seed: Seed = None,
        given: Any = None,
        progress: bool | None = None,
        device: Device | Backend = None,
    ) -> Simulations:
        """Draw ``n`` sets of parameters from the prior, and simulate a data set from each.

        ``given`` fixes parameters or context by name, each at one value or at one for each row, as
        ``Draws`` has. It can also fix ``"trials"`` or ``"steps"``, and covariates. The simulator
        runs on ``device`` if it can, and the table is on the host.
        """
        n, seed = whole_number("n", n), resolve_seed(seed)
        model, values = self.on(backend_for(device, given))._with_design(_by_name(given))
        context_prior = self.declared.context
        fits_in_memory("the table", n * (self.prior.size + 1))
        parameters = _drawn(self.prior, n, seed, values)
        context = np.empty((n, 0))
        if context_prior is not None:
            context = _drawn(context_prior, n, stream_key(seed, "context"), values)
        datasets = model._simulate_all(stream_key(seed, "simulator"), parameters, context, progress)
        fixed = tuple(values)
        if model.declared.covariates is not self.declared.covariates:
            assert model.declared.covariates is not None
            fixed += model.declared.covariates.names
        return Simulations.of_datasets(
            self.prior, parameters, datasets, model.layout, given=fixed, is_trusted=True
        )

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
        return model, values

    def _simulate_all(
        self, key: int, parameters: Array, context: Array, progress: bool | None
    ) -> Datasets:
        n, unit = len(parameters), self.simulator.batch_size

        def rows(start: int, stop: int) -> Array:
            part = slice(start, stop)
            return self.simulate_rows(
                key, start, stop, parameters[part], context=context[part]
            ).values

        lengths = self._lengths(key, 0, n)
        offsets = None if lengths is None else offsets_of(lengths)
        total = n if offsets is None else int(offsets[-1])
        fits_in_memory("the table", total)
        with progress_bar(n, "simulating", " data sets", progress) as bar:
            # The first unit shows how wide the table is.
            done = min(unit, n)
            first = rows(0, done)
            fits_in_memory("the table", total * first.shape[1])
            values = np.empty((total, first.shape[1]))
            values[: len(first)] = first
            filled = len(first)
            bar.update(done)
            largest = CHUNK_VALUES * n // (total * (first.shape[1] + self.prior.size))
            for start, stop in paced_ranges(n - done, unit, largest):
                block = rows(done + start, done + stop)
                values[filled : filled + len(block)] = block
                filled += len(block)
                bar.update(stop - start)
        return Datasets(values, offsets, context)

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
        inputs = self.prior.as_inputs(parameters)
        if like is not None:
            context = np.repeat(like.context, count, axis=0)
        if declared.context is None:
            context = np.empty((count, 0))
        else:
            if context is None:
                context = declared.context.draw(stream_key(key, "context"), start, stop)
            inputs |= declared.context.as_inputs(context)
        lengths = self._lengths(key, start, stop)
        if lengths is None:
            outputs = self.simulator.run(inputs, key, start)
            return Datasets(self._as_columns(outputs), None, context)
        offsets = offsets_of(lengths if like is None else np.full(count, len(like.values)))
        covariates = self._covariates(key, start, offsets, like)
        known = declared.covariates.as_inputs(covariates) if declared.covariates else {}
        run = self._run_trials if declared.trials else self._run_series
        outputs = run(inputs, known, key, start, offsets)
        return Datasets(np.hstack([outputs, covariates]) if known else outputs, offsets, context)

    def _lengths(self, key: int, start: int, stop: int) -> Array | None:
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
            return np.tile(like.values[:, -len(source.columns) :].astype(np.float64), (count, 1))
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
        """The outputs as rows of a table. The first ones to be seen settle the layout."""
        layout = self._layout = self._layout or self.declared.layout(outputs.shape[1:])
        if outputs.shape[1:] != layout.shape:
            raise ValueError(
                f"the simulator returned shape {outputs.shape[1:]}, after shape {layout.shape}. "
                "For data of varying length, declare trials= or steps= in the Model"
            )
        return outputs.reshape(len(outputs), layout.output_size)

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


def _drawn(prior: Prior, n: int, seed: int, given: Mapping[str, Any]) -> Array:
    """Draws from ``prior``, with given values written over them."""
    table = prior.sample(n, seed)
    for name in (name for name in prior.names if name in given):
        block = prior.read_values(name, given[name])
        if len(block) not in (1, n):
            raise ValueError(f"given has {len(block):,} values of {name!r} for {n:,} simulations")
        if not np.isfinite(block).all():
            raise ValueError(f"the given {name!r} must be finite")
        table[:, prior.slices[name]] = block
    for columns, support in prior.placed_supports() if given else ():
        if (
            isinstance(support, Discrete | Integers)
            and not support.contains(table[:, columns]).all()
        ):
            raise ValueError(f"the given {prior.columns[columns.start]!r} must be in {support}")
    return table
