"""The calibration check that a posterior gets on the rows held out from its training."""

import numpy as np

from abi_fast.diagnostics.calibration import LEAST_DATASETS, Calibration, Checks
from abi_fast.diagnostics.forecast import condensed
from abi_fast.diagnostics.ranks import Placement, units_of
from abi_fast.model.simulations import Simulations
from abi_fast.neural.encoding import ParameterEncoder
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.training_data import TrainingData
from abi_fast.seeds import generator, stream_key

MOST_DATASETS = 1_000
DRAWS = 100


def held_out_calibration(
    mixture: Mixture, encoder: ParameterEncoder, table: Simulations, data: TrainingData, seed: int
) -> Calibration | None:
    """``None`` if the rows are too few to judge by."""
    backend, shares, key = data.backend, data.held_out_shares, stream_key(seed, "calibration")
    rng = generator(key)
    # Thinning by weight leaves rows from the prior.
    chosen = np.flatnonzero(rng.random(len(shares)) * shares.max() < shares)
    chosen = rng.permutation(chosen)[:MOST_DATASETS]
    if len(chosen) < LEAST_DATASETS:
        return None
    truth = np.asarray(table.parameters_at(data.held_out_rows[chosen]), np.float64)
    contexts = backend.to_host(data.held_out.contexts)[chosen]
    references = table.parameters_at(rng.choice(len(table), len(truth)))
    units = units_of(references)
    # So few draws are never split between blocks.
    blocks = mixture.sample(backend.asarray(contexts, np.float32), DRAWS, key, backend)
    placements = [
        Placement.of(
            truth[rows], encoder.decode(backend.to_host(draws)), references[rows], units, rng
        )
        for rows, _, draws in blocks
    ]
    features = condensed(contexts, len(contexts))
    return Checks(table.prior.columns, Placement.joined(placements), features).verdict()
