"""The shape of a summary network, and where its weights lie. ``csrc/nn/summary.h`` reads this."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast.checks import whole_number
from abi_fast.neural.architecture import Architecture, padded

Tap = tuple[int, int, int]
"""A channel, and the lag and the span of the rows that are averaged."""

WINDOW = ((0, 1), (1, 1), (2, 1), (3, 1), (4, 1), (5, 1), (6, 2), (8, 4), (12, 8), (20, 16))
"""What a step sees of a channel, as lags and spans: the near past exactly, the far past roughly."""

MOST_TAPS = 64
"""A series of many channels has a shorter window, of two lags at least."""

SERIES_PROFILES = 4
POSITION_INPUTS = 3 + SERIES_PROFILES - 1


@dataclasses.dataclass(frozen=True)
class SummaryNetwork:
    """The size of the network that reads each trial or step, and the number of its summaries.

    By default ``width`` is 32, or 64 for many columns; ``depth`` is 2 for trials and 3 for series;
    and ``size`` is 8 more than twice the number of parameters.
    """

    width: int | None = None
    depth: int | None = None
    size: int | None = None

    def __post_init__(self) -> None:
        for name, most in ("width", 1_024), ("depth", 16), ("size", 10_000):
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, whole_number(name, value, high=most))


@dataclasses.dataclass(frozen=True)
class Perceptron:
    """The sizes of one of ``csrc/nn/perceptron.h``. ``width`` is a multiple of 16."""

    inputs: int
    width: int
    depth: int
    outputs: int

    @property
    def _lines(self) -> int:
        return 1 + self.inputs + (self.depth - 1) * (1 + self.width) + self.outputs

    @property
    def size(self) -> int:
        return self._lines * self.width + padded(self.outputs)

    def dense_layers(self, weights: NDArray[Any]) -> list[tuple[NDArray[Any], NDArray[Any]]]:
        """Views of its matrices, as ``(outputs, inputs)``, and biases."""
        end = self._lines * self.width
        lines, line = weights[:end].reshape(-1, self.width), 1 + self.inputs
        dense = [(lines[1:line].T, lines[0])]
        for _ in range(self.depth - 1):
            dense.append((lines[line + 1 : line + 1 + self.width], lines[line]))
            line += 1 + self.width
        return [*dense, (lines[line:], weights[end : end + self.outputs])]

    def matrix_spans(self, offset: int) -> Iterator[tuple[int, int, int]]:
        """As ``Architecture.matrix_spans``, for weights that start at ``offset``."""
        line = 1 + self.inputs
        yield offset, line, self.width
        for _ in range(self.depth - 1):
            yield offset + (line + 1) * self.width, self.width, self.width
            line += 1 + self.width
        if self.outputs:
            yield offset + line * self.width, self.outputs, self.width


@dataclasses.dataclass(frozen=True)
class SummaryArchitecture:
    """Three perceptrons, for data sets of up to ``longest`` rows.

    It is a deep set (Zaheer et al., 2017) whose row network is shifted by what ``guide`` makes of
    the set's exact statistics, so that it can score each row against a first estimate.
    """

    guide: Perceptron
    row: Perceptron
    head: Perceptron
    profiles: int
    longest: int
    taps: tuple[Tap, ...]

    @classmethod
    def choose(
        cls,
        wanted: SummaryNetwork,
        parameters: int,
        statistics: int,
        leading: Sequence[bool],
        longest: int,
        is_series: bool,
    ) -> Self:
        """``leading`` says of each channel whether a step sees its whole window, or one lag."""
        size = wanted.size or 2 * parameters + 8
        if size < parameters:
            raise ValueError(f"{parameters} parameters need as many summaries, not {size}")
        window = [tap for tap in WINDOW if tap[0] < longest][: max(MOST_TAPS // sum(leading), 3)]
        taps = [
            (channel, *tap)
            for channel, is_leading in enumerate(leading)
            for tap in (window[: None if is_leading else 2] if is_series else window[:1])
        ]
        width = padded(wanted.width or (32 if len(taps) <= 24 else 64))
        profiles = SERIES_PROFILES if is_series else 1
        return cls(
            Perceptron(statistics, 32, 2, width),
            Perceptron(
                len(taps) + POSITION_INPUTS * is_series, width, wanted.depth or 2 + is_series, 0
            ),
            Perceptron(statistics + profiles * width, max(64, padded(size)), 3, size),
            profiles,
            longest,
            tuple(taps),
        )

    @property
    def parts(self) -> tuple[Perceptron, Perceptron, Perceptron]:
        return self.guide, self.row, self.head

    @functools.cached_property
    def offsets(self) -> list[int]:
        """Where each part's weights start, and where the last part's end."""
        return [0, *itertools.accumulate(part.size for part in self.parts)]

    @property
    def size(self) -> int:
        return self.offsets[-1]

    def work(self, rows: float) -> float:
        """Multiply-adds in the summaries of a data set of so many rows."""
        return self.guide.size + rows * self.row.size + self.head.size

    def plan(self) -> list[int]:
        parts = zip(self.offsets, self.parts, strict=False)
        plan = [number for at, part in parts for number in (at, *dataclasses.astuple(part))]
        return [*plan, self.profiles, self.longest, len(self.taps), *itertools.chain(*self.taps)]

    def dense_layers(self, weights: NDArray[Any]) -> list[list[tuple[NDArray[Any], NDArray[Any]]]]:
        """Those of each part."""
        parts = zip(self.offsets, self.parts, strict=False)
        return [part.dense_layers(weights[at:]) for at, part in parts]

    def initial_weights(self, located: int, rng: np.random.Generator) -> NDArray[np.float32]:
        """At first the guide shifts nothing, and the first ``located`` summaries are zero."""
        weights = np.zeros(self.size, np.float32)
        guide, row, head = self.dense_layers(weights)
        for matrix, bias in [*guide[:-1], *row[:-1], *head[:-1]]:
            matrix[:] = rng.normal(0, matrix.shape[1] ** -0.5, matrix.shape)
            bias[:] = rng.normal(0, 0.3, bias.shape)
        free = head[-1][0][located:]
        free[:] = rng.normal(0, self.head.width**-0.5, free.shape)
        return weights

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        parts = {name: Perceptron(**record[name]) for name in ("guide", "row", "head")}
        return cls(**{**record, **parts, "taps": tuple(map(tuple, record["taps"]))})


@dataclasses.dataclass(frozen=True)
class JointArchitecture(Architecture):
    """A flow whose line of weights starts with those of a summary ``network``.

    So one optimiser clips, steps and averages both.
    """

    network: SummaryArchitecture | None = None

    @functools.cached_property
    def offsets(self) -> list[int]:
        flow = Architecture(self.features, self.context, self.width, self.depth, self.orders)
        return [(self.network.size if self.network else 0) + offset for offset in flow.offsets]

    def matrix_spans(self) -> Iterator[tuple[int, int, int]]:
        assert self.network
        for offset, part in zip(self.network.offsets, self.network.parts, strict=False):
            yield from part.matrix_spans(offset)
        yield from super().matrix_spans()
