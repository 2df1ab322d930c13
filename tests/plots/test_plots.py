import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

import abi_fast as abi
from abi_fast import plots
from tests.reference.posteriors import Linear

# As mathematics, the second would not even parse.
NAMES = "a$b$", r"_$\frac{$", "<b>"
NORMAL = abi.batched(lambda rng, mean: rng.normal(mean))
MODEL = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), NORMAL)


@pytest.fixture(autouse=True)
def _no_windows():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def report_on(names, **change):
    posterior = Linear(mixing=tuple(map(tuple, np.eye(len(names)))), **change)
    table = posterior.model().simulate(300, seed=1)
    prior = abi.Prior(**{name: abi.Normal(0, 1) for name in names})
    return abi.diagnose(
        posterior, abi.Simulations(prior, table.parameters, table.data), 1, draws=50
    )


@pytest.fixture(scope="module")
def report():
    return report_on(NAMES, shift=1)


def texts(figure):
    """What is drawn, after checking that none of it is read as mathematics."""
    figure.draw_without_rendering()
    found = figure.findobj(Text)
    assert not any(text.get_parse_math() for text in found if text.get_text() in NAMES)
    return {text.get_text() for text in found}


@pytest.mark.parametrize("plot", [plots.overview, plots.coverage, plots.contraction])
def test_a_reports_names_stay_text(plot, report):
    assert texts(plot(report)) >= set(NAMES)


def test_a_reports_plots_show_its_figures(report):
    levels, departures = plots.calibration(report, "<b>").axes[0].lines[0].get_data()
    expected = (report.ranks[:, 2, None] <= levels).mean(axis=0)
    np.testing.assert_allclose(departures + levels, expected)
    levels, departures = plots.coverage(report, "<b>").axes[0].lines[0].get_data()
    np.testing.assert_allclose(departures + levels, report.coverage(levels)[:, 2])
    points = plots.recovery(report, "<b>").axes[0].lines[0].get_data()
    np.testing.assert_array_equal(points, [report.truth[:, 2], report.means[:, 2]])
    assert "is too high" in report.plot("<b>").get_suptitle()


def test_of_many_parameters_the_flagged_ones_are_shown():
    report = report_on([f"p{index}" for index in range(25)], shift=np.arange(25) == 24)
    figure = plots.contraction(report)
    assert figure.axes[-1].get_title() == "p24"
    assert "20 of 25 shown" in figure.get_suptitle()
    with pytest.raises(ValueError, match="'q' is not among the parameters"):
        report.plot("q")


def test_pairs_show_names_labels_and_the_draws_over_the_prior():
    prior = abi.Prior(**{"a$b$": abi.Uniform(0, 10), "<b>": abi.Categorical(NAMES[:2])})
    draws = abi.Draws(prior, prior.sample(500, seed=1) * [0.1, 1])
    figure = draws.plot(truth={"a$b$": 3, "<b>": "a$b$"}, zoom=False)
    assert texts(figure) >= {*NAMES, "prior", "posterior", "truth"}
    behind, (shares, edges, _) = (patch.get_data() for patch in figure.axes[0].patches)
    assert behind.values == pytest.approx(np.diff(edges) / 10, abs=0.01)
    assert shares[edges[:-1] < 1].sum() == pytest.approx(1)
    assert draws.plot("a$b$").axes[0].get_xlim()[1] < 2


@pytest.mark.parametrize("values", [[0.0] * 5, [0.5], [1e-20, 2e-20], [0.1] * 99 + [1e200, 0.2]])
def test_pairs_take_odd_draws_and_a_prior_that_a_file_could_not_keep(values):
    prior = abi.Prior.from_sampler(lambda rng, n: {"a": rng.normal(size=n)})
    figure = abi.Draws(abi.Prior.from_json(prior.to_json()), np.c_[values]).plot()
    assert "prior" not in texts(figure)
    assert figure.axes[0].patches[0].get_data().values.sum() > 0.98


def test_pairs_refuse_many_data_sets_and_no_answer():
    with pytest.raises(ValueError, match=r"draws\[0\]"):
        abi.Draws(MODEL.prior, np.zeros((2, 5, 1))).plot()
    with pytest.raises(ValueError, match="NaN"):
        abi.Draws(MODEL.prior, [[np.nan]]).plot()


@pytest.mark.parametrize("axis", ["trials", "steps"])
def test_a_predictive_check_shows_the_observed_data(axis):
    series = abi.batched(lambda rng, mean: rng.normal(size=(len(mean), 4)))
    simulator = NORMAL if axis == "trials" else series
    model = abi.Model(MODEL.prior, simulator, outputs={"a$b$": abi.Real(missing=True)}, **{axis: 4})
    figure = abi.predictive(model, [0.0], [1, np.nan, 2, 9], seed=1).plot()
    assert texts(figure) >= {"a$b$", "mean of a$b$"}
    assert figure.axes[1].lines[0].get_xdata() == [4, 4]


def test_loss():
    posterior = abi.npe(MODEL, 100, seed=1, recipes=[abi.Recipe(1, 16, 1)], epochs=5)
    curve = plots.loss(posterior).axes[0].lines[0].get_ydata()
    np.testing.assert_array_equal(curve, posterior.history.validation_loss[:, 0])


def test_generations():
    draws = abi.smc_abc(MODEL, 2.0, simulations=3_000, seed=1)
    last = plots.generations(draws).axes[0].lines[0].get_xydata()[-1]
    assert last == pytest.approx([draws.simulations, draws.epsilon])
