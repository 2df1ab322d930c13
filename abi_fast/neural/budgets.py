"""How many simulations ``npe`` makes, and whether it keeps them in a table or trains online."""

import math

from abi_fast.backends import Backend
from abi_fast.checks import whole_number
from abi_fast.model.model import Model
from abi_fast.model.simulations import Simulations
from abi_fast.model.simulators import PlainSimulator
from abi_fast.model.tables import listed
from abi_fast.neural.ensemble import Training
from abi_fast.neural.online import Online
from abi_fast.neural.posterior import Posterior
from abi_fast.neural.replay import Replay
from abi_fast.neural.training_data import (
    DEFAULT_SIMULATIONS,
    LEAST_ROWS,
    lengths_of,
    table_of,
)
from abi_fast.seeds import stream_key
from abi_fast.store.table import StoredSimulations

DEFAULT_ROWS = 2**24
"""Trials or steps in a default table, as far as its number of data sets stays in these limits."""
LEAST_BY_DEFAULT, MOST_BY_DEFAULT = 5_000, 100_000

MOST_TABLE_ROWS = 2**25
"""A budget of more trials or steps is streamed, if it is ``LEAST_STREAMED`` data sets or more."""
LEAST_STREAMED = 200_000


def default_simulations(model: Model | Simulations) -> int | None:
    """More than for data of one shape, unless each trial is a call of plain Python."""
    lengths = lengths_of(model)
    if not isinstance(model, Model) or lengths is None:
        return None
    most = DEFAULT_SIMULATIONS if isinstance(model.simulator, PlainSimulator) else MOST_BY_DEFAULT
    return min(max(2 * DEFAULT_ROWS // sum(lengths), LEAST_BY_DEFAULT), most)


def online_training(
    model: Model | Simulations,
    seed: int,
    backend: Backend,
    limits: tuple[int | None, int | None, float | None],
    resume: Posterior | None,
    training: Training,
) -> Online | None:
    """``None`` for training on a table."""
    if not isinstance(resume, Posterior | None):
        raise TypeError(f"resume takes a Posterior, not {type(resume).__name__}")
    if hasattr(resume, "on_its_region"):
        raise ValueError("a focused posterior cannot resume on the whole prior: focus it again")
    simulations, steps, seconds = limits
    allows_online = isinstance(model, Model) and not (training.epochs or training.validation)
    if steps is None and seconds is None and resume is None:
        if isinstance(model, StoredSimulations) and lengths_of(model):
            store = table_of(model, simulations, seed, False)
            if math.prod(store.datasets.values.shape) > MOST_TABLE_ROWS:
                return Replay(store, seed, backend, training)
        count = 0 if simulations is None else whole_number("simulations", simulations, LEAST_ROWS)
        rows = count * sum(lengths_of(model) or ()) // 2
        if not allows_online or count < LEAST_STREAMED or rows < MOST_TABLE_ROWS:
            return None
    elif not allows_online:
        raise ValueError(
            "seconds=, training_steps= and resume= train on fresh simulations, so they need a "
            "Model and not a table, and take neither epochs= nor validation="
        )
    elif simulations is not None and resume is None:
        raise ValueError("give one kind of budget: simulations=, or seconds= and training_steps=")
    assert isinstance(model, Model)
    if resume is None:
        return Online(model, seed, backend, limits)
    seed = stream_key(seed, f"after {resume.simulations}")
    return Online(model, seed, backend, limits, (resume.simulations, resume.failed))


def check_resumable(resume: Posterior, model: Model | Simulations, is_reshaped: object) -> None:
    if is_reshaped:
        raise ValueError("a resumed posterior keeps its recipes, scaling, supports and summaries")
    theirs, ours = (
        {"prior": one.prior.to_json(), **one.layout.to_json()} for one in (resume, model)
    )
    # Undeclared kinds are found from simulations.
    ours["kinds"] = [
        own or other for own, other in zip(ours["kinds"], theirs["kinds"], strict=False)
    ]
    if different := [name for name in ours if ours[name] != theirs[name]]:
        raise ValueError(
            f"the posterior to resume is of another model: see its {listed(different)}"
        )
