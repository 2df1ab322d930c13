import numpy as np
import pytest

import abi_fast as abi

PRIOR = abi.Prior(
    a=abi.Normal(0, 1), w=abi.Normal(0, 1, size=(2, 3)), k=abi.Categorical(["<b>", "y"])
)


def test_one_data_set_is_one_chain_with_each_parameter_in_its_shape():
    draws = abi.Draws(PRIOR, PRIOR.sample(7, seed=1))
    posterior = draws.to_arviz()["posterior"]
    assert posterior["w"].dims == ("chain", "draw", "w_dim_0", "w_dim_1")
    np.testing.assert_array_equal(posterior["w"][0], draws["w"])
    labels = np.array(posterior["k"].attrs["labels"])
    np.testing.assert_array_equal(labels[posterior["k"][0].values.astype(int)], draws["k"])
    assert not np.shares_memory(posterior["a"].values, draws.values)


def test_many_data_sets_have_their_own_axis():
    draws = abi.Draws(PRIOR, PRIOR.sample(12, seed=1).reshape(3, 4, -1), [False, True, False])
    posterior = draws.to_arviz()["posterior"]
    np.testing.assert_array_equal(posterior["w"].sel(chain=0, dataset=2), draws[2]["w"])
    assert posterior.attrs["atypical"].tolist() == [0, 1, 0]


def test_a_parameter_named_as_an_axis_is_refused():
    with pytest.raises(ValueError, match="ArviZ keeps 'draw'"):
        abi.Draws(abi.Prior(draw=abi.Normal(0, 1)), [[0.0]]).to_arviz()


def test_a_predictive_check_pairs_each_replicate_with_its_draw():
    simulator = abi.batched(lambda rng, a: (a, 2 * a))
    model = abi.Model(abi.Prior(a=abi.Normal(0, 1)), simulator, trials=2, outputs=["u", "v"])
    tree = abi.predictive(model, [1.0, 2, 3], [[1, 2], [3, 4]], simulations=9).to_arviz()
    assert tree["observed_data"]["v"].values.tolist() == [2, 4]
    assert (tree["posterior_predictive"]["v"] == 2 * tree["posterior"]["a"]).all()


def test_a_notebook_shows_labels_as_text():
    draws = abi.Draws(PRIOR, PRIOR.sample(7, seed=1))
    for page in draws._repr_html_(), draws.summary()._repr_html_():
        assert "<th>k=&lt;b&gt;</th>" in page
