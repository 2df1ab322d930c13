"""Progress bars and logged warnings, shown by default only to a person who is watching."""

import functools
import logging
import sys
import threading
from typing import Any


def is_watched() -> bool:
    """Whether the error stream is a terminal, or this is a notebook."""
    return "ipykernel" in sys.modules or getattr(sys.stderr, "isatty", bool)()


@functools.cache
def _bar_type() -> Any:
    from tqdm import tqdm

    # tqdm's own class leaves a thread running, and its lock fixes multiprocessing's start method.
    return type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})


def progress_bar(total: int, label: str, unit: str, progress: bool | None) -> Any:
    """A tqdm bar. ``progress=None`` shows it on a terminal or in a notebook, for slow work only."""
    return _bar_type()(
        total=total,
        desc=label,
        unit=unit,
        unit_scale=True,
        disable=not (is_watched() if progress is None else progress),
        delay=0 if progress else 0.5,
        miniters=0,
        leave=False,
    )


class _UnlessConfigured(logging.Handler):
    """In place of logging's last resort, which would also write when nobody is watching."""

    def emit(self, record: logging.LogRecord) -> None:
        is_configured = logging.root.handlers or _logger.handlers != [self]
        if logging.lastResort and is_watched() and not is_configured:
            logging.lastResort.handle(record)


_logger = logging.getLogger("abi_fast")
_logger.addHandler(_UnlessConfigured(logging.WARNING))
