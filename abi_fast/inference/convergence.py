"""Whether chains agree, and how many independent draws they are worth.

Both figures are the rank-normalised, split ones of Vehtari, Gelman, Simpson, Carpenter and
Bürkner (2021).
"""

import numpy as np

from abi_fast.model.supports import Array


def r_hat_and_size(chains: Array) -> tuple[Array, Array]:
    """R-hat and the effective size of each column of ``(chains, steps, columns)``."""
    half = chains.shape[1] // 2
    halves = np.concatenate([chains[:, :half], chains[:, -half:]])
    r_hats, sizes = np.array([_of_column(column) for column in np.moveaxis(halves, 2, 0)]).T
    return r_hats, sizes


def _of_column(values: Array) -> tuple[float, float]:
    from scipy.fft import irfft, next_fast_len, rfft
    from scipy.special import ndtri

    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(counts) == 1:
        return 1.0, values.size
    scores = ndtri((counts.cumsum() - counts / 2) / values.size)[places].reshape(values.shape)
    steps, means = scores.shape[1], scores.mean(axis=1)
    length = next_fast_len(2 * steps, real=True)
    spectrum = (abs(rfft(scores - means[:, None], length)) ** 2).mean(axis=0)
    covariances = irfft(spectrum, length)[:steps] / steps
    within = max(covariances[0] * steps / (steps - 1), 1e-12)
    total = covariances[0] + means.var(ddof=1)
    correlations = 1 - (within - covariances) / total
    correlations[0] = 1
    # Geyer's (1992) initial monotone sequence.
    pairs = np.minimum.accumulate(correlations[: steps // 2 * 2].reshape(-1, 2).sum(axis=1))
    return (total / within) ** 0.5, values.size / max(2 * pairs.clip(0).sum() - 1, 1)
