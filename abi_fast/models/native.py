"""The simulator that runs a model of ``csrc/math/simulators/``."""

import copy
import enum
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.backends import Array, Backend, Call, cpu_backend
from abi_fast.model.columns import Kind
from abi_fast.model.declarations import Length
from abi_fast.model.model import Model
from abi_fast.model.prior import Prior
from abi_fast.model.simulators import Floats, Inputs, Simulator, Streams
from abi_fast.models.parameters import Parameter, fixed_values, spreads

WIDEST_VECTOR = 16

Input = Parameter | tuple[str, float]
"""A parameter, or a named constant."""


class ModelId(enum.IntEnum):
    """The list in ``csrc/math/simulators/simulate.h``."""

    BETA_BINOMIAL = 0
    TWO_MOONS = 1
    SLCP = 2
    G_AND_K = 3
    SIR = 4
    LOTKA_VOLTERRA = 5
    DDM = 6
    RACING_DIFFUSION = 7


class NativeSimulator(Simulator):
    """A model written in C++. ``parameters`` are its inputs in its order, less those ``fixed``."""

    def __init__(
        self,
        model_id: ModelId,
        parameters: Sequence[Parameter],
        fixed: Mapping[str, float],
        output_size: int,
    ) -> None:
        self.model_id, self.output_size = model_id, output_size
        self.parameters, self.fixed = tuple(parameters), dict(fixed)
        self._free = [parameter for parameter in parameters if parameter.name not in fixed]
        self.argument_names = self.required_names = tuple(one.name for one in self._free)
        self._backend: Backend | None = None
        self.function = self._run_once
        self.__name__ = model_id.name.lower()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model_id, self.parameters, self.fixed, self.output_size)

    def description(self) -> Any:
        return [self.__name__, *(f"{name}={value}" for name, value in sorted(self.fixed.items()))]

    def on(self, backend: Backend) -> Simulator:
        placed = copy.copy(self)
        placed._backend = backend
        return placed

    def settings(self, columns: Sequence[str]) -> NDArray[np.float32]:
        """What the C++ ``simulate`` takes, for a tile with these columns, such as a prior's."""
        pairs = [
            (-1, self.fixed[column]) if column in self.fixed else (columns.index(column), 0.0)
            for parameter in self.parameters
            for column in parameter.columns
        ]
        return np.array(pairs, dtype=np.float32)

    def run_on(self, backend: Backend, inputs: Mapping[str, Array], streams: Streams) -> Array:
        """The outputs as a float64 array ``(streams.count, output_size)`` on the device."""
        count, xp = streams.count, backend.xp
        values = {name: xp.asarray(inputs[name]) for name in self.argument_names}
        self._check(values)
        columns = [column for parameter in self._free for column in parameter.columns]
        tile = xp.empty((len(columns), count + -count % WIDEST_VECTOR), np.float32)
        tile[:, count:] = 0
        blocks = [block.reshape(count, -1).T for block in values.values()]
        for target, source in zip(tile, (row for block in blocks for row in block), strict=True):
            target[:count] = source
        rows, offsets = (
            None if indices is None else backend.asarray(indices, np.int64)
            for indices in (streams.rows, streams.offsets)
        )
        outputs = xp.empty((count, self.output_size), np.float64)
        is_solved = self.model_id in (ModelId.SIR, ModelId.LOTKA_VOLTERRA)
        call = Call(
            "simulate_runs",
            backend.tasks_for(count, 64 if is_solved else 4096),
            model=self.model_id,
            settings=backend.asarray(self.settings(columns), np.float32),
            parameters=tile,
            parameter_stride=tile.shape[1],
            key=streams.key,
            first_row=streams.first_row,
            rows=rows,
            offsets=offsets,
            sets=count if offsets is None else len(offsets) - 1,
            runs=count,
            output_size=self.output_size,
            outputs=outputs,
        )
        backend.launch(call)
        return outputs

    def _run(self, inputs: Inputs, streams: Streams) -> Floats:
        backend = self._backend or cpu_backend()
        outputs = backend.to_host(self.run_on(backend, inputs, streams))
        return outputs[:, 0] if self.output_size == 1 else outputs

    def _run_once(self, rng: np.random.Generator, *arguments: Any, **keywords: Any) -> Floats:
        named = dict(zip(self.argument_names[: len(arguments)], arguments, strict=True)) | keywords
        if unknown := named.keys() - self.argument_names:
            raise TypeError(f"{self.__name__} takes {self.argument_names}, not {sorted(unknown)}")
        inputs = {name: np.array([value], dtype=np.float64) for name, value in named.items()}
        return self.run(inputs, int(rng.integers(2**63)), 0)[0]

    def _check(self, values: Mapping[str, Array]) -> None:
        for parameter in self._free:
            block = values[parameter.name]
            if block.shape[1:] != parameter.shape:
                raise ValueError(
                    f"{parameter.name} must have shape {parameter.shape}, not {block.shape[1:]}"
                )
            parameter.check(float(block.min()), float(block.max()))
        every = {**{name: np.float64(value) for name, value in self.fixed.items()}, **values}
        for width, centre in spreads(self.parameters):
            if self.fixed.get(width.name, math.nan) != 0:
                middle, half = every[centre.name], every[width.name] / 2
                subject = f"{centre.name} ± {width.name} / 2"
                centre.check(float((middle - half).min()), float((middle + half).max()), subject)


def checked_prior(prior: Prior | None, **default: Any) -> Prior:
    """``prior``, or else one of the ``default`` distributions."""
    if not isinstance(prior, Prior | None):
        raise ValueError(f"prior must be a Prior of {', '.join(default)}, not {prior!r:.80}")
    return prior or Prior(**default)


def native_model(
    model_id: ModelId,
    inputs: Sequence[Input],
    prior: Prior,
    outputs: Mapping[str, Kind],
    trials: Length = None,
    fixed: Mapping[str, float] | None = None,
) -> Model:
    """A ``Model`` of a native simulator, whose ``inputs`` are in the order of the C++."""
    own = [one for one in inputs if isinstance(one, Parameter)]
    values = fixed_values(model_id.name.lower(), own, prior, fixed or {})
    values |= dict(one for one in inputs if not isinstance(one, Parameter))
    parameters = [one if isinstance(one, Parameter) else Parameter(one[0]) for one in inputs]
    simulator = NativeSimulator(model_id, parameters, values, len(outputs))
    return Model(prior, simulator, outputs=outputs, trials=trials)
