"""BayesFlow's default DeepSet and coupling flow on raw trials, on JAX."""

import time

import bayesflow as bf
import keras
import numpy as np


def training_rate(parameters, data):
    """Data sets a second, in the faster of two epochs that follow the one that compiles."""
    adapter = bf.Adapter().to_array().convert_dtype("float64", "float32")
    adapter.rename("theta", "inference_variables").rename("x", "summary_variables")
    workflow = bf.BasicWorkflow(
        adapter=adapter,
        summary_network=bf.networks.DeepSet(),
        inference_network=bf.networks.CouplingFlow(),
    )
    ends = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    table = {"theta": parameters, "x": data}
    workflow.fit_offline(table, epochs=3, batch_size=32, verbose=0, callbacks=[clock])
    return {"training": len(data) / np.diff(ends).min()}
