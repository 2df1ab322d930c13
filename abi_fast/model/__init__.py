"""Priors, simulators and the models made of them."""
