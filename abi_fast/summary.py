"""The table of means, sds and quantiles of a set of draws."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from abi_fast.display import as_html, as_text, rounded
from abi_fast.model.groups import GroupKeys, pandas_index
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array

QUANTILES = {"2.5%": 0.025, "50%": 0.5, "97.5%": 0.975}
STATISTICS = ("mean", "sd", *QUANTILES)
MOST_PRINTED_DATASETS = 20


class Summary(Mapping[str, dict[str, Any]]):
    """``summary["p"]["mean"]`` is a number, or an array with one for each data set.

    A parameter whose values are strings has a row for each, whose mean is its probability.
    """

    def __init__(
        self, prior: Prior, values: Array, atypical: Any, keys: GroupKeys | None = None
    ) -> None:
        self._keys = keys
        self._atypical = np.atleast_1d(atypical)
        self._is_many = values.ndim == 3
        self._rows: dict[str, dict[str, Any]] = {}
        for position, column in enumerate(prior.columns):
            draws = values[..., position]
            labels = prior.labels(column) if column in prior.shapes else ()
            for code, label in enumerate(labels):
                chosen = np.where(np.isnan(draws), np.nan, draws == code)
                self._rows[f"{column}={label}"] = _statistics(chosen)
            if not labels:
                self._rows[column] = _statistics(draws)

    def __getitem__(self, column: str) -> dict[str, Any]:
        return self._rows[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def _table(self) -> Array:
        """Shaped (data sets, rows, statistics)."""
        table = np.array([list(row.values()) for row in self.values()])
        return np.moveaxis(np.atleast_3d(table), 2, 0)

    def to_pandas(self) -> Any:
        """A data frame indexed by parameter, or by data set and parameter."""
        import pandas

        table = self._table()
        index = pandas_index(self._keys, len(table), "parameter", list(self))
        frame = pandas.DataFrame(table.reshape(-1, len(STATISTICS)), index, list(STATISTICS))
        return frame if self._is_many else frame.droplevel("dataset")

    def __repr__(self) -> str:
        return as_text(*self.cells())

    def _repr_html_(self) -> str:
        return as_html(*self.cells())

    def cells(self) -> tuple[list[list[str]], list[str]]:
        """The rows that are printed, and the lines below them."""
        table = self._table()
        rows = [["", *STATISTICS]]
        for index, block in enumerate(table[:MOST_PRINTED_DATASETS]):
            for name, numbers in zip(self, block.tolist(), strict=True):
                label = (
                    f"{self._keys.name(index) if self._keys else index}: {name}"
                    if self._is_many
                    else name
                )
                rows.append([label, *(rounded(number, numbers[1]) for number in numbers)])
        lines = []
        if len(table) > MOST_PRINTED_DATASETS:
            lines.append(f"and {len(table) - MOST_PRINTED_DATASETS:,} more data sets")
        if self._atypical.any():
            which = f" in {self._atypical.sum():,} data sets" if self._is_many else ""
            lines.append(f"The data are atypical of the model{which}.")
        return rows, lines


def _statistics(draws: Array) -> dict[str, Any]:
    count = draws.shape[-1]
    unknown = np.full(draws.shape[:-1], np.nan)
    figures = [unknown] * len(STATISTICS)
    if count:
        sd = draws.std(axis=-1, ddof=1) if count > 1 else unknown
        figures = [draws.mean(axis=-1), sd, *np.quantile(draws, [*QUANTILES.values()], axis=-1)]
    return dict(zip(STATISTICS, figures if draws.ndim > 1 else map(float, figures), strict=True))
