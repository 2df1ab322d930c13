"""Exact statistics and channels against plain NumPy, one data set at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

import abi_fast as abi
from abi_fast.neural.summaries import rows
from abi_fast.neural.summaries.rows import RowEncoder
from tests.reference.raw_data import moving_average_model, regression_model


def encoder_and_table(model, count=60):
    table = model.simulate(count, seed=1)
    return RowEncoder.fit(table.layout, table.datasets, np.arange(count), bend=True), table


def named_statistics(model):
    """Pairs of a data set and its statistics by name."""
    encoder, table = encoder_and_table(model)
    names, values = (
        encoder.statistics_layout.names,
        encoder.encode(table.datasets).statistics.values,
    )
    named = (dict(zip(names, row, strict=True)) for row in values)
    return zip(table.data, named, strict=True)


def choice_model():
    def respond(rng, rate):
        time = np.where(rng.random(len(rate)) < 0.2, np.nan, rng.exponential(1 / rate))
        return time, rng.integers(3, size=len(rate))

    outputs = {"time": abi.Real(missing=True), "key": abi.Category(["a", "b", "c"])}
    prior = abi.Prior(rate=abi.LogNormal(0, 1))
    return abi.Model(prior, abi.batched(respond), trials=(1, 40), outputs=outputs)


def test_statistics_leave_out_missing_values_and_other_categories():
    for data, found in named_statistics(choice_model()):
        times, keys = data.T
        assert found["share of time missing"] == pytest.approx(np.isnan(times).mean())
        assert found["share of key = c"] == np.mean(keys == 2)
        for subject, own in ("time", times), ("time where key = b", times[keys == 1]):
            own = own[~np.isnan(own)]
            for name, function in ("mean", np.mean), ("median", np.median), ("minimum", np.min):
                expected = function(own) if len(own) else np.nan
                assert found[f"{name} of {subject}"] == pytest.approx(expected, nan_ok=True)
            expected = np.log(own.std()) if len(own) > 1 else np.nan
            assert found[f"log sd of {subject}"] == pytest.approx(expected, nan_ok=True, abs=1e-6)


def test_regression_statistics_are_least_squares():
    for data, found in named_statistics(regression_model()):
        y, dose = data.T
        slope, intercept = np.polyfit(dose, y, 1)
        expected = {
            "slope of y on dose": slope,
            "intercept of y": intercept,
            "log residual sd of y": np.log(np.std(y - intercept - slope * dose)),
            "correlation of y and dose": np.corrcoef(y, dose)[0, 1],
            "log count": np.log(len(y)),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_series_statistics_are_those_of_yule_and_walker():
    for data, found in named_statistics(moving_average_model(steps=(30, 70))):
        scores = (data - data.mean()) / data.std()
        correlations = np.correlate(scores, scores, "full")[len(data) - 1 :] / len(data)
        coefficients = solve_toeplitz(correlations[:6], correlations[1:7])
        expected = {
            "autocorrelation of x at lag 3": correlations[3],
            "response of x as AR(6) at lag 2": lfilter([1], [1, *-coefficients], [1, 0, 0])[2],
            "standardised mean of x over stretch 0": scores[: len(data) // 16].mean(),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_each_channel_is_correlated_with_the_past_of_the_others():
    noise = abi.batched(lambda rng, mean, steps: rng.normal(size=(len(mean), np.max(steps), 2)))
    model = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), noise, steps=(5, 9), outputs=["a", "b"])
    for data, found in named_statistics(model):
        a, b = ((data - data.mean(axis=0)) / data.std(axis=0)).T
        expected = pytest.approx(b[1:] @ a[:-1] / len(data), abs=1e-6)
        assert found["correlation of b with the previous a"] == expected


@pytest.fixture(scope="module", params=[choice_model, lambda: moving_average_model((1, 70))])
def encoded(request):
    encoder, table = encoder_and_table(request.param())
    return encoder, table.datasets, encoder.encode(table.datasets)


def rows_of(encoded, index):
    first, length = encoded.spans[index]
    return encoded.channels[:, first : first + length]


@given(st.lists(st.integers(0, 59), min_size=1, max_size=8))
def test_a_data_set_is_encoded_the_same_beside_any_others(encoded, chosen):
    encoder, datasets, whole = encoded
    some = encoder.encode(datasets[np.array(chosen)])
    np.testing.assert_allclose(some.statistics.values, whole.statistics.values[chosen], atol=1e-8)
    for position, index in enumerate(chosen):
        np.testing.assert_allclose(rows_of(some, position), rows_of(whole, index), atol=1e-6)


def test_blocks_on_several_threads_fill_their_own_places(encoded, monkeypatch):
    encoder, datasets, whole = encoded
    monkeypatch.setattr(rows, "BLOCK_VALUES", 300)
    in_blocks = encoder.encode(datasets)
    assert np.isfinite(whole.channels).all()
    np.testing.assert_allclose(in_blocks.channels, whole.channels, atol=1e-6)
    np.testing.assert_allclose(in_blocks.statistics.values, whole.statistics.values, atol=1e-8)
