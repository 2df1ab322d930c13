"""A learned likelihood, and how it is saved."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from abi_fast import storage
from abi_fast.backends import Backend
from abi_fast.checks import Outside
from abi_fast.likelihood.base import MOST_PARTICLES, ModelLikelihood, Target, fingerprint
from abi_fast.likelihood.coding import Coding
from abi_fast.likelihood.edges import Edge
from abi_fast.likelihood.factors import RealCoding, Rows, WholeCoding
from abi_fast.likelihood.intervals import IntervalMixture
from abi_fast.likelihood.parts import Parts
from abi_fast.likelihood.region import Region
from abi_fast.likelihood.terms import Terms
from abi_fast.likelihood.units import UnitLayout, Units, is_atypical
from abi_fast.model.columns import Real, kinds_of
from abi_fast.model.datasets import Datasets
from abi_fast.model.latest import Latest
from abi_fast.model.layout import DataLayout
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array
from abi_fast.neural.conditioning import OutOfRangeError
from abi_fast.neural.data_range import DataRange
from abi_fast.neural.encoding import ColumnEncoder
from abi_fast.neural.ensemble import History
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.scaling import Scaling

PARTICLE_TRIALS = 16_000
"""Particles times observed trials: what a search for modes may cost, if above the usual."""
REVIEWED_ROWS = 8
_MIXTURES = {"whole": IntervalMixture, "real": Mixture, "idle": Mixture}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class NeuralLikelihood(ModelLikelihood):
    """What ``nle`` returns. It never changes, so threads can share it.

    It was trained on ``simulations`` trials or data sets, of which ``failed`` failed. ``histories``
    has the training of each factor: ``"whole"`` for counts and categories, ``"real"``, and
    ``"idle"`` for real columns that say nothing of the parameters.
    """

    prior: Prior
    layout: DataLayout
    simulations: int
    failed: int
    histories: dict[str, History]
    _fails_as_one: bool
    _coding: Coding
    _mixtures: dict[str, Mixture]
    _parameter_range: DataRange
    _data_range: DataRange
    _examples: Array

    @property
    def failure_rate(self) -> float:
        return self.failed / self.simulations

    @functools.cached_property
    def region(self) -> Region:
        return Region(self.prior, self._parameter_range, self.simulations, self._examples)

    def covers(self, parameters: Array, must: bool = False) -> Array:
        return self.region.covers(parameters, must)

    def check_prior(self, draws: Array) -> None:
        self.region.check_prior(draws)

    def target(self, dataset: Datasets, backend: Backend) -> Target:
        return _NeuralTarget(self, UnitLayout(self.layout).units(dataset), backend)

    @functools.cached_property
    def _latest(self) -> Latest[Target | None]:
        return Latest(self.layout, any_length=True)

    def _screened(
        self, observed: Any, context: Any, outside: Outside, backend: Backend
    ) -> Target | None:
        return self._latest.of(observed, context, self._screened_target, outside, backend)

    def terms(self, units: Units, backend: Backend) -> list[Terms]:
        """The factors of the likelihood of units that all ran."""
        coding, terms = self._coding, []
        whole, real = coding.parts.split(units.outputs)
        whole = np.hstack([np.zeros((len(whole), 1)), whole])
        if self._fails_as_one:
            whole[1:, 0] = np.nan
        if len(places := coding.whole.present(whole)):
            rows = coding.whole_rows(whole, units.known, places)
            terms.append(Terms(self._mixtures["whole"], rows, (), backend))
        if coding.real and (some := ~np.isnan(real).all(axis=1)).any():
            rows = coding.real_rows(whole[some], real[some], units.known[some])
            if (idle := coding.real.idle).any():
                features = backend.asarray(rows.features[:, idle], np.float32)
                constant = self._mixtures["idle"].log_density(features, features[:, :0], backend)
                offsets = rows.offsets + backend.to_host(constant)
                rows = Rows(rows.features[:, ~idle], rows.inputs, offsets)
            terms.append(Terms(self._mixtures["real"], rows, coding.real.edges, backend))
        return terms

    def save(self, path: storage.PathLike) -> None:
        """Write a file for ``abi_fast.load``, which needs neither the model nor its simulator."""
        coding = self._coding
        record: dict[str, Any] = {
            "prior": self.prior.to_json(),
            "layout": self.layout.to_json(),
            "simulations": self.simulations,
            "failed": self.failed,
            "fails_as_one": self._fails_as_one,
            "atoms": coding.parts.atoms,
            "edges": coding.real and coding.real.edges,
            "mixtures": {},
        }
        arrays = {
            "limits": coding.whole.limits,
            "varies": coding.whole.varies,
            "unseen": coding.unseen,
            "examples": self._examples,
        }
        records: dict[str, Any] = {
            "parameter_scaling": coding.parameters.scaling,
            "known_scaling": coding.known.scaling,
            "whole_scaling": coding.whole.scaling,
            "parameter_range": self._parameter_range,
            "data_range": self._data_range,
        }
        if coding.real:
            records["real_scaling"] = coding.real.scaling
            arrays["idle"] = coding.real.idle
        for name, mixture in self._mixtures.items():
            record["mixtures"][name], weights = mixture.taken_apart()
            arrays |= {f"{name}.{key}": line for key, line in weights.items()}
            records[f"{name}_history"] = self.histories[name]
        for name, each in records.items():
            arrays |= storage.arrays_of(name, each)
        storage.write(path, storage.Saved("likelihood", record, arrays))

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Self:
        record, arrays = saved.record, saved.arrays

        def scaling(name: str) -> Scaling:
            return storage.from_arrays(f"{name}_scaling", Scaling, arrays)

        prior, layout = Prior.from_json(record["prior"]), DataLayout.from_json(record["layout"])
        units, mixtures = UnitLayout(layout), {}
        for name, each in record["mixtures"].items():
            own = {key.removeprefix(f"{name}."): array for key, array in arrays.items()}
            mixtures[name] = _MIXTURES[name].put_together(each, own)
        parts, real = Parts(units.output_kinds, tuple(map(tuple, record["atoms"]))), None
        if "real" in mixtures:
            edges = tuple(Edge(*edge) for edge in record["edges"])
            real = RealCoding(parts.real_kinds, edges, scaling("real"), arrays["idle"])
        coding = Coding(
            ColumnEncoder(kinds_of(prior.supports), scaling("parameter")),
            ColumnEncoder(units.known_kinds, scaling("known")),
            parts,
            WholeCoding(arrays["limits"], arrays["varies"], scaling("whole")),
            real,
            arrays["unseen"],
        )
        return cls(
            prior,
            layout,
            record["simulations"],
            record["failed"],
            {name: storage.from_arrays(f"{name}_history", History, arrays) for name in mixtures},
            record["fails_as_one"],
            coding,
            mixtures,
            storage.from_arrays("parameter_range", DataRange, arrays),
            storage.from_arrays("data_range", DataRange, arrays),
            arrays["examples"],
        )

    def __repr__(self) -> str:
        failures = f", {self.failed:,} failed" if self.failed else ""
        names = ", ".join(self.prior.names)
        return f"<neural Likelihood of {names}: {self.simulations:,} simulations{failures}>"


class _NeuralTarget(Target):
    def __init__(self, likelihood: NeuralLikelihood, units: Units, backend: Backend) -> None:
        self._likelihood, self._backend = likelihood, backend
        self._units = Units(likelihood._coding.parts.unrounded(units.outputs), units.known)
        self.subject = fingerprint(units.outputs)
        self.affordable_particles = min(PARTICLE_TRIALS // len(units.outputs), MOST_PARTICLES)

    @functools.cached_property
    def _terms(self) -> list[Terms]:
        return self._likelihood.terms(self._units, self._backend)

    def __call__(self, parameters: Array, key: int, common: bool = False) -> Array:
        backend, likelihood = self._backend, self._likelihood
        encoded = backend.asarray(likelihood._coding.parameters.encode(parameters), np.float32)
        total, parameters = backend.xp.zeros(len(encoded)), backend.asarray(parameters, np.float64)
        for terms in self._terms:
            total += terms(encoded, parameters)
        return backend.to_host(total)

    def screen(self, is_strict: bool) -> bool:
        names, outputs = UnitLayout(self._likelihood.layout).columns, self._units.outputs
        advice = "Check its units, or train with a prior that can give such data"
        extent = self._likelihood._data_range
        is_beyond = is_atypical(np.hstack(self._units), extent, names, is_strict, advice)
        unseen = np.vstack([self._likelihood._coding.unseen_in(outputs), self._on_limits()])
        if is_strict and len(unseen):
            row, column = unseen[0]
            place = f"trial {row}: " if len(outputs) > 1 else ""
            advice = "Train on more simulations"
            if isinstance(self._likelihood._coding.parts.kinds[column], Real):
                advice = "If it was rounded or censored, do the same in the simulator"
            raise OutOfRangeError(
                f"{place}no simulation had this value of {names[column]!r}, so its probability is "
                f"unknown. {advice}; or pass outside='nan' or 'extrapolate'"
            )
        return is_beyond or len(unseen) > 0

    def _on_limits(self) -> Array:
        """The row and column of each real value at a limit, where the flows' scale is infinite."""
        parts, extent = self._likelihood._coding.parts, self._likelihood._data_range
        columns = np.array(parts.columns_of(Real), int)
        values = self._units.outputs[:, columns]
        low, high = np.reshape([(kind.low, kind.high) for kind in parts.real_kinds], (-1, 2)).T
        is_unseen = (values < extent.least[columns]) | (values > extent.greatest[columns])
        rows, which = np.nonzero(is_unseen & ((values == low) | (values == high)))
        return np.column_stack([rows, columns[which]])

    def review(self, parameters: Array, key: int, is_strict: bool) -> bool:
        likelihood, backend = self._likelihood, self._backend
        some = parameters[:: len(parameters) // REVIEWED_ROWS + 1]
        encoded = backend.asarray(likelihood._coding.parameters.encode(some), np.float32)
        return likelihood.region.is_left(parameters, is_strict) or any(
            terms.has_stray(encoded, backend.asarray(some, np.float64)) for terms in self._terms
        )
