"""Models of trials and series, and the means and sds of their exact posteriors."""

import numpy as np

import abi_fast as abi
from tests.reference.diffusion import racing_log_density


def moments(points, log_weights):
    weights = np.exp(log_weights - log_weights.max())
    mean = np.average(points, axis=0, weights=weights)
    return mean, np.sqrt(np.average((points - mean) ** 2, axis=0, weights=weights))


def grid(*axes):
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def normal_model(trials=(10, 100)):
    prior = abi.Prior(mean=abi.Normal(0, 3), sd=abi.LogNormal(0, 0.7))
    return abi.Model(prior, abi.batched(lambda rng, mean, sd: rng.normal(mean, sd)), trials=trials)


def normal_moments(values):
    return _linear_moments(np.ones((len(values), 1)), values, 3, 0.7)


def regression_model(trials=(10, 100)):
    def respond(rng, intercept, slope, sd, dose):
        return rng.normal(intercept + slope * dose, sd)

    prior = abi.Prior(intercept=abi.Normal(0, 2), slope=abi.Normal(0, 2), sd=abi.LogNormal(0, 0.5))
    covariates = abi.Prior(dose=abi.Uniform(-1, 3))
    return abi.Model(prior, abi.batched(respond), trials=trials, outputs="y", covariates=covariates)


def regression_moments(rows):
    return _linear_moments(np.column_stack([np.ones(len(rows)), rows[:, 1]]), rows[:, 0], 2, 0.5)


def _linear_moments(design, y, coefficient_sd, log_sd_sd):
    """Given the noise's sd the coefficients are normal, so only the sd needs a grid."""
    sd = np.exp(np.linspace(-5, 5, 2_000))
    identity = np.eye(design.shape[1])
    covariance = np.linalg.inv(
        design.T @ design / sd[:, None, None] ** 2 + identity / coefficient_sd**2
    )
    pull = design.T @ y / sd[:, None] ** 2
    means = np.einsum("gab,gb->ga", covariance, pull)
    fit = np.linalg.slogdet(covariance)[1] + (means * pull).sum(axis=1) - y @ y / sd**2
    log_weights = fit / 2 - len(y) * np.log(sd) - (np.log(sd) / log_sd_sd) ** 2 / 2
    mean, spread = moments(np.column_stack([means, sd]), log_weights)
    within, _ = moments(covariance.diagonal(axis1=1, axis2=2), log_weights)
    return mean, np.sqrt(spread**2 + np.append(within, 0))


def moving_average_model(steps=100):
    """MA(2), with a uniform prior on the triangle where it is invertible."""

    def triangle(rng, n):
        second = 2 * np.sqrt(rng.uniform(size=n)) - 1
        return {"first": rng.uniform(-1 - second, 1 + second), "second": second}

    def series(rng, first, second, steps):
        noise = rng.normal(size=(len(first), np.max(steps) + 2))
        return noise[:, 2:] + first[:, None] * noise[:, 1:-1] + second[:, None] * noise[:, :-2]

    prior = abi.Prior.from_sampler(triangle, bounds={"first": (-2, 2), "second": (-1, 1)})
    return abi.Model(prior, abi.batched(series), steps=steps)


def moving_average_moments(values):
    """By the Cholesky factor of the banded covariance, a row at a time."""
    points = grid(np.linspace(-1.995, 1.995, 240), np.linspace(-0.995, 0.995, 120))
    points = points[np.abs(points[:, 0]) < 1 + points[:, 1]]
    first, second = points.T
    diagonals, previous_near, scores, total = [np.inf, np.inf], 0, [0, 0], 0
    for value in values:
        far = second / diagonals[0]
        near = (first + first * second - far * previous_near) / diagonals[1]
        diagonal = np.sqrt(1 + first**2 + second**2 - far**2 - near**2)
        score = (value - far * scores[0] - near * scores[1]) / diagonal
        total = total - np.log(diagonal) - score**2 / 2
        diagonals, previous_near, scores = [diagonals[1], diagonal], near, [scores[1], score]
    return moments(points, total)


def racing_likelihood(prior):
    def log_density(trials, drift, threshold, non_decision_time):
        columns = drift[:, None], threshold[:, None], non_decision_time[:, None]
        return racing_log_density(*trials.T, *columns)

    return abi.exact_likelihood(prior, abi.batched(log_density))


def racing_moments(prior, trials, guess):
    """By adaptive importance sampling, which starts from the draws ``guess``."""
    from scipy.stats import multivariate_t

    mean, covariance, rng = guess.mean(axis=0), np.cov(guess.T), np.random.default_rng(1)
    for count in 2_000, 2_000, 8_000:
        proposal = multivariate_t(mean, 1.3 * covariance, df=4, seed=rng)
        points = proposal.rvs(count)
        points = points[np.isfinite(prior.log_prob(points))]
        each = racing_log_density(*trials.T, points[:, None, :2], points[:, [2]], points[:, [3]])
        log_weights = each.sum(axis=1) + prior.log_prob(points) - proposal.logpdf(points)
        weights = np.exp(log_weights - log_weights.max())
        mean, covariance = moments(points, log_weights)[0], np.cov(points.T, aweights=weights)
    return moments(points, log_weights)


def errors(draws, exact):
    """Of many data sets' draws: each mean's error in exact sds, and each sd's relative error."""
    means, sds = np.moveaxis(exact, 1, 0)
    draws = np.asarray(draws)
    return np.abs(draws.mean(axis=1) - means) / sds, np.abs(draws.std(axis=1) / sds - 1)
