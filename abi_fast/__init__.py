"""Fast Bayesian inference for models that can be simulated."""

from abi_fast import models, plots
from abi_fast.abc.rejection import rejection, rejection_many
from abi_fast.abc.results import NoMatchError
from abi_fast.abc.smc import smc_abc
from abi_fast.abc.summaries import Autocorrelations, Moments, Quantiles
from abi_fast.backends import set_device, set_threads, show_config
from abi_fast.diagnostics.c2st import c2st
from abi_fast.diagnostics.diagnose import diagnose
from abi_fast.diagnostics.predictive import PredictiveCheck, predictive
from abi_fast.diagnostics.report import Report
from abi_fast.draws import Draws
from abi_fast.inference.estimates import Estimate, map_estimate, mle
from abi_fast.inference.evidence import bayes_factor
from abi_fast.inference.mcmc import mcmc, mcmc_many
from abi_fast.inference.problem import ConvergenceError
from abi_fast.likelihood.base import Likelihood
from abi_fast.likelihood.exact import exact_likelihood
from abi_fast.likelihood.kde import kde_likelihood
from abi_fast.likelihood.nle import nle
from abi_fast.likelihood.synthetic import synthetic_likelihood
from abi_fast.loading import load
from abi_fast.model.columns import Category, Count, Real
from abi_fast.model.model import Model
from abi_fast.model.multivariate import Categorical, Dirichlet, MultivariateNormal
from abi_fast.model.prior import Prior
from abi_fast.model.simulations import Simulations
from abi_fast.model.simulators import CompilationError, SimulationError, batched, simulator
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
from abi_fast.neural.conditioning import OutOfRangeError
from abi_fast.neural.flow import Flow
from abi_fast.neural.npe import npe
from abi_fast.neural.posterior import Posterior
from abi_fast.neural.recipes import Recipe
from abi_fast.neural.summaries.architecture import SummaryNetwork

__all__ = [
    "Autocorrelations",
    "Beta",
    "Categorical",
    "Category",
    "CompilationError",
    "ConvergenceError",
    "Count",
    "Dirichlet",
    "Draws",
    "Estimate",
    "Exponential",
    "Flow",
    "Gamma",
    "HalfCauchy",
    "HalfNormal",
    "Likelihood",
    "LogNormal",
    "LogUniform",
    "Model",
    "Moments",
    "MultivariateNormal",
    "NoMatchError",
    "Normal",
    "OutOfRangeError",
    "Posterior",
    "PredictiveCheck",
    "Prior",
    "Quantiles",
    "Real",
    "Recipe",
    "Report",
    "SimulationError",
    "Simulations",
    "StudentT",
    "SummaryNetwork",
    "TruncatedNormal",
    "Uniform",
    "batched",
    "bayes_factor",
    "c2st",
    "diagnose",
    "exact_likelihood",
    "kde_likelihood",
    "load",
    "map_estimate",
    "mcmc",
    "mcmc_many",
    "mle",
    "models",
    "nle",
    "npe",
    "plots",
    "predictive",
    "rejection",
    "rejection_many",
    "set_device",
    "set_threads",
    "show_config",
    "simulator",
    "smc_abc",
    "synthetic_likelihood",
]
