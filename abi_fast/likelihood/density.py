"""Kernel density estimates of real samples. ``csrc/kernels/density.h`` explains the estimator."""

import numpy as np

from abi_fast.backends import Array, Backend, Call

MOST_DIMENSIONS = 8
SCRATCH = 3 * 2_048


class Points:
    """Places, ``(points, dimensions)``, at which to estimate the density of sample after sample."""

    def __init__(self, points: Array, backend: Backend) -> None:
        self._backend, self._points = backend, points
        # Float32 resolves values near zero best, so move them only if they huddle far from it.
        middle = np.sort(points, axis=0)[len(points) // 2]
        self._origin = np.where(abs(middle) > 100 * np.ptp(points, axis=0), middle, 0.0)
        self._columns = backend.asarray((points - self._origin).T.clip(-1e38, 1e38), np.float32)

    def log_density(self, sample: Array) -> Array:
        """Of each point, on the device, under ``sample``, which has two rows or more."""
        backend, xp = self._backend, self._backend.xp
        with np.errstate(over="ignore"):
            moved = sample - self._origin if self._origin.any() else sample
            columns = backend.asarray(moved.T, np.float32)
        ordered = xp.sort(columns, axis=1)
        if len(columns) == 1:
            return self._marginal(ordered[0], self._columns[0])
        margins = sum(map(self._marginal, ordered, self._columns))
        return margins + self._log_copula(backend.to_host(columns), backend.to_host(ordered))

    def _marginal(self, ordered: Array, points: Array) -> Array:
        result = self._backend.xp.empty(len(points), np.float32)
        call = Call(
            "sorted_density",
            self._backend.tasks_for(len(points), 2_048),
            SCRATCH,
            sample=ordered,
            count=len(ordered),
            points=points,
            point_count=len(points),
            log_densities=result,
        )
        self._backend.launch(call)
        return result

    def _log_copula(self, columns: Array, ordered: Array) -> Array:
        """The dependence between the columns, estimated on their normal scores.

        Those have no edges or long tails, whatever the margins (Geenens, Charpentier and
        Paindaveine, 2017).
        """
        backend, (size, count) = self._backend, columns.shape
        by_rank, scores = _normal_scores(count), np.empty(columns.shape)
        np.put_along_axis(scores, columns.argsort(axis=1), by_rank, axis=1)
        places = zip(backend.to_host(self._columns), ordered, strict=True)
        at = np.array([np.interp(points, values, by_rank) for points, values in places])
        covariance = scores @ scores.T / count + (size / count) ** 2 * np.eye(size)
        # The rate suits an estimator whose leading bias is cancelled.
        factor = np.linalg.cholesky(covariance) * 0.8 * count ** (-1 / (size + 6))
        whitening = np.linalg.inv(factor).T
        result = backend.xp.empty(at.shape[1], np.float32)
        call = Call(
            "joint_density",
            backend.tasks_for(len(result), 200_000 // count + 1),
            sample=backend.asarray(scores.T @ whitening, np.float32),
            count=count,
            dimensions=size,
            points=backend.asarray(at.T @ whitening, np.float32),
            point_count=len(result),
            log_densities=result,
        )
        backend.launch(call)
        independent = -0.5 * (at**2 + np.log(2 * np.pi)).sum(axis=0)
        return result - backend.asarray(np.log(factor.diagonal()).sum() + independent)


def _normal_scores(count: int) -> Array:
    from scipy.special import ndtri

    return ndtri((np.arange(count) + 0.5) / count)
