"""sbi's neural likelihood estimation, with its default network and sampler."""

import time

import arviz
import torch
from sbi.inference import NLE

from benchmarks.peers.sbi_npe import make_prior, tensor


def effective_rate(parameters, data, observed, draws, epochs, **prior):
    """Effective draws a second of the worst parameter, given ``(trials, columns)``."""
    torch.manual_seed(1)
    trainer = NLE(make_prior(**prior), show_progress_bars=False)
    trainer.append_simulations(tensor(parameters), tensor(data)).train(max_num_epochs=epochs)
    posterior = trainer.build_posterior()
    start = time.perf_counter()
    samples = posterior.sample((draws,), x=tensor(observed), show_progress_bars=False)
    seconds = time.perf_counter() - start
    chains = samples.reshape(posterior.num_chains, -1, samples.shape[1]).numpy()
    return {"rate": min(map(arviz.ess, chains.transpose(2, 0, 1))) / seconds}
