"""Plain statistics of data sets, for checks that must work on any model."""

import itertools
from collections.abc import Iterator

import numpy as np

from abi_fast.model.columns import Category
from abi_fast.model.datasets import Datasets, positions_within
from abi_fast.model.layout import DataLayout
from abi_fast.model.supports import Array

MOST_CORRELATED = 12
LAGS = 1, 2


def statistics_of(layout: DataLayout, datasets: Datasets) -> tuple[list[str], Array]:
    """Names, and a row of values for each data set. One that is undefined there is NaN.

    Data of a fixed shape are their own statistics.
    """
    if datasets.offsets is None:
        return list(layout.columns), datasets.values.astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        names, columns = zip(*_over_rows(layout, datasets, datasets.offsets), strict=True)
    return list(names), np.stack(columns, axis=1)


def _over_rows(
    layout: DataLayout, datasets: Datasets, offsets: Array
) -> Iterator[tuple[str, Array]]:
    starts, lengths = offsets[:-1], datasets.lengths

    def total(values: Array) -> Array:
        return np.add.reduceat(values, starts, dtype=np.float64)

    standardised = {}
    for position, (name, kind) in enumerate(zip(layout.columns, layout.kinds, strict=True)):
        values = datasets.values[:, position].astype(np.float64)
        is_missing = np.isnan(values)
        counts = total(~is_missing)
        means = total(np.where(is_missing, 0, values)) / counts
        centred = np.where(is_missing, 0, values - means.repeat(lengths))
        sds = np.sqrt(total(centred**2) / counts)
        scores = centred / sds.repeat(lengths)
        is_output = position < layout.output_size
        if position < MOST_CORRELATED or not is_output:
            standardised[name] = scores, is_output
        if not is_output:
            continue
        if isinstance(kind, Category):
            for label, code in zip(kind.labels, kind.codes, strict=True):
                yield f"share of {name}={label}", total(values == code) / counts
        else:
            yield f"mean of {name}", means
            yield f"sd of {name}", sds
            yield f"least {name}", np.fmin.reduceat(values, starts)
            yield f"greatest {name}", np.fmax.reduceat(values, starts)
        if kind.missing:
            yield f"share of {name} missing", 1 - counts / lengths
        for lag in LAGS if layout.steps else ():
            products = scores * np.roll(scores, lag) * (positions_within(offsets) >= lag)
            yield f"lag-{lag} correlation of {name}", total(products) / counts
    for first, second in itertools.combinations(standardised, 2):
        (left, is_output), (right, _) = standardised[first], standardised[second]
        if is_output:
            yield f"correlation of {first} and {second}", total(left * right) / lengths
