"""Run methods on the sbibm tasks and score them. Draws and scores already kept are reused."""

import argparse
import itertools

from joblib import Parallel, delayed, parallel_config
from tqdm import tqdm

from benchmarks.sbibm import report
from benchmarks.sbibm.c2st import SCORERS
from benchmarks.sbibm.methods import METHODS
from benchmarks.sbibm.references import OBSERVATIONS
from benchmarks.sbibm.runs import Run
from benchmarks.sbibm.tasks import TASKS


def parse_options():
    parser = argparse.ArgumentParser("python -m benchmarks.sbibm", description=__doc__)
    add = parser.add_argument
    add("--method", nargs="+", choices=METHODS, default=["npe"])
    add("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    add("--simulations", nargs="+", type=int, default=[10_000])
    add("--observations", nargs="+", type=int, choices=OBSERVATIONS, default=list(OBSERVATIONS))
    add("--folds", type=int, choices=range(1, 6), default=1, help="how many of the five to score")
    add("--scorer", choices=SCORERS, default="numba")
    add("--workers", type=int, default=-1, help="scoring processes (default: one a core)")
    add("--discard", action="store_true", help="first delete these runs' draws and scores")
    return parser.parse_args()


def main():
    options = parse_options()
    choices = itertools.product(options.method, options.tasks, options.simulations)
    runs = [Run(*choice) for choice in choices]
    if options.discard:
        for run in runs:
            run.discard()
    # Scoring waits for all the training, so as not to slow it.
    for run in tqdm(runs, "training", disable=None):
        run.draw(options.observations)
    folds = itertools.product(options.observations, range(options.folds), [options.scorer])
    jobs = [
        delayed(run.score)(*fold)
        for run, fold in itertools.product(runs, folds)
        if not run.score_path(*fold).exists()
    ]
    with parallel_config("loky", inner_max_num_threads=1):
        scores = Parallel(options.workers, return_as="generator_unordered")(jobs)
        list(tqdm(scores, "scoring", len(jobs), disable=None))
    print(report.write(options.observations, options.folds, options.scorer))


if __name__ == "__main__":
    main()
