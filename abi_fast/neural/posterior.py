"""A trained posterior: any data set's draws and densities, in milliseconds."""

import dataclasses
import functools
import typing
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast import storage
from abi_fast.backends import Array, Backend, Device, places
from abi_fast.checks import Outside, fits_in_memory, whole_number
from abi_fast.diagnostics.calibration import Calibration
from abi_fast.diagnostics.typicality import Typicality
from abi_fast.draws import Draws
from abi_fast.model.datasets import Datasets
from abi_fast.model.groups import By, grouped, keyed
from abi_fast.model.latest import Latest
from abi_fast.model.layout import DataLayout
from abi_fast.model.model import Model
from abi_fast.model.prior import Prior
from abi_fast.model.resident import parameter_table
from abi_fast.model.simulations import Simulations
from abi_fast.model.supports import Support, record_from_json, record_to_json
from abi_fast.neural.conditioning import Conditioning
from abi_fast.neural.encoding import ParameterEncoder
from abi_fast.neural.ensemble import History
from abi_fast.neural.flow_set import LEAST_BLOCK
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.scaling import Scaling
from abi_fast.neural.summaries.conditioning import SummaryConditioning
from abi_fast.seeds import Seed, resolve_seed
from abi_fast.transforms import Unbounding

if typing.TYPE_CHECKING:
    from abi_fast.inference.importance import RefinedDraws
    from abi_fast.likelihood.base import Likelihood


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summaries:
    """The learned summaries of trials or steps, or the scaled columns of data of one shape.

    The first learned ones estimate the parameters, on an unbounded scale.
    """

    _conditioning: Conditioning | SummaryConditioning

    def __call__(self, observed: Any, *, context: Any = None) -> NDArray[np.float64]:
        read = self._conditioning.layout.read_one(observed, context)
        return self._conditioning.encode(read)[0].astype(np.float64)

    def many(self, datasets: Any, *, by: By = None, context: Any = None) -> Any:
        """A row for each data set, or with ``by`` a dict of them."""
        with grouped(datasets, by) as (each, keys):
            read = self._conditioning.layout.read_many(each, context)
        return keyed(self._conditioning.encode(read).astype(np.float64), keys)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """What ``npe`` returns. It never changes, so threads can share it.

    It was trained on ``simulations`` data sets, of which ``failed`` failed. Data far beyond those
    are refused; with ``outside="nan"`` their answer is NaN, and with ``"extrapolate"`` a guess.
    ``calibration`` is its check on held-out rows, or ``None`` if they were too few. ``out=`` is a
    float64 array to fill.

    >>> import abi_fast as abi
    >>> posterior = abi.npe(abi.models.beta_binomial(), 5_000, seed=1, recipes=[abi.Recipe(2, 16)])
    >>> print(posterior.sample(7, seed=1)["p"].mean().round(1))
    0.7
    >>> posterior.sample_many([0, 5, 10], draws=100).shape
    (3, 100, 1)
    >>> posterior.log_prob([0.7, 1.5], observed=7).round()
    array([  1., -inf])
    """

    prior: Prior
    simulations: int
    failed: int
    history: History
    calibration: Calibration | None
    _parameters: ParameterEncoder
    _conditioning: Conditioning | SummaryConditioning
    _mixture: Mixture
    _typicality: Typicality

    @property
    def layout(self) -> DataLayout:
        """What a data set looks like."""
        return self._conditioning.layout

    @property
    def failure_rate(self) -> float:
        return self.failed / self.simulations

    def sample(
        self,
        observed: Any,
        draws: int = 1_000,
        seed: Seed = None,
        *,
        context: Any = None,
        outside: Outside = "raise",
        device: Device = None,
        out: Array = None,
    ) -> Draws:
        """Draws for one data set."""
        read = self.layout.read_one(observed, context)
        values, atypical = self._draw(
            read, (), draws, seed, outside, out, *places(device, observed)
        )
        return Draws(self.prior, values, atypical[0])

    def sample_many(
        self,
        datasets: Any,
        draws: int = 1_000,
        seed: Seed = None,
        *,
        by: By = None,
        context: Any = None,
        outside: Outside = "raise",
        device: Device = None,
        out: Array = None,
    ) -> Draws:
        """Draws for each of many data sets. None depends on the others' values.

        ``by`` names the columns that divide one data frame into data sets.
        """
        with grouped(datasets, by) as (each, keys):
            read = self.layout.read_many(each, context, resident=True)
            options = draws, seed, outside, out, *places(device, datasets)
            return Draws(self.prior, *self._draw(read, (len(read),), *options)).keyed(keys)

    def _draw(
        self,
        datasets: Datasets,
        leading_axes: tuple[int, ...],
        draws: int,
        seed: Seed,
        outside: Outside,
        out: Array,
        backend: Backend,
        home: Backend,
    ) -> tuple[Array, NDArray[np.bool_]]:
        draws, seed = whole_number("draws", draws, high=2**32), resolve_seed(seed)
        if out is None:
            fits_in_memory("the draws", len(datasets) * draws * self.prior.size)
        atypical, blank = self._screen(datasets, outside)
        shape = *leading_axes, draws, self.prior.size
        result = home.result(out, shape, np.float64, datasets.values, datasets.context)
        values = result if leading_axes else result[None]
        for block in self._conditioning.blocks(len(datasets)):
            vectors, descriptions = self._conditioning.describe(datasets[block])
            atypical[block] |= self._typicality.is_atypical(descriptions)
            contexts = backend.asarray(vectors, np.float32)
            parts = self._mixture.sample(contexts, draws, seed, backend, block.start)
            for rows, items, encoded in parts:
                values[block][rows, items] = home.asarray(self._parameters.decode(encoded))
        values[blank] = np.nan
        return result, atypical

    def typicality(self, observed: Any, *, context: Any = None) -> float:
        """A p-value: the share of the model's data sets that are as unusual as this, or more.

        At 0.01 or less, draws are marked ``atypical``. It is 0 for data that would be refused.
        """
        return float(self._p_values(self.layout.read_one(observed, context))[0])

    def typicality_many(self, datasets: Any, *, by: By = None, context: Any = None) -> Any:
        """The ``typicality`` of each of many data sets: an array, or with ``by`` a dict."""
        with grouped(datasets, by) as (each, keys):
            return keyed(self._p_values(self.layout.read_many(each, context)), keys)

    def _p_values(self, datasets: Datasets) -> NDArray[np.float64]:
        is_far, _ = self._screen(datasets, "extrapolate")
        p_values = np.empty(len(datasets))
        for block in self._conditioning.blocks(len(datasets)):
            _, descriptions = self._conditioning.describe(datasets[block])
            p_values[block] = self._typicality.p_values(descriptions)
        return np.where(is_far, 0, p_values)

    @property
    def summaries(self) -> Summaries:
        """``summaries(observed)`` is what the flows see of a data set, and serves ABC too."""
        return Summaries(self._conditioning)

    def log_prob(
        self,
        parameters: Any,
        observed: Any,
        *,
        context: Any = None,
        outside: Outside = "raise",
        device: Device = None,
        out: Array = None,
    ) -> Array:
        """The log-density of each row of ``parameters`` given one data set, in the user's units."""
        backend, home = places(device, parameters, observed)
        contexts, is_blank = self._latest.of(observed, context, self._encoded, outside, backend)
        table = parameter_table(self.prior, parameters)
        result = home.result(out, (len(table),), np.float64, table)
        if is_blank:
            result[:] = np.nan
        elif len(table) <= LEAST_BLOCK:
            result[:] = self._log_density(table, contexts, backend, home)
        else:
            for rows in self._conditioning.blocks(len(table)):
                result[rows] = self._log_density(table[rows], contexts, backend, home)
        return result

    @functools.cached_property
    def _latest(self) -> Latest[tuple[Array, bool]]:
        return Latest(self.layout)

    def _encoded(self, dataset: Datasets, outside: Outside, backend: Backend) -> tuple[Array, bool]:
        _, blank = self._screen(dataset, outside)
        return backend.asarray(self._conditioning.encode(dataset), np.float32), bool(blank[0])

    def log_prob_many(
        self,
        parameters: Any,
        datasets: Any,
        *,
        by: By = None,
        context: Any = None,
        outside: Outside = "raise",
        device: Device = None,
        out: Array = None,
    ) -> Array:
        """The log-density of each row of ``parameters`` given its own data set.

        With ``by``, the rows and the results are in the order of the groups' keys.
        """
        with grouped(datasets, by) as (each, _):
            read = self.layout.read_many(each, context, resident=True)
            backend, home = places(device, parameters, datasets)
            table = parameter_table(self.prior, parameters)
            if len(read) not in (1, len(table)):
                raise ValueError(f"{len(table):,} rows of parameters for {len(read):,} data sets")
            _, blank = self._screen(read, outside)
        result = home.result(out, (len(table),), np.float64, table, read.values, read.context)
        for rows in self._conditioning.blocks(len(table)):
            vectors = self._conditioning.encode(read if len(read) == 1 else read[rows])
            contexts = backend.asarray(vectors, np.float32)
            result[rows] = self._log_density(table[rows], contexts, backend, home)
        result[:] = home.xp.where(home.asarray(blank), np.nan, result)
        return result

    def _log_density(self, table: Array, contexts: Array, backend: Backend, home: Backend) -> Array:
        features, change = self._parameters.encode_for_density(table, self.prior)
        density = self._mixture.log_density(backend.asarray(features), contexts, backend)
        return home.asarray(density) + home.asarray(change)

    def _screen(
        self, datasets: Datasets, outside: Outside
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        return self._conditioning.screen(datasets, outside)

    def focus(
        self,
        model: Model,
        observed: Any,
        simulations: int = 8_000,
        seed: Seed = None,
        *,
        context: Any = None,
        rounds: int | None = None,
        earlier: Simulations | storage.PathLike | None = None,
        progress: bool | None = None,
        device: Device = None,
        executor: Any = None,
        workers: int | None = None,
    ) -> "Posterior":
        """A sharper posterior for ``observed`` alone, from ``simulations`` more near it.

        Each of ``rounds`` simulates from the prior truncated to where the last posterior lay, and
        reuses the simulations that fall there: those of a table or store ``earlier`` too.
        """
        from abi_fast.neural.focus import focus

        if not isinstance(model, Model):
            raise TypeError(f"focus simulates, so it takes a Model, not {type(model).__name__}")
        read = self.layout.read_one(observed, context)
        model, seed = model.using(executor, workers), resolve_seed(seed)
        return focus(self, model, read, simulations, seed, rounds, earlier, progress, device)

    def refine(
        self,
        likelihood: "Likelihood",
        observed: Any,
        draws: int = 1_000,
        seed: Seed = None,
        prior: Prior | None = None,
        *,
        context: Any = None,
        budget: int | None = None,
        outside: Outside = "raise",
        device: Device = None,
        executor: Any = None,
        workers: int | None = None,
    ) -> "RefinedDraws":
        """Draws from the posterior under ``likelihood``, by importance sampling from this one.

        It proposes until the weights are worth ``draws``, or ``budget`` is spent. If they are then
        too uneven to trust, it raises ``ConvergenceError``.
        """
        from abi_fast.inference.importance import refine

        options = context, budget, outside, device, executor, workers
        return refine(self, likelihood, observed, draws, seed, prior, *options)

    def save(self, path: storage.PathLike) -> None:
        """Write a file for ``abi_fast.load``, which needs neither the model nor its simulator."""
        storage.write(path, self.to_saved())

    def to_saved(self) -> storage.Saved:
        mixture, arrays = self._mixture.taken_apart()
        record = {
            "prior": self.prior.to_json(),
            "supports": [record_to_json(one) for one in self._parameters.unbounding.supports],
            "layout": self.layout.to_json(),
            "simulations": self.simulations,
            "failed": self.failed,
            "calibration": self.calibration and dataclasses.asdict(self.calibration),
            "mixture": mixture,
        }
        if isinstance(self._conditioning, SummaryConditioning):
            record["summary_network"] = self._conditioning.architecture.to_json()
        arrays |= storage.arrays_of("parameter_scaling", self._parameters.scaling)
        arrays["parameter_ceilings"] = self._parameters.ceilings
        arrays |= storage.arrays_of("history", self.history) | self._conditioning.arrays()
        arrays |= storage.arrays_of("typicality", self._typicality)
        return storage.Saved("posterior", record, arrays)

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Self:
        record, arrays = saved.record, saved.arrays
        supports = [record_from_json(one, typing.get_args(Support)) for one in record["supports"]]
        scaling = storage.from_arrays("parameter_scaling", Scaling, arrays)
        layout = DataLayout.from_json(record["layout"])
        return cls(
            Prior.from_json(record["prior"]),
            record["simulations"],
            record["failed"],
            storage.from_arrays("history", History, arrays),
            record["calibration"] and Calibration.from_json(record["calibration"]),
            ParameterEncoder(Unbounding(supports), scaling, arrays["parameter_ceilings"]),
            SummaryConditioning.put_together(layout, record["summary_network"], arrays)
            if layout.lengths
            else Conditioning.put_together(layout, arrays),
            Mixture.put_together(record["mixture"], arrays),
            storage.from_arrays("typicality", Typicality, arrays),
        )

    def __repr__(self) -> str:
        failures = f", {self.failed:,} failed" if self.failed else ""
        return (
            f"<Posterior of {', '.join(self.prior.names)}: {self.simulations:,} simulations"
            f"{failures}; held-out loss {self.history.loss:.3f}; "
            f"{self.calibration or 'too few held-out rows to check calibration'}>"
        )
