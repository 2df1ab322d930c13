"""What a prior needs of a distribution, and the parts that the built-in ones share."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from abi_fast.checks import whole_number
from abi_fast.model.recipes import Recipe
from abi_fast.model.supports import Array, Interval, Support

MOST_COLUMNS = 100_000


class Distribution(ABC):
    """The distribution of one named parameter, a scalar or an array."""

    @property
    @abstractmethod
    def value_shape(self) -> tuple[int, ...]:
        """The shape of one draw."""

    @abstractmethod
    def supports(self) -> tuple[Support, ...]:
        """The supports of a draw's elements, in order."""

    @abstractmethod
    def log_density(self, block: Array) -> Array:
        """The log-density of each flattened draw in ``block``. All must be in the support."""


class BuiltIn(Distribution):
    """A distribution that the native kernel can draw."""

    @abstractmethod
    def recipes(self) -> list[Recipe]:
        """How to draw each element."""

    def _set(self, name: str, value: Any) -> None:
        """Store an argument in a form that is immutable, comparable and plain."""
        object.__setattr__(self, name, as_tuples(value))

    def _numbers(self, name: str, positive: bool = False, finite: bool = True) -> Array:
        """Check and store a numeric argument, and return it as an array."""
        given = getattr(self, name)
        array = np.asarray(given)
        good = array.dtype.kind in "iuf" and array.size > 0 and not np.isnan(array).any()
        if not good or (finite and np.isinf(array).any()) or (positive and (array <= 0).any()):
            wanted = ("a positive" if positive else "a finite" if finite else "a") + " number"
            raise ValueError(f"{type(self).__name__}: {name} must be {wanted}, not {given!r}")
        self._set(name, array.astype(np.float64))
        return array.astype(np.float64)

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class Elementwise(BuiltIn):
    """Independent elements. Arguments may be arrays, which broadcast to ``size``."""

    size: int | tuple[int, ...] | None = dataclasses.field(default=None, kw_only=True)

    positive: ClassVar[tuple[str, ...]] = ()
    unlimited: ClassVar[tuple[str, ...]] = ()
    support: ClassVar[Interval] = Interval()

    def __post_init__(self) -> None:
        family = type(self).__name__
        for name in self._argument_names():
            self._numbers(name, name in self.positive, name not in self.unlimited)
        if self.size is not None:
            lengths = tuple(whole_number("size", n) for n in np.ravel(self.size).tolist())
            self._set("size", lengths if np.ndim(self.size) else lengths[0])
        whole_number("size", math.prod(self.value_shape), high=MOST_COLUMNS)
        try:
            supports = self.supports()
        except ValueError:
            raise ValueError(f"{family}: the arguments do not fit size={self.size}") from None
        for support in supports:
            low, high = support.interior()
            if not low < high:
                raise ValueError(f"{family}: low must be below high in {self!r}")

    @property
    def value_shape(self) -> tuple[int, ...]:
        if self.size is not None:
            return self.size if isinstance(self.size, tuple) else (self.size,)
        return np.broadcast_shapes(*(np.shape(getattr(self, n)) for n in self._argument_names()))

    def _argument_names(self) -> list[str]:
        return [field.name for field in dataclasses.fields(self) if field.name != "size"]

    def _arguments(self) -> dict[str, Array]:
        shape = self.value_shape
        names = self._argument_names()
        return {name: np.broadcast_to(getattr(self, name), shape).ravel() for name in names}

    def _elements(self) -> Iterator[dict[str, float]]:
        arguments = self._arguments()
        for values in zip(*(array.tolist() for array in arguments.values()), strict=True):
            yield dict(zip(arguments, values, strict=True))

    def supports(self) -> tuple[Interval, ...]:
        return tuple(
            Interval(element["low"], element["high"]) if "low" in element else self.support
            for element in self._elements()
        )

    def recipes(self) -> list[Recipe]:
        return [self._recipe(**element) for element in self._elements()]

    def log_density(self, block: Array) -> Array:
        return np.broadcast_to(self._log_density(block, **self._arguments()), block.shape).sum(1)

    @abstractmethod
    def _recipe(self, *arguments: Any, **named: Any) -> Recipe:
        """The recipe of one element, from its arguments."""

    @abstractmethod
    def _log_density(self, *arguments: Any, **named: Any) -> Array:
        """The log-density of each entry of ``x``, from a row of each argument."""


def as_tuples(value: Any) -> Any:
    """An array or list as nested tuples of Python numbers."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value
