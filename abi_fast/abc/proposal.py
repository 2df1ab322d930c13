"""Where sequential ABC looks next: a mixture fitted to the particles, on an unbounded scale."""

import math
from typing import NamedTuple

import numpy as np

from abi_fast.abc.population import Population
from abi_fast.abc.results import effective_size
from abi_fast.backends import Array
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Discrete, Integers, Interval, Support
from abi_fast.robust import robust_centre_and_spread
from abi_fast.seeds import generator
from abi_fast.transforms import Unbounding

MOST_FITTED_ROWS = 2048
MOST_LEVELS = 5
BLOCK_VALUES = 2**16
# Shares of each generation that guard against a fit that is too narrow, or has lost a mode.
PRIOR_SHARE = 0.08
WIDE_SHARE = 0.15
WIDE_INFLATION = 4.0


class Embedding:
    """A prior as a density on free real numbers.

    A discrete value stands for the interval of length one around its position, which keeps every
    weight exact whatever the labels are.
    """

    def __init__(self, prior: Prior) -> None:
        self.prior = prior
        self._whole: dict[int, Array | None] = {}
        supports: list[Support] = []
        for columns, support in prior.placed_supports():
            if isinstance(support, Discrete):
                self._whole[columns.start] = np.sort(support.codes)
                support = Interval(-0.5, len(support.values) - 0.5)
            elif isinstance(support, Integers):
                self._whole[columns.start] = None
                support = Interval(np.ceil(support.low) - 0.5, np.floor(support.high) + 0.5)
            supports.append(support)
        self._unbounding = Unbounding(supports)
        sample = self.free(prior.draw(0, 0, 1024), generator(0))
        #: A robust sd of each free column under the prior.
        self.spread: Array = robust_centre_and_spread(sample)[1]
        #: What a proposal mixes in for a sampler's prior, whose ``log_prob`` may lack its constant.
        self.stand_in = (
            None if prior.is_independent else Mixture(sample, np.ones(len(sample)), self.spread)
        )

    def free(self, parameters: Array, rng: np.random.Generator) -> Array:
        """A point for each row of parameters."""
        values = parameters.copy()
        for column, codes in self._whole.items():
            if codes is not None:
                values[:, column] = codes.searchsorted(values[:, column])
            values[:, column] += rng.uniform(-0.5, 0.5, len(values))
        return self._unbounding.forward(values)

    def parameters(self, free: Array) -> Array:
        """The parameters that points stand for."""
        values = self._unbounding.inverse(free)
        for column, codes in self._whole.items():
            whole = np.rint(values[:, column])
            values[:, column] = whole if codes is None else codes[whole.astype(np.intp)]
        return values

    def log_prior(self, free: Array, parameters: Array) -> Array:
        """The density of the points."""
        return self.prior.log_prob(parameters) - self._unbounding.log_derivative(free)


class _Cells(NamedTuple):
    """Normal distributions: their shares, means, and variances along their axes (as columns)."""

    shares: Array
    means: Array
    variances: Array
    axes: Array

    @classmethod
    def of(cls, points: Array, weights: Array) -> "_Cells":
        """From points ``(cells, n, d)``, scaled by their overall sd, and weights ``(cells, n)``."""
        shares = weights.sum(axis=1)
        within = (weights / shares[:, None])[:, None]
        means = within @ points
        centred = points - means
        variances, axes = np.linalg.eigh((within * centred.swapaxes(1, 2)) @ centred)
        # Particles can lie on a line, or even coincide.
        return cls(shares, means[:, 0], np.maximum(variances, 1e-13), axes)

    def loss(self, rows: float) -> float:
        """The negative log-likelihood a row, with a charge for each fitted number."""
        cells, size = self.means.shape
        fit = self.shares @ (0.5 * np.log(self.variances).sum(axis=1) - np.log(self.shares))
        return float(fit + 1.5 * cells * (size * (size + 3) / 2 + 1) / rows)


def _best_cells(points: Array, weights: Array) -> tuple[_Cells, _Cells]:
    """One normal for all, and the best level of a tree that halves cells along their long axes."""
    size, effective = points.shape[1], effective_size(weights)
    levels = min(int(math.log2(max(effective / (4 * size + 4), 1))), MOST_LEVELS)
    count = len(points) >> levels << levels
    points, weights = points[None, :count], weights[None, :count] / weights[:count].sum()
    found = [_Cells.of(points, weights)]
    for _ in range(levels):
        order = (points @ found[-1].axes[:, :, -1:])[..., 0].argsort(axis=1)
        order = (order + np.arange(0, count, order.shape[1])[:, None]).reshape(2 * len(order), -1)
        points, weights = points.reshape(count, size)[order], weights.ravel()[order]
        found.append(_Cells.of(points, weights))
    return found[0], min(found, key=lambda cells: cells.loss(effective))


class Mixture:
    """A few normals that follow weighted points. Its cost for each row does not grow with them.

    The most effective draws a simulation come from the geometric mean of the posterior and the
    prior (Alsing, Wandelt and Feeney, 2018). So a variance is doubled where the data have narrowed
    it, and hardly raised where it is still the prior's, whose sds are ``spread``.
    """

    def __init__(self, points: Array, weights: Array, spread: Array) -> None:
        size, weights = points.shape[1], np.maximum(weights / weights.sum(), 1e-100)
        self._centre = weights @ points
        sds = np.sqrt(weights @ (points - self._centre) ** 2)
        self._unit = np.maximum(sds, 4 * np.spacing(abs(self._centre)) + 1e-150)
        whole, cells = _best_cells((points - self._centre) / self._unit, weights)
        # With few particles for the dimensions, the thin axes are thinner than they should be.
        noise = size / effective_size(weights)
        prior_variances = np.minimum(spread / self._unit, 1e100) ** 2 @ cells.axes**2
        inflation = np.maximum(2 / (1 + cells.variances / prior_variances), 1.1) * (1 + noise)
        wide = np.maximum(whole.variances, min(noise, 1) ** 2) * WIDE_INFLATION
        wide_share = WIDE_SHARE if noise < 0.5 else 0.9
        self._shares = np.append(cells.shares * (1 - wide_share), wide_share)
        self._means = np.vstack([cells.means, whole.means])
        sds = np.sqrt(np.vstack([cells.variances * inflation, wide]))
        axes = np.vstack([cells.axes, whole.axes])
        self._colouring = (axes * sds[:, None]).swapaxes(1, 2)
        self._whitening = (axes / sds[:, None]).swapaxes(1, 2)
        volume = np.log(self._unit).sum() + 0.5 * size * math.log(2 * math.pi)
        self._log_heights = np.log(self._shares) - np.log(sds).sum(axis=1) - volume

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """``count`` independent draws, grouped by component."""
        points = rng.standard_normal((count, len(self._centre)))
        ends = rng.multinomial(count, self._shares / self._shares.sum()).cumsum().tolist()
        for cell, (start, stop) in enumerate(zip([0, *ends], ends, strict=False)):
            points[start:stop] = points[start:stop] @ self._colouring[cell] + self._means[cell]
        return points * self._unit + self._centre

    def log_prob(self, points: Array) -> Array:
        """The log-density of each row."""
        result = np.empty(len(points))
        step = BLOCK_VALUES // self._means.size + 16
        for start in range(0, len(points), step):
            scaled = ((points[start : start + step] - self._centre) / self._unit).T
            white = self._whitening @ (scaled - self._means[:, :, None])
            terms = self._log_heights[:, None] - 0.5 * np.einsum("cdn,cdn->cn", white, white)
            top = terms.max(axis=0)
            terms = np.exp(np.maximum(terms - top, -50))
            result[start : start + step] = top + np.log(terms.sum(axis=0))
        return result


class Proposal(NamedTuple):
    """The prior; or a fitted ``mixture``, with a share of the prior or of its stand-in."""

    embedding: Embedding
    mixture: Mixture | None = None
    log_scale: float = 0.0

    @classmethod
    def fit(
        cls, embedding: Embedding, population: Population, rng: np.random.Generator
    ) -> "Proposal":
        """For the next generation.

        Generations pool best if the weights of each average one over the posterior. That average
        is taken from the old particles: taken from the new, it would shrink their rare large
        weights, and so the posterior's tails.
        """
        rows = rng.permutation(len(population.free))[
            : max(MOST_FITTED_ROWS, 50 * len(embedding.spread))
        ]
        sample = population.at(rows)
        weights = sample.weights / sample.weights.sum()
        unscaled = cls(embedding, Mixture(sample.free, weights, embedding.spread))
        logs = unscaled.log_weights(sample.free, sample.parameters)
        log_mean = logs.max() + math.log(weights @ np.exp(logs - logs.max()))
        return unscaled._replace(log_scale=-log_mean)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The points and parameters of ``count`` draws, less any that the prior rules out."""
        if self.mixture is None:
            return self._from_prior(count, rng)
        prior, stand_in = self.embedding.prior, self.embedding.stand_in
        plain = int(rng.binomial(count, PRIOR_SHARE))
        if stand_in is None:
            free, parameters = self._from_prior(plain, rng)
            fitted = self.mixture.sample(count - plain, rng)
            values = self.embedding.parameters(fitted)
            return np.vstack([free, fitted]), np.vstack([parameters, values])
        free = np.vstack([stand_in.sample(plain, rng), self.mixture.sample(count - plain, rng)])
        parameters = self.embedding.parameters(free)
        possible = prior.log_prob(parameters) > -np.inf
        return free[possible], parameters[possible]

    def _from_prior(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        parameters = self.embedding.prior.draw(int(rng.integers(2**63)), 0, count)
        return self.embedding.free(parameters, rng), parameters

    def log_weights(self, free: Array, parameters: Array) -> Array:
        """The prior's density over this one's, scaled. The prior's own share bounds it."""
        if self.mixture is None or not len(free):
            return np.zeros(len(free))
        log_prior, stand_in = self.embedding.log_prior(free, parameters), self.embedding.stand_in
        broad = 0.0 if stand_in is None else stand_in.log_prob(free) - log_prior
        fitted = self.mixture.log_prob(free) - log_prior
        return self.log_scale - np.logaddexp(
            math.log(PRIOR_SHARE) + broad, math.log(1 - PRIOR_SHARE) + fitted
        )
