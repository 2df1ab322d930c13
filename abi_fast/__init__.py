"""Fast Bayesian inference for models that can be simulated."""
