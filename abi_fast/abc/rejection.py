"""Rejection sampling: keep the parameters whose simulations match the data, or come near."""

import math
from collections.abc import Callable
from typing import Any

from abi_fast.abc.features import Features
from abi_fast.abc.fused import FusedSource, can_fuse
from abi_fast.abc.metrics import Spread, fit_metric
from abi_fast.abc.options import Adjust, Distance, Options
from abi_fast.abc.results import AbcDraws, Answer, NoMatchError, Question, stacked, unanswered
from abi_fast.abc.selection import Nearest, Within
from abi_fast.abc.sources import ModelSource, Simulation, Source, TableSource
from abi_fast.abc.summaries import SummaryOption
from abi_fast.backends import Array, Backend, Device, backend_for, home_of
from abi_fast.checks import Outside, whole_number
from abi_fast.model.datasets import Datasets
from abi_fast.model.groups import By, grouped
from abi_fast.model.layout import DataLayout
from abi_fast.model.model import Model
from abi_fast.model.origins import Origin, opened
from abi_fast.model.simulations import Simulations
from abi_fast.progress import progress_bar
from abi_fast.seeds import Seed, generator, resolve_seed, stream_key

PILOT_ROWS = 2048
FEWEST_PILOT_ROWS = 256
MOST_PILOT_VALUES = 2**21
# A distance function is given copies, even of a table that could be read in place.
USER_DISTANCE_ROWS = 2**14


def rejection(
    model: Origin,
    observed: Any,
    *,
    simulations: int | None = None,
    epsilon: float | None = None,
    keep: int | None = None,
    summary: SummaryOption = None,
    distance: Distance = None,
    scale: Any = None,
    adjust: Adjust = False,
    context: Any = None,
    outside: Outside = "raise",
    seed: Seed = None,
    progress: bool | None = None,
    device: Device = None,
    executor: Any = None,
    workers: int | None = None,
) -> AbcDraws:
    """The parameters of those simulations, of a model or in a table, that match ``observed``.

    Matches are exact (Rubin, 1984), unless ``epsilon`` allows a distance in the summaries' own
    units (Pritchard et al., 1999) or ``keep`` asks for that many of the nearest, on robustly scaled
    columns. ``scale`` overrides either choice: ``True``, ``False``, or a divisor for each column.

    ``summary`` is a function of one data set, ``"moments"``, ``"quantiles"``,
    ``"autocorrelations"``, or a list. ``distance`` is ``"euclidean"``, ``"manhattan"``,
    ``"chebyshev"``, ``"mahalanobis"``, ``"wasserstein"`` or ``f(simulated, observed)``. ``adjust``
    corrects the draws by local-linear regression. Data that nothing came near raise
    ``NoMatchError``, or give NaN with ``outside="nan"``.

    ``executor`` or ``workers`` spreads the simulations, and only those that are kept come back. A
    table may be the path of a store.

    >>> import abi_fast as abi
    >>> coin = abi.batched(lambda rng, p: rng.binomial(10, p))
    >>> model = abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin)
    >>> draws = abi.rejection(model, 7, simulations=200_000, seed=1)
    >>> round(float(draws["p"].mean()), 2), round(draws.acceptance, 2)
    (0.67, 0.09)
    """
    model = opened(model, executor, workers)
    data = _arrays(model, observed)
    choices = epsilon, keep, summary, distance, scale, adjust, outside
    run = _Run(model, simulations, *choices, seed, backend_for(device, *data))
    (answer,) = run.answers(lambda layout: layout.read_one(observed, context, True), progress)
    return AbcDraws(model.prior, answer.at(home_of(*data)))


def rejection_many(
    model: Origin,
    datasets: Any,
    *,
    by: By = None,
    simulations: int | None = None,
    epsilon: float | None = None,
    keep: int | None = None,
    summary: SummaryOption = None,
    distance: Distance = None,
    scale: Any = None,
    adjust: Adjust = False,
    context: Any = None,
    outside: Outside = "raise",
    seed: Seed = None,
    progress: bool | None = None,
    device: Device = None,
    executor: Any = None,
    workers: int | None = None,
) -> AbcDraws:
    """``rejection`` for each of many data sets, from the same simulations.

    Data sets that differ in length, covariates or context each need simulations of their own.
    Without ``keep``, every data set gets as many draws as the one with the fewest.
    ``by`` names the columns that divide one data frame into data sets.

    >>> import abi_fast as abi
    >>> noisy = abi.batched(lambda rng, mean: rng.normal(mean))
    >>> table = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), noisy).simulate(200_000, seed=1)
    >>> abi.rejection_many(table, [-2.0, 2.0], keep=4_000)["mean"].mean(axis=1).round(1)
    array([-1.,  1.])
    """
    model = opened(model, executor, workers)
    data = _arrays(model, datasets)
    choices = epsilon, keep, summary, distance, scale, adjust, outside
    run = _Run(model, simulations, *choices, seed, backend_for(device, *data))
    with grouped(datasets, by) as (each, keys):
        answers = run.answers(lambda layout: layout.read_many(each, context, True), progress)
    return AbcDraws(model.prior, stacked(answers).at(home_of(*data))).keyed(keys)


def _arrays(model: Model | Simulations, observed: Any) -> list[Any]:
    """The data whose place decides that of the work and of the draws."""
    return [observed, model.resident[1].values] if isinstance(model, Simulations) else [observed]


class _Run:
    """One call's checked arguments, and its way through the simulations."""

    def __init__(
        self,
        model: Model | Simulations,
        simulations: int | None,
        epsilon: float | None,
        keep: int | None,
        summary: SummaryOption,
        distance: Distance,
        scale: Any,
        adjust: Adjust,
        outside: Outside,
        seed: Seed,
        backend: Backend,
    ) -> None:
        self.count = _simulation_count(model, simulations)
        if epsilon is not None and keep is not None:
            raise ValueError("give epsilon= or keep=, not both")
        self.keep = None if keep is None else whole_number("keep", keep, high=self.count)
        epsilon = 0 if epsilon is None and keep is None else epsilon
        self.options = Options.checked(
            model.prior, summary, distance, scale, epsilon, adjust, outside
        )
        self.model = model.on(backend) if isinstance(model, Model) else model
        self.seed, self.backend = resolve_seed(seed), backend
        self._weights = model.importance_weights() if isinstance(model, Simulations) else None
        self._head: tuple[Array, Datasets] | None = None

    def answers(
        self, read: Callable[[DataLayout], Datasets], progress: bool | None
    ) -> list[Answer]:
        """For each of the data sets that ``read`` gives."""
        model = self.model
        if isinstance(model, Model):
            declared = model.declared
            if not (declared.trials or declared.steps or declared.context):
                # The first simulations show the layout too, so that none is spent on that.
                rows = min(model.simulator.batch_size, self.count)
                self._head = Simulation.seeded(model, self.seed).run(0, rows, None)
        observed = read(model.layout)
        if not len(observed):
            raise ValueError("there is no data set to answer")
        if isinstance(model, Simulations):
            # Rounded as the table was, so that 0.1 matches 0.1.
            rounded = observed.values.astype(model.resident[1].values.dtype)
            observed = Datasets(rounded, observed.offsets, observed.context)
        groups = self._groups(observed)
        answers: dict[int, Answer] = {}
        with progress_bar(self.count * len(groups), "rejection", " simulations", progress) as bar:
            for positions in groups:
                answers |= self._answer_group(observed, positions, bar)
        return [answers[position] for position in range(len(observed))]

    def _groups(self, observed: Datasets) -> list[list[int]]:
        """The positions of the data sets that can share simulations and their features."""
        layout = self.model.layout
        groups: dict[Any, list[int]] = {}
        for position in range(len(observed)):
            one = observed[position]
            known = one.values[:, layout.output_size :].tobytes(), one.context.tobytes()
            projection = Features(layout, one, self.options).projection or ()
            key = len(one.values), known, *(part.tobytes() for part in projection)
            groups.setdefault(key, []).append(position)
        return list(groups.values())

    def _source(self, like: Datasets, features: Features, is_alone: bool) -> Source:
        keeps_features = self.options.adjust or self.keep is not None
        if isinstance(self.model, Simulations):
            return TableSource(self.model, self._weights, like, features, keeps_features)
        simulation = Simulation.seeded(self.model, self.seed)
        kind = (
            FusedSource
            if is_alone and can_fuse(self.model, features, self.options, self.backend)
            else ModelSource
        )
        return kind(simulation, self.count, like, features, keeps_features, self._head)

    def _answer_group(
        self, observed: Datasets, positions: list[int], bar: Any
    ) -> dict[int, Answer]:
        options, backend, like = self.options, self.backend, observed[positions[0]]
        features = Features(self.model.layout, like, options)
        rows = [features.of_observed(observed[at], at, backend) for at in positions]
        source = self._source(like, features, is_alone=len(positions) == 1)
        spread = source.pilot(pilot_rows(features, options), backend)
        if options.epsilon == 0 and not callable(options.distance):
            refuse_continuous(spread, rows, "Allow a distance with epsilon=, or keep= the nearest")
        metrics = [fit_metric(options, features, row, spread) for row in rows]
        selections = [
            Nearest(source, metric, self.keep)
            if self.keep
            else Within(metric, metric.limit(options.epsilon or 0))
            for metric in metrics
        ]
        largest = USER_DISTANCE_ROWS if callable(options.distance) else self.count
        largest = min(largest, source.largest(backend))
        for start, stop, found in source.sifted(
            lambda: [one.criterion for one in selections], largest, backend
        ):
            for selection, kept in zip(selections, found, strict=True):
                selection.add(kept, stop - start, stop)
            bar.update(stop - start)
        return {
            at: self._answer(Question(at, self.model.prior, options, features, spread), source, one)
            for at, one in zip(positions, selections, strict=True)
        }

    def _answer(self, question: Question, source: Source, selection: Nearest | Within) -> Answer:
        kept, metric = selection.kept(), selection.metric
        count, epsilon = len(kept.scores), self.options.epsilon
        if count < (self.keep or 0):
            raise ValueError(
                f"data set {question.position}: keep is {self.keep:,}, but only {count:,} "
                "simulations ran without failing and can be compared with it"
            )
        try:
            if isinstance(selection, Within) and not count:
                raise _no_match(question.position, source.count, selection, epsilon)
            return question.answer(
                metric,
                source.particles(kept, self.backend),
                epsilon=float(metric.distance(selection.limit)) if epsilon is None else epsilon,
                simulations=source.count,
                draws=count,
                rng=generator(stream_key(self.seed, "resampling")),
            )
        except NoMatchError:
            if self.options.outside != "nan":
                raise
            return unanswered(question.prior, self.keep or 1, source.count)


def pilot_rows(features: Features, options: Options) -> int:
    """How many simulations show the spread of the features well enough."""
    if options.epsilon is not None and not options.is_scaled:
        return FEWEST_PILOT_ROWS
    return min(max(MOST_PILOT_VALUES // features.width, FEWEST_PILOT_ROWS), PILOT_ROWS)


def refuse_continuous(spread: Spread, observed: list[Array], advice: str) -> None:
    """Refuse to look for exact matches where there will be none."""
    has_match = any((spread.table == row).all(axis=1).any() for row in observed)
    if not has_match and spread.is_continuous():
        raise ValueError(
            f"the data are continuous, so no simulation will match them exactly. {advice}"
        )


def _simulation_count(model: Model | Simulations, simulations: int | None) -> int:
    if isinstance(model, Simulations):
        if simulations is not None and simulations != len(model):
            raise ValueError(
                f"every one of the table's {len(model):,} rows is used: leave out simulations="
            )
        return whole_number("the number of rows in the table", len(model))
    if not isinstance(model, Model):
        raise ValueError(f"expected a Model or Simulations, not {type(model).__name__}")
    if simulations is None:
        raise ValueError("say how many simulations to run, as in simulations=1_000_000")
    return whole_number("simulations", simulations, high=2**53)


def _no_match(position: int, count: int, selection: Within, epsilon: float | None) -> NoMatchError:
    least = selection.metric.distance(selection.least)
    wanted = f"came within epsilon={epsilon:g}" if epsilon else "matched exactly"
    found = (
        f"The least distance was {least:.4g}. Raise epsilon or simulations, or keep= the nearest"
        if least < math.inf
        else "Every one failed, or had a summary that is not finite"
    )
    reason = f"data set {position}: none of {count:,} simulations {wanted}. {found}"
    return NoMatchError(reason, least)
