import pytest

import abi_fast as abi


def noisy(rng, theta):
    return rng.normal(theta, 1.0)


def flips(rng, p):
    return rng.binomial(10, p)


@pytest.fixture(scope="session")
def gaussian():
    """θ ~ N(0, 1) and x ~ N(θ, 1), so that θ given x is N(x / 2, 1 / 2)."""
    return abi.Model(abi.Prior(theta=abi.Normal(0, 1)), abi.batched(noisy))


@pytest.fixture(scope="session")
def coin():
    return abi.Model(abi.Prior(p=abi.Uniform(0, 1)), abi.batched(flips))


@pytest.fixture(params=["rejection", "smc_abc"])
def infer(request):
    """Either method, for 2,000 draws."""

    def run(model, observed, simulations=200_000, **options):
        size = {"keep" if request.param == "rejection" else "particles": 2_000}
        method = getattr(abi, request.param)
        return method(model, observed, simulations=simulations, seed=1, **size, **options)

    return run
