"""Ready models, simulated natively. Each function returns a ``Model`` and takes ``prior=``."""

from abi_fast.models.closed_form import beta_binomial, g_and_k, slcp, two_moons
from abi_fast.models.diffusion import ddm, racing_diffusion
from abi_fast.models.populations import lotka_volterra, sir
from abi_fast.models.trials import ddm_trial, racing_diffusion_trial

__all__ = [
    "beta_binomial",
    "ddm",
    "ddm_trial",
    "g_and_k",
    "lotka_volterra",
    "racing_diffusion",
    "racing_diffusion_trial",
    "sir",
    "slcp",
    "two_moons",
]
