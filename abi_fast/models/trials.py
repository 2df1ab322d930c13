"""One exact trial of each diffusion model, to call from a simulator of your own.

They are plain Python, which ``@simulator`` compiles with its caller, so they also take a NumPy
generator. ``csrc/math/simulators/diffusion.h`` has the same samplers on lanes, and their reasons.
"""

import math
from collections.abc import Sequence

from numpy.random import Generator


def ddm_trial(
    rng: Generator,
    drift: float,
    boundary_separation: float,
    relative_start: float = 0.5,
    non_decision_time: float = 0.0,
) -> tuple[float, int]:
    """The response time and the response of ``ddm``: 1 at the upper barrier, 0 at the lower.

    >>> import abi_fast as abi
    >>> @abi.simulator
    ... def trial(rng, sensitivity, contrast):
    ...     return ddm_trial(rng, sensitivity * contrast, 1.5, non_decision_time=0.3)
    """
    if not 0 <= boundary_separation < math.inf:
        raise ValueError("ddm_trial: boundary_separation must be finite and at least 0")
    if not 0 <= relative_start <= 1:
        raise ValueError("ddm_trial: relative_start must be from 0 to 1")
    if not non_decision_time >= 0:
        raise ValueError("ddm_trial: non_decision_time must be at least 0")
    speed = abs(drift) * boundary_separation
    if not speed < math.inf:
        raise ValueError("ddm_trial: drift must be finite")
    against = math.exp(-2 * speed * (relative_start if drift > 0 else 1 - relative_start))
    upper_share = (1.0 if drift > 0 else against) / (1 + against)
    # At least half of the proposals are accepted.
    while True:
        is_upper = rng.random() < upper_share
        distance = max(1.0 - relative_start if is_upper else relative_start, 1e-12)
        time = _passage_time(rng, distance, speed)
        if time == 0 or rng.random() < _share_untouched(time, distance):
            return non_decision_time + boundary_separation**2 * time, 1 if is_upper else 0


def racing_diffusion_trial(
    rng: Generator, drift: Sequence[float], threshold: float, non_decision_time: float = 0.0
) -> tuple[float, int]:
    """The response time and the response of ``racing_diffusion``: the position of the winner.

    ``drift`` is an array, or a tuple of floats.

    >>> import numpy as np
    >>> racing_diffusion_trial(np.random.default_rng(1), (0.1, 50.0), 2.0)[1]
    1
    """
    if not 0 <= threshold < math.inf:
        raise ValueError("racing_diffusion_trial: threshold must be finite and at least 0")
    if not non_decision_time >= 0:
        raise ValueError("racing_diffusion_trial: non_decision_time must be at least 0")
    if len(drift) == 0:
        raise ValueError("racing_diffusion_trial: drift is empty")
    fastest, winner = math.inf, 0
    for racer in range(len(drift)):
        if not 0 <= drift[racer] < math.inf:
            raise ValueError("racing_diffusion_trial: each drift must be finite and at least 0")
        time = _passage_time(rng, threshold, drift[racer])
        if time < fastest:
            fastest, winner = time, racer
    return non_decision_time + fastest, winner


def _passage_time(rng: Generator, distance: float, speed: float) -> float:
    half, push = rng.standard_normal() ** 2 / 2, distance * speed
    root = push + half + math.sqrt(half) * math.sqrt(half + 2 * push)
    is_early = rng.random() * (root + push) <= root
    return distance * distance / root if is_early else root / (speed * speed)


def _share_untouched(time: float, distance: float) -> float:
    if time < 0.5:
        near, far = math.exp(-2 * (1 - distance) / time), math.exp(-2 * (1 + distance) / time)
        first = (2 + distance) * far - (2 - distance) * near
        second = near * far * ((4 + distance) * far * far - (4 - distance) * near * near)
        return 1 + (first + second) / distance
    angle, decay = math.pi * distance, math.pi**2 * time / 2
    waves = math.sin(angle) * (1 + 4 * math.cos(angle) * math.exp(-3 * decay))
    envelope = math.exp(distance * distance / (2 * time) - decay)
    return math.pi * time * math.sqrt(2 * math.pi * time) * envelope * waves / distance
