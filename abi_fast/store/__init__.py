"""Simulations in a folder of chunks: the format is in docs/files.md.

``chunks`` is the files, ``table`` reads them as ``Simulations``, and ``filling`` adds what a call
needs.
"""
