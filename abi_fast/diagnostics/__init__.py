"""Checks of whether a posterior, and the model behind it, can be trusted."""
