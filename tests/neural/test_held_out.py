import numpy as np
import pytest

import abi_fast as abi
from tests.reference.posteriors import Linear

SMALL = abi.Recipe(layers=1, width=16, depth=1, regression=True)
MODEL = Linear(mixing=((3.0, 3.0),)).model()


@pytest.fixture(scope="module")
def posterior():
    return abi.npe(MODEL, 6_000, seed=1, recipes=[SMALL], epochs=2)


def test_a_good_posterior_says_so_and_diagnose_agrees(posterior):
    assert posterior.calibration.passed
    assert posterior.calibration.width["theta[0]"] == pytest.approx(1, abs=0.1)
    assert "; calibrated on 600 data sets" in repr(posterior)
    assert abi.diagnose(posterior, MODEL, 1, draws=100).passed


def test_an_untrained_posterior_says_so_also_when_loaded(tmp_path, caplog):
    idle = abi.Recipe(layers=1, width=16, depth=1, learning_rate=1e-9)
    posterior = abi.npe(MODEL, 4_000, seed=1, recipes=[idle], epochs=1)
    assert "NOT calibrated" in caplog.text
    posterior.save(tmp_path / "saved")
    loaded = abi.load(tmp_path / "saved")
    assert loaded.calibration == posterior.calibration
    assert "NOT calibrated on 400 data sets: theta[0] misses" in repr(loaded)


def test_too_few_rows_are_not_called_calibrated():
    assert abi.npe(MODEL, 100, seed=1, recipes=[SMALL], epochs=1).calibration is None


def test_typicality_flags_one_in_a_hundred_and_columns_that_disagree(posterior, tmp_path):
    data = MODEL.simulate(10_000, seed=2).data
    flags = posterior.sample_many(data, draws=1).atypical
    assert flags.mean() == pytest.approx(0.01, abs=0.005)
    posterior.save(tmp_path / "saved")
    np.testing.assert_array_equal(abi.load(tmp_path / "saved").typicality_many(data) <= 0.01, flags)
    assert posterior.sample([4, -4]).atypical
    assert not posterior.sample([4, 4]).atypical
    assert posterior.typicality([1e6, 0]) == 0
