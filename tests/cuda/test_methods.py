"""The public calls give on the GPU what they give on the CPU."""

import pickle

import numpy as np
import pytest

import abi_fast as abi

pytestmark = pytest.mark.cuda

CLOSE = {"rtol": 1e-3, "atol": 1e-3}
RECIPES = [abi.Recipe(layers=2, width=8, depth=1), abi.Recipe(layers=3, width=8, depth=1)]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(1)
    context = rng.normal(size=(96, 2))
    return context @ rng.normal(size=(2, 3)) + rng.normal(size=(96, 3)), context


@pytest.fixture(scope="module")
def flow(rows):
    return abi.Flow(3, 2, layers=2, width=16, seed=1).fit(*rows, epochs=30, batch_size=32)


@pytest.fixture(scope="module")
def model():
    """With every kind of support and of column."""

    @abi.batched
    def simulator(rng, p, rate, shares):
        gap = np.where(rng.random(len(p)) < 0.2, np.nan, rng.normal(shares[:, 0], 0.1))
        return rng.normal(p, 0.1), rng.poisson(rate**2), rng.integers(3, size=len(p)), gap

    prior = abi.Prior(p=abi.Beta(2, 2), rate=abi.LogNormal(0, 1), shares=abi.Dirichlet([2, 3]))
    kinds = abi.Real(), abi.Count(), abi.Category([0, 1, 2]), abi.Real(missing=True)
    return abi.Model(prior, simulator, outputs=dict(zip("abcd", kinds, strict=True)))


@pytest.fixture(scope="module")
def posterior(model):
    return abi.npe(model, 1_000, seed=1, recipes=RECIPES, epochs=5)


def test_a_flow_trained_on_the_gpu_is_the_cpus_and_its_file_loads_anywhere(cupy, rows, tmp_path):
    def trained(*tables):
        return abi.Flow(3, 2, layers=2, width=16, seed=1).fit(*tables, epochs=2, batch_size=32)

    expected, found = trained(*rows), trained(*map(cupy.asarray, rows))
    np.testing.assert_allclose(found.history, expected.history, rtol=1e-4)
    found.log_prob(*rows, device="cuda")
    found.save(tmp_path / "flow")
    for copy in abi.load(tmp_path / "flow"), pickle.loads(pickle.dumps(found)):
        for device in "cpu", "cuda":
            result = copy.log_prob(*rows, device=device)
            np.testing.assert_allclose(result, expected.log_prob(*rows), **CLOSE)


@pytest.mark.parametrize("device", ["cpu", "cuda", "auto", None])
def test_a_flow_returns_the_kind_of_array_that_it_is_given(cupy, flow, rows, device):
    expected = flow.sample(rows[1][:2], 40, seed=1), flow.log_prob(rows[0], rows[1][:1])
    for kind in np, cupy:
        x, context = map(kind.asarray, rows)
        found = flow.sample(context[:2], 40, 1, device), flow.log_prob(x, context[:1], device)
        for one, other in zip(found, expected, strict=True):
            assert isinstance(one, kind.ndarray)
            np.testing.assert_allclose(cupy.asnumpy(one), other, **CLOSE)


def test_a_flows_arrays_stay_on_the_gpu(cupy, flow, rows, at_most_downloaded):
    x, context = map(cupy.asarray, rows)
    with at_most_downloaded(2):
        flow.sample(context, 2), flow.log_prob(x, context)
    x[7, 1] = np.nan
    with pytest.raises(ValueError, match="row 7, column 1"):
        flow.log_prob(x, context)


def test_little_memory_means_more_launches_and_the_same_draws(emulate, flow, rows):
    def drawn(**settings):
        cupy = emulate(**settings)
        return flow.sample(cupy.asarray(rows[1][:1]), 600, seed=1).get()

    np.testing.assert_array_equal(drawn(free_bytes=100_000, shared_bytes=2048), drawn())


def test_posterior_draws_and_densities_stay_on_the_gpu(cupy, model, posterior, at_most_downloaded):
    table = model.simulate(12, seed=2)
    data, parameters = cupy.asarray(table.data), cupy.asarray(table.parameters)
    # A flag or a score for each data set comes to the host.
    with at_most_downloaded(len(table)):
        many = posterior.sample_many(data, 10, seed=1)
        paired = posterior.log_prob_many(parameters, data)
        one = posterior.sample(data[0], 100, seed=1)
        densities = [posterior.log_prob(given, data[0]) for given in (one, dict(one), one.values)]
    for array in many["p"], cupy.asarray(one), paired, *densities:
        assert isinstance(array, cupy.ndarray)
    expected = posterior.sample_many(table.data, 10, seed=1)
    np.testing.assert_allclose(many, expected, **CLOSE)
    np.testing.assert_array_equal(many.atypical, expected.atypical)
    expected = posterior.log_prob_many(table.parameters, table.data)
    np.testing.assert_allclose(paired.get(), expected, **CLOSE)
    expected = posterior.log_prob(np.asarray(one), table.data[0])
    for density in densities:
        np.testing.assert_allclose(density.get(), expected, **CLOSE)
    assert one.summary()["p"]["mean"] == pytest.approx(float(one["p"].mean()))


def test_numpy_data_get_numpy_draws_from_the_gpu(cupy, posterior):
    observed = [0.5, 2, 1, np.nan]
    found = posterior.sample(observed, 100, seed=1, device="cuda")
    assert isinstance(found["p"], np.ndarray)
    np.testing.assert_allclose(found, posterior.sample(observed, 100, seed=1), **CLOSE)


def test_bad_data_on_the_gpu_are_refused_as_on_the_host(cupy, posterior):
    good = [0.5, 2, 1, 0.5]
    for bad, message in [([50, 2, 1, 0], "far beyond"), ([0, 2, 7, 0], "none of 0, 1, 2")]:
        with pytest.raises(ValueError, match=f"data set 1: .*{message}"):
            posterior.sample_many(cupy.asarray([good, bad]))
    with pytest.raises(ValueError, match="'rate' is NaN in row 0"):
        posterior.log_prob(cupy.asarray([[0.5, np.nan, 0.5, 0.5]]), good)
    draws = posterior.sample_many(cupy.asarray([good, [50, 2, 1, 0]]), 3, outside="nan")
    assert np.isnan(np.asarray(draws)).all(axis=(1, 2)).tolist() == [False, True]


def test_npe_trains_on_the_gpu_as_on_the_cpu(cupy):
    def trained(device):
        settings = {"recipes": RECIPES, "epochs": 1, "batch_size": 32, "device": device}
        return abi.npe(abi.models.two_moons(), 200, seed=1, **settings).history.validation_loss

    np.testing.assert_allclose(trained("cuda"), trained("cpu"), **CLOSE)


def test_npe_learns_summaries_on_the_gpu_as_on_the_cpu(cupy):
    noisy = abi.batched(lambda rng, mean: rng.normal(mean))
    model = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), noisy, trials=(2, 5))

    def drawn(device):
        posterior = abi.npe(model, seed=1, training_steps=2, recipes=RECIPES[:1], device=device)
        return posterior.sample(cupy.ones(3), 50, seed=1, device=device)

    np.testing.assert_allclose(drawn("cuda"), drawn("cpu"), rtol=0.01, atol=0.01)


@pytest.mark.parametrize(
    "name",
    [
        "beta_binomial",
        "two_moons",
        "slcp",
        "g_and_k",
        "sir",
        "lotka_volterra",
        "ddm",
        "racing_diffusion",
    ],
)
def test_ready_models_simulate_the_same_data(gpu, name, monkeypatch):
    model, launch, kernels = getattr(abi.models, name)(), gpu.launch, []
    monkeypatch.setattr(gpu, "launch", lambda call: (kernels.append(call.kernel), launch(call)))
    found, expected = (model.simulate(40, seed=1, device=device) for device in ("cuda", "cpu"))
    assert "simulate_runs" in kernels
    np.testing.assert_array_equal(found.parameters, expected.parameters)
    # Rounding can tip a count or an acceptance the other way.
    assert np.isclose(found.data, expected.data, equal_nan=True, **CLOSE).mean() > 0.98


@pytest.mark.parametrize("cupy", [{"backwards": False}, {"backwards": True}], indirect=True)
@pytest.mark.parametrize("options", [{"epsilon": 0.1}, {"keep": 50, "adjust": True}])
def test_fused_rejection_keeps_the_same_rows(cupy, options):
    found, expected = (
        abi.rejection(abi.models.two_moons(), observed, simulations=20_000, seed=1, **options)
        for observed in (cupy.zeros(2), np.zeros(2))
    )
    assert isinstance(found.values, cupy.ndarray)
    assert len(found) >= 50
    np.testing.assert_allclose(found, expected, **CLOSE)


@pytest.mark.parametrize("options", [{}, {"summary": "moments"}, {"summary": np.sort}])
def test_rejection_leaves_a_table_on_the_gpu(cupy, options, at_most_downloaded):
    model = abi.models.two_moons()
    table = model.simulate(60_000 if options.get("summary") != np.sort else 500, seed=1)
    data = table.data.astype(np.float32)
    data[3] = np.nan
    held = abi.Simulations(model.prior, cupy.asarray(table.parameters), cupy.asarray(data))
    # The check of a table's origin takes 50,000 rows of parameters, and summaries are the host's.
    with at_most_downloaded(data.size if options else 100_000):
        found = abi.rejection_many(held, [[0, 0], [0.1, 0.2]], keep=30, **options)
    table = abi.Simulations(model.prior, table.parameters, data)
    assert isinstance(found.values, cupy.ndarray)
    expected = abi.rejection_many(table, [[0, 0], [0.1, 0.2]], keep=30, **options)
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(held.failed, table.failed)
    np.testing.assert_array_equal(held[:9].data, table[:9].data)


def test_a_python_simulator_feeds_sequential_abc_on_the_gpu(cupy, model):
    settings = {"simulations": 1_500, "particles": 50, "seed": 1}
    found, expected = (
        abi.smc_abc(model, [0.5, 2, 1, 0.5], device=device, **settings)
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(found, expected, **CLOSE)
