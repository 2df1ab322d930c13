"""Progress bars, shown by default only to a person who is watching."""

import sys
from typing import Any


def progress_bar(total: int, label: str, unit: str, progress: bool | None) -> Any:
    """A tqdm bar. ``progress=None`` shows it on a terminal or in a notebook, for slow work only."""
    from tqdm import tqdm

    if progress is None and "ipykernel" in sys.modules:
        progress = True
    return tqdm(
        total=total,
        desc=label,
        unit=unit,
        unit_scale=True,
        disable=None if progress is None else not progress,
        delay=0 if progress else 0.5,
        leave=False,
    )
