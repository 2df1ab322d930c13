"""The two differential-equation tasks of Lueckmann et al. (2021)."""

import math

from abi_fast.model.columns import Count, Real
from abi_fast.model.model import Model
from abi_fast.model.prior import Prior
from abi_fast.model.univariate import LogNormal
from abi_fast.models.native import ModelId, checked_prior, native_model
from abi_fast.models.parameters import Parameter


def sir(*, prior: Prior | None = None) -> Model:
    """An epidemic among a million people, with contact rate ``beta`` and recovery rate ``gamma``.

    One person is infected at first. The data count the infected among 1,000 people tested on each
    of days 0, 17, ..., 153.

    >>> sir().simulate(100, seed=1).data.shape
    (100, 10)
    """
    prior = checked_prior(
        prior, beta=LogNormal(math.log(0.4), 0.5), gamma=LogNormal(math.log(0.125), 0.2)
    )
    outputs = {f"day_{day}": Count(0, 1000) for day in range(0, 170, 17)}
    return native_model(ModelId.SIR, [Parameter("beta", 0), Parameter("gamma", 0)], prior, outputs)


def lotka_volterra(*, prior: Prior | None = None) -> Model:
    """Prey X and predators Y, with ``X' = alpha X - beta X Y`` and ``Y' = delta X Y - gamma Y``.

    They start at 30 and 1. The data are the prey at times 0, 2.1, ..., 18.9 and then the
    predators, with log-normal noise of 0.1.

    >>> lotka_volterra().simulate(100, seed=1).data.shape
    (100, 20)
    """
    means = {"alpha": -0.125, "beta": -3, "gamma": -0.125, "delta": -3}
    prior = checked_prior(prior, **{name: LogNormal(mean, 0.5) for name, mean in means.items()})
    inputs = [Parameter(name, 0) for name in means]
    outputs = {
        f"{kind}_{time}": Real(low=0) for kind in ("prey", "predators") for time in range(10)
    }
    return native_model(ModelId.LOTKA_VOLTERRA, inputs, prior, outputs)
