"""The parameters that maximise a likelihood, or a posterior's density."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from abi_fast.backends import Device, backend_for
from abi_fast.checks import Outside, whole_number
from abi_fast.inference.moves import Walkers
from abi_fast.inference.problem import LOG_LIKELIHOOD, LOG_PRIOR, POINT, Problem, Setting
from abi_fast.inference.tempering import temper
from abi_fast.likelihood.base import Likelihood
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array
from abi_fast.model.tables import listed
from abi_fast.neural.conditioning import OutOfRangeError
from abi_fast.seeds import Seed

DIFFERENCE_STEP = 0.01
"""In local posterior sds: long enough to rise above float32's rounding."""
WORST = 1e30

Objective = Callable[[Array], Array]


class Estimate(Mapping[str, Any]):
    """A value of each parameter, by name. ``np.asarray`` gives them in the prior's order."""

    def __init__(self, prior: Prior, row: Array, log_likelihood: float, atypical: bool) -> None:
        self.prior, self._row = prior, row
        self.log_likelihood, self.atypical = log_likelihood, atypical

    def __getitem__(self, name: str) -> Any:
        return self.prior.values_of(name, self._row.copy())[()]

    def __iter__(self) -> Iterator[str]:
        return iter(self.prior.names)

    def __len__(self) -> int:
        return len(self.prior.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._row, dtype)

    def __repr__(self) -> str:
        pairs = zip(self.prior.columns, self._row, strict=True)
        values = ", ".join(f"{column}={value:.6g}" for column, value in pairs)
        return f"<Estimate: {values}{'; the data are atypical' * self.atypical}>"


def mle(
    likelihood: Likelihood,
    observed: Any,
    *,
    prior: Prior | None = None,
    context: Any = None,
    starts: int = 4,
    seed: Seed = None,
    outside: Outside = "raise",
    device: Device = None,
    executor: Any = None,
    workers: int | None = None,
) -> Estimate:
    """The maximum-likelihood estimate. The prior gives only the support, and where to search.

    SciPy's optimisers run from ``starts`` places that tempering finds. A simulated likelihood
    uses the same random numbers throughout.

    >>> import abi_fast as abi
    >>> coin = abi.batched(lambda heads, p: heads * np.log(p) + (10 - heads) * np.log(1 - p))
    >>> print(abi.mle(abi.exact_likelihood(abi.Prior(p=abi.Beta(2, 2)), coin), 7)["p"].round(3))
    0.7
    """
    backend = backend_for(device, observed)
    setting = Setting(likelihood, prior, seed, None, outside, backend, executor, workers)
    return _estimate(setting, likelihood.read_one(observed, context), starts, outside, False)


def map_estimate(
    likelihood: Likelihood,
    observed: Any,
    prior: Prior | None = None,
    *,
    context: Any = None,
    starts: int = 4,
    seed: Seed = None,
    outside: Outside = "raise",
    device: Device = None,
    executor: Any = None,
    workers: int | None = None,
) -> Estimate:
    """The mode of the posterior's density in the parameters' own units, found as by ``mle``."""
    backend = backend_for(device, observed)
    setting = Setting(likelihood, prior, seed, None, outside, backend, executor, workers)
    return _estimate(setting, likelihood.read_one(observed, context), starts, outside, True)


def _estimate(
    setting: Setting, dataset: Any, starts: int, outside: Outside, with_prior: bool
) -> Estimate:
    starts, prior = whole_number("starts", starts, high=1_000), setting.prior
    if whole := [prior.columns[column] for column in setting.space.whole]:
        raise ValueError(f"the optimisers cannot move the discrete {listed(whole)}: use mcmc")
    try:
        return _optimised(Problem(setting, dataset), starts, with_prior)
    except OutOfRangeError:
        if outside != "nan":
            raise
        return Estimate(prior, np.full(prior.size, np.nan), np.nan, True)


def _optimised(problem: Problem, starts: int, with_prior: bool) -> Estimate:
    setting, space, key = problem.setting, problem.space, problem.new_key()

    def objective(points: Array) -> Array:
        if with_prior or (setting.prior.has_density and not setting.prior.is_independent):
            parameters, log_prior = space.locate(points)
        else:
            parameters, log_prior = space.parameters(points), np.zeros(len(points))
        own = setting.as_own(parameters)
        allowed = np.isfinite(log_prior) & (
            setting.likelihood.covers(own) | (not setting.is_strict)
        )
        values = np.full(len(points), -WORST)
        if allowed.any():
            values[allowed] = problem.target(own[allowed], key, common=True)
        if with_prior:
            values[allowed] += (log_prior + space.log_stretch(points))[allowed]
        return np.minimum(-values, WORST)

    is_smooth = not setting.likelihood.is_simulated
    places = _starts(temper(problem), starts, with_prior)
    ends = [(_descended(objective, *place, is_smooth), place[1]) for place in places]
    best, axes = ends[objective(np.array([point for point, _ in ends])).argmin()]
    # A maximum at a corner or a cliff stops a gradient method short.
    best = _simplex_search(objective, best, axes * (0.05 if is_smooth else 0.5), is_smooth)
    problem.review(best[None])
    if not setting.prior.has_density:
        # Only its learned density shows where such a prior's support ends.
        usual = space.locate(space.points(space.examples, problem.rng))[1]
        problem.atypical |= bool(space.locate(best[None])[1][0] < usual.min())
    row = space.parameters(best[None])
    log_likelihood = problem.target(setting.as_own(row), key, common=True)[0]
    return Estimate(setting.prior, row[0], float(log_likelihood), problem.atypical)


def _starts(particles: Walkers, count: int, with_prior: bool) -> list[tuple[Array, Array]]:
    """The best particle of each of the best clusters, with that cluster's axes."""
    states, proposal = particles.states, particles.proposal
    points, scores = states[:, POINT], states[:, LOG_LIKELIHOOD]
    if with_prior:
        scores = scores + states[:, LOG_PRIOR] + particles.problem.space.log_stretch(points)
    points = points[np.argsort(-scores)]
    owners = proposal.owners(points)
    leaders = np.sort(np.unique(owners, return_index=True)[1])
    others = np.setdiff1d(np.arange(len(points)), leaders)
    rows = np.concatenate([leaders, particles.problem.rng.permutation(others)])[:count]
    return [(points[row], proposal.factors[owners[row]].T) for row in rows]


def _descended(objective: Objective, start: Array, axes: Array, is_smooth: bool) -> Array:
    from scipy.optimize import minimize

    if not is_smooth:
        return _simplex_search(objective, start, axes, is_smooth)
    size, level = len(start), objective(start[None])[0]
    offsets = DIFFERENCE_STEP * np.vstack([np.zeros(size), np.eye(size), -np.eye(size)])

    def value_and_slope(shift: Array) -> tuple[float, Array]:
        values = np.minimum(objective(start + (shift + offsets) @ axes) - level, 1e3)
        return values[0], (values[1 : size + 1] - values[size + 1 :]) / (2 * DIFFERENCE_STEP)

    options = {"maxfun": 200 + 20 * size, "gtol": 1e-4, "maxls": 10}
    found = minimize(value_and_slope, np.zeros(size), jac=True, method="L-BFGS-B", options=options)
    return start + found.x @ axes


def _simplex_search(objective: Objective, start: Array, axes: Array, is_smooth: bool) -> Array:
    from scipy.optimize import minimize

    size, tolerance = len(start), 1e-4 if is_smooth else 0.03
    options = {
        "initial_simplex": np.vstack([np.zeros(size), np.eye(size)]),
        "xatol": tolerance * 10 if is_smooth else tolerance,
        "fatol": tolerance,
        "maxfev": min(150 * size, 2_000),
        "adaptive": size > 2,
    }

    def value(shift: Array) -> float:
        return objective((start + shift @ axes)[None])[0]

    return start + minimize(value, np.zeros(size), method="Nelder-Mead", options=options).x @ axes
