"""sbi's neural posterior estimation with its neural spline flow."""

import time

import numpy as np
import torch
from sbi.inference import NPE
from sbi.neural_nets import posterior_nn
from sbi.utils import BoxUniform

from benchmarks.peers import best_seconds


def tensor(array):
    return torch.as_tensor(array, dtype=torch.float32)


def make_prior(family, first, second):
    first, second = tensor(first), tensor(second)
    if family == "uniform":
        return BoxUniform(first, second)
    if family == "normal":
        return torch.distributions.MultivariateNormal(first, second)
    return torch.distributions.Independent(torch.distributions.LogNormal(first, second), 1)


def infer(parameters, data, observations, draws, **prior):
    """Train with the defaults, and sample the posterior of each observation."""
    torch.manual_seed(1)
    # Its networks are too small for a second thread to help.
    torch.set_num_threads(1)
    trainer = NPE(make_prior(**prior), density_estimator="nsf", show_progress_bars=False)
    start, start_cpu = time.perf_counter(), time.process_time()
    trainer.append_simulations(tensor(parameters), tensor(data)).train()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    posterior = trainer.build_posterior()
    samples = [
        posterior.sample((draws,), x=x, show_progress_bars=False) for x in tensor(observations)
    ]
    return {"draws": np.stack(samples), "seconds": seconds, "cpu_seconds": cpu_seconds}


def training_rate(x, context, batch_size):
    """Rows a second through the bare network's steps, without the trainer's loader or checks."""
    x, context = tensor(x), tensor(context)
    network = posterior_nn("nsf")(x, context)
    optimiser = torch.optim.Adam(network.parameters(), 5e-4, fused=True)

    def epoch():
        for rows in torch.randperm(len(x)).split(batch_size):
            optimiser.zero_grad()
            network.loss(x[rows], context[rows]).mean().backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5.0)
            optimiser.step()

    weights = sum(weight.numel() for weight in network.parameters())
    return {"training": len(x) / best_seconds(epoch), "weights": weights}


def trainer_rate(x, context, batch_size, epochs):
    """Rows a second through the public `train`, which adds a loader and a check at each epoch."""
    trainer = trained(x, context, training_batch_size=batch_size, max_num_epochs=epochs)
    rows = len(trainer.train_indices) // batch_size * batch_size
    return {"training": rows / min(trainer.summary["epoch_durations_sec"])}


def trained(parameters, data, **options):
    # An unbounded prior spares a briefly trained posterior the cost of rejected draws.
    size = parameters.shape[1]
    prior = make_prior("normal", np.zeros(size), np.eye(size))
    trainer = NPE(prior, density_estimator="nsf", show_progress_bars=False)
    trainer.append_simulations(tensor(parameters), tensor(data)).train(**options)
    return trainer


def briefly_trained(parameters, data):
    return trained(parameters, data, max_num_epochs=1).build_posterior()


def sampling_rates(parameters, data, observations, draws):
    """Draws a second through the public calls, for one observation and for all of them."""
    posterior, x = briefly_trained(parameters, data), tensor(observations)
    one = best_seconds(lambda: posterior.sample((draws,), x=x[0], show_progress_bars=False), 20)
    many = best_seconds(lambda: posterior.sample_batched((draws,), x=x, show_progress_bars=False))
    return {"sample": draws / one, "sample_many": draws / min(one, many / len(x))}
