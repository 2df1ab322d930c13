"""The closed-form linear regression that can stand in front of a flow."""

import dataclasses

import numpy as np

from abi_fast.backends import Backend
from abi_fast.neural.architecture import Front
from abi_fast.neural.scaling import evenly_spaced
from abi_fast.neural.trainer import TrainingRows

MOST_REGRESSORS = 2_000


def regression_front(rows: TrainingRows, backend: Backend) -> Front:
    """Ridge regression of the features on the context, with the residuals whitened.

    Each feature's penalty is chosen by generalised cross-validation (Golub, Heath and Wahba, 1979).
    """
    identity = Front.identity(rows.features.shape[1], rows.contexts.shape[1])
    if rows.contexts.shape[1] > MOST_REGRESSORS:
        return identity
    some = evenly_spaced(len(rows), rows.contexts.shape[1])
    x, y = (backend.to_host(table[some]).astype(float) for table in (rows.contexts, rows.features))
    count = len(x)
    weights = np.ones(count) if rows.weights is None else backend.to_host(rows.weights[some])
    weights = weights / weights.sum()
    x_mean, y_mean = weights @ x, weights @ y
    x, y = (x - x_mean) * np.sqrt(weights)[:, None], (y - y_mean) * np.sqrt(weights)[:, None]

    variances, axes = np.linalg.eigh(x.T @ x)
    variances = variances.clip(0)
    covariances = axes.T @ (x.T @ y)
    inverse = 1 / (variances + np.logspace(-7, 2, 37)[:, None])
    explained = (inverse * (2 - variances * inverse)) @ covariances**2
    spare_share = (1 - (1 + inverse @ variances) * (weights @ weights)).clip(1e-3)
    errors = ((y**2).sum(axis=0) - explained).clip(1e-12) / spare_share[:, None] ** 2
    best = errors.argmin(axis=0)

    slopes = (axes @ (inverse[best].T * covariances)).T
    residuals = (y - x @ slopes.T) / spare_share[best]
    variances, axes = np.linalg.eigh(residuals.T @ residuals)
    # The symmetric root keeps each feature nearest to itself.
    factor = axes * np.sqrt(variances.clip(1e-10)) @ axes.T
    return dataclasses.replace(
        identity, intercept=y_mean - slopes @ x_mean, slopes=slopes, factor=factor
    )
