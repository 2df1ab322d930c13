"""Distributions whose elements are not independent real numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from abi_fast.model.distribution import BuiltIn
from abi_fast.model.labels import Label, checked_labels, codes_of
from abi_fast.model.recipes import Link, Recipe, Variate, gamma_centre
from abi_fast.model.supports import Array, Discrete, Interval, Simplex, Support
from abi_fast.model.univariate import LOG_ROOT_TWO_PI


@dataclass(frozen=True, repr=False)
class MultivariateNormal(BuiltIn):
    """A Gaussian vector, by its mean and covariance matrix.

    >>> MultivariateNormal([0, 0], [[1, 0.5], [0.5, 1]]).value_shape
    (2,)
    """

    mean: ArrayLike
    cov: ArrayLike

    def __post_init__(self) -> None:
        mean, cov = self._numbers("mean"), self._numbers("cov")
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise ValueError(
                "MultivariateNormal needs a mean of shape (d,) and a cov of shape (d, d), "
                f"not {mean.shape} and {cov.shape}"
            )
        try:
            self._factor()
        except np.linalg.LinAlgError:
            raise ValueError("MultivariateNormal: cov must be positive definite") from None
        sd = np.sqrt(np.diag(cov))
        if (np.abs(cov - cov.T) > 1e-5 * np.outer(sd, sd)).any():
            raise ValueError("MultivariateNormal: cov must be symmetric")

    def _factor(self) -> Array:
        return np.linalg.cholesky(np.asarray(self.cov, dtype=np.float64))

    @property
    def value_shape(self) -> tuple[int, ...]:
        return np.shape(self.mean)

    def supports(self) -> tuple[Support, ...]:
        return (Interval(),) * self.value_shape[0]

    def recipes(self) -> list[Recipe]:
        rows = zip(np.asarray(self.mean).tolist(), self._factor().tolist(), strict=True)
        return [
            Recipe(Variate.NORMAL, mean, 1.0, Link.MIXED, weights[: index + 1], len(weights))
            for index, (mean, weights) in enumerate(rows)
        ]

    def log_density(self, block: Array) -> Array:
        factor = self._factor()
        white = np.linalg.solve(factor, (block - np.asarray(self.mean)).T)
        return -0.5 * (white**2).sum(axis=0) - (np.log(np.diag(factor)) + LOG_ROOT_TWO_PI).sum()


@dataclass(frozen=True, repr=False)
class Dirichlet(BuiltIn):
    """Shares that sum to one. The density is that of all the shares but the last."""

    alpha: ArrayLike

    def __post_init__(self) -> None:
        alpha = self._numbers("alpha", positive=True)
        if alpha.ndim != 1 or alpha.size < 2:
            raise ValueError(f"Dirichlet: alpha must list two numbers or more, not {self.alpha!r}")

    @property
    def value_shape(self) -> tuple[int, ...]:
        return np.shape(self.alpha)

    def supports(self) -> tuple[Support, ...]:
        return (Simplex(self.value_shape[0]),)

    def recipes(self) -> list[Recipe]:
        alpha = np.asarray(self.alpha).tolist()
        return [
            Recipe(Variate.LOG_GAMMA, math.log(gamma_centre(a)), 1.0, Link.SHARES, (a,), len(alpha))
            for a in alpha
        ]

    def log_density(self, block: Array) -> Array:
        from scipy.special import gammaln, xlogy

        alpha = np.asarray(self.alpha)
        return xlogy(alpha - 1, block).sum(axis=1) + gammaln(alpha.sum()) - gammaln(alpha).sum()


@dataclass(frozen=True, repr=False)
class Categorical(BuiltIn):
    """One of a list of numbers or strings, equally likely unless ``probabilities`` are given.

    >>> Categorical(["slow", "fast"]).probabilities
    (0.5, 0.5)
    """

    values: Sequence[Label]
    probabilities: ArrayLike | None = None

    def __post_init__(self) -> None:
        self._set("values", checked_labels(self.values))
        count = len(self.values)
        if self.probabilities is None:
            self._set("probabilities", np.full(count, 1 / count))
        shares = self._numbers("probabilities")
        if shares.shape != (count,) or not Simplex(count).contains(shares[None])[0]:
            raise ValueError(
                f"Categorical: probabilities must be {count} numbers from 0 that sum to 1, "
                f"not {self.probabilities!r}"
            )

    def _shares(self) -> Array:
        shares = np.asarray(self.probabilities, dtype=np.float64)
        return shares / shares.sum()

    @property
    def value_shape(self) -> tuple[int, ...]:
        return ()

    def supports(self) -> tuple[Support, ...]:
        return (Discrete(self.values),)

    def recipes(self) -> list[Recipe]:
        shares = self._shares()
        first_words = np.rint((np.cumsum(shares) - shares) * 2**32)
        possible = (shares > 0) & (first_words < 2**32)
        constants = [*first_words[possible], *codes_of(self.values)[possible]]
        return [Recipe(Variate.CATEGORY, constants=constants)]

    def log_density(self, block: Array) -> Array:
        codes = codes_of(self.values)
        order = np.argsort(codes)
        return np.log(self._shares())[order[np.searchsorted(codes[order], block[:, 0])]]
