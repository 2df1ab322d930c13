"""Summaries of data sets: the built-in ones, and the calling of a user's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from abi_fast.backends import Array, Backend, Call, on_host
from abi_fast.checks import whole_number
from abi_fast.model.simulators import BatchedSimulator, CompiledSimulator, Simulator
from abi_fast.model.tables import listed


class BuiltInSummary(ABC):
    """Figures of each column of a data set, along its first axis. Missing values are left out."""

    @abstractmethod
    def of_stack(self, data: Array, backend: Backend) -> Array:
        """From ``(data sets, length, columns)`` to ``(data sets, columns, figures)``."""


@dataclass(frozen=True)
class Moments(BuiltInSummary):
    """The first ``order`` of the mean, sd, skewness and kurtosis. Sums are divided by n."""

    order: int = 2

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", whole_number("order", self.order, high=4))

    def of_stack(self, data: Array, backend: Backend) -> Array:
        moments = _series_moments(data, self.order, (), backend)
        moments[..., 1:2] **= 0.5
        for order in range(3, self.order + 1):
            moments[..., order - 1] /= _or_one(moments[..., 1] ** order)
        return moments


@dataclass(frozen=True)
class Autocorrelations(BuiltInSummary):
    """The autocorrelations at lags 1 to ``lags``, or at a list of them. A flat series has zeros."""

    lags: int | Sequence[int] = 3

    def __post_init__(self) -> None:
        lags: Any = self.lags
        if np.ndim(lags) == 0:
            lags = range(1, whole_number("lags", lags, high=10**6) + 1)
        whole_number("the number of lags", len(lags))
        object.__setattr__(self, "lags", tuple(whole_number("a lag", lag) for lag in lags))

    def of_stack(self, data: Array, backend: Backend) -> Array:
        assert isinstance(self.lags, tuple)
        if max(self.lags) >= data.shape[1]:
            raise ValueError(f"a series of {data.shape[1]} steps has no lag {max(self.lags)}")
        moments = _series_moments(data, 2, self.lags, backend)
        return moments[..., 2:] / _or_one(moments[..., 1:2])


@dataclass(frozen=True)
class Quantiles(BuiltInSummary):
    """The quantiles at ``levels``, interpolated as by ``numpy.quantile``."""

    levels: float | Sequence[float] = (0.1, 0.3, 0.5, 0.7, 0.9)

    def __post_init__(self) -> None:
        levels = np.ravel(self.levels)
        is_numeric = levels.dtype.kind in "iuf" and levels.size > 0
        if not (is_numeric and ((levels >= 0) & (levels <= 1)).all()):
            raise ValueError(f"levels must be numbers from 0 to 1, not {self.levels!r}")
        object.__setattr__(self, "levels", tuple(levels.astype(float).tolist()))

    def of_stack(self, data: Array, backend: Backend) -> Array:
        xp = backend.xp
        ordered = xp.sort(data.swapaxes(1, 2), axis=-1)
        last = xp.full((*ordered.shape[:2], 1), data.shape[1] - 1)
        if xp.isnan(ordered[..., -1]).any():
            last = (last - xp.isnan(ordered).sum(axis=-1, keepdims=True)).clip(0)
        positions = last * xp.asarray(self.levels)
        below = positions.astype(np.intp)
        low = xp.take_along_axis(ordered, below, -1)
        high = xp.take_along_axis(ordered, xp.minimum(below + 1, last), -1)
        return low + (high - low) * (positions - below)


def _or_one(divisor: Array) -> Array:
    return divisor + (divisor == 0)


def _series_moments(data: Array, moments: int, lags: Sequence[int], backend: Backend) -> Array:
    datasets, length, columns = data.shape
    results = backend.xp.empty((datasets, columns, moments + len(lags)))
    call = Call(
        "series_moments",
        backend.tasks_for(datasets * columns, 16_384 // length + 1),
        data=data,
        datasets=datasets,
        length=length,
        columns=columns,
        moments=moments,
        lag_count=len(lags),
        lags=backend.asarray(lags, np.int64),
        results=results,
    )
    backend.launch(call)
    return results


Summary = BuiltInSummary | Callable[..., Any]
SummaryOption = str | Summary | Sequence[str | Summary] | None

_NAMED = {"moments": Moments(), "quantiles": Quantiles(), "autocorrelations": Autocorrelations()}


def as_summaries(option: SummaryOption) -> tuple[Summary, ...]:
    """The parts of a ``summary=`` argument."""
    if option is None:
        return ()
    given = option if isinstance(option, list | tuple) else [option]
    parts: list[Any] = [_NAMED.get(one.lower()) if isinstance(one, str) else one for one in given]
    usable = (isinstance(one, BuiltInSummary) or callable(one) for one in parts)
    if not parts or not all(usable) or any(isinstance(one, type) for one in parts):
        raise ValueError(
            f"summary must be a function of one data set, one of {listed([*_NAMED])}, an object "
            f"such as Moments(4), or a list of these, not {option!r}"
        )
    return tuple(parts)


def summarize(summary: Summary, data: Array, backend: Backend, context: Array = None) -> Array:
    """A float64 row for each data set along the first axis of ``data``."""
    if hasattr(summary, "many"):
        # A posterior's summaries, which are far cheaper together and depend on the context.
        return summary.many(on_host(data), context=context)
    if not isinstance(summary, BuiltInSummary):
        # A copy, as the function may sort or otherwise change what it is given.
        return for_each_row("summary", summary, np.array(on_host(data), np.float64))
    stack = backend.asarray(data.reshape(len(data), (*data.shape, 1)[1], -1), np.float64)
    return backend.to_host(summary.of_stack(stack, backend)).reshape(len(data), -1)


def for_each_row(role: str, function: Callable[..., Any], rows: Array, *shared: Array) -> Array:
    """The flattened results of a user's ``function(row, *shared)``, of whichever kind it is."""
    if isinstance(function, BatchedSimulator):
        results = _unnamed(function(rows, *shared))
        if isinstance(results, tuple):
            results = np.column_stack(results)
    else:
        call = function.function if isinstance(function, Simulator) else function
        if not shared and (isinstance(function, CompiledSimulator) or hasattr(call, "py_func")):
            from abi_fast.model.compiled import functions

            results = functions.summarize(call, rows)
        else:
            results = [_joined(_unnamed(call(row, *shared))) for row in rows]
    return _as_table(role, results, len(rows))


def _unnamed(result: Any) -> Any:
    """A dict's values in the order of their keys, which a function may build in any order."""
    return tuple(result[key] for key in sorted(result)) if isinstance(result, Mapping) else result


def _joined(result: Any) -> Any:
    has_arrays = isinstance(result, tuple | list) and any(getattr(r, "ndim", 0) for r in result)
    return np.concatenate([np.ravel(part) for part in result]) if has_arrays else result


def _as_table(role: str, results: Any, count: int) -> Array:
    complaint = f"the {role} must return numbers, of one shape for each data set"
    try:
        table = np.asarray(results)
    except ValueError:
        raise ValueError(complaint) from None
    if table.dtype.kind not in "biuf" or table.shape[:1] != (count,) or table.size == 0:
        raise ValueError(f"{complaint}; for {count} it gave {table.dtype} of shape {table.shape}")
    return table.reshape(count, -1).astype(np.float64, copy=False)
