"""Learned summaries of data sets that are trials, or series of steps."""
