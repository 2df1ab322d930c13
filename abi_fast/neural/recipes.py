"""Ways to build and train one flow. No single one is best for all problems."""

import dataclasses

from abi_fast.checks import positive_number


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A flow's shape, as in ``Flow``, and its optimiser's settings.

    With ``regression``, the flow models what a linear regression on its context leaves over.
    """

    layers: int = 6
    width: int = 64
    depth: int = 2
    learning_rate: float = 4e-3
    weight_decay: float = 0.03
    regression: bool = False

    def __post_init__(self) -> None:
        positive_number("learning_rate", self.learning_rate)
        if self.weight_decay != 0:
            positive_number("weight_decay", self.weight_decay)


DEFAULT_RECIPES = (
    # Sharp or many-peaked densities want many layers and little decay.
    Recipe(layers=6, width=48, depth=2, learning_rate=6e-3, weight_decay=0.05),
    Recipe(layers=4, width=48, depth=3, learning_rate=6e-3, weight_decay=0.2),
    # Noisy contexts want few layers with deep conditioners.
    Recipe(layers=2, width=64, depth=4, learning_rate=4e-3, weight_decay=0.5),
    # Nearly normal densities want the regression, and heavy decay towards it.
    Recipe(layers=4, width=32, depth=2, learning_rate=4e-3, weight_decay=0.3, regression=True),
    Recipe(layers=2, width=32, depth=2, learning_rate=3e-3, weight_decay=3, regression=True),
)
