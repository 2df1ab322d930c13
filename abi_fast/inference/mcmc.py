"""Draws from the posterior of any likelihood, with the evidence."""

import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from abi_fast.backends import Device, backend_for
from abi_fast.checks import Outside, fits_in_memory, whole_number
from abi_fast.draws import Draws
from abi_fast.inference.chains import Run, run_chains
from abi_fast.inference.convergence import r_hat_and_size
from abi_fast.inference.evidence import Evidence, bridged
from abi_fast.inference.problem import ConvergenceError, Problem, Setting
from abi_fast.inference.tempering import remedy, temper
from abi_fast.likelihood.base import Likelihood
from abi_fast.model.groups import By, grouped
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array
from abi_fast.neural.conditioning import OutOfRangeError
from abi_fast.progress import progress_bar
from abi_fast.seeds import Seed

logger = logging.getLogger(__name__)

LEAST_TRACE = 50


class _Answer(NamedTuple):
    values: Array
    atypical: Any
    trace: Array
    r_hats: Array
    sizes: Array
    evidence: Any
    evaluations: Any
    converged: Any


class McmcDraws(Draws):
    """Draws, with the chains behind them. For many data sets, each figure has a leading axis.

    ``trace`` is ``(chains, steps, d)``, thinned. ``r_hats`` and ``effective_sizes`` have an entry
    for each column, and ``r_hat`` and ``effective_size`` are the worst of those. ``evidence``
    holds ``log_evidence``, its Monte Carlo error, and what it is the probability of.
    """

    def __init__(self, prior: Prior, answer: _Answer) -> None:
        super().__init__(prior, answer.values, answer.atypical)
        self._answer = answer
        self.trace, self.evaluations = answer.trace, answer.evaluations
        self.r_hats, self.r_hat = answer.r_hats, answer.r_hats.max(axis=-1)
        self.effective_sizes, self.effective_size = answer.sizes, answer.sizes.min(axis=-1)
        self.converged = answer.converged
        self.evidence = answer.evidence
        each = [(one.log, one.error) for one in np.ravel(answer.evidence)]
        figures = np.reshape(each, (*self.shape[:-2], 2))
        self.log_evidence, self.log_evidence_error = figures.T

    def _chains(self) -> Array:
        return self.trace

    def _select(self, index: Any) -> Draws:
        selected = super()._select(index)
        if not self.is_many:
            return selected
        return McmcDraws(self.prior, _Answer(*(field[index] for field in self._answer)))


def mcmc(
    likelihood: Likelihood,
    observed: Any,
    draws: int = 1_000,
    seed: Seed = None,
    prior: Prior | None = None,
    *,
    context: Any = None,
    budget: int | None = None,
    particles: int | None = None,
    outside: Outside = "raise",
    device: Device = None,
    progress: bool | None = None,
    executor: Any = None,
    workers: int | None = None,
) -> McmcDraws:
    """Draws for one data set, under ``prior`` or else the likelihood's own. It needs no tuning.

    Tempering finds the modes. Chains then run until they agree and are worth about ``draws``
    independent draws, or at most 1,000 with a simulated likelihood. If they still disagree after
    ``budget`` evaluations of the likelihood, it raises ``ConvergenceError``. ``particles`` raises
    the number that tempering uses, to find a mode far narrower than the others.

    >>> import abi_fast as abi
    >>> normal = abi.batched(lambda x, mean: -((x - mean) ** 2) / 2 - np.log(2 * np.pi) / 2)
    >>> draws = abi.mcmc(abi.exact_likelihood(abi.Prior(mean=abi.Normal(0, 1)), normal), 2, seed=1)
    >>> print(f"{draws['mean'].mean():.1f} {draws.log_evidence:.1f}")
    1.0 -2.3
    """
    backend = backend_for(device, observed)
    setting = Setting(
        likelihood, prior, seed, budget, outside, backend, executor, workers, particles
    )
    datasets = [likelihood.read_one(observed, context)]
    with progress_bar(0, "sampling", " evaluations", progress) as bar:
        (answer,) = _answers(setting, datasets, draws, outside, bar, None)
    return McmcDraws(setting.prior, answer)


def mcmc_many(
    likelihood: Likelihood,
    datasets: Any,
    draws: int = 1_000,
    seed: Seed = None,
    prior: Prior | None = None,
    *,
    by: By = None,
    context: Any = None,
    budget: int | None = None,
    particles: int | None = None,
    outside: Outside = "raise",
    device: Device = None,
    progress: bool | None = None,
    executor: Any = None,
    workers: int | None = None,
) -> McmcDraws:
    """``mcmc`` for each of many data sets, each with its own ``budget``.

    ``by`` names the columns that divide one data frame into data sets.
    With ``outside="nan"``, one that is far off or does not converge gets NaN, and stops no other.
    """
    backend = backend_for(device, datasets)
    setting = Setting(
        likelihood, prior, seed, budget, outside, backend, executor, workers, particles
    )
    with grouped(datasets, by) as (each, keys):
        read = likelihood.read_many(each, context)
        whole_number("the number of data sets", len(read))
        with progress_bar(len(read), "sampling", " data sets", progress) as bar:
            answers = _answers(setting, read, draws, outside, None, bar)
    fields: list[Any] = [np.array(field) for field in zip(*answers, strict=True)]
    return McmcDraws(setting.prior, _Answer(*fields)).keyed(keys)


def _answers(
    setting: Setting,
    datasets: Sequence[Any],
    draws: int,
    outside: Outside,
    evaluation_bar: Any,
    dataset_bar: Any,
) -> list[_Answer]:
    draws = whole_number("draws", draws, high=10**7)
    fits_in_memory("the draws and chains", 8 * len(datasets) * draws * setting.prior.size)
    answers = []
    position = 0
    try:
        # Far-off data are refused before any time is spent on the others.
        for position in range(len(datasets) if outside == "raise" and len(datasets) > 1 else 0):
            Problem(setting, datasets[position], position)
        for position, dataset in enumerate(datasets):
            try:
                problem = Problem(setting, dataset, position)
                problem.bar = evaluation_bar
                answers.append(_answer(problem, draws))
            except (OutOfRangeError, ConvergenceError):
                if outside != "nan":
                    raise
                answers.append(_unanswered(setting, draws))
            if dataset_bar is not None:
                dataset_bar.update()
    except (ValueError, ConvergenceError) as error:
        if dataset_bar is not None and len(error.args) == 1:
            joint = "," if str(error).startswith("trial ") else ":"
            error.args = (f"data set {position}{joint} {error}",)
        raise
    return answers


def _answer(problem: Problem, draws: int) -> _Answer:
    run = run_chains(temper(problem), draws)
    spent = f"after {problem.evaluations:,} evaluations"
    if run is None:
        raise ConvergenceError(f"{spent}, too few are left for the chains. {remedy(problem)}")
    answer = _thinned(run, problem, draws)
    if not answer.converged:
        worst = problem.setting.prior.columns[answer.r_hats.argmax()]
        error = ConvergenceError(
            f"{spent} the chains still disagree: R-hat is {answer.r_hats.max():.3f} for {worst!r}. "
            + remedy(problem)
        )
        error.draws = McmcDraws(problem.setting.prior, answer)
        raise error
    if problem.remaining < problem.effort.chains:
        logger.warning("%s the budget is spent: the effective size is %d", spent, min(answer.sizes))
    return answer


def _trace_steps(setting: Setting, draws: int) -> int:
    return max(math.ceil(draws / setting.effort.chains), LEAST_TRACE)


def _thinned(run: Run, problem: Problem, draws: int) -> _Answer:
    def spread(count: int, total: int) -> Array:
        return np.arange(count) * total // count

    chains, steps, size = run.parameters.shape
    trace = run.parameters[:, spread(_trace_steps(problem.setting, draws), steps)]
    sizes = np.minimum(np.minimum(r_hat_and_size(trace)[1], run.sizes), draws)
    values = run.parameters.reshape(-1, size)[spread(draws, chains * steps)]
    evidence = bridged(run.log_weights, run.proposed, run.sizes.min(), problem.target.subject)
    values = problem.rng.permutation(values)
    converged = bool(run.r_hats.max() <= problem.effort.largest_r_hat)
    return _Answer(
        values, problem.atypical, trace, run.r_hats, sizes, evidence, problem.evaluations, converged
    )


def _unanswered(setting: Setting, draws: int) -> _Answer:
    size = setting.prior.size
    trace = np.full((setting.effort.chains, _trace_steps(setting, draws), size), np.nan)
    values, evidence = np.full((draws, size), np.nan), Evidence(math.nan, math.nan, "no answer")
    return _Answer(values, True, trace, np.full(size, np.nan), np.zeros(size), evidence, 0, False)
