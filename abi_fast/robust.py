"""Location and scale that a few wild values do not move."""

import numpy as np
from numpy.typing import NDArray


def robust_centre_and_spread(
    values: NDArray[np.float64],
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's median, and what would be its sd if it were normal. Never zero."""
    low, centre, high = np.quantile(values, [0.16, 0.5, 0.84], axis=0)
    spread = (high - low) / 2
    # A column that is mostly one value has the scale of its other values.
    for column in np.flatnonzero(spread == 0):
        distances = np.abs(values[:, column] - centre[column])
        spread[column] = np.median(distances[distances > 0]) / 2 if distances.any() else 1
    return centre, spread
