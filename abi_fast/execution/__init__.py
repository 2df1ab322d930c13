"""Running a job over ranges of rows, here or on workers. It knows nothing of models or methods.

``workers`` sizes and orders the ranges, ``pools`` adapts each kind of executor, and ``parcels``
carries a job to another process and its exception back.
"""
