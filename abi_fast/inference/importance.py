"""Importance sampling from an amortized posterior, to correct it with a likelihood."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from abi_fast.abc.results import effective_size, resampled
from abi_fast.backends import Device, backend_for
from abi_fast.checks import Outside, whole_number
from abi_fast.draws import Draws
from abi_fast.inference.evidence import Evidence
from abi_fast.inference.problem import ConvergenceError, Problem, Setting
from abi_fast.likelihood.base import Likelihood
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array
from abi_fast.neural.conditioning import OutOfRangeError
from abi_fast.seeds import Seed

if TYPE_CHECKING:
    from abi_fast.neural.posterior import Posterior

LARGEST_PARETO_K = 0.7
LEAST_SIZE = 100
NEGLIGIBLE_WEIGHT = 0.005
"""While no draw has more than this share, the tail of the weights is harmless whatever its k."""
BUDGET_A_DRAW = 100


class RefinedDraws(Draws):
    """Resampled draws. ``effective_size`` and ``pareto_k`` are of the weights behind them."""

    def __init__(
        self, prior: Prior, values: Array, atypical: bool, weights: Array, evidence: Evidence
    ) -> None:
        super().__init__(prior, values, atypical)
        self.effective_size, self.pareto_k = effective_size(weights), pareto_k(weights)
        self.evaluations, self.evidence = len(weights), evidence
        self.log_evidence, self.log_evidence_error = evidence.log, evidence.error


def refine(
    posterior: "Posterior",
    likelihood: Likelihood,
    observed: Any,
    draws: int,
    seed: Seed,
    prior: Prior | None,
    context: Any,
    budget: int | None,
    outside: Outside,
    device: Device,
    executor: Any,
    workers: int | None,
) -> RefinedDraws:
    """What ``Posterior.refine`` does."""
    draws, backend = whole_number("draws", draws, high=10**7), backend_for(device, observed)
    prior = prior or posterior.prior
    setting = Setting(likelihood, prior, seed, budget, outside, backend, executor, workers)
    aimed_size = max(min(draws, setting.effort.aimed_size), 4 * LEAST_SIZE)
    if budget is None:
        budget = BUDGET_A_DRAW * aimed_size
    shared = {"context": context, "outside": outside, "device": backend}
    # An exact likelihood takes its known inputs among the data.
    dataset = likelihood.read_one(observed, context if hasattr(likelihood, "layout") else None)
    reached = posterior.prior.contains(_as(posterior.prior, prior, setting.space.examples))
    if reached.mean() < 0.999:
        raise ValueError(
            "this prior reaches beyond the posterior's own, which cannot propose there"
        )
    try:
        problem = Problem(setting, dataset)
        tables, log_weights, size = [], np.empty(0), 0.0
        while size < aimed_size and len(log_weights) < budget:
            done = len(log_weights)
            count = math.ceil(done * min(1.1 * aimed_size / max(size, 1) - 1, 4)) or aimed_size
            drawn = posterior.sample(
                observed, min(count, budget - done), problem.new_key(), **shared
            )
            if np.isnan(drawn.values).any():
                raise OutOfRangeError
            tables.append(_as(prior, posterior.prior, drawn.values))
            log_ratios = _log_posterior(problem, tables[-1])
            log_ratios -= posterior.log_prob(drawn, observed, **shared)
            log_weights = np.concatenate([log_weights, log_ratios])
            weights = np.exp(log_weights - max(log_weights.max(), -1e300))
            size = effective_size(weights)
        values = np.vstack(tables)[resampled(weights + 1e-300, draws, problem.rng)]
        problem.review(setting.space.points(values[:1_000], problem.rng))
    except OutOfRangeError:
        if outside != "nan":
            raise
        blank = np.full((draws, prior.size), np.nan)
        return RefinedDraws(
            prior, blank, True, np.zeros(0), Evidence(math.nan, math.nan, "nothing")
        )

    log_evidence = log_weights.max() + math.log(max(weights.mean(), 1e-300))
    error = math.sqrt(max(1 / max(size, 1) - 1 / len(weights), 0))
    evidence = Evidence(float(log_evidence), error, problem.target.subject)
    refined = RefinedDraws(prior, values, drawn.atypical or problem.atypical, weights, evidence)
    is_heavy = refined.pareto_k > LARGEST_PARETO_K and NEGLIGIBLE_WEIGHT * weights.sum() < 1
    if size < LEAST_SIZE or is_heavy:
        failure = ConvergenceError(
            f"the posterior is too far from this likelihood's: {len(weights):,} weighted draws are "
            f"worth {size:.0f}, with Pareto k {refined.pareto_k:.2f}. Use mcmc, or raise budget="
        )
        failure.draws = refined
        raise failure
    return refined


def _as(prior: Prior, source: Prior, parameters: Array) -> Array:
    """Rows of the parameters of ``source``, in the order of ``prior``."""
    return prior.as_matrix({name: source.values_of(name, parameters) for name in source.names})


def _log_posterior(problem: Problem, parameters: Array) -> Array:
    """Unnormalised, in the parameters' own units."""
    inside = problem.space.prior.contains(parameters)
    points = problem.space.points(parameters[inside], problem.rng)
    result = np.full(len(parameters), -np.inf)
    result[inside] = problem.states(points)[:, -2:].sum(axis=1) + problem.space.log_stretch(points)
    return result


def pareto_k(weights: Array) -> float:
    """The shape of the tail of the weights (Vehtari, Simpson, Gelman, Yao and Gabry, 2024).

    It is the estimate of Zhang and Stephens (2009). Above 0.7, their average is unreliable.
    """
    count = int(min(len(weights) / 5, 3 * math.sqrt(len(weights))))
    if count < 5:
        return math.nan
    threshold, *tail = np.sort(weights)[-count - 1 :]
    excess = np.array(tail) - threshold
    quartile = excess[round(count / 4) - 1]
    if quartile <= 1e-100 * excess[-1]:
        return math.inf if excess[-1] > threshold else 0.0
    grid = 30 + int(math.sqrt(count))
    rates = 1 / excess[-1] + (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    fits = count * (np.log(-rates / shapes) - shapes - 1)
    rate = np.average(rates, weights=np.exp(fits - fits.max()))
    return float((count * np.log1p(-rate * excess).mean() + 5) / (count + 10))
