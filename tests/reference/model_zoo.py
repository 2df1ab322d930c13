"""Small models of every form, and the comparison of two tables bit for bit."""

import numpy as np

import abi_fast as abi

MEAN = abi.Prior(mean=abi.Normal(0, 1))

MODELS = {
    "plain": abi.Model(MEAN, lambda rng, mean: rng.normal(mean) if mean < 1.5 else np.nan),
    "batched": abi.Model(
        MEAN, abi.batched(lambda rng, mean: (rng.normal(mean), rng.normal(mean)), size=16)
    ),
    "trials": abi.Model(
        MEAN,
        abi.batched(lambda rng, mean, dose, sd: rng.normal(mean * dose, sd), size=8),
        trials=(2, 9),
        covariates=abi.Prior(dose=abi.Uniform(0, 1)),
        context=abi.Prior(sd=abi.Uniform(1, 2)),
    ),
    "series": abi.Model(
        MEAN, lambda rng, mean, steps: rng.normal(mean, size=steps).cumsum(), steps=(3, 6)
    ),
    "native": abi.models.two_moons(),
}


def assert_same_table(found, expected):
    assert len(found) == len(expected)
    assert found.layout == expected.layout
    np.testing.assert_array_equal(found.parameters, expected.parameters, strict=True)
    np.testing.assert_array_equal(
        np.concatenate([*map(np.ravel, found.data)]), expected.datasets[:].values.ravel()
    )
    np.testing.assert_array_equal(found.datasets.lengths, expected.datasets.lengths)
    np.testing.assert_array_equal(found.context, expected.context)
    np.testing.assert_array_equal(found.failed, expected.failed)
