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

LONGEST_MEDIAN = 20
"""In seconds. Slower responses are taken to be in another unit."""


def diffusion_model(counts, lapse):
    """For groups of these sizes. Lapses are guesses, which keep an outlier from bending the fit."""
    return abi.models.ddm(trials=(min(counts), max(counts)), lapse=lapse)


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


def simulated_trials(by):
    """Four participants who differ in caution, each in an easy and a hard condition."""
    parts = []
    for subject, separation in enumerate([1.2, 1.5, 1.8, 2.1], 1):
        for condition, drift in ("easy", 1.5), ("hard", 0.5):
            truth = {"drift": drift, "boundary_separation": separation}
            truth |= {"relative_start": 0.5, "non_decision_time": 0.35}
            trials = abi.models.ddm(150, lapse=0.02).simulate(1, len(parts), truth).data[0]
            labels = dict(zip(by, (subject, condition), strict=True))
            parts.append(pd.DataFrame(trials, columns=["rt", "response"]).assign(**labels))
    print("Simulated with drifts of 1.5 and 0.5, and separations of 1.2, 1.5, 1.8 and 2.1")
    return pd.concat(parts)


def report(model, draws, groups):
    """A row for each group: its means and sds, and what its fit does not reproduce."""
    rows = {}
    for key, trials in groups:
        own = draws.group(key)
        check = abi.predictive(model, own, trials, seed=1)
        rows[key] = {
            name: f"{np.mean(own[name]):.3f} ± {np.std(own[name]):.3f}"
            for name in model.prior.names
        }
        rows[key]["atypical"] = "yes" if own.atypical else ""
        rows[key]["misfits"] = ", ".join(check.misfits)
    return pd.DataFrame.from_dict(rows, "index").rename_axis(groups.keys)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="a CSV file with one row a trial")
    parser.add_argument("--by", nargs="+", default=["subject", "condition"], metavar="COLUMN")
    parser.add_argument("--rt", default="rt", help="the column of response times")
    parser.add_argument("--response", default="response", help="1 is the upper boundary")
    parser.add_argument("--lapse", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--simulations", type=int)
    parser.add_argument("--output", help="a CSV file for the means, sds and quantiles")
    options = parser.parse_args()

    by = options.by if options.path else parser.get_default("by")
    try:
        if options.path:
            table = read_trials(options.path, by, options.rt, options.response)
        else:
            table = simulated_trials(by)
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
    print(f"\n{len(table):,} trials in {len(draws)} groups:")
    print(report(model, draws, groups).to_string())
    if options.output:
        draws.summary().to_pandas().to_csv(options.output)


if __name__ == "__main__":
    main()
