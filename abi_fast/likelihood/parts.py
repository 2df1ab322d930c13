"""The parts of a unit that have a probability, and those that have a density."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from abi_fast.model.columns import Category, Count, Kind, Real
from abi_fast.model.supports import Array
from abi_fast.neural.scaling import evenly_spaced

ATOM_SHARE = 0.005
LEAST_ATOM_REPEATS = 4
LEAST_DIGITS = 2


@dataclasses.dataclass(frozen=True)
class Parts:
    """Splits outputs into whole numbers and real ones. NaN marks a part that a unit lacks.

    A column's ``atoms`` are values that recur, such as a deadline, and so have a probability.
    A column with atoms, or that may be missing, also has a state among the whole numbers: 0 for an
    ordinary value, then one for each atom, then one for missing. A category is its label's place.
    """

    kinds: tuple[Kind, ...]
    atoms: tuple[tuple[float, ...], ...]

    @classmethod
    def fit(cls, kinds: Sequence[Kind], outputs: Array) -> Self:
        """From the outputs of units that ran."""
        some, atoms = outputs[evenly_spaced(*outputs.shape)], []
        least = max(ATOM_SHARE * len(some), LEAST_ATOM_REPEATS)
        for kind, column in zip(kinds, some.T, strict=True):
            values, repeats = np.unique(column[~np.isnan(column)], return_counts=True)
            atoms.append(tuple(values[repeats >= least].tolist()) if isinstance(kind, Real) else ())
        return cls(tuple(kinds), tuple(atoms))

    @functools.cached_property
    def stated(self) -> list[int]:
        """The columns that have a state."""
        return [
            column for column, kind in enumerate(self.kinds) if kind.missing or self.atoms[column]
        ]

    def columns_of(self, *types: type) -> list[int]:
        return [column for column, kind in enumerate(self.kinds) if isinstance(kind, types)]

    @functools.cached_property
    def whole_kinds(self) -> list[Category | Count]:
        """Of each whole part: the states, and then the columns."""
        sizes = [1 + len(self.atoms[at]) + self.kinds[at].missing for at in self.stated]
        columns = [kind for kind in self.kinds if not isinstance(kind, Real)]
        return [*(Category(range(size)) for size in sizes), *columns]

    @property
    def whole_columns(self) -> list[int]:
        """The column that each whole part is of."""
        return self.stated + self.columns_of(Category, Count)

    @property
    def labels(self) -> Array:
        """A row for each value of each whole part that is no count: the part, and the value."""
        kinds = enumerate(self.whole_kinds)
        sizes = [(part, len(kind.labels)) for part, kind in kinds if isinstance(kind, Category)]
        pairs = [(part, value) for part, size in sizes for value in range(size)]
        return np.array(pairs, np.int64).reshape(-1, 2)

    @property
    def real_kinds(self) -> tuple[Real, ...]:
        return tuple(kind for kind in self.kinds if isinstance(kind, Real))

    @property
    def whole_limits(self) -> Array:
        """The least and greatest value of each whole part."""
        limits = [
            (np.ceil(kind.low), np.floor(kind.high))
            if isinstance(kind, Count)
            else (0, len(kind.labels) - 1)
            for kind in self.whole_kinds
        ]
        return np.array(limits, np.float64).reshape(-1, 2)

    def unrounded(self, observed: Array) -> Array:
        """With each value that is an atom but for rounding, as 0.57 is 57 * 0.01, made that atom.

        Where atoms are several, as with proportions, it may also have been written with few digits.
        """
        observed = observed.copy()
        for column in self.stated:
            atoms, values = np.array(self.atoms[column]), observed[:, column]
            if not len(atoms):
                continue
            places = ((atoms[1:] + atoms[:-1]) / 2).searchsorted(values)
            nearest = atoms[places]
            is_atom = abs(values - nearest) <= 16 * np.spacing(abs(nearest))
            if len(atoms) > 2:
                is_near = abs(values - nearest) < np.median(np.diff(atoms)) / 4
                for digits in range(LEAST_DIGITS, 16):
                    written = np.array([float(f"{atom:.{digits}g}") for atom in atoms])
                    is_atom |= is_near & (values == written[places])
            values[is_atom] = nearest[is_atom]
        return observed

    def split(self, outputs: Array) -> tuple[Array, Array]:
        """The whole parts and the real parts."""
        outputs = outputs.copy() if self.stated else outputs
        states = np.zeros((len(outputs), len(self.stated)))
        for state, column in zip(states.T, self.stated, strict=True):
            values = outputs[:, column]
            state[np.isnan(values)] = len(self.atoms[column]) + 1
            for code, atom in enumerate(self.atoms[column], 1):
                # Observed data may have been through float32.
                state[(values == atom) | (values == _narrowed(atom))] = code
            values[state > 0] = np.nan
        columns = self.columns_of(Category, Count)
        whole = outputs[:, columns]
        for values, column in zip(whole.T, columns, strict=True):
            kind = self.kinds[column]
            if isinstance(kind, Category) and (kind.codes != np.arange(len(kind.codes))).any():
                order = kind.codes.argsort()
                places = np.interp(values, kind.codes[order], np.arange(len(order)))
                values[:] = np.where(np.isnan(values), np.nan, order[_nearest(places)])
        return np.hstack([states, whole]), outputs[:, self.columns_of(Real)]


def _narrowed(value: float) -> float:
    return float(np.float32(value)) if abs(value) < 1e38 else math.nan


def _nearest(places: Array) -> Array:
    return np.rint(np.nan_to_num(places)).astype(np.intp)
