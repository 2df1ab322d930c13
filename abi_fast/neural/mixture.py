"""A weighted mixture of flows. A draw costs one member, and a density costs them all."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array, Backend
from abi_fast.neural.architecture import Architecture
from abi_fast.neural.flow_set import LEAST_BLOCK, FlowSet, Member
from abi_fast.seeds import stream_key


def mixed(log_densities: Array, shares: Array) -> Array:
    """The log of the ``shares``-weighted sum of densities along the first axis, in float64."""
    peak = log_densities.max(axis=0)
    return peak + np.log((shares[:, None] * np.exp(log_densities - peak)).sum(axis=0))


class Mixture:
    """Frozen members and their shares, copied to each device on first use."""

    flow_set = FlowSet

    def __init__(self, members: Sequence[Member], shares: Sequence[float]) -> None:
        for architecture, weights in members:
            if weights.shape != (architecture.size,):
                raise ValueError(f"{weights.size} weights do not fit {architecture}")
        self.members = list(members)
        self.shares = np.array(shares, np.float64)
        self._thresholds = (np.cumsum(self.shares)[:-1] * (2**32 - 1)).astype(np.uint32)
        self._placed: dict[Backend, FlowSet] = {}

    def on(self, backend: Backend) -> FlowSet:
        if backend not in self._placed:
            self._placed[backend] = self.flow_set(self.members, backend)
        return self._placed[backend]

    def log_density(self, features: Array, contexts: Array, backend: Backend) -> Array:
        """Of each row of ``features``, given its own row of ``contexts``, or the only one."""
        flows, shares = self.on(backend), backend.asarray(self.shares, np.float64)
        if 0 < len(features) <= LEAST_BLOCK:
            each = flows.log_density(features, contexts, len(features) // len(contexts))
            return mixed(each, shares)
        result = backend.xp.empty(len(features))
        for rows, _ in flows.blocks(len(features), 1, len(flows)):
            if len(contexts) == 1:
                each = flows.log_density(features[rows], contexts, rows.stop - rows.start)
            else:
                each = flows.log_density(features[rows], contexts[rows])
            result[rows] = mixed(each, shares)
        return result

    def sample(
        self, contexts: Array, draws: int, seed: int, backend: Backend, first_row: int = 0
    ) -> Iterator[tuple[slice, slice, Array]]:
        """Blocks of the ``(len(contexts), draws, features)`` table, each with its place."""
        flows, xp = self.on(backend), backend.xp
        noise_key, member_key = stream_key(seed, "noise"), stream_key(seed, "member")
        thresholds = backend.asarray(self._thresholds, np.uint32)
        for rows, items in flows.blocks(len(contexts), draws):
            shape = rows.stop - rows.start, items.stop - items.start
            place = first_row + rows.start, items.start
            choices = None
            if len(flows) > 1:
                words = backend.random_words(member_key, *shape, *place).ravel()
                choices = (words >= thresholds[:, None]).sum(axis=0, dtype=np.uint8)
            block = xp.empty((*shape, flows.features), np.float32)
            flows.sample(contexts[rows], block, noise_key, *place, choices)
            yield rows, items, block

    def taken_apart(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """Plain JSON and arrays, for ``put_together``."""
        record = {
            "members": [architecture.to_json() for architecture, _ in self.members],
            "shares": self.shares.tolist(),
        }
        return record, {f"weights.{index}": line for index, (_, line) in enumerate(self.members)}

    @classmethod
    def put_together(cls, record: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> Self:
        members = [
            (Architecture.from_json(member), arrays[f"weights.{index}"])
            for index, member in enumerate(record["members"])
        ]
        return cls(members, record["shares"])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_placed": {}}
