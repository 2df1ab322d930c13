"""The likelihoods give on the GPU what they give on the CPU."""

import numpy as np
import pytest

import abi_fast as abi

pytestmark = pytest.mark.cuda

MODEL = abi.models.ddm(20)
TABLE = MODEL.simulate(3, seed=1)
PARAMETERS = TABLE.parameters[0] * [[1], [0.9], [0.8]]


def assert_agree(likelihood, parameters, observed, tolerance):
    cpu, gpu = (
        likelihood.log_prob(parameters, observed, seed=1, device=d) for d in ("cpu", "cuda")
    )
    assert np.isfinite(cpu).all()
    np.testing.assert_allclose(gpu, cpu, rtol=tolerance, atol=tolerance)


def test_a_learned_likelihood_trains_and_answers_alike(cupy):
    options = {"recipes": [abi.Recipe(layers=1, width=8, depth=1)] * 2, "epochs": 1}
    cpu, gpu = (abi.nle(MODEL, 300, seed=1, device=d, **options) for d in ("cpu", "cuda"))
    for name, history in cpu.histories.items():
        assert gpu.histories[name].loss == pytest.approx(history.loss, rel=2e-3)
    assert_agree(gpu, PARAMETERS, TABLE.data[0], 1e-3)


def test_simulated_likelihoods(cupy):
    assert_agree(abi.kde_likelihood(MODEL, 500), PARAMETERS, TABLE.data[0], 1e-2)
    assert_agree(abi.kde_likelihood(abi.models.two_moons(), 300), [0, 0], [0.34, 0.02], 1e-2)
    synthetic = abi.synthetic_likelihood(MODEL, 30, "moments")
    assert_agree(synthetic, PARAMETERS[:1], TABLE.data[0], 1e-2)
