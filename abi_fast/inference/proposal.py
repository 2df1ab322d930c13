"""A mixture of Student's t distributions, fitted to points, that proposes the next ones."""

import math
from typing import Self

import numpy as np

from abi_fast.model.supports import Array
from abi_fast.pacing import row_blocks

MOST_COMPONENTS = 48
WIDE_SHARE = 0.1
SKIRT_SHARE = 0.25
REMOTE_SHARE = 0.3
"""Of clusters, which start far from all others. A small mode without one of its own dies out."""


class Proposal:
    """Components with ``shares``, ``means`` and Cholesky ``factors`` of their scales."""

    def __init__(self, shares: Array, means: Array, factors: Array) -> None:
        self.shares, self.means, self.factors = shares / shares.sum(), means, factors
        self.size = size = means.shape[1]
        # With fewer, most draws in many dimensions would miss the shell where a normal's mass is.
        self.degrees = degrees = 4.0 + 2 * size
        self._whiteners = np.linalg.inv(factors)
        self._shifts = self._whiteners @ means[..., None]
        log_volumes = np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        self._log_heights = (np.log(self.shares) - log_volumes)[:, None]
        self._log_constant = (
            math.lgamma((degrees + size) / 2)
            - math.lgamma(degrees / 2)
            - size / 2 * math.log(degrees * math.pi)
        )

    @classmethod
    def fit(cls, points: Array, worth: float, most: int, rng: np.random.Generator) -> Self:
        """EM for a normal mixture, with as many components as ``worth`` distinct points can fix."""
        size = points.shape[1]
        count = int(min(max(worth / (15 + size * (size + 3)), 1), most, MOST_COMPONENTS))
        points = points[:: len(points) // (150 * count + 50 * size + 500) + 1]
        best = whole = cls._of_members(points, np.ones((1, len(points))), worth)
        if count > 1:
            memberships = _clustered(points, count, rng)
            for _ in range(5):
                fitted = cls._of_members(points, memberships, worth)
                memberships, _ = _normalised(fitted._log_heights - fitted._distances(points) / 2)
            fitted = cls._of_members(points, memberships, worth)
            # Akaike's allowance for what the further components gain by chance.
            chance = (count - 1) * (size + 1) * (size + 2) / 2 / min(worth, len(points))
            if (fitted.log_density(points) - whole.log_density(points)).mean() > chance / 2:
                best = fitted
        # A mode that chance has left with few points must be proposed more, or it would die out.
        # One wide component reaches beyond them all.
        return cls(
            np.append(best.shares + 0.3 / len(best.shares), WIDE_SHARE),
            np.vstack([best.means, whole.means]),
            np.vstack([best.factors, whole.factors * (1 + size**-0.5)]),
        )

    def with_skirts(self) -> Self:
        """With a wider copy of each of several components.

        Narrow components miss the tails of an odd shape, and a chain that reaches those sticks.
        """
        if len(self.shares) <= 2:
            return self
        return type(self)(
            np.outer([1 - SKIRT_SHARE, SKIRT_SHARE], self.shares).ravel(),
            np.vstack([self.means, self.means]),
            np.vstack([self.factors, self.factors * (1 + 2 * self.size**-0.5)]),
        )

    @classmethod
    def _of_members(cls, points: Array, memberships: Array, worth: float) -> Self:
        size, shares = points.shape[1], memberships.mean(axis=1)
        kept = shares >= min(1.5 / worth, shares.max())
        weights = memberships[kept] / (shares[kept, None] * len(points))
        shares, columns = shares[kept], np.ascontiguousarray(points.T)
        means = np.einsum("kn,dn->kd", weights, columns)
        scatters = np.zeros((len(means), size, size))
        for block in row_blocks(len(points), points.shape[1] ** 2):
            centred = columns[:, block] - means[..., None]
            scatters += centred * weights[:, None, block] @ centred.swapaxes(1, 2)
        # A component with few points borrows its shape from the rest, so that none collapses.
        usual = np.tensordot(shares, scatters, 1)
        usual += np.diag(usual.diagonal() * 1e-10 + (1e-13 * (1 + abs(points[0]))) ** 2)
        borrowed = (1 / (1 + (shares * worth / (size + 1)) ** 2))[:, None, None]
        return cls(shares, means, np.linalg.cholesky(scatters + borrowed * usual))

    def _distances(self, points: Array) -> Array:
        """Squared Mahalanobis distances, ``(components, points)``."""
        distances = np.empty((len(self.shares), len(points)))
        for block in row_blocks(len(points), points.shape[1] ** 2):
            whitened = self._whiteners @ np.ascontiguousarray(points[block].T)
            whitened -= self._shifts
            np.einsum("kdn,kdn->kn", whitened, whitened, out=distances[:, block])
        return distances

    def _log_terms(self, distances: Array) -> Array:
        power = (self.degrees + self.size) / 2
        return self._log_heights - power * np.log(1 + distances / self.degrees)

    def log_density(self, points: Array) -> Array:
        return _normalised(self._log_terms(self._distances(points)))[1] + self._log_constant

    def owners(self, points: Array) -> Array:
        """The likeliest component of each point."""
        return self._log_terms(self._distances(points)).argmax(axis=0)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        chosen = self.shares.cumsum()[:-1].searchsorted(rng.random(count))
        scales = self.degrees / rng.chisquare(self.degrees, count)
        return self.means[chosen] + self._noise(chosen, scales, rng)

    def near(self, points: Array, steps: Array, rng: np.random.Generator) -> Array:
        """A step that is reversible under this mixture, of a size from 0 to 1 for each point.

        It draws a component and a scale given the point, and makes the Crank-Nicolson move of
        Cotter, Roberts, Stuart and White (2013) under that normal distribution.
        """
        distances = self._distances(points)
        memberships, _ = _normalised(self._log_terms(distances))
        chosen = (memberships[:-1].cumsum(axis=0) < rng.random(len(points))).sum(axis=0)
        own = distances[chosen, np.arange(len(points))]
        scales = (self.degrees + own) / rng.chisquare(self.degrees + self.size, len(points))
        means, kept = self.means[chosen], np.sqrt(1 - steps**2)[:, None]
        return means + kept * (points - means) + self._noise(chosen, scales * steps**2, rng)

    def _noise(self, chosen: Array, variances: Array, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((len(chosen), self.size)) * np.sqrt(variances)[:, None]
        if self.size < 12:
            return np.einsum("nij,nj->ni", self.factors[chosen], noise)
        # Gathering a large factor for each row would cost more than its product.
        for component in np.unique(chosen):
            own = noise[chosen == component]
            noise[chosen == component] = np.einsum("ij,nj->ni", self.factors[component], own)
        return noise


def _normalised(log_terms: Array) -> tuple[Array, Array]:
    """Each column as shares, and the logarithm of its sum."""
    peak = log_terms.max(axis=0)
    terms = np.exp(np.maximum(log_terms - peak, -100))
    total = terms.sum(axis=0)
    return terms / total, peak + np.log(total)


def _clustered(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Memberships of ``count`` clusters, by the seeding of Arthur and Vassilvitskii (2007)."""
    scaled = np.ascontiguousarray((points / (points.std(axis=0) + 1e-100)).T)
    nearest, owners = np.full(len(points), 1e100), np.zeros(len(points), int)
    for cluster in range(count):
        is_remote = cluster >= (1 - REMOTE_SHARE) * count
        ends = ((nearest / (nearest.max() + 1e-300)) ** 4 if is_remote else nearest).cumsum()
        centre = scaled[:, ends.searchsorted(rng.random() * ends[-1]), None]
        distances = ((scaled - centre) ** 2).sum(axis=0)
        owners[distances < nearest] = cluster
        nearest = np.minimum(nearest, distances)
    return (owners == np.arange(count)[:, None]).astype(np.float64)
