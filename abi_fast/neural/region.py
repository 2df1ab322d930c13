"""The part of a prior where one observation's posterior lies, and draws from the prior there."""

import dataclasses
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.model.datasets import Datasets
from abi_fast.model.prior import Prior
from abi_fast.seeds import generator, stream_key
from abi_fast.transforms import Unbounding

if TYPE_CHECKING:
    from abi_fast.neural.posterior import Posterior

Table = NDArray[np.float64]

LEFT_OUT = 1e-4
MARGIN = 1.5
"""In nats below the density that leaves out ``LEFT_OUT``, since a learned tail may be too thin."""
PILOT_DRAWS = 50_000
MOST_PRIOR_DRAWS = 20_000_000
SWEEPS = 80


@dataclasses.dataclass(frozen=True)
class Region:
    """Where each of ``posteriors`` has a log-density of at least its floor, given ``observed``.

    Each region lies inside the one before, so earlier simulations that fall in it can be kept.
    """

    observed: Datasets
    posteriors: tuple["Posterior", ...] = ()
    floors: tuple[float, ...] = ()

    def narrowed(self, posterior: "Posterior", seed: int) -> Self:
        log_densities = self._log_density(posterior, self._pilot(posterior, seed))
        floor = float(np.quantile(log_densities, LEFT_OUT)) - MARGIN
        return dataclasses.replace(
            self, posteriors=(*self.posteriors, posterior), floors=(*self.floors, floor)
        )

    def contains(self, table: Table) -> NDArray[np.bool_]:
        inside = np.ones(len(table), bool)
        for posterior, floor in zip(self.posteriors[::-1], self.floors[::-1], strict=True):
            inside[inside] = self._log_density(posterior, table[inside]) >= floor
        return inside

    def sample(self, prior: Prior, count: int, seed: int) -> Table:
        """From ``prior`` within the region: by rejection if that is quick, or else by MCMC.

        A loaded posterior's own prior would not do, as it has lost any sampler.
        """
        key = stream_key(seed, "prior")
        kept, drawn = [np.empty((0, prior.size))], 0
        while (found := sum(map(len, kept))) < count:
            if drawn and (found + 1) / drawn < (
                0.01 if prior.has_density else count / MOST_PRIOR_DRAWS
            ):
                if prior.has_density:
                    return self._walk(prior, count, seed)
                raise ValueError(
                    f"only {found:,} of {drawn:,} draws from the prior are near this posterior. "
                    "Give Prior.from_sampler a log_prob=, so that they can be found"
                )
            table = prior.draw(key, drawn, drawn + 2**14)
            kept.append(table[self.contains(table)])
            drawn += len(table)
        return np.vstack(kept)[:count]

    def _walk(self, prior: Prior, count: int, seed: int) -> Table:
        """Importance resampling of the posterior's draws, then differential evolution.

        That is ter Braak's (2006) Metropolis move, whose full-length steps jump between modes.
        """
        posterior, rng = self.posteriors[-1], generator(stream_key(seed, "walk"))
        chains = max(count + count % 2, 1_000)
        unbounding = Unbounding(prior.supports)

        def log_target(free: Table) -> Table:
            table = unbounding.inverse(free)
            density = prior.log_prob(table) - unbounding.log_derivative(free)
            return np.where(self.contains(table), density, -np.inf)

        pilot = self._pilot(posterior, seed)
        pilot = pilot[self.contains(pilot)]
        log_weights = prior.log_prob(pilot) - self._log_density(posterior, pilot)
        weights = np.exp(log_weights - log_weights.max())
        halves = unbounding.forward(rng.choice(pilot, (2, chains // 2), p=weights / weights.sum()))
        targets = [log_target(half) for half in halves]
        for sweep in range(2 * SWEEPS):
            half, other, target = halves[sweep % 2], halves[1 - sweep % 2], targets[sweep % 2]
            lengths = np.exp(rng.uniform(-3.5, 1, (len(half), 1))).clip(max=1)
            moved = half + lengths * (rng.choice(other, len(half)) - rng.choice(other, len(half)))
            proposed = log_target(moved)
            accepted = proposed > target - rng.exponential(size=len(half))
            half[accepted], target[accepted] = moved[accepted], proposed[accepted]
        return unbounding.inverse(np.vstack(list(halves)))[:count]

    def _pilot(self, posterior: "Posterior", seed: int) -> Table:
        return np.asarray(posterior.sample_many(self.observed, PILOT_DRAWS, seed))[0]

    def _log_density(self, posterior: "Posterior", table: Table) -> Table:
        return posterior.log_prob_many(table, self.observed)
