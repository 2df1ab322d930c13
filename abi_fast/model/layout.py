"""What a data set looks like, and the one intake that every method reads data through."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from abi_fast.backends import on_host
from abi_fast.model import intake
from abi_fast.model.columns import Count, Kind, Real, Rules, kinds_of
from abi_fast.model.datasets import Datasets
from abi_fast.model.design import Design
from abi_fast.model.groups import Groups
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array, record_from_json, record_to_json
from abi_fast.model.tables import element_names, listed

LengthRange = tuple[int, int]


@dataclass(frozen=True)
class DataLayout:
    """The shape, columns and known inputs of a model's data.

    ``shape`` is that of the outputs in one row of a ``Datasets``: a whole data set, or one trial
    or step. ``names`` are the declared outputs, which repeat along the row if they are fewer than
    its elements. ``output_kinds`` has one entry an element, ``None`` where it is undeclared.

    >>> layout = DataLayout((2,), ("low", "high"), (None, None))
    >>> layout.read_one({"High": 3, "low": 1}).values
    array([[1., 3.]])
    """

    shape: tuple[int, ...]
    names: tuple[str, ...]
    output_kinds: tuple[Kind | None, ...]
    trials: LengthRange | None = None
    steps: LengthRange | None = None
    covariates: Prior | Design | None = None
    context: Prior | None = None

    @cached_property
    def output_size(self) -> int:
        """The number of columns that the simulator fills. Covariates follow them."""
        return math.prod(self.shape)

    @cached_property
    def lengths(self) -> LengthRange | None:
        """The range of trials or steps, or ``None`` for data of one fixed shape."""
        return self.trials or self.steps

    @property
    def row_name(self) -> str:
        """``"trial"`` or ``"step"``, for messages about data sets that have rows."""
        return "trial" if self.trials else "step"

    @cached_property
    def field_shape(self) -> tuple[int, ...]:
        """The shape of what one name in ``names`` stands for, within a row."""
        if len(self.names) == self.output_size:
            return ()
        return self.shape if len(self.names) <= 1 else self.shape[:-1]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """A label for each column of ``Datasets.values``."""
        fields = [element_names(name, self.field_shape) for name in self.names or ["x"]]
        outputs = tuple(label for labels in zip(*fields, strict=True) for label in labels)
        return outputs + (self.covariates.columns if self.covariates else ())

    @cached_property
    def kinds(self) -> tuple[Kind, ...]:
        """The kind of each column. One that is neither declared nor resolved is ``Real()``."""
        real = Real()
        outputs = tuple(kind or real for kind in self.output_kinds)
        if isinstance(self.covariates, Prior):
            return outputs + kinds_of(self.covariates.supports)
        return outputs + (self.covariates.kinds if self.covariates else ())

    @cached_property
    def _rules(self) -> dict[Any, Rules]:
        return {np.dtype(t): Rules(self.kinds, np.dtype(t)) for t in (np.float32, np.float64)}

    def read_one(self, observed: Any, context: Any = None, any_length: bool = False) -> Datasets:
        """One data set, checked. ``any_length`` lifts the limits on its trials or steps."""
        values, offsets = intake.one_dataset(self, observed)
        return self._checked(Datasets(values, offsets, self.read_context(context, 1)), any_length)

    def read_many(
        self, datasets: Any, context: Any = None, any_length: bool = False, resident: bool = False
    ) -> Datasets:
        """Data sets along a leading axis or in a list, checked. Float arrays are not copied.

        With ``resident``, the values of data of one fixed shape are left on their GPU.
        """
        datasets = getattr(datasets, "__datasets__", datasets)
        if context is None and isinstance(datasets, Datasets) and self.context:
            context = datasets.context
        if context is None and isinstance(datasets, Groups) and self.context:
            context = datasets.constants(self.context.names)
        values, offsets = intake.many_datasets(self, datasets, resident)
        count = len(values) if offsets is None else len(offsets) - 1
        read = Datasets(values, offsets, self.read_context(context, count))
        return self._checked(read, any_length)

    def read_context(self, context: Any, count: int) -> Array:
        """The known inputs of ``count`` data sets, from one value for all or one for each."""
        if self.context is None:
            if context is not None and np.size(context):
                raise ValueError("context was given, but the model declares none")
            return np.empty((count, 0))
        if context is None:
            raise ValueError(f"context= must give a value of {listed(self.context.names)}")
        try:
            table = self.context.as_matrix(context)
        except ValueError as error:
            raise ValueError(f"context: {error}") from None
        if len(table) not in (1, count):
            raise ValueError(f"context has {len(table):,} rows for {count:,} data sets")
        for columns, support in self.context.placed_supports():
            inside = support.contains(table[:, columns])
            if not inside.all():
                row = inside.argmin()
                raise ValueError(
                    f"data set {row}: the context {listed(self.context.columns[columns])} is "
                    f"{listed(table[row, columns].tolist())}, outside {support}"
                )
        return table if len(table) == count else np.repeat(table, count, axis=0)

    def _checked(self, datasets: Datasets, any_length: bool) -> Datasets:
        self.check_lengths(datasets, any_length)
        self.check_values(datasets)
        return datasets

    def check_lengths(self, datasets: Datasets, any_length: bool = False) -> None:
        """Refuse a data set that is empty, or has more or fewer rows than were declared."""
        if self.lengths is None:
            return
        low, high = (1, math.inf) if any_length else self.lengths
        lengths = datasets.lengths
        wrong = (lengths < low) | (lengths > high)
        if wrong.any():
            index = wrong.argmax()
            wanted = f"{low:,}" if low == high else f"{low:,} to {high:,}"
            raise ValueError(
                f"data set {index} has {lengths[index]:,} {self.row_name}s, "
                f"but the model is for {'1 or more' if any_length else wanted}"
            )

    def check_values(
        self, datasets: Datasets, skipped: Array | None = None, first: int = 0
    ) -> None:
        """Refuse a value that its column does not allow, unless its data set is ``skipped``.

        The message numbers the data sets from ``first``.
        """
        rules = self._rules[datasets.values.dtype]
        for start, block in datasets.blocks():
            allowed = rules.allowed(block)
            if allowed.all():
                continue
            rows, columns = np.divmod(on_host(np.flatnonzero(~allowed)), block.shape[1])
            owners = datasets.owners(start + rows)
            faults = np.arange(len(rows)) if skipped is None else np.flatnonzero(~skipped[owners])
            if len(faults):
                row, column, owner = rows[faults[0]], columns[faults[0]], owners[faults[0]]
                place = f"data set {first + owner}"
                if datasets.offsets is not None:
                    place += f", {self.row_name} {start + row - datasets.offsets[owner]}"
                complaint = rules.complaint(column, float(block[row, column]))
                raise ValueError(f"{place}: column {self.columns[column]!r} {complaint}")

    def failed(self, datasets: Datasets) -> Array:
        """Which simulated data sets hold an infinity, or a NaN that is not a missing value."""
        rules = self._rules[datasets.values.dtype]
        failed = np.zeros(len(datasets), dtype=bool)
        for start, block in datasets.blocks():
            present = rules.present(block)
            if not present.all():
                rows = on_host(np.flatnonzero(~present)) // block.shape[1]
                failed[datasets.owners(start + rows)] = True
        return failed

    def resolved(self, datasets: Datasets, failed: Array) -> "DataLayout":
        """With each undeclared column a count if it is whole in every simulation that ran."""
        ran = ~failed if failed.any() else None
        if ran is not None and datasets.offsets is not None:
            ran = np.repeat(ran, datasets.lengths)
        whole = np.array([kind is None for kind in self.output_kinds]) & (not failed.all())
        negative = np.zeros_like(whole)
        # Beyond this, every float is whole.
        largest = 2.0 ** np.finfo(datasets.values.dtype).nmant
        fractional_scale = np.zeros_like(whole)
        for start, block in datasets.blocks():
            if not whole.any():
                break
            block = block if ran is None else block[ran[start : start + len(block)]]
            outputs = block[:, : self.output_size]
            whole &= _in_every_row(np.rint(outputs) == outputs)
            negative |= ~_in_every_row(outputs >= 0)
            if not fractional_scale.all():
                fractional_scale |= on_host((np.abs(outputs) < largest).any(axis=0))
        choices = {False: Count(), True: Count(low=-math.inf)}
        real = Real()
        found = zip(self.output_kinds, whole & fractional_scale, negative.tolist(), strict=True)
        kinds = tuple(kind or (choices[signed] if count else real) for kind, count, signed in found)
        return dataclasses.replace(self, output_kinds=kinds)

    def shaped(self, datasets: Datasets) -> Array | list[Array]:
        """The values as a user writes them: one array, or a list where lengths can differ."""
        if self.lengths is None or datasets.offsets is None:
            return datasets.values.reshape(len(datasets), *self.shape)
        rows = datasets.values[:, 0] if len(self.columns) == 1 else datasets.values
        if self.lengths[0] == self.lengths[1]:
            return rows.reshape(len(datasets), self.lengths[0], *rows.shape[1:])
        return np.split(rows, datasets.offsets[1:])[:-1]

    def to_json(self) -> dict[str, Any]:
        """A plain description."""
        return {
            "shape": list(self.shape),
            "names": list(self.names),
            "kinds": [kind and record_to_json(kind) for kind in self.output_kinds],
            "trials": self.trials and list(self.trials),
            "steps": self.steps and list(self.steps),
            "covariates": self.covariates and self.covariates.to_json(),
            "context": self.context and self.context.to_json(),
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "DataLayout":
        """The layout that ``to_json`` described."""
        covariates, kinds = saved["covariates"], typing.get_args(Kind)
        return cls(
            tuple(saved["shape"]),
            tuple(saved["names"]),
            tuple(kind and record_from_json(kind, kinds) for kind in saved["kinds"]),
            saved["trials"] and tuple(saved["trials"]),
            saved["steps"] and tuple(saved["steps"]),
            covariates and (Design if "design" in covariates else Prior).from_json(covariates),
            saved["context"] and Prior.from_json(saved["context"]),
        )


def _in_every_row(mask: Array) -> Array | np.bool_:
    # A reduction along the rows of a narrow table is far slower than one over all of it.
    return np.True_ if mask.all() else on_host(mask.all(axis=0))
