"""Labels of categories, and the numbers that stand for them in a table."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Label = str | float | bool


def checked_labels(labels: Iterable[Any]) -> tuple[Label, ...]:
    """``labels`` as plain Python values: distinct, and all strings or all finite numbers."""
    if isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise ValueError(f"categories must be given as a list, not {labels!r}")
    plain = tuple(label.item() if isinstance(label, np.generic) else label for label in labels)
    numbers = all(isinstance(label, int | float) and math.isfinite(label) for label in plain)
    if not plain or not (numbers or all(isinstance(label, str) for label in plain)):
        raise ValueError(f"categories must be all strings or all finite numbers, not {plain!r}")
    if len(set(plain)) < len(plain):
        raise ValueError(f"categories must be distinct, not {plain!r}")
    return plain


def are_text(labels: Sequence[Label]) -> bool:
    """Whether there are labels, and they are strings."""
    return bool(labels) and isinstance(labels[0], str)


def codes_of(labels: Sequence[Label]) -> NDArray[np.float64]:
    """Numbers stand for themselves, and strings for their position."""
    return np.array(range(len(labels)) if are_text(labels) else labels, dtype=np.float64)


def folded(text: object) -> str:
    """A name or label without its letter case and surrounding space."""
    return str(text).strip().casefold()
