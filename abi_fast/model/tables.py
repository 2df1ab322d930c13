"""From the containers that users hold numbers in to plain arrays."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abi_fast.backends import is_on_gpu, on_host
from abi_fast.model.labels import Label, are_text, folded
from abi_fast.model.supports import Array


class UnreadableValue(ValueError):
    """An entry that is neither a number nor a known label, at a flat ``position``."""

    def __init__(self, message: str, position: int = 0) -> None:
        super().__init__(message)
        self.position = position


class NamedColumns:
    """Columns found by name, in any letter case. Only those asked for are converted.

    The ``hidden`` ones can be asked for, but are not among the ``names``.
    """

    def __init__(
        self, table: Any, names: Sequence[Any], is_frame: bool = False, hidden: Sequence[Any] = ()
    ) -> None:
        self._table, self.names, self.is_frame = table, list(names), is_frame
        self._hidden = hidden

    def _matches(self, name: str) -> list[Any]:
        if name in self.names or name in self._hidden:
            return [name]
        return [own for own in (*self.names, *self._hidden) if folded(own) == folded(name)]

    def __contains__(self, name: str) -> bool:
        return bool(self._matches(name))

    def own_name(self, name: str) -> Any:
        """As the table spells it."""
        matches = self._matches(name)
        if not matches:
            raise ValueError(f"{name!r} is missing: there are only {listed(self.names)}")
        if len(matches) > 1:
            raise ValueError(f"{name!r} could be any of {listed(matches)}")
        return matches[0]

    def __getitem__(self, name: str) -> Array:
        if not self.is_frame:
            return as_array(self._table[self.own_name(name)])
        series = self._table.get_column(self.own_name(name))
        values = series.to_numpy()
        if values.dtype.kind == "O":
            return np.where(series.is_null().to_numpy(), np.nan, values)
        return values

    def levels(self, name: str) -> list[Any]:
        """The categories that a frame's column declares, whether or not a row has them."""
        if not self.is_frame:
            return []
        import narwhals

        series = self._table.get_column(self.own_name(name))
        if isinstance(series.dtype, narwhals.Enum):
            return list(series.dtype.categories)
        # Polars' plain categories are shared between columns, and so declare nothing.
        if series.dtype == narwhals.Categorical and series.implementation.is_pandas():
            return series.to_native().cat.categories.tolist()
        return []

    def without_others(self, name: str, wanted: Sequence[str]) -> "NamedColumns":
        """These columns, less any that is exactly another wanted name, as ``N`` is to ``n``."""
        names = [own for own in self.names if own == name or own not in wanted]
        return NamedColumns(self._table, names, self.is_frame, self._hidden)


def named_columns(table: Any) -> NamedColumns | None:
    """The columns of a dict, structured array or data frame; ``None`` for anything else."""
    if isinstance(table, NamedColumns):
        return table
    if isinstance(table, np.ndarray | np.void):
        return NamedColumns(table, table.dtype.names) if table.dtype.names else None
    if isinstance(table, tuple) and hasattr(table, "_asdict"):
        table = table._asdict()
    if isinstance(table, list | tuple | int | float | str | np.generic):
        return None
    if hasattr(table, "keys") and not hasattr(table, "columns"):
        # A pandas Series has keys too, but they are names only if it is a row of a frame.
        names = list(table.keys()) if isinstance(table, Mapping) or _has_text_keys(table) else None
        return None if names is None else NamedColumns(table, names)
    if is_on_gpu(table):
        return None
    import narwhals

    frame = narwhals.from_native(table, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, narwhals.DataFrame):
        return NamedColumns(frame, frame.columns, is_frame=True)
    return None


def _has_text_keys(table: Any) -> bool:
    return isinstance(next(iter(table.keys()), None), str)


def as_array(values: Any) -> Array:
    """``values`` as an array. Masked entries become NaN, and numbers beside text stay numbers."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        return np.where(np.ma.getmaskarray(values), np.nan, np.asarray(values, dtype=object))
    if str(getattr(values, "dtype", "")) == "torch.bfloat16":  # PyTorch cannot give it to NumPy.
        values = values.float()
    try:
        array = np.asarray(on_host(values))
    except ValueError:
        raise ValueError("the values do not form an array: their rows differ in length") from None
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def as_numbers(values: Array, labels: Sequence[Label] = ()) -> Array:
    """``values`` as floats, with string ``labels`` coded by position and ``None`` as NaN.

    Arrays of float32 or float64 are returned as they are.
    """
    if values.dtype == np.float64 or values.dtype == np.float32:
        return values
    # Casting admits types that NumPy does not define, such as bfloat16.
    if values.dtype.kind in "biuf" or np.can_cast(values.dtype, np.float64):
        return values.astype(np.float64)
    if values.dtype.kind not in "OUST":
        raise UnreadableValue(f"values of type {values.dtype} are not real numbers")
    known: dict[Any, float] = {None: math.nan}
    if are_text(labels):
        known |= {label: float(code) for code, label in enumerate(labels)}
    numbers = np.empty(values.size)
    for position, entry in enumerate(values.ravel().tolist()):
        try:
            if entry not in known:
                known[entry] = _number(entry, labels)
            numbers[position] = known[entry]
        except (TypeError, ValueError):
            wanted = f"one of {listed(labels)}" if labels else "a number"
            raise UnreadableValue(f"{entry!r} is not {wanted}", position) from None
    return numbers.reshape(values.shape)


def _number(entry: Any, labels: Sequence[Label]) -> float:
    if isinstance(entry, bytes):
        entry = entry.decode()
    if isinstance(entry, str | bool) and are_text(labels):
        (code,) = (code for code, label in enumerate(labels) if folded(label) == folded(entry))
        return code
    return float(entry)


def listed(items: Sequence[Any], most: int = 12) -> str:
    """Items for an error message, cut short if they are many."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "") or "none"


def element_names(name: str, shape: tuple[int, ...]) -> list[str]:
    """A label for each element of an array, such as ``w[0]`` or ``m[1,2]``."""
    if not shape:
        return [name]
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)]
