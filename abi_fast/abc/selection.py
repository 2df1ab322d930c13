"""The simulations kept so far for one observed data set."""

import math

import numpy as np

from abi_fast.abc.metrics import NO_LIMIT, Metric
from abi_fast.abc.sieve import Criterion, Kept
from abi_fast.abc.sources import Source


class Nearest:
    """The ``keep`` least scores, in the order of their rows."""

    def __init__(self, source: Source, metric: Metric, keep: int) -> None:
        self.source, self.metric, self.keep = source, metric, keep
        self.limit, self.share = NO_LIMIT, 1.0
        self._parts: list[Kept] = []
        self._count = 0

    @property
    def criterion(self) -> Criterion:
        """What a further simulation must pass to be of interest."""
        return Criterion(self.metric, self.limit, self.share)

    def add(self, kept: Kept, rows: int, seen: int) -> None:
        """Take what passed of ``rows`` more simulations, which make ``seen`` in all."""
        self._parts.append(kept)
        self._count += len(kept.scores)
        # Cutting only once a good part is surplus keeps the total work linear.
        if self._count >= 1.25 * self.keep:
            self.kept()
            tied = np.count_nonzero(kept.scores == self.limit)
            self.share = self.keep / seen + tied / rows

    def kept(self) -> Kept:
        """The selection."""
        kept = Kept.joined(self._parts)
        if self._count >= self.keep:
            self.limit = float(np.partition(kept.scores, self.keep - 1)[self.keep - 1])
            chosen = kept.scores < self.limit
            tied = np.flatnonzero(kept.scores == self.limit)
            wanted = self.keep - np.count_nonzero(chosen)
            chosen[tied[self.source.ranks(kept.at(tied)).argpartition(wanted - 1)[:wanted]]] = True
            kept = kept.at(np.flatnonzero(chosen))
        self._parts, self._count = [kept], len(kept.scores)
        return kept


class Within:
    """Every score up to ``limit``. Until there is one, it follows the least score instead."""

    def __init__(self, metric: Metric, limit: float) -> None:
        self.metric, self.limit = metric, limit
        self.least = math.inf
        self._share = 1.0
        self._parts: list[Kept] = []
        self._count = 0

    @property
    def criterion(self) -> Criterion:
        """What a further simulation must pass to be of interest."""
        nearer = math.nextafter(self.least, 0)
        return Criterion(self.metric, max(self.limit, nearer), self._share)

    def add(self, kept: Kept, rows: int, seen: int) -> None:
        """Take what passed of ``rows`` more simulations, which make ``seen`` in all."""
        if self.least > self.limit:
            self.least = min(self.least, kept.scores.min(initial=math.inf))
            kept = kept.at(kept.scores <= self.limit)
        if len(kept.scores) or not self._parts:
            self._parts.append(kept)
        self._count += len(kept.scores)
        self._share = (self._count + 3 * math.sqrt(self._count) + 8) / seen

    def kept(self) -> Kept:
        """The selection."""
        return Kept.joined(self._parts)
