"""Exact log-densities of a response and its time, in float64. All arguments broadcast."""

import numpy as np
from scipy.special import log_ndtr

import abi_fast as abi


def wiener_log_density(
    rt,
    response,
    drift,
    boundary_separation,
    relative_start=0.5,
    non_decision_time=0.0,
    drift_sd=0.0,
):
    """The drift-diffusion model, by the two series of Navarro and Fuss (2009)."""
    is_upper = np.asarray(response) == 1
    drift = np.where(is_upper, -drift, drift)
    start = np.where(is_upper, 1 - relative_start, relative_start)
    time, is_possible = _decision_time(rt, non_decision_time)
    scaled = time / boundary_separation**2
    distance = start * boundary_separation
    # The drift's factor, averaged over a normal drift.
    widening = 1 + drift_sd**2 * time
    exponent = (distance * drift_sd) ** 2 - 2 * distance * drift - drift**2 * time
    tilt = exponent / (2 * widening) - np.log(widening) / 2

    short, long = np.minimum(scaled, 0.5), np.maximum(scaled, 0.5)
    images = sum((start + 2 * k) * np.exp(-2 * k * (k + start) / short) for k in range(-3, 4))
    waves = sum(
        k * np.exp((1 - k**2) * np.pi**2 * long / 2) * np.sin(k * np.pi * start)
        for k in range(1, 5)
    )
    driftless = np.where(
        scaled < 0.5,
        np.log(images) - start**2 / (2 * short) - np.log(2 * np.pi * short**3) / 2,
        np.log(np.pi * waves) - np.pi**2 * long / 2,
    )
    return np.where(is_possible, tilt + driftless - 2 * np.log(boundary_separation), -np.inf)


def wiener_likelihood(prior):
    """That density as the exact likelihood of the diffusion model's four parameters."""

    @abi.batched(size=64)
    def terms(data, drift, boundary_separation, relative_start, non_decision_time):
        parameters = drift, boundary_separation, relative_start, non_decision_time
        return wiener_log_density(*data.T, *(one[:, None] for one in parameters))

    return abi.exact_likelihood(prior, terms)


def racing_log_density(rt, response, drift, threshold, non_decision_time=0.0):
    """The winner's inverse Gaussian density, times the others' survival. Racers are the last axis
    of `drift`."""
    time, is_possible = _decision_time(rt, non_decision_time)
    root, total = np.sqrt(time), 0.0
    for racer, speed in enumerate(np.moveaxis(drift, -1, 0)):
        gap = (threshold - speed * time) / root
        density = np.log(threshold / root**3) - (gap**2 + np.log(2 * np.pi)) / 2
        below = log_ndtr(gap)
        returned = 2 * speed * threshold + log_ndtr(-(threshold + speed * time) / root)
        survival = below + np.log(-np.expm1(np.minimum(returned - below, -1e-300)))
        total = total + np.where(np.asarray(response) == racer, density, survival)
    return np.where(is_possible, total, -np.inf)


def with_lapses(log_density, rt, lapse_rate, lapse_times=(0.0, 5.0), responses=2):
    """Either log-density, mixed with guesses at uniform times."""
    earliest, latest = lapse_times
    guess = ((rt >= earliest) & (rt <= latest)) / (responses * (latest - earliest))
    with np.errstate(divide="ignore"):
        return np.logaddexp(np.log1p(-lapse_rate) + log_density, np.log(lapse_rate * guess))


def _decision_time(rt, non_decision_time):
    time = np.asarray(rt, dtype=float) - non_decision_time
    return np.where(time > 0, time, 1.0), time > 0
