"""Checks of the plain arguments that many calls share."""

import math
from numbers import Real


def whole_number(name: str, value: object, low: int = 1, high: int = 2**62) -> int:
    """``value`` as an int, if it is whole and in range. ``1e6`` counts as whole."""
    if isinstance(value, bool) or not isinstance(value, Real) or value % 1 != 0:
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    number = math.floor(value)
    if number < low:
        raise ValueError(f"{name} must be at least {low:,}, not {number:,}")
    if number > high:
        raise ValueError(f"{name} must be at most {high:,}, not {number:,}")
    return number


def positive_number(name: str, value: object) -> float:
    """``value`` as a float, if it is finite and above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a positive number, not {value!r}")
    return float(value)
