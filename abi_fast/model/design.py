"""Covariates that are the same in every data set."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from abi_fast.model.columns import Category, Kind, Real, labels_of
from abi_fast.model.supports import Array
from abi_fast.model.tables import UnreadableValue, as_numbers, element_names, named_columns


class Design:
    """A table of named covariates, with a row for each trial or step."""

    def __init__(self, table: Any) -> None:
        named = named_columns(table)
        if named is None or not named.names:
            raise ValueError(
                "covariates must be a Prior, or a dict or data frame with a row for each trial or "
                f"step, not {type(table).__name__}"
            )
        self._arrays = {str(name): _checked(name, named[name]) for name in named.names}
        lengths = {name: len(array) for name, array in self._arrays.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the covariates differ in length: {lengths}")
        self.names = tuple(self._arrays)
        self.shapes = {name: array.shape[1:] for name, array in self._arrays.items()}
        self.columns = tuple(c for n in self.names for c in element_names(n, self.shapes[n]))
        self.kinds: tuple[Kind, ...] = ()
        self._slices, blocks = {}, []
        for name, array in self._arrays.items():
            kind = Category(np.unique(array)) if array.dtype.kind == "U" else Real()
            blocks.append(as_numbers(array, labels_of(kind)).reshape(len(array), -1))
            self._slices[name] = slice(len(self.kinds), len(self.kinds) + blocks[-1].shape[1])
            self.kinds += (kind,) * blocks[-1].shape[1]
        self.table: Array = np.hstack(blocks)

    def as_inputs(self, table: Array) -> dict[str, Array]:
        """Rows of covariates by name, as a simulator takes them: in the design's own types."""
        inputs = {}
        for name, array in self._arrays.items():
            values = table[:, self._slices[name]].reshape(len(table), *self.shapes[name])
            if labels := labels_of(self.kinds[self._slices[name].start]):
                values = np.array(labels)[values.astype(np.intp)]
            elif array.dtype.kind == "i" and (values == np.rint(values)).all():
                values = values.astype(np.int64)
            inputs[name] = values
        return inputs

    def to_json(self) -> dict[str, Any]:
        """A plain description."""
        return {"design": [[name, array.tolist()] for name, array in self._arrays.items()]}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Design":
        """The design that ``to_json`` described."""
        return cls(dict(saved["design"]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Design) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.columns)

    def __repr__(self) -> str:
        return f"<design of {len(self.table):,} rows: {', '.join(self.names)}>"


def _checked(name: str, values: Array) -> Array:
    """A private copy of one covariate, as int64, float64 or strings."""
    if values.ndim == 0 or values.size == 0:
        raise ValueError(f"the covariate {name!r} needs a value for each trial or step")
    if values.dtype.kind in "biu":
        return values.astype(np.int64)
    if all(isinstance(value, str) for value in values.flat):
        return np.array(values.tolist())
    try:
        numbers = as_numbers(values).astype(np.float64)
    except UnreadableValue:
        raise ValueError(f"the covariate {name!r} must be all numbers or all strings") from None
    if not np.isfinite(numbers).all():
        raise ValueError(f"the covariate {name!r} has a value that is missing or infinite")
    return numbers
