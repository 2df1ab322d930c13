"""One small file of each kind, and the question that every later release must answer alike.

`python -m tests.formats.released FOLDER` writes them, once for each new format. A folder that was
released is never written again.
"""

import json
import sys
from pathlib import Path

import numpy as np

import abi_fast as abi

PARAMETERS = np.array([[0.3, 0.8], [0.6, 1.5]])
ONE, TRIALS = [0.5, 1], np.array([[0.1, 0], [0.9, 1], [0.4, 1], [1.3, 0]])

ANSWERS = {
    "flow": lambda flow: flow.log_prob(PARAMETERS, PARAMETERS[::-1]),
    "posterior": lambda posterior: posterior.log_prob(PARAMETERS, ONE),
    "focused": lambda posterior: posterior.log_prob(PARAMETERS, ONE),
    "trials": lambda posterior: posterior.log_prob(PARAMETERS, TRIALS),
    "steps": lambda posterior: posterior.log_prob(PARAMETERS, np.tile(TRIALS, (3, 1))),
    "likelihood": lambda likelihood: likelihood.log_prob(PARAMETERS, TRIALS),
    "store": lambda table: np.hstack([table.parameters, table.data]),
}


def trial(rng, share, scale):
    return rng.normal(share, scale), rng.binomial(1, share)


def series(rng, share, scale):
    return np.column_stack([rng.normal(share, scale, 12), rng.binomial(1, share, 12)])


def write(folder):
    prior = abi.Prior(share=abi.Beta(2, 2), scale=abi.Gamma(shape=2, scale=0.5))
    model, many = abi.Model(prior, trial), abi.Model(prior, trial, trials=(3, 6))
    small = {"simulations": 200, "seed": 1, "recipes": [abi.Recipe(2, 16, 1)], "epochs": 5}
    network = abi.SummaryNetwork(width=16, depth=1, size=4)
    table, flow = (
        model.simulate(5, seed=1, store=folder / "store"),
        abi.Flow(2, 2, 2, 16, 1, seed=1),
    )
    flow.fit(table.parameters, table.data, epochs=5)
    posterior = abi.npe(model, **small)
    saved = {
        "flow": flow,
        "posterior": posterior,
        "focused": posterior.focus(model, ONE, 100, seed=1),
        "trials": abi.npe(many, summary_network=network, **small),
        "steps": abi.npe(abi.Model(prior, series, steps=12), summary_network=network, **small),
        "likelihood": abi.nle(many, **small),
    }
    for name, one in saved.items():
        one.save(folder / name)
    answers = {
        name: ANSWERS[name](one).tolist() for name, one in (saved | {"store": table}).items()
    }
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")
    (folder / "store" / ".lock").unlink(missing_ok=True)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    write(Path(sys.argv[1]))
