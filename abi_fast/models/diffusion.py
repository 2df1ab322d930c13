"""Models of a response and its time, as first passages of Brownian motion with unit noise."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from abi_fast.checks import whole_number
from abi_fast.model.columns import Category, Kind, Real
from abi_fast.model.declarations import Length
from abi_fast.model.model import Model
from abi_fast.model.prior import Prior
from abi_fast.model.univariate import Uniform
from abi_fast.models.native import Input, ModelId, checked_prior, native_model
from abi_fast.models.parameters import LARGEST, Parameter

MOST_RESPONSES = 256

_VARIABILITY = {
    "drift_sd": Uniform(0, 2),
    "start_range": Uniform(0, 0.4),
    "non_decision_range": Uniform(0, 0.2),
}


def ddm(
    trials: Length = 100,
    *,
    prior: Prior | None = None,
    variability: bool = False,
    lapse: bool | float = False,
    lapse_times: tuple[float, float] = (0.0, 5.0),
    fixed: Mapping[str, float] | None = None,
) -> Model:
    """The drift-diffusion model (Ratcliff, 1978), sampled exactly. A trial is ``rt, response``.

    Evidence moves at ``drift`` between barriers ``boundary_separation`` apart, from the share
    ``relative_start`` of the way up. The response is 1 at the upper barrier and 0 at the lower,
    and its time includes ``non_decision_time``.

    ``variability`` adds ``drift_sd``, and ``start_range`` and ``non_decision_range``, which are the
    full widths of centred uniform spreads across trials. ``lapse`` adds ``lapse_rate``, or as a
    number fixes it: the share of trials that are guesses, at a time uniform over ``lapse_times``.
    A ``prior`` can hold any of these, and ``fixed`` gives parameters a value in place of a prior.

    >>> model = ddm(200, lapse=0.02, fixed={"relative_start": 0.5})
    >>> model.prior.names
    ('drift', 'boundary_separation', 'non_decision_time')
    >>> model.simulate(10, seed=1).data.shape
    (10, 200, 2)
    """
    default = {
        "drift": Uniform(-4, 4),
        "boundary_separation": Uniform(0.5, 3),
        "relative_start": Uniform(0.2, 0.8),
        "non_decision_time": Uniform(0.1, 1),
    }
    own = [
        Parameter("drift"),
        Parameter("boundary_separation", 0),
        Parameter("relative_start", 0, 1, default=0.5),
        Parameter("drift_sd", 0, default=0),
        Parameter("start_range", 0, 1, default=0, centre="relative_start"),
        Parameter("non_decision_range", 0, default=0, centre="non_decision_time"),
    ]
    prior, fixed = _prior_and_fixed(
        prior, default, _VARIABILITY if variability else {}, lapse, fixed
    )
    inputs = [*_shared_inputs(lapse_times), *own]
    return native_model(ModelId.DDM, inputs, prior, _outputs(2), trials, fixed)


def racing_diffusion(
    trials: Length = 100,
    *,
    prior: Prior | None = None,
    responses: int | None = None,
    lapse: bool | float = False,
    lapse_times: tuple[float, float] = (0.0, 5.0),
    fixed: Mapping[str, float] | None = None,
) -> Model:
    """Racing diffusions (Tillman, Van Zandt and Logan, 2020). A trial is ``rt, response``.

    Each response has an accumulator that moves from 0 at its element of the vector ``drift``. The
    position of the first to reach ``threshold`` is the response, and its time includes
    ``non_decision_time``. There are two ``responses``, or as many as the prior has drifts.
    The other options are those of ``ddm``.

    >>> racing_diffusion(trials=(200, 350)).prior.columns
    ('drift[0]', 'drift[1]', 'threshold', 'non_decision_time')
    """
    if responses is None:
        shape = prior.shapes.get("drift") if isinstance(prior, Prior) else None
        responses = shape[0] if shape else 2
    responses = whole_number("the number of responses", responses, 2, MOST_RESPONSES)
    default = {
        "drift": Uniform(0.1, 5, size=responses),
        "threshold": Uniform(0.5, 3),
        "non_decision_time": Uniform(0.05, 1),
    }
    own = (
        Parameter("threshold", 0),
        ("racers", responses),
        Parameter("drift", 0, shape=(responses,)),
    )
    prior, fixed = _prior_and_fixed(prior, default, {}, lapse, fixed)
    inputs = [*_shared_inputs(lapse_times), *own]
    return native_model(ModelId.RACING_DIFFUSION, inputs, prior, _outputs(responses), trials, fixed)


def _prior_and_fixed(
    prior: Prior | None,
    default: Mapping[str, Any],
    asked_for: Mapping[str, Any],
    lapse: bool | float,
    fixed: Mapping[str, float] | None,
) -> tuple[Prior, Mapping[str, float]]:
    if not isinstance(fixed, Mapping | None):
        raise ValueError(f"fixed must be a dict of values by name, not {fixed!r:.80}")
    fixed = dict(fixed or {})
    if not isinstance(lapse, bool | np.bool_):
        if fixed.setdefault("lapse_rate", lapse) is not lapse:
            raise ValueError("give the lapse rate once, as lapse= or in fixed=")
    elif lapse:
        asked_for = {**asked_for, "lapse_rate": Uniform(0, 0.1)}
    free = {name: one for name, one in {**default, **asked_for}.items() if name not in fixed}
    prior = checked_prior(prior, **free)
    if missing := [name for name in asked_for if name in free and name not in prior.names]:
        raise ValueError(
            f"the options ask for {', '.join(missing)}: add each to the prior, or to fixed="
        )
    return prior, fixed


def _shared_inputs(lapse_times: Any) -> Sequence[Input]:
    try:
        earliest, latest = lapse_times
        is_valid = 0 <= earliest < latest < LARGEST
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid:
        raise ValueError(f"lapse_times must be (earliest, latest), from 0, not {lapse_times!r}")
    return [
        Parameter("lapse_rate", 0, 1, default=0),
        ("lapse_earliest", earliest),
        ("lapse_latest", latest),
        Parameter("non_decision_time", 0),
    ]


def _outputs(responses: int) -> dict[str, Kind]:
    return {"rt": Real(low=0), "response": Category(range(responses))}
