"""Fit a stochastic SIR epidemic to daily counts of the ill.

    python examples/epidemic.py outbreak.csv --column in_bed --population 763

The file has a header and one row a day, in order. Without a file, an outbreak is simulated.
"""

import argparse
import contextlib
import csv
import itertools
import math
import re
import time
from pathlib import Path

import numpy as np

import abi_fast as abi

STEPS_A_DAY = 4


def sir_model(population, days):
    @abi.simulator
    def sir(rng, contact_rate, days_ill, first_cases, noise):
        ill = math.ceil(first_cases)
        susceptible = max(population - ill, 0)
        counts = np.empty(days)
        for day in range(days):
            for _ in range(STEPS_A_DAY):
                pressure = contact_rate * ill / population
                infections = rng.binomial(susceptible, -math.expm1(-pressure / STEPS_A_DAY))
                recoveries = rng.binomial(ill, -math.expm1(-1 / (days_ill * STEPS_A_DAY)))
                susceptible -= infections
                ill += infections - recoveries
            # Counts scatter more than a Poisson's, and a few of the ill have something else.
            counts[day] = rng.poisson((ill + 0.1) * rng.gamma(noise**-2, noise**2))
        return counts

    prior = abi.Prior(
        contact_rate=abi.LogNormal(math.log(1.2), 0.5),
        days_ill=abi.LogNormal(math.log(3), 0.5),
        first_cases=abi.LogUniform(0.5, 10),
        noise=abi.LogUniform(0.05, 1),
    )
    return abi.Model(prior, sir)


def read_counts(path, column):
    lines = Path(path).read_text("utf-8-sig").strip("\n").splitlines() or [""]
    table = csv.reader(lines, delimiter=max(",;\t", key=lines[0].count))
    header, *rows = ([cell.strip().lower() for cell in row] for row in table)
    # Under a single column, an empty line is a day without a count.
    rows = [dict(zip(header, row, strict=False)) for row in rows if any(row) or len(header) == 1]
    if column.lower() not in header or not rows:
        raise ValueError(f"no counts in a column {column!r}; the header is {header}")
    check_days(rows)
    return np.array([count_in(row, column, day) for day, row in enumerate(rows, 1)])


def count_in(row, column, day):
    cell = row.get(column.lower(), "")
    with contextlib.suppress(ValueError):
        if (count := float(cell)) >= 0 and count.is_integer():
            return count
    raise ValueError(f"day {day} has {cell!r} for {column!r}, which is not a count")


def check_days(rows):
    """A total is not a day, and ISO dates must follow one another."""
    if any(re.match(r"(grand )?(total|sum)s?\b", cell) for cell in rows[-1].values()):
        raise ValueError("the last row is a total: remove it")
    dates = [row.get("date", "")[:10] for row in rows]
    if re.fullmatch(r"\d{4}-\d\d-\d\d", dates[0]):
        for before, date in itertools.pairwise(dates):
            if date != str(np.datetime64(before) + 1):
                raise ValueError(f"{date!r} follows {before!r}: give every day once, in order")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path", nargs="?", help="a CSV file with one row a day")
    parser.add_argument("--column", default="in_bed", help="the number who are ill that day")
    parser.add_argument("--population", type=int, default=763)
    parser.add_argument("--simulations", type=int, default=30_000)
    options = parser.parse_args()

    if options.path:
        try:
            observed = read_counts(options.path, options.column)
        except (OSError, ValueError) as error:
            parser.error(f"{options.path}: {error}")
        model = sir_model(options.population, len(observed))
    else:
        model = sir_model(options.population, days=14)
        truth = {"contact_rate": 1.7, "days_ill": 2.2, "first_cases": 2, "noise": 0.15}
        observed = model.simulate(1, seed=1, given=truth).data[0]
        print(f"An outbreak simulated with {truth}")

    start = time.perf_counter()
    posterior = abi.npe(model, simulations=options.simulations, seed=1)
    print(f"Compiled, simulated and trained in {time.perf_counter() - start:.1f} s\n")

    draws = posterior.sample(observed, draws=4_000, seed=1)
    print(draws.summary())
    low, median, high = np.quantile(draws["contact_rate"] * draws["days_ill"], [0.05, 0.5, 0.95])
    print(f"\nR0 is {median:.1f}, with a 90% interval of {low:.1f} to {high:.1f}")

    replicas = model.simulate(len(draws), seed=2, given=draws).data
    # Some chains of infection die out at once, and nobody would have recorded those.
    replicas = replicas[replicas.sum(axis=1) > observed.sum() / 10]
    bands = np.quantile(replicas, [0.025, 0.5, 0.975], axis=0)
    print("\nday  observed   2.5%    50%  97.5%  of the posterior's outbreaks")
    for day, (count, band) in enumerate(zip(observed, bands.T, strict=True), 1):
        print(f"{day:3}  {count:8.0f}", *(f"{value:6.0f}" for value in band))
    covered = np.count_nonzero((bands[0] <= observed) & (observed <= bands[2]))
    print(f"The 95% band covers {covered} of {len(observed)} days")


if __name__ == "__main__":
    main()
