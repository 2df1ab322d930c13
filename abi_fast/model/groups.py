"""One long table as many data sets, told apart by the values in some of its columns."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from abi_fast.model.labels import folded
from abi_fast.model.supports import Array
from abi_fast.model.tables import NamedColumns, listed, named_columns

By = str | Sequence[str] | None


@dataclasses.dataclass(frozen=True)
class GroupKeys:
    """Each data set's values in the columns ``by``."""

    by: tuple[str, ...]
    values: tuple[tuple[Any, ...], ...]

    @property
    def keys(self) -> tuple[Any, ...]:
        """Tuples, or the values themselves if there is one column."""
        return self.values if len(self.by) > 1 else tuple(value for (value,) in self.values)

    @functools.cached_property
    def _positions(self) -> dict[tuple[Any, ...], int]:
        return {values: position for position, values in enumerate(self.values)}

    def position(self, key: Any) -> int:
        try:
            return self._positions[key if isinstance(key, tuple) else (key,)]
        except KeyError:
            raise KeyError(f"{key!r} is not among the groups, {listed(self.keys)}") from None

    def __getitem__(self, selection: Any) -> "GroupKeys":
        positions = np.arange(len(self.values))[selection]
        return GroupKeys(self.by, tuple(self.values[position] for position in positions))

    def name(self, position: int) -> str:
        pairs = zip(self.by, self.values[position], strict=True)
        return ", ".join(f"{column}={value!r}" for column, value in pairs)


def pandas_index(keys: GroupKeys | None, datasets: int, name: str, items: Any) -> Any:
    """For a frame that has ``items`` for each data set, under its group or else its position."""
    import pandas

    keys = keys or GroupKeys(("dataset",), tuple((index,) for index in range(datasets)))
    outer = [pandas.Index(level).repeat(len(items)) for level in zip(*keys.values, strict=True)]
    levels = [*(outer or [[]] * len(keys.by)), np.tile(items, datasets)]
    return pandas.MultiIndex.from_arrays(levels, names=[*keys.by, name])


class _Rows:
    """Some rows of a table whose columns are each converted once, and only if they are wanted."""

    def __init__(self, column: Callable[[str], Array], rows: Array) -> None:
        self._column, self._rows = column, rows

    def __getitem__(self, name: str) -> Array:
        return self._column(name)[self._rows]


class Groups(list[NamedColumns]):
    """The data sets of a table, in the order of their keys. Rows keep their order."""

    def __init__(self, table: Any, by: str | Sequence[str]) -> None:
        names = (by,) if isinstance(by, str) else by
        if not isinstance(names, list | tuple) or not names:
            raise ValueError(f"by must be a column's name or a list of them, not {by!r:.80}")
        named = named_columns(table)
        if named is None:
            raise ValueError(
                f"by= needs a data frame or a dict of columns, not {type(table).__name__}"
            )
        own = [named.own_name(name) for name in names]
        columns = [_key_column(named, name) for name in own]
        count = len(columns[0])
        if not count:
            raise ValueError("the table has no rows")

        @functools.cache
        def column(name: str) -> Array:
            if (values := named[name]).shape[:1] != (count,):
                raise ValueError(f"{name!r} and {own[0]!r} differ in length")
            return values

        if any(len(keys) != count for keys in columns):
            raise ValueError(f"the columns {listed(own)} differ in length")
        members: dict[tuple[Any, ...], list[int]] = {}
        for row, key in enumerate(zip(*columns, strict=True)):
            members.setdefault(key, []).append(row)
        ordered = sorted(members, key=lambda key: [(isinstance(one, str), one) for one in key])
        self.keys = GroupKeys(tuple(names), tuple(ordered))
        self.rows = [np.array(members[key]) for key in ordered]
        others = [name for name in named.names if name not in own]
        super().__init__(
            NamedColumns(_Rows(column, rows), others, hidden=own) for rows in self.rows
        )

    def constants(self, names: Sequence[str]) -> dict[str, Array] | None:
        """Each group's one value of each of ``names``, or ``None`` if the table lacks one."""
        if not all(name in self[0] for name in names):
            return None
        found = {name: [group[name] for group in self] for name in names}
        for name, groups in found.items():
            for index, values in enumerate(groups):
                if (values[1:] != values[0]).any():
                    raise ValueError(f"data set {index}: the context {name!r} must have one value")
        return {name: np.array([values[0] for values in groups]) for name, groups in found.items()}

    def place(self, match: re.Match[str]) -> str:
        position = int(match[1])
        row = f", row {self.rows[position][int(match[2])]} of the table" if match[2] else ""
        return f"group ({self.keys.name(position)}){row}"


def _key_column(named: NamedColumns, name: str) -> list[Any]:
    values = named[name]
    if values.ndim != 1:
        raise ValueError(f"by= needs one value of {name!r} a row, not shape {values.shape}")
    # Nanoseconds would become plain integers.
    keys = (values.astype("datetime64[us]") if values.dtype.kind == "M" else values).tolist()
    for row, key in enumerate(keys):
        if key is None or key != key or (isinstance(key, str) and not key.strip()):
            raise ValueError(f"row {row} of the table is in no group: its {name!r} is missing")
    if len(set(keys)) < len(levels := named.levels(name)):
        unused = [level for level in levels if level not in keys]
        raise ValueError(
            f"group ({name}={unused[0]!r}) is empty: it is a category of the column, but no row "
            "has it. If that is meant, remove the unused categories"
        )
    spellings: dict[str, Any] = {}
    for key in () if levels else dict.fromkeys(keys):
        if (first := spellings.setdefault(folded(key), key)) != key:
            raise ValueError(
                f"column {name!r} has both {first!r} and {key!r}. Spell them alike, or if they are "
                "different groups make it a pandas Categorical or a Polars Enum"
            )
    return keys


@contextlib.contextmanager
def grouped(datasets: Any, by: By) -> Iterator[tuple[Any, GroupKeys | None]]:
    """The data sets of a ``_many`` call, and their keys if ``by`` is given.

    Within the block, a refusal that begins with a data set's position names its group instead.
    """
    if "GroupBy" in type(datasets).__name__:
        raise ValueError("give the data frame itself, and the columns to group it by as by=")
    if by is None:
        yield datasets, None
        return
    groups = Groups(datasets, by)
    try:
        yield groups, groups.keys
    except (ValueError, RuntimeError) as error:
        if error.args and isinstance(error.args[0], str):
            place = r"^data set (\d+)(?:, (?:trial|step) (\d+))?"
            error.args = re.sub(place, groups.place, error.args[0]), *error.args[1:]
        raise


def keyed(results: Array, keys: GroupKeys | None) -> Any:
    """An array with a row for each data set; or a dict, if they are groups."""
    return results if keys is None else dict(zip(keys.keys, results, strict=True))
