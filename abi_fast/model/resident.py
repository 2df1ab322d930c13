"""Tables that are read where they lie on a GPU.

Only plain numbers of a fixed shape are. Anything else takes the usual way, through the host, which
also names what is wrong with it.
"""

from typing import Any

import numpy as np

from abi_fast.backends import Array, home_of, is_on_gpu
from abi_fast.model.prior import Prior


def parameter_table(prior: Prior, parameters: Any) -> Array:
    """``prior.as_matrix``, which leaves a table, a dict of columns or ``Draws`` on their GPU."""
    home = home_of(parameters)
    if home.name == "cpu":
        return prior.as_matrix(parameters)
    if hasattr(parameters, "keys"):
        named = dict(parameters)
        blocks = [named.get(name) for name in prior.names]
        shapes = [prior.shapes[name] for name in prior.names]
    else:
        blocks = [parameters]
        shapes = [() if prior.size == 1 and parameters.ndim == 1 else (prior.size,)]
    if not all(map(is_on_gpu, blocks)):
        return prior.as_matrix(parameters)
    arrays = [home.asarray(block) for block in blocks]
    rows = arrays[0].shape[:1]
    if rows in ((), (0,)) or any(
        array.shape != rows + shape or array.dtype.kind not in "biuf"
        for array, shape in zip(arrays, shapes, strict=True)
    ):
        return prior.as_matrix(parameters)
    columns = [array.reshape(*rows, -1).astype(np.float64, copy=False) for array in arrays]
    table = columns[0] if len(columns) == 1 else np.hstack(columns)
    return prior.as_matrix(parameters) if np.isnan(table).any() else table
