"""Likelihoods, exact or approximate, behind the interface in ``base``.

``exact`` calls the user's own. ``neural`` is learned, as the ``factors`` of ``parts`` of the data.
``kde`` and ``synthetic`` are ``simulated`` afresh at each parameter value.
"""
