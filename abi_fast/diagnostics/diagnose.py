"""Simulation-based calibration (Talts et al., 2018), and its companions, in one call."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from abi_fast.checks import fits_in_memory, whole_number
from abi_fast.diagnostics.calibration import LEAST_DATASETS, Checks
from abi_fast.diagnostics.forecast import condensed
from abi_fast.diagnostics.ranks import Placement, units_of
from abi_fast.diagnostics.report import Report
from abi_fast.diagnostics.statistics import statistics_of
from abi_fast.draws import Draws
from abi_fast.model.model import Model
from abi_fast.model.origins import Origin, opened
from abi_fast.model.prior import Prior
from abi_fast.model.simulations import Simulations
from abi_fast.model.supports import Array
from abi_fast.model.tables import listed
from abi_fast.progress import progress_bar
from abi_fast.seeds import Seed, generator, resolve_seed, stream_key

DEFAULT_SIMULATIONS = 1_000
LEAST_DRAWS = 10
BLOCK_VALUES = 2**20


def diagnose(
    posterior: Any,
    model: Origin,
    seed: Seed = None,
    *,
    simulations: int | None = None,
    draws: int = 1_000,
    executor: Any = None,
    workers: int | None = None,
    progress: bool | None = None,
) -> Report:
    """Check ``posterior`` against the parameters behind fresh simulations, 1,000 by default.

    ``posterior`` is anything with ``sample_many(datasets, draws=, seed=)``, which also gets
    ``context=`` if the model has one. In place of a model, give a table that it was not trained on.
    A focused posterior is checked on its own region of the prior.

    >>> import abi_fast as abi
    >>> class Exact:
    ...     def sample_many(self, datasets, draws, seed):
    ...         heads = datasets[:, None, None]
    ...         size = len(datasets), draws, 1
    ...         return np.random.default_rng(seed).beta(1 + heads, 11 - heads, size)
    >>> coin = abi.batched(lambda rng, p: rng.binomial(10, p))
    >>> abi.diagnose(Exact(), abi.Model(abi.Prior(p=abi.Beta(1, 1)), coin), seed=1).passed
    True
    """
    if not callable(getattr(posterior, "sample_many", None)):
        raise TypeError(
            "diagnose needs an object with sample_many(datasets, draws=, seed=), "
            f"not {type(posterior).__name__}"
        )
    model = opened(model, executor, workers)
    if not isinstance(model, Model | Simulations):
        raise TypeError(f"diagnose takes a Model or Simulations, not {type(model).__name__}")
    prior, draws = model.prior, whole_number("draws", draws, LEAST_DRAWS, 10**7)
    count = _checked_count(model, simulations)
    fits_in_memory("the report", (16 * count + 2 * draws) * prior.size)
    # Another stream than npe's, so that one seed for both does not repeat the training data.
    key = stream_key(resolve_seed(seed), "diagnose")
    if hasattr(posterior, "on_its_region"):
        posterior, model = posterior.on_its_region(model, count, key)
    rng = generator(stream_key(key, "ties"))
    units = units_of(prior.sample(200, stream_key(key, "units")))

    placements, features, failed, counts = [], [], 0, []
    with progress_bar(count, "diagnosing", " data sets", progress) as bar:
        for table in _blocks(model, count, draws, key):
            failed += int(table.failed.sum())
            ran = table[~table.failed]
            if len(ran):
                values = _sampled(posterior, ran, draws, int(rng.integers(2**31)))
                if not (answered := np.isfinite(values).all(axis=(1, 2))).all():
                    ran, values = ran[answered], values[answered]
            if len(ran):
                counts.append(values.shape[1])
                references = prior.sample(len(ran), rng)
                placements.append(Placement.of(ran.parameters, values, references, units, rng))
                features.append(_features(model, ran, count))
            bar.update(len(table))
    unanswered = count - failed - sum(map(len, features))
    if count - failed - unanswered < LEAST_DATASETS:
        raise ValueError(
            f"a diagnosis needs {LEAST_DATASETS} data sets or more. Of {count:,} simulations, "
            f"{failed:,} failed, and the posterior gave no finite answer for {unanswered:,}"
        )
    checks = Checks(prior.columns, Placement.joined(placements), np.concatenate(features))
    return Report(checks, min(counts), failed, unanswered)


def _checked_count(source: Model | Simulations, simulations: int | None) -> int:
    if isinstance(source, Model):
        count = DEFAULT_SIMULATIONS if simulations is None else simulations
        return whole_number("simulations", count, LEAST_DATASETS)
    if source.importance_weights() is not None:
        raise ValueError("diagnose needs a table from the prior, not from a proposal")
    count = len(source) if simulations is None else simulations
    return whole_number("simulations", count, LEAST_DATASETS, max(len(source), LEAST_DATASETS))


def _blocks(source: Model | Simulations, count: int, draws: int, key: int) -> Iterator[Simulations]:
    """Tables that, with their draws, take bounded memory."""
    layout = source.layout
    data_size = len(layout.columns) * (layout.lengths[1] if layout.lengths else 1)
    step = BLOCK_VALUES // (draws * source.prior.size + data_size) + 1
    # A batched simulator may cost as much for a few rows as for a whole batch.
    stride = step * max(BLOCK_VALUES // (step * (data_size + source.prior.size)), 1)
    for start in range(0, count, stride):
        stop = min(start + stride, count)
        if isinstance(source, Model):
            table = source.simulate(stop - start, stream_key(key, f"{start}"), progress=False)
        else:
            table = source[start:stop]
        yield from (table[first : first + step] for first in range(0, len(table), step))


def _sampled(posterior: Any, table: Simulations, draws: int, seed: int) -> Array:
    options: dict[str, Any] = {}
    if context := table.layout.context:
        options["context"] = context.as_inputs(table.context.copy())
    if "outside" in inspect.signature(posterior.sample_many).parameters:
        options["outside"] = "nan"
    result = posterior.sample_many(table.data, draws=draws, seed=seed, **options)
    values = _in_order(result, table.prior)
    if values.ndim == 2 and table.prior.size == 1:
        values = values[..., None]
    # A method such as exact rejection cannot promise a number of draws.
    wanted = len(table), draws, table.prior.size
    if values.ndim != 3 or values.shape[::2] != wanted[::2] or values.shape[1] < LEAST_DRAWS:
        raise ValueError(
            f"sample_many must return (data sets, draws, parameters), here {wanted}, "
            f"not {values.shape}"
        )
    return values


def _in_order(result: Any, prior: Prior) -> Array:
    """Draws as an array in the prior's order, matched by name if they have names."""
    if not isinstance(result, Draws | Mapping):
        return np.asarray(result, np.float64)
    if isinstance(result, Draws) and result.prior.columns == prior.columns:
        return np.asarray(result)
    if absent := [name for name in prior.names if name not in result]:
        raise ValueError(
            f"the model has {listed(absent)}, but the posterior has {listed([*result.keys()])}"
        )
    blocks = []
    for name in prior.names:
        values = np.asarray(result[name])
        rows = values.reshape(-1, *prior.shapes[name])
        blocks.append(prior.read_values(name, rows).reshape(*values.shape[:2], -1))
    return np.concatenate(blocks, axis=-1)


def _features(source: Model | Simulations, table: Simulations, count: int) -> Array:
    _, statistics = statistics_of(source.layout, table.datasets)
    lengths = table.datasets.lengths[:, None]
    return condensed(np.hstack([statistics, table.context, lengths]), count)
