"""Fit the drift-diffusion model to each participant and condition in a table of trials.

    python examples/diffusion.py trials.csv --by subject condition

The file has a header and one row a trial, with its response time in seconds and a response of 0 or
1. Without a file, an experiment is simulated. This example needs pandas.
"""

import argparse
import csv
import time

import numpy as np
import pandas as pd

import abi_fast as abi

LATEST_LAPSE = 5.0
LONGEST_MEDIAN = 20
"""In seconds. Slower responses are taken to be in another unit."""


def diffusion_model(counts, lapse):
    """For groups of these sizes. Lapses are guesses, which keep an outlier from bending the fit."""
    return abi.models.ddm(
        trials=(min(counts), max(counts)), lapse=lapse, lapse_times=(0, LATEST_LAPSE)
    )


def read_trials(path, by, rt, response):
    """The columns ``by``, and those of the times and responses under the model's names."""
    options = {"engine": "python", "index_col": False, "skipinitialspace": True}
    table = pd.read_csv(path, sep=None, encoding="utf-8-sig", **options).dropna(how="all")
    table.columns = table.columns.str.strip().str.lower()
    wanted = [name.lower() for name in (*by, rt, response)]
    for name in wanted:
        if list(table.columns).count(name) != 1:
            raise ValueError(f"one column must be {name!r}, but the header is {list(table)}")
    table = table[wanted].set_axis([*by, "rt", "response"], axis=1).convert_dtypes()
    if table.empty:
        raise ValueError("there are no trials")
    if pd.to_numeric(table["rt"], errors="coerce").gt(LONGEST_MEDIAN).sum() > len(table) / 2:
        raise ValueError(f"most of {rt!r} is above {LONGEST_MEDIAN}: give the times in seconds")
    return table


def simulated_trials(by, lapse):
    """Four participants who differ in caution, each in an easy and a hard condition."""
    parts = []
    for subject, separation in enumerate([1.2, 1.5, 1.8, 2.1], 1):
        for condition, drift in ("easy", 1.5), ("hard", 0.5):
            truth = {"drift": drift, "boundary_separation": separation}
            truth |= {"relative_start": 0.5, "non_decision_time": 0.35}
            trials = abi.models.ddm(150, lapse=0.02 * lapse).simulate(1, len(parts), truth).data[0]
            labels = dict(zip(by, (subject, condition), strict=True))
            parts.append(pd.DataFrame(trials, columns=["rt", "response"]).assign(**labels))
    print("Simulated with drifts of 1.5 and 0.5, and separations of 1.2, 1.5, 1.8 and 2.1")
    return pd.concat(parts)


@abi.batched
def log_likelihood(
    trials, drift, boundary_separation, relative_start, non_decision_time, lapse_rate=0.0
):
    """Of each trial, by the series of Navarro and Fuss (2009) for short and for long times."""
    rt, is_upper = trials["rt"], trials["response"] == 1
    drift = np.where(is_upper, -drift[:, None], drift[:, None])
    start = np.where(is_upper, 1 - relative_start[:, None], relative_start[:, None])
    width, decision = boundary_separation[:, None], rt - non_decision_time[:, None]
    scaled = np.maximum(decision, 1e-9) / width**2
    images = (start + 2 * k for k in range(-2, 3))
    short = sum(image * np.exp(-(image**2) / (2 * scaled)) for image in images)
    waves = np.pi * np.arange(1, 4)
    long = sum(wave * np.sin(wave * start) * np.exp(-(wave**2) * scaled / 2) for wave in waves)
    driftless = np.where(scaled < 0.5, short / np.sqrt(2 * np.pi * scaled**3), long) / width**2
    density = driftless * np.exp(-drift * width * start - drift**2 * decision / 2)
    lapses = np.reshape(lapse_rate, (-1, 1))
    return np.log((1 - lapses) * density + lapses * (rt <= LATEST_LAPSE) / (2 * LATEST_LAPSE))


def refined(posterior, trials):
    """Draws under the exact likelihood. Learned summaries are near it only where the model fits."""
    likelihood = abi.exact_likelihood(posterior.prior, log_likelihood)
    observed = trials[["rt", "response"]].astype(float)
    try:
        return posterior.refine(likelihood, observed, draws=2_000, seed=1)
    except abi.ConvergenceError:
        return abi.mcmc(likelihood, observed, draws=2_000, seed=1)


def described(model, learned, draws, trials):
    """Means and sds, how far refining moved them, and what the fit does not reproduce."""
    row = {
        name: f"{draws[name].mean():.3f} ± {draws[name].std():.3f}" for name in model.prior.names
    }
    if draws is not learned:
        moves = (learned.values.mean(axis=0) - draws.values.mean(axis=0)) / draws.values.std(axis=0)
        row["moved"] = f"{np.abs(moves).max():.1f} sd"
    row["atypical"] = "yes" if learned.atypical else ""
    return row | {"misfits": ", ".join(abi.predictive(model, draws, trials, seed=1).misfits)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="a CSV file with one row a trial")
    parser.add_argument("--by", nargs="+", default=["subject", "condition"], metavar="COLUMN")
    parser.add_argument("--rt", default="rt", help="the column of response times")
    parser.add_argument("--response", default="response", help="1 is the upper boundary")
    parser.add_argument("--lapse", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--refine", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--simulations", type=int)
    parser.add_argument("--output", help="a CSV file for the means, sds and quantiles")
    options = parser.parse_args()

    by = options.by if options.path else parser.get_default("by")
    try:
        if options.path:
            table = read_trials(options.path, by, options.rt, options.response)
        else:
            table = simulated_trials(by, options.lapse)
        groups = table.groupby(by, dropna=False)
        model = diffusion_model(groups.size(), options.lapse)
        model.check(table, by=by)
    except (OSError, ValueError, csv.Error) as error:
        parser.error(f"{options.path}: {error}")

    start = time.perf_counter()
    posterior = abi.npe(model, options.simulations, seed=1)
    print(f"Simulated and trained in {time.perf_counter() - start:.0f} s\n")
    print(abi.diagnose(posterior, model, seed=1))

    # A group far beyond the simulations is refused, with the statistic that shows it.
    try:
        draws = posterior.sample_many(table, draws=4_000, seed=1, by=by)
    except abi.OutOfRangeError as error:
        parser.error(f"{options.path}: {error}")
    rows, summaries = {}, {}
    for key, trials in groups:
        learned = draws.group(key)
        try:
            final = refined(posterior, trials) if options.refine else learned
        except (ValueError, abi.ConvergenceError) as error:
            parser.error(f"group {key}: {error}. A very fast response needs --lapse")
        rows[key] = described(model, learned, final, trials)
        summaries[key] = final.summary().to_pandas()
    print(f"\n{len(table):,} trials in {len(draws)} groups:")
    print(pd.DataFrame.from_dict(rows, "index").rename_axis(by).to_string())
    if options.refine:
        print("These follow the exact likelihood. 'moved' is how far the learned means were off.")
    else:
        print("Unrefined: where the model misfits, these can be 2 sd from the exact likelihood's.")
    if options.output:
        pd.concat(summaries, names=by).to_csv(options.output)


if __name__ == "__main__":
    main()
