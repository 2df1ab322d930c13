"""What is computed exactly of a series: its memory, its shape over time, and its spectrum."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.neural.summaries import arma
from abi_fast.neural.summaries.description import Statistic, Table, log_of, settled

LAGS = 1, 2, 3, 4, 7, 12
ORDERS = 2, 6, 12
RESPONSES = 3
MOST_STRETCHES = 16
MOST_FIGURES = 100
"""Many columns get lower orders and fewer stretches, so that their product stays near this."""
MOST_CROSSED = 6
MOST_SPECTRA = 4
"""Columns that get spectra and ARMA fits."""
LEAST_ARMA_STEPS = 20
SPECTRAL_CHANNELS = 3
SPECTRAL_FLOOR = 1e-3


class Series:
    """``scores`` are ``(columns, data sets, steps)``, standardised, and zero past each end."""

    def __init__(
        self,
        names: list[str],
        scores: Table,
        sds: Table,
        lengths: NDArray[Any],
        limits: tuple[int, int],
    ) -> None:
        self._names, self._scores, self._sds, self._lengths = names, scores, sds, lengths
        self._longest = limits[1]
        self._stretches = min(MOST_STRETCHES, MOST_FIGURES // (2 * len(names)) + 1, limits[0])
        highest = min(limits[1] // 4, MOST_FIGURES // len(names))
        orders = [order for order in ORDERS if order <= highest] or [1]
        lagged = [
            np.vecdot(scores[..., lag:], scores[..., :-lag]) for lag in range(1, orders[-1] + 1)
        ]
        self._correlations = settled(np.array(lagged) / lengths)
        self._fits = [fit for fit in _autoregressions(self._correlations) if len(fit[0]) in orders]

    def statistics(self) -> Iterator[Statistic]:
        for column, name in enumerate(self._names):
            yield from self._memory(column, name)
            yield from self._shape(column, name)
            if len(self._names) <= MOST_CROSSED:
                yield from self._following(column, name)
            if column < MOST_SPECTRA and self._longest >= LEAST_ARMA_STEPS:
                yield from self._moving_averages(column, name)

    def _memory(self, column: int, name: str) -> Iterator[Statistic]:
        """A long autoregression's responses estimate a moving average well (Durbin, 1959)."""
        for lag in (lag for lag in LAGS if lag <= len(self._correlations)):
            values = self._correlations[lag - 1, column]
            yield Statistic(f"autocorrelation of {name} at lag {lag}", values)
        for coefficients, noise in self._fits:
            subject = f"{name} as AR({len(coefficients)})"
            yield Statistic(f"log noise of {subject}", log_of(self._sds * noise**0.5)[column])
            responses = [np.ones(len(self._lengths))]
            for lag in range(1, min(len(coefficients), RESPONSES) + 1):
                responses.insert(0, (coefficients[:lag, column] * responses).sum(axis=0))
                yield Statistic(f"response of {subject} at lag {lag}", responses[0])

    def _following(self, column: int, name: str) -> Iterator[Statistic]:
        products = np.vecdot(self._scores[column, :, 1:], self._scores[..., :-1])
        for other, values in zip(self._names, settled(products / self._lengths), strict=True):
            if other != name:
                yield Statistic(f"correlation of {name} with the previous {other}", values)

    def _moving_averages(self, column: int, name: str) -> Iterator[Statistic]:
        for family in arma.FAMILIES:
            subject = f"{name} as {family.name}"
            fit = arma.fit(family, self._scores[column], self._lengths, self._longest)
            for index, coefficient in enumerate(fit.coefficients):
                yield Statistic(f"coefficient {index} of {subject}", coefficient)
                yield Statistic(f"log sd {index} of {subject}", np.log(fit.sds[index]))
            noise = log_of(self._sds[column]) + fit.log_variance / 2
            yield Statistic(f"log noise of {subject}", noise)
            yield Statistic(f"level of {subject} from its mean", fit.level * self._sds[column])

    def _shape(self, column: int, name: str) -> Iterator[Statistic]:
        edges = self._lengths[:, None] * np.arange(self._stretches + 1) // self._stretches
        sums = np.pad(self._scores[column].cumsum(axis=-1), [(0, 0), (1, 0)])
        means = settled(np.diff(np.take_along_axis(sums, edges, -1)) / np.diff(edges))
        for stretch, mean in enumerate(means.T):
            yield Statistic(f"standardised mean of {name} over stretch {stretch}", mean)

    def spectra(self) -> Table:
        """Channels in which row ``j`` of ``n`` stands for the frequency ``pi (j + 1) / (n + 1)``.

        A stationary series' sine coefficients are nearly independent (Whittle, 1953), so a network
        can score them as it does trials. They come with the spectrum of the longest
        autoregression, and as a ratio to it. All three are brought to a size near 1.
        """
        scores = self._scores[:MOST_SPECTRA]
        coefficients, noise = (part[..., :MOST_SPECTRA, :] for part in self._fits[-1])
        filters = np.moveaxis(np.concatenate([np.ones_like(noise)[None], -coefficients]), 0, -1)
        channels = np.zeros((SPECTRAL_CHANNELS, *scores.shape))
        for length in np.unique(self._lengths).tolist():
            sets, period = self._lengths == length, 2 * length + 2
            shifted = np.pad(scores[:, sets, :length], [(0, 0), (0, 0), (1, 0)])
            power = np.fft.rfft(shifted, period)[..., 1:-1].imag ** 2 * (4 / period)
            gain = np.abs(np.fft.rfft(filters[:, sets], period)[..., 1:-1]) ** 2
            fitted = noise[:, sets, None] / gain
            channels[0][:, sets, :length] = np.log(power + SPECTRAL_FLOOR) / 2 + 1
            channels[1][:, sets, :length] = np.log(fitted + SPECTRAL_FLOOR) / 1.5 + 0.5
            channels[2][:, sets, :length] = 1.6 * np.sqrt(power / fitted) - 1.3
        return channels.reshape(-1, *scores.shape[1:])


def _autoregressions(correlations: Table) -> Iterator[tuple[Table, Table]]:
    """The coefficients and noise variance of each order in turn, by Levinson's recursion."""
    coefficients, noise = correlations[:0], np.ones(correlations.shape[1:])
    for order, correlation in enumerate(correlations):
        partial = (correlation - (coefficients[::-1] * correlations[:order]).sum(axis=0)) / noise
        coefficients = np.concatenate([coefficients - partial * coefficients[::-1], [partial]])
        noise = noise * (1 - partial**2)
        yield coefficients, noise
