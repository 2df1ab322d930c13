"""AdamW in the principal axes of each matrix's gradient, as in SOAP (Vyas et al., 2024).

A sharp density needs far fewer steps so. The axes cost an eigendecomposition for each matrix at
each check, which only a long training repays.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array, Call
from abi_fast.neural.trainer import Trainer, TrainingRows

MOST_LINES = 64
TILE_STRIDE = 80
"""The greatest of any device."""
MEMORY = 0.6
"""The weight of the earlier gradients, each time that the axes are found."""
FIRST_STEPS = 4

Pair = list[NDArray[Any]]
"""A left and a right matrix for each block of one shape."""


class RotatedTrainer(Trainer):
    """For one flow. Its weights, moments and average are stepped in the rotated axes.

    The batch should be large, since its parts are the sample from which the axes are found.
    """

    least_interval = 1
    """About the fewest steps between two sets of axes, once the training is under way."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        backend, (architecture,) = self.flows.backend, self.flows.architectures
        blocks = [(offset, 1, count, -1) for offset, count in architecture.bias_spans()]
        self._offsets: dict[tuple[int, int], list[int]] = collections.defaultdict(list)
        for offset, lines, width in architecture.matrix_spans():
            for part in np.array_split(np.arange(lines), -(-lines // MOST_LINES)):
                self._offsets[len(part), width].append(offset + part[0] * width)
        size, identities = 0, []
        for (lines, width), offsets in self._offsets.items():
            identities.append([np.tile(np.eye(n), (len(offsets), 1, 1)) for n in (lines, width)])
            for offset in offsets:
                blocks.append((offset, lines, width, size))
                size += lines**2 + width**2
        self._blocks = backend.asarray(blocks, np.int32)
        longest = max(map(max, self._offsets))
        self._scratch = longest * (longest + 2 * TILE_STRIDE)
        self._into, self._out_of = self._packed(identities), self._packed(identities)
        self._covariances = backend.xp.zeros(size, np.float32)
        self._rotated = backend.xp.stack([self.flows.weights, self.averaged.weights])

    def advance(self, rows: TrainingRows, end: int, members: Sequence[int]) -> NDArray[np.float64]:
        first, total = self.step, np.zeros(1)
        while (start := self.step) < end:
            stop, interval = min(2 * start + FIRST_STEPS, end), self.least_interval
            # By the step alone, so that a resumed training does the same.
            if start.bit_length() < stop.bit_length() or start // interval < stop // interval:
                self._find_axes(rows)
            losses = super().advance(rows, stop, members)
            total += losses * (self.step - start)
        back = self._rotation(self._out_of, self._rotated[1], self.averaged.weights)
        self.flows.backend.launch(back)
        return total / (end - first)

    def _arrays(self) -> Iterator[tuple[str, Array]]:
        yield from super()._arrays()
        for name in "_into", "_out_of", "_covariances", "_rotated":
            yield name, getattr(self, name)

    def _update_calls(self, members: Array, steps: int) -> list[Call]:
        return [
            self._sum_call(members),
            self._rotation(self._into, self._gradients, self._gradients),
            self._adam_call(members, steps, *self._rotated),
            self._rotation(self._out_of, self._rotated[0], self.flows.weights),
        ]

    def _rotation(self, bases: Array, source: Array, target: Array) -> Call:
        arrays = {"blocks": self._blocks, "bases": bases, "source": source, "target": target}
        return Call("rotate_blocks", len(self._blocks), self._scratch, **arrays)

    def _find_axes(self, rows: TrainingRows) -> None:
        backend, xp = self.flows.backend, self.flows.backend.xp
        backend.launch(self.gradient_call(rows, xp.zeros(1, np.int32), xp.zeros(self._parts)))
        parts = np.nan_to_num(backend.to_host(self._gradients[0]), posinf=0, neginf=0)
        # Each part counts alike, so that one wild row does not set the axes.
        parts /= abs(parts).sum(axis=1, keepdims=True) / parts.shape[1] + 1e-20
        covariances, axes, changes = self._unpacked(self._covariances), [], []
        shapes = zip(self._offsets.items(), covariances, self._unpacked(self._into), strict=True)
        for ((lines, width), offsets), pair, (old_left, old_right) in shapes:
            sample = np.stack([parts[:, at : at + lines * width] for at in offsets])
            sample = sample.reshape(len(offsets), -1, lines, width)
            pair[0] = MEMORY * pair[0] + (sample @ sample.mT).sum(axis=1)
            pair[1] = MEMORY * pair[1] + (sample.mT @ sample).sum(axis=1)
            left, right = map(_principal_axes, pair)
            axes.append([left.mT, right])
            changes.append([left.mT @ old_left.mT, old_right.mT @ right])
        self._covariances[:], self._into[:] = self._packed(covariances), self._packed(axes)
        self._out_of[:] = self._packed([[one.mT for one in pair] for pair in axes])
        change, (first, second) = self._packed(changes), self._moments
        squared = change * change
        backend.launch(
            *(self._rotation(change, one, one) for one in (*self._rotated, first)),
            # As for the variances of sums of independent terms.
            self._rotation(squared, second, second),
        )

    def _packed(self, pairs: Sequence[Pair]) -> Array:
        flat = [np.hstack([one.reshape(len(one), -1) for one in pair]).ravel() for pair in pairs]
        return self.flows.backend.asarray(np.concatenate(flat), np.float32)

    def _unpacked(self, packed: Array) -> list[Pair]:
        flat, pairs = self.flows.backend.to_host(packed), []
        for (lines, width), offsets in self._offsets.items():
            own, flat = np.split(flat, [len(offsets) * (lines**2 + width**2)])
            left, right = np.hsplit(own.reshape(len(offsets), -1), [lines**2])
            pairs.append([left.reshape(-1, lines, lines), right.reshape(-1, width, width)])
        return pairs


def _principal_axes(covariances: NDArray[Any]) -> NDArray[Any]:
    from scipy.linalg import eigh

    # The other drivers wake OpenBLAS's threads, which then spin on the cores that train.
    return np.array([eigh(one, driver="ev", check_finite=False)[1] for one in covariances])
