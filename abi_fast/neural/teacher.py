"""A learned stand-in for the simulator, whose endless rows teach a posterior what few cannot.

Data given parameters are often simple where parameters given data are not. Then a flow learns the
first well from a small table, and the second can be learned from that flow's draws.
"""

import dataclasses
import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from abi_fast.neural.ensemble import Race, mix
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.recipes import Recipe, teacher_recipes
from abi_fast.neural.schedule import Supply
from abi_fast.neural.trainer import TrainingRows
from abi_fast.seeds import generator, stream_key

CHUNK_ROWS = 2**17
REUSE = 2
"""Steps that see each drawn row, as drawing one costs half as much as training on it."""
MARGINAL = Recipe(layers=2, width=16, depth=1, learning_rate=3e-3, regression=True)


class _Levels:
    """The values of columns that have few. A flow models each as the gap that it stands in."""

    def __init__(self, table: NDArray[Any]) -> None:
        self._columns = {}
        for column, values in enumerate(table.T):
            levels = np.unique(values)
            if len(levels) < 0.5 * len(values):
                padded = (
                    np.pad(levels, 1, "reflect", reflect_type="odd")
                    if len(levels) > 1
                    else levels + np.arange(-1, 2)
                )
                self._columns[column] = levels, (padded[1:] + padded[:-1]) / 2

    def spread(self, table: NDArray[Any], rng: np.random.Generator) -> NDArray[Any]:
        table = table.copy()
        for column, (_, edges) in self._columns.items():
            place = edges[1:-1].searchsorted(table[:, column])
            table[:, column] = rng.uniform(edges[place], edges[place + 1])
        return table

    def snap(self, table: NDArray[Any]) -> NDArray[Any]:
        for column, (levels, edges) in self._columns.items():
            table[:, column] = levels[edges[1:-1].searchsorted(table[:, column])]
        return table


def _with_bounded(features: NDArray[Any]) -> NDArray[Any]:
    """Beside each feature, about its quantile: the scale on which a simulator saw a uniform one."""
    from scipy.special import ndtr

    return np.hstack([features, 12**0.5 * (ndtr(features) - 0.5)])


def taught_rows(race: Race, batch_size: int) -> Supply:
    """Learn the joint distribution of the race's rows, and supply draws from it."""
    data, backend = race.data, race.data.backend
    levels = _Levels(backend.to_host(data.part(0).contexts))
    rng = generator(stream_key(race.seed, "levels"))

    def fitted(change: Any, recipes: list[Recipe], length: float) -> Mixture:
        other = dataclasses.replace(race, data=data.mapped(change))
        checks = other.run(recipes, "learning the simulator", length)
        return mix([checks], data.held_out_shares, data.count)[0]

    # The features' own flow stands for the prior, with any failures and weights allowed for.
    marginal = fitted(lambda features, contexts: (features, contexts[:, :0]), [MARGINAL], 0.15)
    recipes = teacher_recipes(data.count, data.context, data.features)
    conditional = fitted(
        lambda features, contexts: (levels.spread(contexts, rng), _with_bounded(features)),
        recipes,
        1,
    )
    keys = (stream_key(race.seed, f"lesson {lesson}") for lesson in itertools.count())

    def drawn(mixture: Mixture, given: Any) -> Any:
        blocks = mixture.sample(given, 1, next(keys), backend)
        return backend.xp.concatenate([block[:, 0] for _, _, block in blocks])

    def rows(steps: int) -> TrainingRows:
        features = drawn(marginal, backend.xp.empty((-(-steps * batch_size // REUSE), 0), "f"))
        given = backend.asarray(_with_bounded(backend.to_host(features)), np.float32)
        contexts = levels.snap(backend.to_host(drawn(conditional, given)))
        return TrainingRows(features, backend.asarray(contexts, np.float32))

    return Supply(rows, CHUNK_ROWS * REUSE // batch_size + 1)
