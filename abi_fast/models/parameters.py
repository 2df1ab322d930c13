"""The inputs of a native model: the values that each can take, and the check of a prior."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from abi_fast.model.prior import Prior
from abi_fast.model.supports import Discrete, Simplex
from abi_fast.model.tables import element_names, listed

LARGEST = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Parameter:
    """An input from ``low`` to ``high``. One with a ``default`` can be left out of the prior.

    ``centre`` names the parameter around which this one is the width of a uniform spread.
    """

    name: str
    low: float = -math.inf
    high: float = math.inf
    default: float | None = None
    shape: tuple[int, ...] = ()
    centre: str | None = None

    @property
    def columns(self) -> Sequence[str]:
        return element_names(self.name, self.shape)

    @property
    def rule(self) -> str:
        if self.high < math.inf:
            return f"from {self.low:g} to {self.high:g}"
        return f"at least {self.low:g}" if self.low > -math.inf else "a number"

    def check(self, least: float, greatest: float, subject: str | None = None) -> None:
        """Refuse values that reach from ``least`` to ``greatest``, unless all of them are valid."""
        for value in least, greatest:
            # A spread that just fits may be outside by its rounding.
            slack = 1e-12 if subject else 0.0
            if not self.low - slack <= value <= self.high + slack:
                raise ValueError(f"{subject or self.name} must be {self.rule}, not {value:g}")
            if abs(value) > LARGEST:
                raise ValueError(f"{subject or self.name} is too large for float32: {value:g}")


def fixed_values(
    model: str, parameters: Sequence[Parameter], prior: Prior, fixed: Mapping[str, Any]
) -> dict[str, float]:
    """The value of each parameter that ``prior`` leaves out, if the prior suits the model."""
    names = [parameter.name for parameter in parameters]
    if unknown := [name for name in (*prior.names, *fixed) if name not in names]:
        raise ValueError(f"{model} has no parameter {listed(unknown)}, only {', '.join(names)}")
    values: dict[str, float] = {}
    for parameter in parameters:
        name, value = parameter.name, fixed.get(parameter.name, parameter.default)
        if name in prior.names:
            if name in fixed:
                raise ValueError(f"{name} is both fixed and in the prior")
            _check_support(model, parameter, prior)
        elif value is None:
            raise ValueError(f"the prior of {model} needs {name!r}; it has {listed(prior.names)}")
        elif parameter.shape or not isinstance(value, Real):
            raise ValueError(f"only a scalar can be fixed, at a number, not {name}={value!r}")
        else:
            values[name] = float(value)
            parameter.check(values[name], values[name])
    # A sampler can keep a spread inside its limits in ways that its bounds do not show.
    if prior.is_independent:
        ranges = {name: _range_of(prior, name) for name in prior.names}
        ranges |= {name: (value, value) for name, value in values.items()}
        for width, centre in spreads(parameters):
            (least, greatest), half = ranges[centre.name], ranges[width.name][1] / 2
            if least - half < centre.low - 1e-12 or greatest + half > centre.high + 1e-12:
                raise ValueError(
                    f"{centre.name} ± {width.name} / 2 must be {centre.rule}, but under this prior "
                    f"it reaches from {least - half:g} to {greatest + half:g}"
                )
    return values


def spreads(parameters: Sequence[Parameter]) -> list[tuple[Parameter, Parameter]]:
    """Each width of a spread, with its centre."""
    by_name = {parameter.name: parameter for parameter in parameters}
    return [(width, by_name[width.centre]) for width in parameters if width.centre]


def _check_support(model: str, parameter: Parameter, prior: Prior) -> None:
    name = parameter.name
    if prior.shapes[name] != parameter.shape or prior.labels(name):
        wanted = f"{parameter.shape[0]} numbers" if parameter.shape else "one number"
        given = "text" if prior.labels(name) else f"shape {prior.shapes[name]}"
        raise ValueError(f"{name} of {model} is {wanted}, but its prior gives {given}")
    least, greatest = _range_of(prior, name)
    if least < parameter.low or greatest > parameter.high:
        advice = "use one within those limits, such as a TruncatedNormal or a Uniform"
        raise ValueError(
            f"{name} must be {parameter.rule}, but its prior reaches from {least:g} to "
            f"{greatest:g}: {advice if prior.is_independent else 'give from_sampler its bounds='}"
        )


def _range_of(prior: Prior, name: str) -> tuple[float, float]:
    own = prior.slices[name]
    ends: list[float] = []
    for columns, support in prior.placed_supports():
        if not own.start <= columns.start < own.stop:
            continue
        if isinstance(support, Discrete):
            ends += support.codes.tolist()
        else:
            ends += [0, 1] if isinstance(support, Simplex) else [support.low, support.high]
    return min(ends), max(ends)
