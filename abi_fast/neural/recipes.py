"""Ways to build and train one flow. No single one is best for all problems."""

import dataclasses
import math

from abi_fast.checks import positive_number


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A flow's shape, as in ``Flow``, and its optimiser's settings.

    With ``regression``, the flow models what a linear regression on its context leaves over.
    """

    layers: int = 6
    width: int = 32
    depth: int = 3
    learning_rate: float = 8e-3
    weight_decay: float = 0.05
    regression: bool = False

    def __post_init__(self) -> None:
        positive_number("learning_rate", self.learning_rate)
        if self.weight_decay != 0:
            positive_number("weight_decay", self.weight_decay)


_FOR_10_000_ROWS = (
    # Sharp or many-peaked densities want many layers and little decay.
    Recipe(layers=8, width=32, depth=3, learning_rate=1.2e-2, weight_decay=0.05),
    Recipe(layers=6, width=32, depth=3, learning_rate=1.2e-2, weight_decay=0.1, regression=True),
    Recipe(layers=8, width=32, depth=2, learning_rate=1.2e-2, weight_decay=0.15),
    # Noisy contexts want few layers with deep conditioners.
    Recipe(layers=4, width=48, depth=4, learning_rate=1e-2, weight_decay=0.25),
    Recipe(layers=2, width=48, depth=3, learning_rate=6e-3, weight_decay=0.3),
    # Nearly normal densities want the regression, and heavy decay towards it.
    Recipe(layers=2, width=32, depth=2, learning_rate=4e-3, weight_decay=0.8, regression=True),
)


_TEACHERS = (
    # Each splits the columns in its own way, and narrow ones can afford many splits.
    Recipe(layers=8, width=16, depth=3, learning_rate=1.5e-2, weight_decay=0.08),
    Recipe(layers=10, width=16, depth=2, learning_rate=1.5e-2, weight_decay=0.08),
    Recipe(layers=6, width=32, depth=2, learning_rate=1e-2, weight_decay=0.12),
    Recipe(layers=2, width=48, depth=3, learning_rate=1e-2, weight_decay=0.15),
)
_STUDENT = Recipe(layers=8, width=32, depth=3, learning_rate=8e-3, weight_decay=0.01)


def default_recipes(rows: int, features: int, context: int) -> list[Recipe]:
    return [_resized(recipe, rows, features, context) for recipe in _FOR_10_000_ROWS]


def teacher_recipes(rows: int, features: int, context: int) -> list[Recipe]:
    """For data given parameters."""
    return [_resized(recipe, rows, features, context) for recipe in _TEACHERS]


def student_recipe(rows: int, features: int) -> Recipe:
    """For rows without end, from a teacher that had ``rows``."""
    return _resized(_STUDENT, rows, features, 0)


def _resized(recipe: Recipe, rows: int, features: int, context: int) -> Recipe:
    """Wider for more rows or features, and with more decay where there is more to overfit."""
    widening = max(min(max(rows / 9_000, 1) ** 0.2, 2), min(features / 16, 4))
    decay = min(math.sqrt(features * (features + context)) / 8, 3) * math.sqrt(9_000 / rows)
    return dataclasses.replace(
        recipe,
        width=16 * round(recipe.width * widening / 16),
        learning_rate=recipe.learning_rate / widening,
        weight_decay=recipe.weight_decay * decay,
    )
