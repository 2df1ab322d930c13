"""Checks of the plain arguments that many calls share."""

import math
from numbers import Real
from typing import Any, Literal

from abi_fast.limits import memory_bytes

Outside = Literal["raise", "nan", "extrapolate"]


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any, low: int = 1, high: int = 2**62) -> int:
    """``value`` as an int, if it is whole and in range. ``1e6`` counts as whole."""
    if not _is_number(value) or not math.isfinite(value) or value != int(value):
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    number = int(value)
    if number < low:
        raise ValueError(f"{name} must be at least {low:,}, not {number:,}")
    if number > high:
        raise ValueError(f"{name} must be at most {high:,}, not {number:,}")
    return number


def positive_number(name: str, value: Any) -> float:
    """``value`` as a float, if it is finite and above zero."""
    if not _is_number(value) or not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive number, not {value!r}")
    return float(value)


def is_strict(outside: Outside) -> bool:
    """Whether ``outside`` forbids extrapolation."""
    if outside not in ("raise", "nan", "extrapolate"):
        raise ValueError(f"outside must be 'raise', 'nan' or 'extrapolate', not {outside!r}")
    return outside != "extrapolate"


def fits_in_memory(what: str, values: int, bytes_each: int = 8) -> None:
    """Refuse at once what the system would kill the process for later."""
    needed, allowed = values * bytes_each, memory_bytes()
    if needed > allowed:
        raise ValueError(
            f"{what} would need {needed / 1e9:,.1f} GB or more, and this process may use "
            f"{allowed / 1e9:,.1f} GB of memory"
        )
