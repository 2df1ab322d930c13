"""BayesFlow's neural posterior estimation with its spline coupling flow, on JAX."""

import time

import bayesflow as bf
import keras

from benchmarks.peers import best_seconds


def make_workflow(family, first, second):
    adapter = bf.Adapter().to_array()
    if family == "uniform":
        adapter.constrain("theta", lower=first, upper=second)
    elif family == "lognormal":
        adapter.log("theta")
    adapter.convert_dtype("float64", "float32")
    adapter.rename("theta", "inference_variables").rename("x", "inference_conditions")
    network = bf.networks.CouplingFlow(transform="spline")
    return bf.BasicWorkflow(adapter=adapter, inference_network=network, standardize="all")


def infer(parameters, data, observations, draws, **prior):
    """Train for its usual 100 epochs, and sample the posterior of each observation."""
    keras.utils.set_random_seed(1)
    workflow = make_workflow(**prior)
    start, start_cpu = time.perf_counter(), time.process_time()
    workflow.fit_offline({"theta": parameters, "x": data}, epochs=100, batch_size=64, verbose=0)
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - start_cpu
    samples = workflow.sample(num_samples=draws, conditions={"x": observations})["theta"]
    return {"draws": samples, "seconds": seconds, "cpu_seconds": cpu_seconds}


def sampling_rates(parameters, data, observations, draws):
    """Draws a second through the public call, for one observation and for all of them."""
    workflow = make_workflow("normal", None, None)
    workflow.fit_offline({"theta": parameters, "x": data}, epochs=1, batch_size=64, verbose=0)

    def rate(x):
        seconds = best_seconds(lambda: workflow.sample(num_samples=draws, conditions={"x": x}))
        return len(x) * draws / seconds

    return {"sample": rate(observations[:1]), "sample_many": rate(observations)}
