"""Samplers and optimisers, for any likelihood.

From the bottom up: ``space`` puts a prior on free coordinates, and ``problem`` adds a likelihood.
``moves`` steps a population with a fitted ``proposal``; ``tempering`` takes it from the prior to
the posterior, where ``chains`` runs until ``convergence`` is met. ``mcmc``, ``estimates`` and
``importance`` are the methods.
"""
