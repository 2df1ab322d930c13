"""The launch of the kernel that draws rows from a table of distributions."""

import numpy as np

from abi_fast.backends import Array, Backend, Call, cpu_backend


def draw_prior(
    table: Array, columns: int, key: int, start: int, stop: int, backend: Backend | None = None
) -> Array:
    """Rows ``start`` to ``stop`` of the stream ``key``, as float64. ``table`` is on the device."""
    backend = backend or cpu_backend()
    values = backend.xp.empty((stop - start, columns), np.float64)
    if values.size:
        call = Call(
            "draw_prior",
            backend.tasks_for(values.size, 16_384),
            table=table,
            columns=columns,
            key=key,
            first_row=start,
            rows=stop - start,
            values=values,
        )
        backend.launch(call)
    return values
