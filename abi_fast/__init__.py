"""Fast Bayesian inference for models that can be simulated."""

from abi_fast.backends import set_threads, show_config

__all__ = [
    "set_threads",
    "show_config",
]
