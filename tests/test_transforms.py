import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtri

from abi_fast.model.supports import Discrete, Interval, Simplex
from abi_fast.neural.scaling import Scaling
from abi_fast.transforms import Transform, Unbounding

SUPPORTS = [Interval(), Interval(2, np.inf), Interval(-np.inf, 0), Interval(-1, 3), Simplex(3)]
MAP = Unbounding(SUPPORTS)


def points(limit):
    return st.lists(st.floats(-limit, limit), min_size=6, max_size=6).map(np.array)


@given(points(4))
def test_round_trip_and_jacobian(free):
    values = MAP.inverse(free)
    np.testing.assert_allclose(MAP.forward(values), free, atol=1e-9)
    steps = 1e-5 * np.eye(6)
    jacobian = (MAP.inverse(free + steps) - MAP.inverse(free - steps))[:, :-1] / 2e-5
    assert MAP.log_derivative(free) == pytest.approx(-np.linalg.slogdet(jacobian)[1], abs=1e-5)


@given(points(1e8))
def test_any_point_lands_strictly_inside(free):
    values = MAP.inverse(free)
    assert np.isfinite(values).all()
    assert values[1] > 2
    assert values[2] < 0
    assert -1 < values[3] < 3
    assert (values[4:] > 0).all()
    assert values[4:].sum() == pytest.approx(1)


def test_limits_have_finite_images():
    assert np.isfinite(
        MAP.forward(np.array([[0, 2, 0, -1, 0, 0, 1], [0, 2, 0, 3, 1, 0, 0.0]]))
    ).all()


def test_a_discrete_support_is_refused():
    with pytest.raises(ValueError, match="discrete"):
        Unbounding([Discrete([1, 2])])


def test_a_segment_is_its_probit_far_into_both_tails(backend):
    shares = np.geomspace(1e-300, 0.5, 2_000)
    free = Unbounding([Interval(0, 1), Interval(-1, 0)]).forward(np.c_[shares, -shares])
    np.testing.assert_allclose(free, np.c_[ndtri(shares), -ndtri(shares)], rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("column", "value"),
    [(0, np.inf), (1, 1.9), (1, np.inf), (2, 0.1), (3, -2), (4, 0.3), (4, np.inf)],
)
def test_a_density_is_zero_outside_the_supports(column, value):
    rows = np.tile([0, 2, 0, 3, 0.2, 0.3, 0.5], (2, 1))
    rows[1, column] = value
    free, change = MAP.forward_with_log_derivative(rows)
    assert change.tolist() == [MAP.log_derivative(free[0]), -np.inf]
    assert not np.isnan(free).any()


def test_scaling_after_unbounding_is_its_plain_formula(backend):
    rng = np.random.default_rng(1)
    origin, centre, (unit, spread) = *rng.normal(size=(2, 6)), rng.uniform(0.1, 3, (2, 6))
    unit[1] = 1
    codes = np.array([1, 3, 2, 1, 0, 1])
    both = Transform(SUPPORTS, Scaling(origin, unit, codes, centre, spread).table)
    free = rng.normal(size=(3_000, 6))
    free[:3, 0] = 1e200, -1e200, origin[0]
    ratio = (free - origin) / unit
    power = np.exp(ratio[:, 1])
    ratio[:, 1] = np.log(np.expm1(power))
    bent = (codes == 1) | ((codes == 2) & (ratio < 0))
    expected = (np.where(bent, np.arcsinh(ratio), ratio) - centre) / spread
    slopes = 1 / (unit * spread * np.where(bent, np.hypot(1, ratio), 1))
    slopes[:, 1] *= power / (1 - np.exp(-power))
    values = MAP.inverse(free)
    scaled, change = both.forward_with_log_derivative(values)
    np.testing.assert_allclose(scaled, expected, atol=1e-8)
    np.testing.assert_allclose(change, MAP.log_derivative(free) + np.log(slopes).sum(1), atol=1e-8)
    np.testing.assert_allclose(both.inverse(scaled)[2:], values[2:], atol=1e-10)
