"""From parameters and units to what a learned likelihood's flows see."""

import dataclasses
from typing import Any, NamedTuple, Self

import numpy as np

from abi_fast.likelihood.edges import find_edges
from abi_fast.likelihood.factors import RealCoding, Rows, WholeCoding, scaling_of
from abi_fast.likelihood.idle import idle_columns
from abi_fast.likelihood.parts import Parts
from abi_fast.likelihood.sample import Sample
from abi_fast.model.columns import kinds_of
from abi_fast.model.supports import Array
from abi_fast.neural.encoding import ColumnEncoder

LEAST_REAL_ROWS = 20


class Split(NamedTuple):
    """Some simulated units. The first whole part is the failure, and a failed unit has no other."""

    parameters: Array
    whole: Array
    real: Array
    known: Array

    @classmethod
    def of(cls, sample: Sample, parts: Parts, rows: Array) -> Self:
        (parameters, (outputs, known)), failed = sample[rows], sample.failed[rows]
        whole, real = parts.split(np.where(failed[:, None], np.nan, outputs))
        whole[failed] = np.nan
        return cls(parameters, np.column_stack([sample.failures(rows), whole]), real, known)


@dataclasses.dataclass(frozen=True)
class Coding:
    """The encoders of a unit's parameters, known inputs, whole parts and real parts.

    ``unseen`` are the ``Parts.labels`` that no simulation had.
    """

    parameters: ColumnEncoder
    known: ColumnEncoder
    parts: Parts
    whole: WholeCoding
    real: RealCoding | None
    unseen: Array

    @classmethod
    def fit(cls, sample: Sample) -> tuple[Self, Array]:
        """With the rows that have a real part."""
        every, ran = range(len(sample)), sample.some_of(sample.ran)
        parts = Parts.fit(sample.layout.output_kinds, sample[ran][1].outputs)
        extremes: list[Array] = []
        unseen = parts.labels

        def has_real(rows: Array) -> Any:
            nonlocal unseen
            _, whole, real, _ = Split.of(sample, parts, rows)
            unseen = unseen[~(whole[:, 1 + unseen[:, 0]] == unseen[:, 1]).any(axis=0)]
            extremes.extend([np.fmin.reduce(whole), np.fmax.reduce(whole)])
            return ~np.isnan(real).all(axis=1)

        real_rows = sample.where(has_real)
        parameters, (_, known) = sample[sample.some_of(every)]
        coding = cls(
            ColumnEncoder(kinds_of(sample.prior.supports), scaling_of(parameters)),
            ColumnEncoder(sample.layout.known_kinds, scaling_of(known)),
            parts,
            WholeCoding.fit(
                Split.of(sample, parts, ran).whole,
                np.array(extremes),
                np.vstack([[0, 1], parts.whole_limits]),
            ),
            _real_coding(sample, parts, real_rows) if len(real_rows) >= LEAST_REAL_ROWS else None,
            unseen,
        )
        return coding._with_idle(sample, real_rows), real_rows

    def _with_idle(self, sample: Sample, rows: Array) -> Self:
        if self.real is None or self.real.edges:
            return self
        parameters, whole, real, known = Split.of(sample, self.parts, sample.some_of(rows))
        features, inputs, _ = self.real_rows(whole, real, known)
        idle = idle_columns(features, np.hstack([parameters, inputs]))
        return dataclasses.replace(self, real=dataclasses.replace(self.real, idle=idle))

    def unseen_in(self, outputs: Array) -> Array:
        """The row and column of each label, or missing value, that no simulation had."""
        parts, values = self.unseen.T
        rows, which = np.nonzero(self.parts.split(outputs)[0][:, parts] == values)
        return np.column_stack([rows, np.array(self.parts.whole_columns, int)[parts[which]]])

    def whole_rows(self, whole: Array, known: Array, places: Array) -> Rows:
        """For the ``places`` that ``WholeCoding.present`` gave."""
        return self.whole.rows(whole, self.known.encode(known), places)

    def real_rows(self, whole: Array, real: Array, known: Array, noise: Any = 0.0) -> Rows:
        assert self.real is not None
        earlier = self.whole.as_inputs(whole)[:, int(self.whole.varies[0]) :]
        return self.real.rows(real, np.hstack([self.known.encode(known), earlier]), noise)


def _real_coding(sample: Sample, parts: Parts, rows: Array) -> RealCoding:
    some = Split.of(sample, parts, sample.some_of(rows))
    edges = find_edges(some.real, parts.real_kinds, some.parameters)
    for block in sample.blocks_of(rows) if edges else []:
        parameters, _, real, _ = Split.of(sample, parts, block)
        edges = tuple(edge for edge in edges if edge.holds(real, parameters))
    return RealCoding.fit(some.real, parts.real_kinds, edges)
