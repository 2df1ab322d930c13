"""The default training of a posterior: a race of recipes, and then whatever it shows is lacking."""

import dataclasses

import numpy as np

from abi_fast.neural.ensemble import History, Race, mix
from abi_fast.neural.flow_set import Member
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.recipes import Recipe, student_recipe
from abi_fast.neural.reduction import lifted, projection
from abi_fast.neural.schedule import Budget, Checks
from abi_fast.neural.teacher import taught_rows

# Differences of held-out loss, in nats.
DISAGREEMENT = 0.03
"""What mixing gains over the best flow, when flows are limited by their rows."""
DIFFICULTY = 0.1
"""What the best flow gains over the median one, when flows are limited by their size or steps."""

MOST_TAUGHT_COLUMNS = 24
FURTHER_LENGTH = 2
STUDENT_BATCH = 512
STUDENT_LENGTH = 2.5
TUNING = Recipe(learning_rate=7e-4, weight_decay=0)


def fit_in_stages(race: Race) -> tuple[Mixture, History]:
    """Every stage's flows join one mixture, so a stage that does not help costs only its time."""
    data, recipes = race.data, race.recipes()
    first = race.run(recipes)
    races = [first]
    if race.training.recipes is None and race.training.epochs is None:
        losses = -first.log_densities @ data.held_out_shares
        best, mixed_loss = losses.argmin(), mix(races, data.held_out_shares, data.count)[1].loss
        wants_rows = losses[best] - mixed_loss > DISAGREEMENT
        if first.since_best()[best] <= 2 and np.median(losses) - losses[best] > DIFFICULTY:
            races.append(_further(race, recipes[best], first.members[best]))
            wants_rows = losses[best] - _least_loss(races[-1], race) < DIFFICULTY
        if wants_rows:
            races += _taught(race, first, best)
    return mix(races, data.held_out_shares, data.count)


def _further(race: Race, recipe: Recipe, member: Member) -> Checks:
    slower = dataclasses.replace(recipe, learning_rate=recipe.learning_rate / 2)
    length = FURTHER_LENGTH * _growth(race)
    return race.run([slower], "training further", length, [member], rotated=True)


def _growth(race: Race) -> float:
    """A larger table leaves more to be gained from steps."""
    return min(max(race.data.count / 9_000, 1) ** 0.3, 2)


def _least_loss(checks: Checks, race: Race) -> float:
    return -(checks.log_densities @ race.data.held_out_shares).max()


def _taught(race: Race, first: Checks, best: int) -> list[Checks]:
    data = race.data
    if data.context <= MOST_TAUGHT_COLUMNS:
        return _student(race)
    matrix = projection(first.members[best], data, MOST_TAUGHT_COLUMNS)
    # Not a matrix product, whose bits would depend on the threads of NumPy's library.
    narrow = data.mapped(
        lambda features, contexts: (features, np.einsum("rc,kc->rk", contexts, matrix))
    )
    race = dataclasses.replace(race, data=narrow)
    races = [race.run(race.recipes()[1::2], "training on fewer columns")]
    lost = _least_loss(races[0], race) - _least_loss(first, race)
    if lost < DIFFICULTY and narrow.context <= MOST_TAUGHT_COLUMNS:
        races += _student(race)
    for checks in races:
        checks.members = [lifted(member, matrix) for member in checks.members]
    return races


def _student(race: Race) -> list[Checks]:
    """A flow trained on a teacher's rows, and then briefly on the real ones."""
    data = race.data
    rows = STUDENT_LENGTH * _growth(race) * race.training.batch_and_total(data.count)[1]
    steps = round(rows / STUDENT_BATCH)
    plan = taught_rows(race, STUDENT_BATCH), Budget(steps), STUDENT_BATCH
    taught = race.run(
        [student_recipe(data.count, data.features)], "training on its rows", plan=plan, rotated=True
    )
    return [taught, race.run([TUNING], "tuning", 0.15, taught.members)]
