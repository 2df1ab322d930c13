"""The native samplers and their twins for users' simulators, against the same exact densities."""

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad

import abi_fast as abi
from abi_fast.models import ddm_trial
from tests.reference.diffusion import racing_log_density, wiener_log_density, with_lapses
from tests.reference.frequencies import assert_frequencies

TRIALS = 400_000
DDM_NAMES = "drift", "boundary_separation", "relative_start", "non_decision_time"
DIFFUSIONS = [
    (1, 2, 0.5, 0.3),
    (0, 1, 0.5, 0),
    (0, 3, 0.1, 0),
    (1e-5, 1, 0.97, 0),
    (-2.5, 1.2, 0.8, 0.2),
    (0.4, 0.3, 0.35, 0),
    (30, 4, 0.01, 0),
]
RACES = [((2, 1), 1.5, 0.2), ((0, 0.5), 1, 0), ((3, 0.2, 2.5, 40), 0.1, 0), ((9, 8.5), 20, 1)]


@abi.simulator
def own_ddm(rng, drift, boundary_separation, relative_start, non_decision_time):
    return abi.models.ddm_trial(rng, drift, boundary_separation, relative_start, non_decision_time)


@abi.simulator
def own_race(rng, drift, threshold, non_decision_time):
    return abi.models.racing_diffusion_trial(rng, drift, threshold, non_decision_time)


def run(simulator, count=TRIALS, **values):
    inputs = {name: np.full((count, *np.shape(one)), one, float) for name, one in values.items()}
    return simulator.run(inputs, 1, 0)


def assert_density(trials, log_density, earliest, responses=2, breaks=()):
    """Counts in 240 cells of time for each response, against Gauss-Legendre integrals."""
    edges = np.union1d(earliest + np.geomspace(1e-7, 1e3, 241), breaks)
    nodes, weights = np.polynomial.legendre.leggauss(12)
    halves = np.diff(edges)[:, None] / 2
    times = edges[:-1, None] + halves * (nodes + 1)
    shares = [(np.exp(log_density(times, one)) * halves) @ weights for one in range(responses)]
    counts = [np.histogram(trials[trials[:, 1] == one, 0], edges)[0] for one in range(responses)]
    assert np.sum(counts) == len(trials)
    assert_frequencies(counts, shares)


def check_diffusion(simulator, values):
    trials = run(simulator, **dict(zip(DDM_NAMES, values, strict=True)))
    assert_density(trials, lambda *trial: wiener_log_density(*trial, *values), values[-1])


def check_race(simulator, drift, threshold, delay):
    trials = run(simulator, drift=drift, threshold=threshold, non_decision_time=delay)
    values = np.array(drift), threshold, delay
    assert_density(trials, lambda *trial: racing_log_density(*trial, *values), delay, len(drift))


@pytest.mark.parametrize("values", DIFFUSIONS)
def test_ddm_has_the_wiener_density(backend, values):
    check_diffusion(abi.models.ddm().simulator, values)


@pytest.mark.parametrize("values", DIFFUSIONS)
def test_ddm_trial_has_the_wiener_density(values):
    check_diffusion(own_ddm, values)


@pytest.mark.parametrize("values", RACES)
def test_racing_diffusion_has_its_density(backend, values):
    check_race(abi.models.racing_diffusion(responses=len(values[0])).simulator, *values)


@pytest.mark.parametrize("values", RACES)
def test_racing_diffusion_trial_has_its_density(values):
    check_race(own_race, *values)


def test_no_time_step_bias(backend):
    given = dict(zip(DDM_NAMES, (1, 2, 0.5, 0), strict=True))
    rt, response = abi.models.ddm(4000).simulate(1000, seed=1, given=given).data.reshape(-1, 2).T
    assert response.mean() == pytest.approx(0.8808, abs=6e-4)
    assert rt.mean() == pytest.approx(0.7616, abs=1e-3)


@pytest.mark.parametrize(("drift", "separation", "start"), [(1, 2, 0.5), (-0.7, 1.3, 0.85)])
def test_the_reference_has_the_known_choice_probability(drift, separation, start):
    upper = quad(lambda t: np.exp(wiener_log_density(t, 1, drift, separation, start)), 0, 50)[0]
    push = -2 * drift * separation
    assert upper == pytest.approx(np.expm1(push * start) / np.expm1(push), rel=1e-7)


def test_variability_across_trials(backend):
    given = dict(zip(DDM_NAMES, (1, 1.5, 0.45, 0.3), strict=True))
    spreads = {"drift_sd": 1.5, "start_range": 0.5, "non_decision_range": 0.2}
    trials = run(abi.models.ddm(variability=True).simulator, **given, **spreads)
    nodes, weights = np.polynomial.legendre.leggauss(20)

    def log_density(rt, response):
        # Delays beyond the response time have no weight, so the nodes span only the others.
        half = (np.minimum(rt, 0.4)[..., None, None] - 0.2) / 2
        start, delay = 0.45 + 0.25 * nodes[:, None], 0.2 + half * (nodes + 1)
        each = wiener_log_density(rt[..., None, None], response, 1, 1.5, start, delay, 1.5)
        return np.log((np.exp(each) * half) @ weights @ weights / 0.4 + 1e-300)

    assert_density(trials, log_density, 0.2, breaks=[0.4])


def test_lapses_of_the_ddm(backend):
    values = 1, 2, 0.5, 0.3
    simulator = abi.models.ddm(lapse=True, lapse_times=(0.1, 8)).simulator
    trials = run(simulator, **dict(zip(DDM_NAMES, values, strict=True)), lapse_rate=0.1)

    def log_density(rt, response):
        return with_lapses(wiener_log_density(rt, response, *values), rt, 0.1, (0.1, 8))

    assert_density(trials, log_density, 0, breaks=[0.1, 8])


def test_lapses_of_a_race(backend):
    simulator = abi.models.racing_diffusion(responses=3, lapse=0.2).simulator
    trials = run(simulator, drift=[3, 2, 1], threshold=2, non_decision_time=0.3)

    def log_density(rt, response):
        race = racing_log_density(rt, response, [3, 2, 1], 2, 0.3)
        return with_lapses(race, rt, 0.2, responses=3)

    assert_density(trials, log_density, 0, 3, breaks=[5])


@pytest.mark.parametrize("start", [0, 1])
def test_a_start_on_a_barrier_responds_at_once(backend, start):
    for simulator in abi.models.ddm().simulator, own_ddm:
        trials = run(simulator, 1000, **dict(zip(DDM_NAMES, (-1, 2, start, 0.25), strict=True)))
        np.testing.assert_allclose(trials, np.full((1000, 2), [0.25, start]), atol=1e-6)


def test_the_twins_take_numpy_generators_and_covariates():
    def trial(rng, sensitivity, contrast):
        return ddm_trial(rng, sensitivity * contrast, 2, non_decision_time=0.3)

    prior, design = abi.Prior(sensitivity=abi.Uniform(0, 3)), {"contrast": [-1.0, 1.0]}
    for simulator in trial, abi.simulator(trial):
        model = abi.Model(prior, simulator, trials=2, covariates=design)
        data = model.simulate(3000, seed=2, given={"sensitivity": 1}).data
        for uppers, chance in zip(data[..., 1].sum(axis=0), [0.1192, 0.8808], strict=True):
            assert stats.binomtest(int(uppers), 3000, chance).pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "value"),
    [("drift", np.nan), ("boundary_separation", -1), ("relative_start", 1.5), (DDM_NAMES[3], -1)],
)
def test_ddm_trial_refuses_invalid_values(name, value):
    with pytest.raises(abi.SimulationError, match=f"{name} must be"):
        run(own_ddm, 10, **dict.fromkeys(DDM_NAMES, 0.5) | {name: value})


def test_racing_diffusion_trial_refuses_a_negative_drift():
    with pytest.raises(abi.SimulationError, match="each drift must be"):
        run(own_race, 10, drift=[1, -1], threshold=1, non_decision_time=0)


def test_an_overwhelming_drift_keeps_its_response(backend):
    trials = run(
        abi.models.ddm().simulator, 1000, **dict.fromkeys(DDM_NAMES, 0.5) | {"drift": 1e30}
    )
    assert (trials == [0.5, 1]).all()
