"""Users' functions compiled by Numba. Nothing else imports Numba, so import this package late.

From the bottom up: ``values``, ``elementary`` and ``stream`` write LLVM code directly, which costs
little compile time; ``pipeline`` compiles Python functions so that they inline; ``continuous``,
``discrete``, ``arrays`` and ``methods`` make the ``rng``; ``snapshot`` freezes a user's function,
``entry`` wraps it in a C function over a chunk of rows, and ``functions`` runs that. ``gpu``
compiles the same frozen function for CUDA.
"""
