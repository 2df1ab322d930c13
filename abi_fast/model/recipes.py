"""The table from which the native kernel draws a prior. ``csrc/math/prior.h`` reads it."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from abi_fast.model.supports import Array, Interval, Simplex, Support


class Variate(enum.IntEnum):
    """A standard random number, drawn in float32. Comments give its constants."""

    UNIFORM = 0
    NORMAL = 1
    HALF_NORMAL = 2
    EXPONENTIAL = 3
    HALF_CAUCHY = 4
    STUDENT = 5  # degrees of freedom
    LOG_GAMMA = 6  # shape; the variate is less log(gamma_centre(shape))
    LOGIT_BETA = 7  # a, b; the difference of two such
    NORMAL_BETWEEN = 8  # low, high
    NORMAL_TAIL = 9  # rate and mass of an exponential proposal, and its point of contact
    CATEGORY = 10  # for each category, the first 32-bit word that selects it; then the codes


class Link(enum.IntEnum):
    """What is done to ``location + scale * variate``."""

    NONE = 0
    EXPONENTIAL = 1
    LOGISTIC = 2
    MIXED = 3  # The constants are a row of a Cholesky factor, applied to the group's variates.
    SHARES = 4  # The softmax over the group.


class Recipe(NamedTuple):
    """How to draw one column. ``group`` counts the columns of the joint draw that it is in."""

    variate: Variate
    location: float = 0.0
    scale: float = 1.0
    link: Link = Link.NONE
    constants: Sequence[float] = ()
    group: int = 1


def gamma_centre(shape: float) -> float:
    """The scale by which the gamma sampler's result is relative, so that float32 can hold it."""
    return shape + 2 / 3 if shape < 1 else shape - 1 / 3


def packed(recipes: Sequence[Recipe], supports: Sequence[Support]) -> Array:
    """One float64 array: nine numbers a column, and then all the constants."""
    limits = []
    for support in supports:
        interval = Interval(0, 1) if isinstance(support, Simplex) else support
        inside = interval if isinstance(interval, Interval) else Interval()
        limits += [inside.interior()] * support.size
    table: list[float] = []
    constants: list[float] = []
    for recipe, (low, high) in zip(recipes, limits, strict=True):
        first = 9 * len(recipes) + len(constants)
        table += [recipe.variate, recipe.link, recipe.group, first, len(recipe.constants)]
        table += [recipe.location, recipe.scale, low, high]
        constants += recipe.constants
    return np.array(table + constants, dtype=np.float64)
