"""Fast Bayesian inference for models that can be simulated."""

from abi_fast.backends import set_threads, show_config
from abi_fast.neural.flow import Flow

__all__ = [
    "Flow",
    "set_threads",
    "show_config",
]
