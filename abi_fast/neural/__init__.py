"""Flows, their training, and the posterior estimator built on them."""
