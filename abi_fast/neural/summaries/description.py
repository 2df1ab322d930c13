"""A named statistic, and those that describe one column of each data set.

Tables are float64 ``(columns, data sets, rows)``, with NaN for a missing value and past a data
set's end. A statistic that a data set does not have is NaN.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Table = NDArray[Any]

LEVELS = np.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
LOWER_DECILE, LOWER_QUARTILE, MEDIAN, UPPER_QUARTILE = 2, 3, 4, 5


@dataclasses.dataclass(frozen=True)
class Statistic:
    """``is_checked`` if a value far from every simulation's is a reason to refuse the data."""

    name: str
    values: Table
    is_checked: bool = False


class Description:
    """The location and spread of the values along the last axis.

    What would be constant but for rounding is made exactly so, as scaling would magnify it.
    """

    def __init__(self, values: Table) -> None:
        ordered = np.sort(values)
        absent = np.isnan(ordered)
        self.count = values.shape[-1] - absent.sum(axis=-1)
        places = np.maximum(self.count - 1, 0)[..., None] * LEVELS
        below = np.take_along_axis(ordered, np.floor(places).astype(np.intp), -1)
        above = np.take_along_axis(ordered, np.ceil(places).astype(np.intp), -1)
        self.quantiles = below + (above - below) * (places % 1)
        self.median = self.quantiles[..., MEDIAN]
        extent = self.quantiles[..., -1] - self.quantiles[..., 0]
        ordered -= self.median[..., None]
        np.copyto(ordered, 0, where=absent)
        ordered /= np.where(extent > 0, extent, 1)[..., None]
        shift = ordered.sum(axis=-1) / self.count
        squares = np.einsum("...r,...r->...", ordered, ordered) / self.count
        self.mean = self.median + extent * settled(shift)
        self.sd = extent * settled(np.sqrt(np.maximum(squares - shift**2, 0)))

    @functools.cached_property
    def robust_sd(self) -> Table:
        """From the quartiles, or the sd where they tie."""
        spread = self.quantiles[..., UPPER_QUARTILE] - self.quantiles[..., LOWER_QUARTILE]
        return np.where(spread > 0, spread / 1.349, self.sd)

    def statistics(self, index: int, name: str) -> Iterator[Statistic]:
        quantiles, sd, scale = self.quantiles[index], self.sd[index], self.robust_sd[index]
        yield Statistic(f"median of {name}", self.median[index], is_checked=True)
        yield Statistic(f"minimum of {name}", quantiles[:, 0], is_checked=True)
        yield Statistic(f"maximum of {name}", quantiles[:, -1], is_checked=True)
        yield Statistic(f"log sd of {name}", log_of(sd), is_checked=True)
        yield Statistic(f"mean of {name}", self.mean[index])
        yield Statistic(f"log robust sd of {name}", log_of(scale))
        for level in 0, 1, LOWER_DECILE, LOWER_QUARTILE, -2:
            distance = settled((quantiles[:, level] - self.median[index]) / scale)
            yield Statistic(f"standardised quantile {LEVELS[level]:g} of {name}", distance)

    def near_lower_edge(self, values: Table) -> Table:
        """The first columns on a scale that magnifies their onset, even behind a few outliers."""
        own = self.quantiles[: len(values)]
        decile, quartile = own[..., LOWER_DECILE], own[..., LOWER_QUARTILE]
        unit = np.where(quartile > decile, (quartile - decile) / 2, self.robust_sd[: len(values)])
        return np.arcsinh((values - decile[..., None]) / unit[..., None], dtype=np.float32) - 1.5

    def scores(self, values: Table) -> Table:
        """``values`` with mean 0 and sd 1. A missing value counts as the mean."""
        scores = (values - self.mean[..., None]) / self.sd[..., None]
        np.copyto(scores, 0, where=~np.isfinite(scores))
        return scores


def settled(ratio: Table) -> Table:
    """A ratio near 1 in size, without the last bits that the order of a sum decides."""
    return np.round(ratio, 9)


def log_of(spread: Table) -> Table:
    return np.log(np.where(spread > 0, spread, np.nan))
