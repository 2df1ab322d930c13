import numpy as np
import pytest

import abi_fast as abi
from abi_fast.abc import sources

PRIOR = abi.Prior(mean=abi.Uniform(-3, 3, size=2))


class Fuse:
    """Counts rows, and interrupts after some. Its state is no setting of a simulator."""

    __slots__ = ("length", "rows")

    def __init__(self, length=np.inf):
        self.rows, self.length = 0, length

    def __reduce__(self):
        return Fuse, ()


def model_with(fuse, sd=1.0):
    def simulator(rng, mean):
        fuse.rows += len(mean)
        if fuse.rows > fuse.length:
            raise KeyboardInterrupt
        return rng.normal(mean, sd)

    return abi.Model(PRIOR, abi.batched(simulator, size=10))


def smc(model, observed=(1, 0), **options):
    return abi.smc_abc(model, observed, **{"simulations": 5_000, "seed": 1} | options)


def test_smc_resumes_to_the_bits_of_an_unbroken_run(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_VALUES", 1_000)
    path, expected = tmp_path / "run", smc(model_with(Fuse()))
    for length in 50, 1_500, 2_000:
        with pytest.raises(KeyboardInterrupt):
            smc(model_with(Fuse(length)), checkpoint=path)
    for most_rows in 2_500, 1:  # Reading the data takes one simulation.
        found = smc(model_with(Fuse(most_rows)), checkpoint=path, seed=None)
        np.testing.assert_array_equal(np.asarray(found), np.asarray(expected))
        assert found.generations == expected.generations


@pytest.mark.parametrize(
    ("sd", "options", "message"),
    [
        (1.0, {"seed": 2}, "seed differs"),
        (1.0, {"observed": (1, 0.1)}, "observed data differs"),
        (1.0, {"simulations": 6_000}, "simulations differs"),
        (1.0, {"distance": "manhattan"}, "distance differs"),
        (1.0, {"summary": lambda x: -x}, "code"),
        (1.0, {"summary": "moments"}, "another model or call"),
        (1.1, {}, "does not give the simulations"),
    ],
)
def test_smc_refuses_another_job(tmp_path, sd, options, message):
    smc(model_with(Fuse()), checkpoint=tmp_path / "run")
    before = (tmp_path / "run").read_bytes()
    with pytest.raises(ValueError, match=message):
        smc(model_with(Fuse(), sd), checkpoint=tmp_path / "run", **options)
    assert (tmp_path / "run").read_bytes() == before


def test_a_checkpoint_needs_a_path_of_its_own(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(ValueError, match="not saved by abi_fast"):
        smc(model_with(Fuse(0)), checkpoint=tmp_path / "notes")
    with pytest.raises(FileNotFoundError, match="no folder"):
        smc(model_with(Fuse(0)), checkpoint=tmp_path / "absent" / "run")
