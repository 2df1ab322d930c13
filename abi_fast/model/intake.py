"""Observed data, however they are held, as the rows of a table. Values are checked elsewhere."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from abi_fast.backends import home_of, is_on_gpu
from abi_fast.model.columns import labels_of
from abi_fast.model.datasets import Datasets, offsets_of
from abi_fast.model.design import Design
from abi_fast.model.supports import Array
from abi_fast.model.tables import (
    NamedColumns,
    UnreadableValue,
    as_array,
    as_numbers,
    element_names,
    listed,
    named_columns,
)

if TYPE_CHECKING:
    from abi_fast.model.layout import DataLayout

Rows = tuple[Array, Array | None]


def one_dataset(layout: "DataLayout", observed: Any) -> Rows:
    """The values and offsets of a single data set."""
    if isinstance(observed, Datasets) and len(observed) == 1:
        return many_datasets(layout, observed)
    values = _table(layout, observed, many=False)
    if layout.lengths is None:
        return values.reshape(1, -1), None
    return values, np.array([0, len(values)])


def many_datasets(layout: "DataLayout", datasets: Any, resident: bool = False) -> Rows:
    """The values and offsets of data sets along a leading axis, or in a list.

    If ``resident``, a GPU's array of data sets of one fixed shape stays there.
    """
    if resident and is_on_gpu(datasets) and layout.lengths is None:
        return _by_position(layout, home_of(datasets).asarray(datasets), 1, many=True), None
    if isinstance(datasets, Datasets):
        has_rows = datasets.offsets is not None
        if datasets.values.shape[1] != len(layout.columns) or has_rows != bool(layout.lengths):
            raise ValueError(f"{datasets} are not data of this model")
        return datasets.values, datasets.offsets
    if is_list_of_datasets(datasets, layout.lengths is not None):
        tables = [_table_at(layout, one, index) for index, one in enumerate(datasets)]
        if layout.lengths is None:
            return np.array(tables, np.float64).reshape(len(tables), len(layout.columns)), None
        values = np.concatenate(tables or [np.empty((0, len(layout.columns)))])
        return values, offsets_of([len(table) for table in tables])
    values = _table(layout, datasets, many=True)
    if layout.lengths is None:
        return values, None
    return values.reshape(-1, values.shape[2]), np.arange(len(values) + 1) * values.shape[1]


def is_list_of_datasets(datasets: Any, has_rows: bool) -> bool:
    """Whether the items must be read one by one, as they may be named or differ in length."""
    holds_objects = isinstance(datasets, np.ndarray) and datasets.dtype == object
    if not (isinstance(datasets, list | tuple) or (holds_objects and datasets.ndim == 1)):
        return False
    if has_rows or len(datasets) == 0:
        return True
    return not all(isinstance(one, float | int) for one in datasets)


def _table_at(layout: "DataLayout", observed: Any, index: int) -> Array:
    try:
        return _table(layout, observed, many=False)
    except ValueError as error:
        raise ValueError(f"data set {index}: {error}") from None


def _table(layout: "DataLayout", data: Any, many: bool) -> Array:
    """Floats with a last axis of columns, after one of data sets and one of rows where they are."""
    axes = many + (layout.lengths is not None)
    if layout.lengths and isinstance(data, list) and data and isinstance(data[0], dict):
        data = {name: [record.get(name) for record in data] for name in data[0]}
    named = named_columns(data)
    if named is not None and not (named.is_frame and _is_plain_grid(named)):
        table = _by_name(layout, named, axes, many)
    else:
        table = _by_position(layout, as_array(data), axes, many)
    if table.shape[-1] < len(layout.columns):
        assert isinstance(layout.covariates, Design)
        design = layout.covariates.table[: table.shape[-2]]
        if len(design) < table.shape[-2]:
            raise ValueError(f"the data have {table.shape[-2]:,} rows, more than the design")
        stacked = np.broadcast_to(design, table.shape[:-1] + design.shape[1:])
        table = np.concatenate([table, stacked], axis=-1)
    return table


def _is_plain_grid(named: NamedColumns) -> bool:
    """Whether a frame's columns are numbered in order, as they are when it has no header."""
    return named.names == list(range(len(named.names)))


def _by_position(layout: "DataLayout", array: Array, axes: int, many: bool) -> Array:
    width = len(layout.columns)
    inner = _without_ones(array.shape[axes:])
    if array.ndim >= axes and inner == _without_ones(layout.shape):
        if layout.covariates is None or isinstance(layout.covariates, Design):
            width = layout.output_size
        else:
            raise _wrong_shape(layout, array.shape, many)
    elif layout.lengths is None or array.shape[axes:] != (width,):
        raise _wrong_shape(layout, array.shape, many)
    table = array.reshape((*array.shape[:axes], width))
    if table.dtype.kind in "biuf":
        return as_numbers(table)
    return np.stack([_column(layout, table[..., c], c, many) for c in range(width)], axis=-1)


def _by_name(layout: "DataLayout", named: NamedColumns, axes: int, many: bool) -> Array:
    if named.is_frame and axes == 2:
        raise ValueError(f"a data frame is one data set of {layout.row_name}s: give by=, or a list")
    covariates = layout.covariates.shapes if layout.covariates else {}
    names = layout.names or _only_other_column(named, layout)
    # Each field is a name, its shape within a row, and the columns that it fills.
    fields = [
        (name, layout.field_shape, range(first, layout.output_size, len(names)))
        for first, name in enumerate(names)
    ]
    width = layout.output_size
    is_optional = isinstance(layout.covariates, Design)
    if not is_optional or any(name in named for name in (*covariates, *layout.columns[width:])):
        for name, shape in covariates.items():
            fields.append((name, shape, range(width, width + len(element_names(name, shape)))))
            width = fields[-1][2].stop
    table = None
    for name, shape, columns in fields:
        own = named.without_others(name, [*names, *covariates])
        values = _field(own, name, shape, axes)
        if table is None:
            table = np.empty((*values.shape[:axes], width))
        if values.shape[:axes] != table.shape[:axes]:
            raise ValueError(f"{name!r} and {names[0]!r} differ in length")
        numbers = _column(layout, values, columns[0], many)
        if numbers.dtype == np.float32:
            numbers = _widened(layout, numbers, columns[0])
        table[..., columns] = numbers
    assert table is not None
    return table


def _field(named: NamedColumns, name: str, shape: tuple[int, ...], axes: int) -> Array:
    """What one name holds, flat after the leading axes. Its elements may be separate columns."""
    elements = element_names(name, shape)
    if name not in named and shape and elements[0] in named:
        values = np.stack([named[element] for element in elements], axis=-1)
        shape = (len(elements),)
    else:
        values = named[name]
    if values.ndim < axes or _without_ones(values.shape[axes:]) != _without_ones(shape):
        wanted = _shape_text([*["n", "rows"][:axes], *shape])
        raise ValueError(f"{name!r} must have shape {wanted}, not {values.shape}")
    return values.reshape((*values.shape[:axes], len(elements)))


def _only_other_column(named: NamedColumns, layout: "DataLayout") -> list[Any]:
    covariates = layout.covariates.names if layout.covariates else ()
    others = [name for name in named.names if not _is_any_of(name, covariates)]
    if len(others) != 1:
        raise ValueError(
            f"the model's outputs have no names to match with {listed(others)}: "
            "declare outputs= in the model, or pass an array"
        )
    return others


def _is_any_of(name: Any, names: Sequence[str]) -> bool:
    return str(name) in NamedColumns(None, names)


def _column(layout: "DataLayout", values: Array, column: int, many: bool) -> Array:
    try:
        return as_numbers(values, labels_of(layout.kinds[column]))
    except UnreadableValue as error:
        place = f"data set {error.position * len(values) // max(values.size, 1)}: " if many else ""
        raise ValueError(f"{place}column {layout.columns[column]!r}: {error}") from None


def _widened(layout: "DataLayout", numbers: Array, column: int) -> Array:
    """Float32 values as float64, with a rounded limit or label restored to what it stood for."""
    kind = layout.kinds[column]
    wide = numbers.astype(np.float64)
    with np.errstate(over="ignore"):
        for exact in kind.codes if hasattr(kind, "codes") else (kind.low, kind.high):
            wide[numbers == np.float32(exact)] = exact
    return wide


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _shape_text(axes: Sequence[object]) -> str:
    return f"({', '.join(map(str, axes))}{',' * (len(axes) == 1)})"


def _wrong_shape(layout: "DataLayout", shape: tuple[int, ...], many: bool) -> ValueError:
    axes: list[object] = list(layout.shape)
    if layout.lengths is not None:
        width = len(layout.columns)
        axes = [f"{layout.row_name}s", *([width] if width > 1 else [])]
    subject = "many data sets have" if many else "one data set has"
    wanted = _shape_text(["data sets", *axes] if many else axes)
    message = f"{subject} shape {wanted}, not {shape}"
    if layout.names or layout.covariates:
        message += f"; the columns are {listed(layout.columns)}"
    if not many and len(shape) > len(axes):
        message += ". For several data sets, use the call that ends in _many"
        message += "" if layout.lengths else "; for repeated trials, declare trials= in the model"
    return ValueError(message)
