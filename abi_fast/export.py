"""Draws as the ``xarray.DataTree`` that ArviZ 1.x takes, built without ArviZ."""

from typing import Any

import numpy as np

from abi_fast.model.groups import GroupKeys
from abi_fast.model.layout import DataLayout
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array
from abi_fast.model.tables import listed

SAMPLE_DIMS = "chain", "draw"


def posterior_tree(
    prior: Prior, chains: Array, atypical: Any, keys: GroupKeys | None = None
) -> Any:
    """``chains`` is ``(chains, draws, d)``, with a leading axis if there are many data sets."""
    tree = _tree(posterior=_parameters(prior, chains))
    tree["posterior"].attrs["atypical"] = np.asarray(atypical, np.int8)[()]
    for name, *values in zip(keys.by, *keys.values, strict=True) if keys else ():
        tree["posterior"].coords[name] = "dataset", values
    return tree


def predictive_tree(prior: Prior, draws: Array, layout: DataLayout, values: Array) -> Any:
    """``values`` is ``(1 + draws, rows, columns)``: the observed data and then the replicates."""
    names = layout.names or ("x",)
    rows = {layout.row_name: values.shape[1]} if layout.lengths else {}
    observed, replicated = {}, {}
    for first, name in enumerate(names):
        field = values[..., first : layout.output_size : len(names)]
        field = field.reshape(len(values), *rows.values(), *layout.field_shape)
        dims = (*rows, *_own_dims(name, layout.field_shape))
        observed[name], replicated[name] = (
            (dims, field[0]),
            ((*SAMPLE_DIMS, *dims), field[None, 1:]),
        )
    return _tree(
        posterior=_parameters(prior, draws[None]),
        posterior_predictive=replicated,
        observed_data=observed,
    )


def _own_dims(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}_dim_{axis}" for axis in range(len(shape))]


def _parameters(prior: Prior, chains: Array) -> dict[str, Any]:
    """ArviZ needs numbers, so a string is given as its position in the attribute ``labels``."""
    dims = SAMPLE_DIMS if chains.ndim == 3 else (*SAMPLE_DIMS, "dataset")
    table = chains if chains.ndim == 3 else np.moveaxis(chains, 0, 2)
    return {
        name: (
            (*dims, *_own_dims(name, shape)),
            table[..., prior.slices[name]].reshape(table.shape[:-1] + shape),
            {"labels": list(prior.labels(name))} if prior.labels(name) else {},
        )
        for name, shape in prior.shapes.items()
    }


def _tree(**groups: dict[str, Any]) -> Any:
    import xarray

    datasets = {}
    for group, variables in groups.items():
        dims = {dim for variable in variables.values() for dim in variable[0]}
        if taken := [name for name in variables if name in dims]:
            raise ValueError(f"ArviZ keeps {listed(taken)} for the name of an axis: rename it")
        dataset = xarray.Dataset(variables, attrs={"inference_library": "abi_fast"}).copy(deep=True)
        datasets[group] = dataset.assign_coords({d: np.arange(n) for d, n in dataset.sizes.items()})
    return xarray.DataTree.from_dict(datasets)
