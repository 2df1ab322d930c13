"""The marginal likelihood of a model, and the comparison of two."""

import dataclasses
import math
from typing import Any

import numpy as np

from abi_fast.model.supports import Array


@dataclasses.dataclass(frozen=True)
class Evidence:
    """The logarithm of the probability of ``subject``, which names some data or summaries.

    ``error`` is its Monte Carlo standard error, and leaves out that of an approximate likelihood.
    """

    log: float
    error: float
    subject: str


class BayesFactor(float):
    """A ratio of two evidences. ``log`` is its logarithm, and ``log_error`` the error of that."""

    log: float
    log_error: float


def bayes_factor(first: Any, second: Any) -> BayesFactor:
    """The evidence for the first model over that for the second, from the draws of each.

    Evidences of different data, or of different summaries of the same data, are refused.

    >>> round(bayes_factor(Evidence(-1.0, 0.01, "data"), Evidence(-3.0, 0.01, "data")), 2)
    7.39
    """
    one, other = (getattr(each, "evidence", each) for each in (first, second))
    if not (isinstance(one, Evidence) and isinstance(other, Evidence)):
        raise ValueError("bayes_factor takes what mcmc or refine gave for one data set, twice")
    if one.subject != other.subject:
        raise ValueError(
            f"these evidences cannot be compared: one is of the {one.subject}, and the other of "
            f"the {other.subject}. Fit both models to the same data, with the same summaries"
        )
    log = one.log - other.log
    factor = BayesFactor(math.inf if log > 709 else math.exp(log))
    factor.log, factor.log_error = log, math.hypot(one.error, other.error)
    return factor


def bridged(chains: Array, proposed: Array, worth: float, subject: str) -> Evidence:
    """Bridge sampling (Meng and Wong, 1996), with the error of Frühwirth-Schnatter (2004).

    Both arrays are logarithms of the unnormalised posterior over a proposal: at the states of
    ``(chains, steps)``, which are ``worth`` so many independent ones, and at the proposal's draws.
    """
    from scipy.special import expit

    log_odds = math.log(worth / len(proposed))
    log_evidence = float(np.median(chains))
    for _ in range(200):
        rising = expit(proposed - log_evidence + log_odds) + 1e-100
        falling = expit(log_evidence - chains - log_odds) + 1e-100
        change = math.log(rising.mean() / falling.mean()) - log_odds
        log_evidence += change
        if abs(change) < 1e-4:
            break
    means = [rising, falling.mean(axis=1)]
    variance = sum(each.var(ddof=1) / len(each) / each.mean() ** 2 for each in means)
    return Evidence(log_evidence, math.sqrt(variance), subject)
