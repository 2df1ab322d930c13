"""A table of parameters and the data that were simulated from them."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from abi_fast.backends import is_on_gpu, on_host
from abi_fast.model import intake
from abi_fast.model.datasets import Datasets, as_selection
from abi_fast.model.declarations import Declarations, Length, Outputs
from abi_fast.model.design import Design
from abi_fast.model.layout import DataLayout
from abi_fast.model.prior import Prior
from abi_fast.model.provenance import mismatch
from abi_fast.model.resident import parameter_table
from abi_fast.model.supports import Array, Discrete, Integers, Interval
from abi_fast.model.tables import as_array, listed, named_columns

# The least share of the prior that a proposal must be able to draw.
COVERAGE = 0.9999


class Simulations:
    """Parameters ``(n, d)`` and their data, from ``Model.simulate`` or made elsewhere.

    Keep the rows of failed runs, with NaN for their data. The declarations are those of ``Model``;
    ``context_values`` holds each row's context. Give ``proposal`` if the parameters were drawn
    from that and not from ``prior``. Float arrays are held, not copied: CuPy's too, for ABC.

    >>> import abi_fast as abi
    >>> prior = abi.Prior(p=abi.Beta(1, 1))
    >>> abi.Simulations(prior, [0.2, 0.9, 0.5], [3, 8, np.nan]).failed
    array([False, False,  True])
    """

    def __init__(
        self,
        prior: Prior,
        parameters: Any,
        data: Any,
        *,
        trials: Length = None,
        steps: Length = None,
        outputs: Outputs = None,
        covariates: Any = None,
        context: Prior | None = None,
        context_values: Any = None,
        proposal: Prior | None = None,
    ) -> None:
        declared = Declarations.checked(prior, outputs, trials, steps, covariates, context)
        if proposal is not None and getattr(proposal, "shapes", None) != prior.shapes:
            raise ValueError(f"proposal must be a Prior of {listed(prior.columns)}, not {proposal}")
        table = restored_limits(prior, parameter_table(prior, parameters))
        layout = _layout_of(declared, data)
        values, offsets = intake.many_datasets(layout, data, resident=True)
        count = len(values) if offsets is None else len(offsets) - 1
        if count != len(table):
            raise ValueError(f"there are {len(table):,} rows of parameters and {count:,} data sets")
        if context is not None and context_values is None:
            raise ValueError(f"context_values= must give each row's {listed(context.names)}")
        datasets = Datasets(values, offsets, layout.read_context(context_values, count))
        self._hold(prior, table, datasets, layout, proposal)
        layout.check_lengths(datasets)

    @classmethod
    def of_datasets(
        cls,
        prior: Prior,
        parameters: Array,
        datasets: Datasets,
        layout: DataLayout,
        *,
        proposal: Prior | None = None,
        given: tuple[str, ...] = (),
        is_trusted: bool = False,
    ) -> "Simulations":
        """A table from its parts. If ``is_trusted``, where its parameters came from is known."""
        table = cls.__new__(cls)
        table._hold(prior, parameters, datasets, layout, proposal)
        table.given, table._is_trusted = given, is_trusted
        return table

    def _hold(
        self,
        prior: Prior,
        parameters: Array,
        datasets: Datasets,
        layout: DataLayout,
        proposal: Prior | None,
    ) -> None:
        self.prior, self.proposal = prior, proposal
        #: The parameters and data sets where they were given, which may be on a GPU.
        self.resident = parameters, datasets
        #: The names that ``Model.simulate`` was given values for.
        self.given: tuple[str, ...] = ()
        self.failed: Array = layout.failed(datasets)
        self._declared, self._is_trusted = layout, False
        if layout.covariates or any(layout.output_kinds):
            layout.check_values(datasets, skipped=self.failed)

    @cached_property
    def parameters(self) -> Array:
        """``(n, d)``, on the host."""
        return on_host(self.resident[0])

    def parameters_at(self, rows: Any) -> Array:
        """``parameters[rows]``, for which a store reads no others."""
        return on_host(self.resident[0][rows])

    @property
    def is_in_random_order(self) -> bool:
        """Whether the rows are known to be independent draws, so that any stretch is a sample."""
        return self._is_trusted and not self.given

    @cached_property
    def datasets(self) -> Datasets:
        """The data as one table, on the host."""
        held = self.resident[1]
        return Datasets(on_host(held.values), held.offsets, held.context)

    @cached_property
    def layout(self) -> DataLayout:
        """The layout of the data, with the kinds of undeclared columns taken from them."""
        return self._declared.resolved(self.resident[1], self.failed)

    @cached_property
    def data(self) -> Array | list[Array]:
        """The data sets along a leading axis, or in a list if their lengths can differ."""
        return self._declared.shaped(self.datasets)

    @property
    def context(self) -> Array:
        """The known inputs of each data set, ``(n, k)``."""
        return self.resident[1].context

    @property
    def __datasets__(self) -> Datasets:
        """Lets a table stand wherever many data sets are read."""
        return self.datasets

    def __len__(self) -> int:
        return len(self.resident[0])

    def __getitem__(self, index: Any) -> Any:
        """A parameter's values by name, or the table of some rows."""
        if isinstance(index, str):
            return self.prior.values_of(index, self.parameters)
        index = as_selection(index, len(self))
        return Simulations.of_datasets(
            self.prior,
            self.resident[0][index],
            self.resident[1][index],
            self._declared,
            proposal=self.proposal,
            given=self.given,
            # An array may pick rows by their values, which changes the distribution.
            is_trusted=self._is_trusted and isinstance(index, slice),
        )

    def importance_weights(self) -> Array | None:
        """Each row's weight under the prior, averaging one; ``None`` if it was drawn from it.

        A table that is evidently from neither the prior nor a declared proposal is refused.
        """
        return self._importance_weights

    @cached_property
    def _importance_weights(self) -> Array | None:
        if self.given:
            raise ValueError(
                f"this table is not from the prior, as it was simulated with {listed(self.given)} "
                "given. Simulate one without given="
            )
        source = self.proposal or self.prior
        order = [self.prior.columns.index(column) for column in source.columns]
        held = self.resident[0]
        table = held if source.columns == self.prior.columns else held[:, order]
        if not self._is_trusted and (found := mismatch(table, source)):
            if self.proposal is not None:
                raise ValueError(f"this table is not from its proposal: {found}")
            raise ValueError(
                f"this table is not from the prior: {found}. If it was drawn from another "
                "distribution, declare that as proposal=; if failed runs were dropped, keep them"
            )
        if self.proposal is None or self.proposal == self.prior:
            return None
        return _weights(self.parameters, self.prior, table, self.proposal)

    def __repr__(self) -> str:
        names = ", ".join(self.prior.names)
        return f"<Simulations of {names}: {len(self):,} rows, {self.failed.sum():,} failed>"


def _weights(parameters: Array, prior: Prior, reordered: Array, proposal: Prior) -> Array:
    if not (prior.has_density and proposal.has_density):
        raise ValueError("weighting a table needs the densities of both its prior and its proposal")
    _check_coverage(prior, proposal)
    weights = np.empty(len(parameters))
    for start in range(0, len(parameters), 2**16):
        rows = slice(start, start + 2**16)
        with np.errstate(invalid="ignore"):
            weights[rows] = prior.log_prob(parameters[rows]) - proposal.log_prob(reordered[rows])
    if not np.isfinite(weights.max(initial=-np.inf)):
        raise ValueError(
            "the prior's density over the proposal's is zero in every row, or infinite"
        )
    np.exp(weights - weights.max(), out=weights)
    return weights / weights.mean()


def _check_coverage(prior: Prior, proposal: Prior) -> None:
    """Weights cannot make up for values that a proposal never draws."""
    offered = {proposal.columns[at.start]: support for at, support in proposal.placed_supports()}
    drawn = prior.draw(0, 0, min(100_000, 2_000_000 // prior.size))
    for columns, support in prior.placed_supports():
        name = prior.columns[columns.start]
        other = offered.get(name)
        if isinstance(support, Discrete | Integers):
            is_alike = isinstance(other, Discrete | Integers)
        else:
            is_alike = type(other) is type(support)
        if other is None or not is_alike or other.contains(drawn[:, columns]).mean() < COVERAGE:
            raise ValueError(f"the proposal for {name!r}, on {other}, does not cover {support}")
    if any(prior.labels(name) != proposal.labels(name) for name in prior.names):
        raise ValueError("the proposal must list the same labels as the prior, in the same order")


def restored_limits(prior: Prior, table: Array) -> Array:
    """The table, with a value that float32 rounded past a limit or off a category put back."""
    restored = table
    for columns, support in prior.placed_supports():
        limits = [support.low, support.high] if isinstance(support, Interval) else []
        for exact in support.codes.tolist() if isinstance(support, Discrete) else limits:
            with np.errstate(over="ignore"):
                rounded = float(np.float32(exact))
            if support.contains(np.array([[rounded]]))[0] or rounded == exact:
                continue
            if (matches := table[:, columns.start] == rounded).any():
                restored = table.copy() if restored is table else restored
                restored[:, columns.start][matches] = exact
    return restored


def _layout_of(declared: Declarations, data: Any) -> DataLayout:
    """The layout, with the shape of the outputs read from the first data set."""
    has_rows = bool(declared.trials or declared.steps)
    is_list = intake.is_list_of_datasets(data, has_rows) and len(data) > 0
    sample, axes = (data[0], int(has_rows)) if is_list else (data, 1 + has_rows)
    covariates = declared.covariates.columns if declared.covariates else ()
    if (named := named_columns(sample)) is not None:
        names = [*declared.outputs] or [name for name in named.names if name not in covariates]
        if all(isinstance(name, str) for name in names):
            outputs = declared.outputs or dict.fromkeys(names)
            shape = named[names[0]].shape[axes:] + ((len(names),) if len(names) > 1 else ())
            return dataclasses.replace(declared, outputs=outputs).layout(shape)
    array = sample if is_on_gpu(sample) and not covariates else as_array(sample)
    shape = array.shape[axes:]
    if covariates and len(shape) == 1 and _carries_covariates(declared, array):
        size = shape[0] - len(covariates)
        shape = (size,) if size > 1 else ()
    return declared.layout(shape)


def _carries_covariates(declared: Declarations, array: Array) -> bool:
    assert declared.covariates is not None
    count = len(declared.covariates.columns)
    if array.shape[-1] <= count or not isinstance(declared.covariates, Design):
        return array.shape[-1] > count
    if len(declared.outputs) > 1 or array.dtype.kind not in "biuf":
        return array.shape[-1] > len(declared.outputs)
    first = array.reshape(-1, *array.shape[-2:])[0, :, -count:]
    return np.allclose(first, declared.covariates.table[: len(first)], atol=0)
