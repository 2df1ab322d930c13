import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import abi_fast as abi

PRIOR = abi.Prior(mean=abi.Normal(0, 1))


def noisy(rng, mean):
    return rng.normal(mean, 1.0)


def regression(rng, mean, dose, scale):
    return mean * dose + scale * rng.normal(size=np.shape(mean))


def walk(rng, mean, steps):
    return np.cumsum(rng.normal(mean, 1.0, steps))


def batched_walk(rng, mean, steps):
    return np.cumsum(rng.normal(mean[:, None], 1.0, (len(mean), steps[0])), axis=1)


KNOWN = {
    "covariates": abi.Prior(dose=abi.Uniform(1, 2)),
    "context": abi.Prior(scale=abi.Uniform(0.001, 0.002)),
}
MODELS = {
    "plain": abi.Model(PRIOR, noisy),
    "batched": abi.Model(PRIOR, abi.batched(noisy, size=8)),
    "trials": abi.Model(PRIOR, regression, trials=(2, 9), **KNOWN),
    "batched trials": abi.Model(PRIOR, abi.batched(regression, size=8), trials=(2, 9), **KNOWN),
    "steps": abi.Model(PRIOR, walk, steps=(3, 6)),
    "batched steps": abi.Model(PRIOR, abi.batched(batched_walk, size=8), steps=(3, 6)),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@each_model
def test_a_short_run_is_a_prefix_of_a_long_one(model):
    short, long = model.simulate(24, seed=1), model.simulate(400, seed=1)[:24]
    assert np.array_equal(short.parameters, long.parameters)
    assert np.array_equal(short.context, long.context)
    assert np.array_equal(short.datasets.values, long.datasets.values)


@each_model
def test_rows_do_not_depend_on_their_division(model):
    parameters = PRIOR.sample(64, seed=1)
    whole = model.simulate_rows(5, 0, 64, parameters)
    part = model.simulate_rows(5, 16, 40, parameters[16:40])
    assert np.array_equal(part.values, whole[16:40].values)
    assert len(np.unique(whole.values[:, 0])) == len(whole.values)


@each_model
def test_a_model_reads_its_own_data_and_pickles(model):
    table = pickle.loads(pickle.dumps(model)).simulate(20, seed=1)
    read = model.layout.read_many(table.data, context=table.context)
    assert np.array_equal(read.values, model.simulate(20, seed=1).datasets.values)
    assert np.array_equal(table.layout.read_many(table).context, table.context)
    assert pickle.loads(pickle.dumps(table)).layout == table.layout


def test_the_coin_gives_beta_8_4():
    coin = abi.batched(lambda rng, p: rng.binomial(10, p))
    table = abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin).simulate(100_000, seed=1)
    assert table.layout.kinds == (abi.Count(),)
    assert table.importance_weights() is None
    assert stats.kstest(table["p"][table.data == 7], stats.beta(8, 4).cdf).pvalue > 1e-3


def test_failed_runs_are_kept():
    def fragile(rng, p):
        return np.where(rng.uniform(size=len(p)) < p, np.nan, rng.normal(size=len(p)))

    prior = abi.Prior(p=abi.Uniform(0, 1))
    table = abi.Model(prior, abi.batched(fragile)).simulate(50_000, seed=1)
    assert table["p"][~table.failed].mean() == pytest.approx(1 / 3, abs=0.01)
    pairs = abi.Model(prior, abi.batched(fragile), trials=2).simulate(50_000, seed=1)
    assert pairs.failed.mean() == pytest.approx(2 / 3, abs=0.01)
    outputs = {"x": abi.Real(missing=True)}
    assert not abi.Model(prior, abi.batched(fragile), outputs=outputs).simulate(99).failed.any()


def test_unseeded_calls_differ_and_leave_numpy_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    assert len({MODELS["plain"].simulate(1).data[0] for _ in range(1000)}) == 1000
    assert np.array_equal(before, np.random.get_state()[1])  # noqa: NPY002


def test_trials_carry_their_own_covariates_and_context():
    table = MODELS["batched trials"].simulate(4_000, seed=1)
    lengths = table.datasets.lengths
    assert stats.chisquare(np.bincount(lengths)[2:]).pvalue > 1e-3
    assert (lengths.min(), lengths.max()) == (2, 9)
    response, dose = table.datasets.values.T
    residual = response - np.repeat(table["mean"], lengths) * dose
    assert stats.kstest(residual / np.repeat(table.context[:, 0], lengths), "norm").pvalue > 1e-3
    assert stats.kstest(dose, stats.uniform(1, 1).cdf).pvalue > 1e-3
    assert table.data[3].shape == (lengths[3], 2)


def test_rows_can_copy_the_design_of_observed_data():
    model = MODELS["trials"]
    dose = np.linspace(1, 2, 12)
    observed = model.layout.read_one({"y": dose, "dose": dose}, {"scale": 0.001}, any_length=True)
    rows = model.simulate_rows(1, 0, 3, np.array([[5.0]]), like=observed)
    assert rows.lengths.tolist() == [12] * 3
    assert rows.context.tolist() == [[0.001]] * 3
    np.testing.assert_allclose(rows.values, np.tile(np.c_[5 * dose, dose], (3, 1)), atol=0.005)


def test_a_series_gets_its_design_as_arrays():
    def forced(rng, mean, day, season):
        return np.c_[mean * day, season == "wet"]

    design = {"day": [1, 2, 3], "season": ["wet", "dry", "wet"]}
    model = abi.Model(PRIOR, forced, steps=(2, 3), covariates=design, outputs=["level", "wet"])
    table = model.simulate(20, seed=1, given={"mean": 2})
    expected = np.array([[2, 1, 1, 1], [4, 0, 2, 0], [6, 1, 3, 1]])
    assert all(np.array_equal(series, expected[: len(series)]) for series in table.data)
    assert np.array_equal(model.layout.read_one(expected[:, :2]).values, expected)


def test_inputs_arrive_in_their_own_types():
    def pick(rng, kind, k, w):
        return (kind == "b") * 10 + w[k]

    prior = abi.Prior(
        kind=abi.Categorical(["a", "b"]), k=abi.Categorical([0, 1]), w=abi.Normal(0, 1, size=2)
    )
    table = abi.Model(prior, pick).simulate(50, seed=1)
    chosen = table["w"][np.arange(50), table["k"].astype(int)]
    assert np.array_equal(table.data, (table["kind"] == "b") * 10 + chosen)


def test_given_fixes_values_lengths_and_covariates():
    model = MODELS["trials"]
    draws = abi.Draws(PRIOR, [[1.0], [2.0]])
    assert model.simulate(2, given=draws)["mean"].tolist() == [1, 2]
    table = model.simulate(2, given={"mean": 3, "scale": 0, "dose": [1, 2, 4]})
    assert table.data.tolist() == [[[3, 1], [6, 2], [12, 4]]] * 2
    with pytest.raises(ValueError, match="'mean', 'scale', 'dose' given"):
        table.importance_weights()
    longer = model.simulate(2, given={"trials": 30})
    assert (longer.layout.trials, longer.importance_weights()) == ((30, 30), None)
    assert model.layout.trials == (2, 9)


def test_memory_is_the_table_and_a_bounded_workspace():
    model = abi.Model(PRIOR, abi.batched(noisy), trials=10)
    tracemalloc.start()
    table = model.simulate(1_000_000, seed=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.data.nbytes + table.parameters.nbytes + 50e6


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: abi.Model(PRIOR, lambda rng, mu: mu), "takes 'mu'"),
        (lambda: abi.Model(PRIOR, lambda rng, mu=0: mu), "no argument 'mean'"),
        (lambda: abi.Model(abi.Normal(0, 1), noisy), "must be a Prior"),
        (lambda: abi.Model(PRIOR, noisy, trials=2, steps=2), "not both"),
        (lambda: abi.Model(PRIOR, noisy, trials=(5, 2)), "at least 5"),
        (lambda: abi.Model(PRIOR, noisy, context=PRIOR), "two things"),
        (lambda: abi.Model(PRIOR, noisy, covariates={"a": [1]}), "give trials="),
        (lambda: abi.Model(PRIOR, noisy, trials=2, covariates={"a": [1]}), "too short"),
        (lambda: abi.Model(PRIOR, noisy, outputs=["a", "b"]).simulate(1), "names 2 columns"),
        (lambda: abi.Model(PRIOR, noisy, outputs={"a": abi.Count}), "must be Real"),
        (lambda: abi.Model(PRIOR, noisy, outputs={"a": abi.Real(0)}).simulate(99), "'a' is -"),
        (lambda: abi.Model(PRIOR, noisy, steps=4).simulate(1), "series of 4 steps"),
        (lambda: MODELS["plain"].simulate(3, given={"mu": 1}), "given has 'mu'"),
        (lambda: MODELS["plain"].simulate(3, given={"mean": [1, 2]}), "2 values"),
        (lambda: MODELS["plain"].simulate(0), "at least 1"),
        (lambda: MODELS["plain"].simulate(10**13), "of memory"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
