"""The shape of one flow, and where its weights lie. ``csrc/nn/flow_plan.h`` reads this layout."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.checks import whole_number

SPLINE_PARAMETERS = 27
"""Of each moved feature: two shifts, a scale, 8 widths, 8 heights and 8 slopes."""

MOST_WEIGHTS = 100_000_000


def padded(count: int) -> int:
    return -(-count // 16) * 16


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A stack of coupling layers. Each of ``orders`` lists a layer's features, kept ones first."""

    features: int
    context: int
    width: int
    depth: int
    orders: tuple[tuple[int, ...], ...]

    @classmethod
    def draw(
        cls,
        features: int,
        context: int,
        layers: int,
        width: int,
        depth: int,
        rng: np.random.Generator,
    ) -> Self:
        """Layers in pairs that split the features at random and move one side each."""
        features = whole_number("features", features, high=2_000)
        context = whole_number("context", context, low=0, high=20_000)
        layers = whole_number("layers", layers, high=256)
        if layers == 1 and features > 1:
            raise ValueError("layers must be at least 2, since each moves half of the features")
        orders = []
        for layer in range(layers):
            if layer % 2 == 0:
                # With two features, a new split could only move the same one twice running.
                order = rng.permutation(features) if features > 2 else np.arange(features)
            else:
                order = np.roll(order, -(features // 2))
            orders.append(tuple(order.tolist()))
        width = whole_number("width", width, high=4_096)
        return cls(features, context, width, whole_number("depth", depth, high=64), tuple(orders))

    def __post_init__(self) -> None:
        if any(sorted(order) != list(range(self.features)) for order in self.orders):
            raise ValueError("each layer must list every feature once")
        if min(self.features, self.context + 1, self.width, self.depth, self.layers) < 1:
            raise ValueError("a flow's sizes must be positive")
        if self.size > MOST_WEIGHTS:
            raise ValueError(f"{self.size:,} weights is over the limit of {MOST_WEIGHTS:,}")

    @property
    def layers(self) -> int:
        return len(self.orders)

    def kept(self, layer: int) -> int:
        """How many features the layer leaves as they are."""
        return 0 if self.features == 1 else (self.features + layer % 2) // 2

    def _lines_and_outputs(self, layer: int, width: int) -> tuple[int, int]:
        outputs = (self.features - self.kept(layer)) * SPLINE_PARAMETERS
        inputs = self.context + self.kept(layer)
        return 1 + inputs + (self.depth - 1) * (1 + width) + outputs, outputs

    @functools.cached_property
    def offsets(self) -> list[int]:
        """Where each layer's weights start, and then where the frozen ones do."""
        width, offsets = padded(self.width), [0]
        for layer in range(self.layers):
            lines, outputs = self._lines_and_outputs(layer, width)
            offsets.append(offsets[-1] + lines * width + padded(outputs))
        return offsets

    @property
    def size(self) -> int:
        """Floats in all: trained weights with their padding, and frozen ones."""
        linear_map = self.features * (1 + self.context + self.features)
        return self.offsets[-1] + padded(2 * self.context + 1 + 2 * linear_map)

    @property
    def n_weights(self) -> int:
        """Trained weights, without padding."""
        counts = (self._lines_and_outputs(layer, self.width) for layer in range(self.layers))
        return sum(lines * self.width + outputs for lines, outputs in counts)

    def plan(self) -> list[int]:
        plan = [self.features, self.context, self.layers, padded(self.width), self.depth]
        plan.append(self.offsets[-1])
        for layer, order in enumerate(self.orders):
            plan += [self.kept(layer), self.offsets[layer], *order]
        return plan

    def dense_layers(
        self, weights: NDArray[Any], layer: int
    ) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Views of a conditioner's matrices, as ``(outputs, inputs)``, and biases."""
        width = padded(self.width)
        count, outputs = self._lines_and_outputs(layer, width)
        end = self.offsets[layer] + count * width
        lines = weights[self.offsets[layer] : end].reshape(count, width)[:, : self.width]
        line = 1 + self.context + self.kept(layer)
        dense = [(lines[1:line].T, lines[0])]
        for _ in range(self.depth - 1):
            dense.append((lines[line + 1 : line + 1 + self.width], lines[line]))
            line += 1 + width
        return [*dense, (lines[line:], weights[end : end + outputs])]

    def matrix_spans(self) -> Iterator[tuple[int, int, int]]:
        """Each matrix's offset, lines and padded width. A first layer's includes its bias."""
        width = padded(self.width)
        for layer, offset in enumerate(self.offsets[:-1]):
            line = 1 + self.context + self.kept(layer)
            yield offset, line, width
            for _ in range(self.depth - 1):
                yield offset + (line + 1) * width, width, width
                line += 1 + width
            yield offset + line * width, self._lines_and_outputs(layer, width)[1], width

    def bias_spans(self) -> Iterator[tuple[int, int]]:
        """The offset and length of each run of trained weights between the matrices."""
        spans = [*self.matrix_spans(), (self.offsets[-1], 0, 0)]
        for (offset, lines, width), (following, _, _) in itertools.pairwise(spans):
            if gap := following - offset - lines * width:
                yield following - gap, gap

    def initial_weights(self, rng: np.random.Generator) -> NDArray[np.float32]:
        """The identity flow. Padding units start at zero, and then get no gradient."""
        weights = np.zeros(self.size, np.float32)
        for layer in range(self.layers):
            for matrix, bias in self.dense_layers(weights, layer)[:-1]:
                matrix[:] = rng.normal(0, max(matrix.shape[1], 1) ** -0.5, matrix.shape)
                bias[:] = rng.normal(0, 0.3, bias.shape)
        self.set_front(weights, Front.identity(self.features, self.context))
        return weights

    def set_front(self, weights: NDArray[np.float32], front: "Front") -> None:
        whitening = np.linalg.inv(front.factor)
        frozen = np.concatenate(
            [
                front.context_centre,
                front.context_gain,
                [np.linalg.slogdet(whitening)[1]],
                -whitening @ front.intercept,
                np.hstack([-whitening @ front.slopes, whitening]).ravel(),
                front.intercept,
                np.hstack([front.slopes, front.factor]).ravel(),
            ]
        )
        weights[self.offsets[-1] :][: frozen.size] = frozen

    def front(self, weights: NDArray[np.float32]) -> "Front":
        """What ``set_front`` was given."""
        context, linear_map = self.context, self.features * (1 + self.context + self.features)
        frozen = weights[self.offsets[-1] :].astype(np.float64)
        inverse = frozen[2 * context + 1 + linear_map :][:linear_map]
        slopes, factor = np.hsplit(inverse[self.features :].reshape(self.features, -1), [context])
        centre, gain = frozen[:context], frozen[context : 2 * context]
        return Front(centre, gain, inverse[: self.features], slopes, factor)

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        return cls(**{**record, "orders": tuple(map(tuple, record["orders"]))})


@dataclasses.dataclass(frozen=True)
class Front:
    """The fixed linear maps before the coupling layers.

    They see ``c = (context - context_centre) * context_gain``, and model ``u`` in
    ``features = intercept + slopes @ c + factor @ u``.
    """

    context_centre: NDArray[np.float64]
    context_gain: NDArray[np.float64]
    intercept: NDArray[np.float64]
    slopes: NDArray[np.float64]
    factor: NDArray[np.float64]

    @classmethod
    def identity(cls, features: int, context: int) -> Self:
        slopes = np.zeros((features, context))
        return cls(
            np.zeros(context), np.ones(context), np.zeros(features), slopes, np.eye(features)
        )
