"""Draws from a posterior: what every method that samples returns."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import DTypeLike

from abi_fast import display, export
from abi_fast.backends import is_on_gpu, on_host
from abi_fast.model.groups import GroupKeys, pandas_index
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array
from abi_fast.model.tables import listed
from abi_fast.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DISPLAYED_VALUES = 2_000_000
MOST_DISPLAYED_ROWS = 60


class Draws:
    """Equally weighted draws, ``(draws, d)`` for one data set or ``(datasets, draws, d)`` for many.

    ``atypical`` says, of the data set or of each, that the model seldom gives data like it.
    Draws for data on a GPU are CuPy's arrays; ``np.asarray`` copies them to the host.
    After ``by=``, a data set is indexed by its key among ``groups``, and not by its position.

    >>> import abi_fast as abi
    >>> draws = Draws(abi.Prior(p=abi.Beta(1, 1)), [[0.25], [0.75]])
    >>> draws["p"]
    array([0.25, 0.75])
    >>> draws.summary()["p"]["mean"]
    0.5
    """

    _keys: GroupKeys | None = None

    def __init__(self, prior: Prior, values: Any, atypical: Any = False) -> None:
        self.prior = prior
        self.values: Array = values if is_on_gpu(values) else np.asarray(values, dtype=np.float64)
        if self.values.ndim not in (2, 3) or self.values.shape[-1] != prior.size:
            raise ValueError(
                f"draws of {listed(prior.columns)} have shape (draws, {prior.size}) or "
                f"(datasets, draws, {prior.size}), not {self.values.shape}"
            )
        self.atypical: Any = (
            np.full(len(self.values), atypical, dtype=bool) if self.is_many else bool(atypical)
        )

    def keyed(self, keys: GroupKeys | None) -> Self:
        """For the method that makes these draws: says which groups their data sets are."""
        self._keys = keys
        return self

    @property
    def groups(self) -> tuple[Any, ...]:
        """The key of each data set, in order: its values in ``by=``, or else its position."""
        return self._keys.keys if self._keys else tuple(range(len(self) * self.is_many))

    def group(self, key: Any) -> "Draws":
        """One data set's draws, even if its key is also the name of a parameter."""
        return self._select(self._keys.position(key) if self._keys else key)

    def __iter__(self) -> Iterator["Draws"]:
        return map(self._select, range(len(self)))

    @property
    def is_many(self) -> bool:
        """Whether there is a leading axis of data sets."""
        return self.values.ndim == 3

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of ``np.asarray(draws)``."""
        return self.values.shape

    def keys(self) -> tuple[str, ...]:
        """The parameters' names, so that ``dict(draws)`` works."""
        return self.prior.names

    def __contains__(self, name: object) -> bool:
        return name in self.prior.shapes

    def __len__(self) -> int:
        return len(self.values)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(on_host(self.values), dtype=dtype, copy=copy)

    @property
    def __cuda_array_interface__(self) -> Any:
        """Lets ``cupy.asarray`` view draws that are on a GPU. Others do not have it."""
        return self.values.__cuda_array_interface__  # type: ignore[attr-defined]

    def __getitem__(self, index: Any) -> Any:
        """A parameter or one element by name; a group; or a selection along the first axis."""
        if isinstance(index, str):
            if index in self.prior.shapes:
                return self.prior.values_of(index, self.values)
            if index in self.prior.columns:
                return self.values[..., self.prior.columns.index(index)]
            if not self._keys or index not in self.groups:
                raise KeyError(f"{index!r} is not among the parameters, {listed(self.prior.names)}")
        if not self._keys:
            return self._select(index)
        if isinstance(index, slice | list | np.ndarray):
            return self._select(index).keyed(self._keys[index])
        return self.group(index)

    def _select(self, index: Any) -> "Draws":
        if isinstance(index, tuple) or (isinstance(index, int | np.integer) and not self.is_many):
            raise TypeError("index these draws by name or by a slice, or index np.asarray(draws)")
        atypical = self.atypical[index] if self.is_many else self.atypical
        return Draws(self.prior, self.values[index], atypical)

    def summary(self) -> Summary:
        """The mean, sd and quantiles of each column, as a table that prints."""
        return Summary(self.prior, on_host(self.values), self.atypical, self._keys)

    def to_pandas(self) -> Any:
        """A data frame with a row for each draw, indexed by draw, or by data set and draw."""
        import pandas

        if self.is_many:
            index = pandas_index(self._keys, len(self), "draw", np.arange(self.shape[1]))
        else:
            index = pandas.RangeIndex(len(self), name="draw")
        table = on_host(self.values).reshape(-1, self.prior.size)
        frame = pandas.DataFrame(table, index, list(self.prior.columns), copy=True)
        for name in self.prior.names:
            if labels := self.prior.labels(name):
                codes = frame[name].fillna(-1).astype(int)
                frame[name] = pandas.Categorical.from_codes(codes, list(labels))
        return frame

    def to_arviz(self) -> Any:
        """An ``xarray.DataTree`` for ArviZ 1.x. Many data sets lie along an axis, ``dataset``."""
        return export.posterior_tree(self.prior, self._chains(), self.atypical, self._keys)

    def _chains(self) -> Array:
        """Independent draws are one chain."""
        return on_host(self.values)[..., None, :, :]

    def plot(self, parameters: Any = None, *, truth: Any = None, zoom: bool = True) -> "Figure":
        """Each parameter and each pair, over the prior: see ``abi_fast.plots.pairs``."""
        from abi_fast import plots

        return plots.pairs(self, parameters, truth=truth, zoom=zoom)

    def _repr_html_(self) -> str | None:
        if self.values.size > MOST_DISPLAYED_VALUES or self.prior.size > MOST_DISPLAYED_ROWS:
            return None
        rows, notes = self.summary().cells()
        return display.as_html(rows, [repr(self)[1:-1], *notes])

    def __repr__(self) -> str:
        text = f"{self.shape[-2]:,} of {', '.join(self.prior.names)}"
        if self.is_many:
            text += f" for each of {len(self):,} data sets"
        if flagged := np.count_nonzero(self.atypical):
            text += f"; {flagged:,} atypical" if self.is_many else "; the data are atypical"
        return f"<Draws: {text}>"
