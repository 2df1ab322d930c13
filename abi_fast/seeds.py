"""From a user's seed to independent random streams.

Every stream is Philox4x32-10. Its key comes from the seed and a purpose, and its counter is
``(block, item, row low word, row high word)``: a row is a simulation or a data set, an item is a
trial or a draw within it, and blocks count up as numbers are used. So no result depends on how
work is divided.
"""

import hashlib
import secrets

import numpy as np

Seed = int | np.integer | np.random.Generator | None


def resolve_seed(seed: Seed) -> int:
    """The seed as an integer: fresh entropy for ``None``, the next draw of a ``Generator``."""
    if seed is None:
        return secrets.randbits(63)
    if isinstance(seed, np.random.Generator):
        return int(seed.integers(2**63))
    if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
        raise ValueError(f"seed must be a whole number from 0, a Generator or None, not {seed!r}")
    return int(seed)


def stream_key(seed: int, purpose: str) -> int:
    """The 64-bit Philox key for one use of a seed. It can itself be the seed of a sub-task."""
    digest = hashlib.blake2b(f"{seed}/{purpose}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def generator(key: int, row: int = 0, item: int = 0) -> np.random.Generator:
    """A NumPy generator for one row of a stream, for code that runs in Python."""
    return np.random.Generator(np.random.Philox(key=key, counter=[0, item, row, 0]))
