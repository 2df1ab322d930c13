"""The pieces of the second stage of training."""

import numpy as np
import pytest

from abi_fast.backends import cpu_backend
from abi_fast.neural.ensemble import Race, Training, stacked_shares
from abi_fast.neural.flow_set import FlowSet
from abi_fast.neural.recipes import Recipe
from abi_fast.neural.reduction import lifted, used_columns
from abi_fast.neural.teacher import taught_rows
from abi_fast.neural.training_data import TrainingData


def race_on(features, contexts, weights=None):
    features, contexts = np.float32(features), np.float32(contexts)
    rows = np.arange(len(features))
    data = TrainingData(
        lambda at: (features[at], contexts[at]), rows, weights, 0.25, 1, cpu_backend()
    )
    return Race(data, Training(epochs=20), seed=1, progress=False)


def trained(race):
    return race.run([Recipe(2, 16, 2, regression=True)]).members[0]


def test_only_the_columns_that_matter_are_found():
    rng = np.random.default_rng(1)
    contexts = rng.normal(size=(3_000, 30))
    race = race_on(rng.normal(contexts[:, [4, 17]], 0.5), contexts)
    assert used_columns(trained(race), race.data).tolist() == [4, 17]


def test_a_lifted_flow_has_the_same_density():
    rng = np.random.default_rng(1)
    wide, matrix = np.float32(rng.normal(size=(500, 7))), np.float32(rng.normal(0, 0.4, (3, 7)))
    narrow = wide @ matrix.T
    features = np.float32(rng.normal(narrow[:, :2] + narrow[:, 2:] ** 2))
    member = trained(race_on(features, narrow))
    expected = FlowSet([member], cpu_backend()).log_density(features, narrow)
    actual = FlowSet([lifted(member, matrix)], cpu_backend()).log_density(features, wide)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_a_teachers_rows_have_the_weighted_joint_distribution():
    rng = np.random.default_rng(1)
    theta = rng.normal(0, 1.2, 6_000)
    contexts = np.column_stack([rng.normal(theta, 0.5), theta > 0, np.full(6_000, 3)])
    weights = np.exp(theta**2 / 2 / 1.2**2 - (theta - 0.5) ** 2 / 2)
    rows = taught_rows(race_on(theta[:, None], contexts, weights), 100).rows(400)
    theta, (noisy, sign, constant) = rows.features[:, 0], rows.contexts.T
    assert (theta.mean(), theta.std()) == pytest.approx((0.5, 1), abs=0.06)
    assert np.std(noisy - theta) == pytest.approx(0.5, abs=0.04)
    assert (set(sign), set(constant)) == ({0, 1}, {3})
    assert np.mean(sign == (theta > 0)) > 0.9


def test_stacking_finds_a_mixtures_weights_and_drops_a_useless_member():
    rng = np.random.default_rng(1)
    x = rng.normal(np.where(rng.random(20_000) < 0.7, -2, 2))
    log_densities = -0.5 * (x - np.array([[-2], [2], [9]])) ** 2
    shares = stacked_shares(log_densities, np.full(len(x), 1 / len(x)))
    np.testing.assert_allclose(shares, [0.7, 0.3, 0], atol=0.015)
    assert shares[2] == 0
