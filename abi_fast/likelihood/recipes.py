"""The flows that ``nle`` trains by default, for a table of so many units."""

import dataclasses
from collections.abc import Sequence

from abi_fast.neural.recipes import Recipe, default_recipes

AMPLE_UNITS = 150_000
"""With more, no flow overfits, and the recipes that guard against it only cost time."""

# A flow of one feature needs no layers to couple features, so its weights go into depth.
_SINGLE = (
    Recipe(layers=3, width=32, depth=3, learning_rate=8e-3, weight_decay=0.04),
    Recipe(layers=2, width=32, depth=3, learning_rate=8e-3, weight_decay=0.15, regression=True),
    Recipe(layers=1, width=48, depth=4, learning_rate=6e-3, weight_decay=0.05),
)
_INTERVAL = (
    Recipe(layers=3, width=32, depth=3, learning_rate=8e-3, weight_decay=0.03),
    Recipe(layers=1, width=32, depth=4, learning_rate=8e-3, weight_decay=0.05),
)
# Each of many whole parts is given all the earlier ones, which takes a wider network.
MANY_INPUTS = 64
_WIDE_INTERVAL = (
    Recipe(layers=1, width=64, depth=3, learning_rate=5e-3, weight_decay=0.05),
    Recipe(layers=2, width=32, depth=2, learning_rate=4e-3, weight_decay=0.3),
)


def real_recipes(units: int, features: int, context: int) -> list[Recipe]:
    if features == 1:
        return _for_size(_SINGLE, units)
    recipes = default_recipes(units, features, context)
    return recipes[:2] if units > AMPLE_UNITS else recipes


def idle_recipes(units: int, features: int) -> list[Recipe]:
    """Their density moves only the evidence."""
    return default_recipes(units, features, 0)[1:2]


def whole_recipes(units: int, context: int) -> list[Recipe]:
    return _for_size(_WIDE_INTERVAL if context > MANY_INPUTS else _INTERVAL, units)


def _for_size(recipes: Sequence[Recipe], units: int) -> list[Recipe]:
    """Decay biases a trial's likelihood, and the bias adds up over the observed trials."""
    factor = (10_000 / units) ** 0.7
    return [dataclasses.replace(one, weight_decay=one.weight_decay * factor) for one in recipes]
