"""ArviZ's own summary and plots of a tree."""

import json

import arviz as az
import matplotlib
import xarray as xr


def summary(tree):
    """Plot the tree, which comes as JSON of each group's `to_dict`, and return its summary."""
    matplotlib.use("agg")
    groups = {name: xr.Dataset.from_dict(group) for name, group in json.loads(tree).items()}
    tree = xr.DataTree.from_dict(groups)
    az.plot_dist(tree).savefig("distributions.png")
    az.plot_trace(tree).savefig("traces.png")
    if "posterior_predictive" in groups:
        az.plot_ppc_dist(tree).savefig("predictive.png")
    table = az.summary(tree, round_to="none")
    return {name: table[name].to_numpy(float) for name in ("mean", "sd", "r_hat")}
