"""Rejection sampling and approximate Bayesian computation.

From the bottom up: ``summaries`` and ``features`` turn data sets into rows of numbers, ``metrics``
measures those, and ``sieve`` launches the kernels that keep the near ones. ``sources`` and
``fused`` feed the sieve, a range of simulations at a time. ``rejection`` and ``smc`` are the
methods; the second keeps a ``population``, and draws from a ``proposal``.
"""
