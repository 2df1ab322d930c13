"""Posterior predictive checks (Gelman, Meng and Stern, 1996): can the fit give the data?"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from abi_fast import display, export
from abi_fast.checks import fits_in_memory, whole_number
from abi_fast.diagnostics.statistics import statistics_of
from abi_fast.draws import Draws
from abi_fast.model.datasets import Datasets, offsets_of
from abi_fast.model.layout import DataLayout
from abi_fast.model.model import Model
from abi_fast.model.supports import Array
from abi_fast.model.tables import listed
from abi_fast.seeds import Seed, generator, resolve_seed, stream_key

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ATTEMPTS = 20
FALSE_ALARMS = 0.05
MOST_PRINTED_ROWS = 30

Statistics = Mapping[str, Callable[[Array], float]]


class PredictiveCheck:
    """``data`` has a replicate of ``observed`` for each of ``draws``; ``failed`` more never ran.

    ``check["mean of x"]`` gives a statistic's observed value, its replicates' median and 95%
    interval, and a two-sided p-value. ``misfits`` names those that the model does not reproduce.
    """

    def __init__(
        self,
        layout: DataLayout,
        draws: Draws,
        both: Datasets,
        statistics: Statistics | None,
        failed: int,
    ) -> None:
        """``both`` holds the observed data set and then the replicates."""
        self.layout, self.draws, self.failed = layout, draws, failed
        #: The observed data set and then the replicates, as (data sets, rows, columns).
        self.values = both.values.reshape(len(both), -1, both.values.shape[1])
        shape = layout.shape
        if layout.lengths:
            shape = self.values.shape[1:] if len(layout.columns) > 1 else self.values.shape[1:2]
        shaped = self.values.reshape(len(both), *shape)
        self.observed, self.data = shaped[0], shaped[1:]
        if statistics is None:
            names, table = statistics_of(layout, both)
        else:
            names = list(statistics)
            table = np.array([[float(one(data)) for one in statistics.values()] for data in shaped])
        #: Each statistic's observed value, and its values in the replicates where it is defined.
        self.statistics: dict[str, tuple[float, Array]] = {
            name: (float(column[0]), column[1:][np.isfinite(column[1:])])
            for name, column in zip(names, table.T, strict=True)
            if np.isfinite(column[0]) and np.isfinite(column[1:]).any()
        }
        if not self.statistics:
            raise ValueError(f"none of the statistics {listed(names)} is defined for these data")
        self.p_values = {name: _p_value(*pair) for name, pair in self.statistics.items()}
        level = FALSE_ALARMS / len(self.statistics)
        self.misfits = tuple(
            name for name, pair in self.statistics.items() if _is_misfit(*pair, level)
        )

    @property
    def passed(self) -> bool:
        return not self.misfits

    def __getitem__(self, name: str) -> dict[str, float]:
        observed, replicates = self.statistics[name]
        low, median, high = np.quantile(replicates, [0.025, 0.5, 0.975]).tolist()
        p_value = self.p_values[name]
        return {"observed": observed, "2.5%": low, "50%": median, "97.5%": high, "p": p_value}

    def worst(self, count: int) -> list[str]:
        """The names of the statistics that fit least well, in their own order."""
        ranked = sorted(self.p_values, key=lambda n: (n not in self.misfits, self.p_values[n]))
        chosen = set(ranked[:count])
        return [name for name in self.statistics if name in chosen]

    def plot(self) -> "Figure":
        """The observed data and statistics among their replicates."""
        from abi_fast import plots

        return plots.predictive(self)

    def to_pandas(self) -> Any:
        """A row for each statistic."""
        import pandas

        return pandas.DataFrame.from_dict({name: self[name] for name in self.statistics}, "index")

    def to_arviz(self) -> Any:
        """An ``xarray.DataTree`` of the draws, the replicates and the observed data."""
        return export.predictive_tree(
            self.draws.prior, np.asarray(self.draws), self.layout, self.values
        )

    def _table(self) -> tuple[list[list[str]], list[str]]:
        shown = {name: self[name] for name in self.worst(MOST_PRINTED_ROWS)}
        rows = [["", *next(iter(shown.values())), ""]]
        for name, figures in shown.items():
            *values, p_value = figures.values()
            cells = [display.rounded(value, values[3] - values[1]) for value in values]
            rows.append([name, *cells, f"{p_value:.3f}", "!" if name in self.misfits else ""])
        hidden = len(self.statistics) - len(shown)
        basis = f"{len(self.data):,} replicates"
        basis += f" ({self.failed:,} more failed)" if self.failed else ""
        verdict = f"Passed: {basis} are like the data in these statistics."
        if self.misfits:
            verdict = f"FAILED: {basis} do not reproduce {listed(self.misfits)}."
        return rows, [f"and {hidden:,} more statistics", verdict] if hidden else [verdict]

    def __repr__(self) -> str:
        return display.as_text(*self._table())

    def _repr_html_(self) -> str:
        return display.as_html(*self._table())


def predictive(
    model: Model,
    draws: Any,
    observed: Any,
    seed: Seed = None,
    *,
    simulations: int = 1_000,
    statistics: Statistics | None = None,
    context: Any = None,
    executor: Any = None,
    workers: int | None = None,
) -> PredictiveCheck:
    """Replicate ``observed``, with its length, covariates and context, at the posterior's draws.

    ``statistics`` maps names to functions of one data set. By default they are the columns or, of
    trials and steps, each column's mean, sd, extremes, shares and correlations.

    >>> import abi_fast as abi
    >>> normal = abi.batched(lambda rng, mean: rng.normal(mean))
    >>> model = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), normal, trials=10)
    >>> abi.predictive(model, {"mean": [-0.3, 0, 0.3]}, [-2, 2] * 5, seed=1).misfits
    ('sd of x',)
    """
    if not isinstance(model, Model):
        raise TypeError(f"predictive takes a Model first, not {type(model).__name__}")
    if isinstance(draws, Draws) and draws.is_many:
        raise ValueError("predictive checks one data set: index the draws first")
    if statistics is not None and not (
        isinstance(statistics, Mapping) and all(map(callable, statistics.values()))
    ):
        raise ValueError(f"statistics must be a dict from names to functions, not {statistics!r}")
    count, key = (
        whole_number("simulations", simulations),
        stream_key(resolve_seed(seed), "replicas"),
    )
    model = model.using(executor, workers)
    layout, table = model.layout, model.prior.as_matrix(draws)
    if not len(table):
        raise ValueError("there are no draws to simulate from")
    like = layout.read_one(observed, context, any_length=True)
    fits_in_memory("the replicates", 2 * count * like.values.size)
    parameters = table[np.resize(generator(key).permutation(len(table)), count)]

    values = np.empty((1 + count, *like.values.shape))
    values[0] = like.values
    # The observed run did not fail, so a failed one is run again with the same parameters.
    pending = np.arange(count)
    for attempt in range(ATTEMPTS):
        failed = np.zeros(len(pending), bool)
        stream = stream_key(key, f"{attempt}")
        for start, stop, block in model.simulate_ranges(stream, 0, parameters[pending], like):
            rows = pending[start:stop]
            values[1 + rows] = block.values.reshape(len(rows), *like.values.shape)
            failed[start:stop] = layout.failed(block)
        pending = pending[failed]
    if len(pending) == count:
        raise ValueError(f"the simulator failed at every one of the draws, {ATTEMPTS} times")
    if len(pending):
        values, parameters = np.delete(values, 1 + pending, 0), np.delete(parameters, pending, 0)
    offsets = None if like.offsets is None else offsets_of([len(like.values)] * len(values))
    both = Datasets(
        values.reshape(-1, values.shape[2]), offsets, like.context.repeat(len(values), 0)
    )
    return PredictiveCheck(layout, Draws(model.prior, parameters), both, statistics, len(pending))


def _p_value(observed: float, replicates: Array) -> float:
    # Sums of equal values can differ in their last digits.
    gaps = np.where(np.isclose(replicates, observed, 1e-13, 0), 0, replicates - observed)
    as_extreme = min(np.count_nonzero(gaps <= 0), np.count_nonzero(gaps >= 0))
    return min(2 * (1 + int(as_extreme)) / (1 + len(replicates)), 1)


def _is_misfit(observed: float, replicates: Array, level: float) -> bool:
    """Replicates may be too few to reach ``level``; then a value far beyond them all counts."""
    p_value = _p_value(observed, replicates)
    if p_value <= level or p_value > FALSE_ALARMS:
        return p_value <= level
    low, middle, high = np.quantile(replicates, [0, 0.5, 1])
    return not 2 * low - middle <= observed <= 2 * high - middle
