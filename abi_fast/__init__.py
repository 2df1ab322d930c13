"""Fast Bayesian inference for models that can be simulated."""

from abi_fast.backends import set_threads, show_config
from abi_fast.draws import Draws
from abi_fast.model.columns import Category, Count, Real
from abi_fast.model.model import Model
from abi_fast.model.multivariate import Categorical, Dirichlet, MultivariateNormal
from abi_fast.model.prior import Prior
from abi_fast.model.simulations import Simulations
from abi_fast.model.simulators import SimulationError, batched, simulator
from abi_fast.model.univariate import (
    Beta,
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    LogNormal,
    LogUniform,
    Normal,
    StudentT,
    TruncatedNormal,
    Uniform,
)
from abi_fast.neural.flow import Flow

__all__ = [
    "Beta",
    "Categorical",
    "Category",
    "Count",
    "Dirichlet",
    "Draws",
    "Exponential",
    "Flow",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "LogNormal",
    "LogUniform",
    "Model",
    "MultivariateNormal",
    "Normal",
    "Prior",
    "Real",
    "SimulationError",
    "Simulations",
    "StudentT",
    "TruncatedNormal",
    "Uniform",
    "batched",
    "set_threads",
    "show_config",
    "simulator",
]
