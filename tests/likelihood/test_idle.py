import numpy as np
import pytest

from abi_fast.likelihood.idle import idle_columns

RNG = np.random.default_rng(1)
PARAMETERS, NOISE = RNG.uniform(-1, 1, (5_000, 2)), RNG.normal(size=(5_000, 8))
A, B = PARAMETERS.T
USELESS = RNG.standard_t(2, (5_000, 30)).cumsum(axis=1)


def test_every_kind_of_dependence_keeps_its_columns():
    telling = [
        A + NOISE[:, 0],
        np.exp(B) * NOISE[:, 1],
        np.sin(8 * A) + NOISE[:, 2],
        A * B + 0.3 * NOISE[:, 3],
        NOISE[:, 4],
        B * NOISE[:, 4] + np.sqrt(1 - B**2) * NOISE[:, 5],  # Only its correlation tells.
        NOISE[:, 0],  # It reveals the first column's noise.
    ]
    idle = idle_columns(np.column_stack([*telling, USELESS]), PARAMETERS)
    assert idle.tolist() == [False] * 7 + [True] * 30


@pytest.mark.parametrize("slope", [0, 0.05])
def test_columns_that_tell_only_together_are_kept(slope):
    weak = np.random.default_rng(2).normal(slope * B[:, None], size=(5_000, 80))
    idle = idle_columns(np.column_stack([A + NOISE[:, 0], weak]), PARAMETERS)
    assert idle.sum() == (0 if slope else 80)
