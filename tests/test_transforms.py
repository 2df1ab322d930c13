import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from abi_fast.model.supports import Discrete, Interval, Simplex
from abi_fast.transforms import Unbounding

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
