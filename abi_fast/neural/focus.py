"""A sharper posterior for one observation, from rounds on a truncated prior.

Truncation leaves the posterior's shape alone, so each round is plain ``npe`` (Deistler, Gonçalves
and Macke, 2022).
"""

import dataclasses
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from abi_fast import storage
from abi_fast.backends import Device, backend_for
from abi_fast.checks import Outside, fits_in_memory, whole_number
from abi_fast.model.datasets import Datasets
from abi_fast.model.model import Model
from abi_fast.model.origins import opened
from abi_fast.model.simulations import Simulations
from abi_fast.model.supports import Interval
from abi_fast.neural.npe import npe
from abi_fast.neural.posterior import Posterior
from abi_fast.neural.region import Region
from abi_fast.progress import progress_bar
from abi_fast.seeds import stream_key

LEAST_A_ROUND = 100
USUAL_A_ROUND = 2_000
MOST_ROUNDS = 4


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class FocusedPosterior(Posterior):
    """What ``Posterior.focus`` returns. It answers only the observation that it was focused on."""

    _region: Region

    def _screen(
        self, datasets: Datasets, outside: Outside
    ) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        _require_same(datasets, self._region.observed)
        return super()._screen(datasets, outside)

    def on_its_region(
        self, model: Model | Simulations, simulations: int, seed: int
    ) -> tuple[Posterior, Simulations]:
        """The same network for any data, and fresh simulations from the truncated prior."""
        if not isinstance(model, Model):
            raise ValueError("a focused posterior is checked on its own region: give its Model")
        _require_own_model(self, model, "the model")
        return _unfocused(self), _simulate(model, self._region, simulations, seed)

    def to_saved(self) -> storage.Saved:
        own, region = super().to_saved(), self._region
        rounds = [posterior.to_saved() for posterior in region.posteriors]
        record = own.record | {"rounds": [one.record for one in rounds], "floors": region.floors}
        arrays = own.arrays | {
            "observed": region.observed.values,
            "context": region.observed.context,
        }
        for index, one in enumerate(rounds):
            arrays |= {f"round{index}/{name}": array for name, array in one.arrays.items()}
        return storage.Saved("focused posterior", record, arrays)

    @classmethod
    def from_saved(cls, saved: storage.Saved) -> Self:
        def of_round(index: int, record: dict[str, Any]) -> Posterior:
            names = [name for name in saved.arrays if name.startswith(f"round{index}/")]
            arrays = {name.partition("/")[2]: saved.arrays[name] for name in names}
            return Posterior.from_saved(storage.Saved("posterior", record, arrays))

        own, values = Posterior.from_saved(saved), saved.arrays["observed"]
        offsets = np.array([0, len(values)]) if own.layout.lengths else None
        rounds = tuple(of_round(*pair) for pair in enumerate(saved.record["rounds"]))
        observed = Datasets(values, offsets, saved.arrays["context"])
        return cls(**_fields(own), _region=Region(observed, rounds, tuple(saved.record["floors"])))

    def __repr__(self) -> str:
        return super().__repr__().replace("<Posterior", "<Focused posterior", 1)


def focus(
    posterior: Posterior,
    model: Model,
    observed: Datasets,
    simulations: int,
    seed: int,
    rounds: int | None,
    earlier: Simulations | storage.PathLike | None,
    progress: bool | None,
    device: Device,
) -> FocusedPosterior:
    _require_own_model(posterior, model, "the model")
    simulations = whole_number("simulations", simulations, LEAST_A_ROUND)
    rounds = min(simulations // USUAL_A_ROUND or 1, MOST_ROUNDS) if rounds is None else rounds
    rounds = whole_number("rounds", rounds, high=simulations // LEAST_A_ROUND)
    fits_in_memory("the table", simulations * (model.prior.size + observed.values.size))
    table = None if earlier is None else _earlier_table(posterior, earlier)
    posterior._screen(observed, "raise")
    observed = Datasets(observed.values.copy(), observed.offsets, observed.context.copy())
    region = posterior._region if isinstance(posterior, FocusedPosterior) else Region(observed)
    latest, failed, supports = _unfocused(posterior), posterior.failed, _own_supports(posterior)
    for index, count in enumerate(np.diff(np.linspace(0, simulations, rounds + 1).round())):
        key = stream_key(seed, f"round {len(region.posteriors)}")
        region = region.narrowed(latest, key)
        new = _simulate(model, region, int(count), key, progress, device)
        failed += int(new.failed.sum())
        table = (
            new if table is None else _joined(model, table[region.contains(table.parameters)], new)
        )
        # An early round only has to bound the next, for which the first stage of training will do.
        epochs = None if index == rounds - 1 else max(round(70 * (9_000 / len(table)) ** 0.35), 1)
        latest = npe(
            table, seed=key, epochs=epochs, supports=supports, progress=progress, device=device
        )
    total = dataclasses.replace(
        latest, simulations=posterior.simulations + simulations, failed=failed
    )
    return FocusedPosterior(**_fields(total), _region=region)


def _earlier_table(posterior: Posterior, earlier: Simulations | storage.PathLike) -> Simulations:
    table = opened(earlier, None, None)
    if not isinstance(table, Simulations):
        raise TypeError(f"earlier takes Simulations or a store's path, not {type(table).__name__}")
    _require_own_model(posterior, table, "earlier=")
    if table.importance_weights() is not None:
        raise ValueError("earlier= must be a table from the prior, not from a proposal")
    return table


def _own_supports(posterior: Posterior) -> dict[str, tuple[float, float]]:
    """The ``supports=`` that it was trained with."""
    prior = posterior.prior
    pairs = zip(prior.placed_supports(), posterior._parameters.unbounding.supports, strict=True)
    return {
        prior.name_at(columns.start): (own.low, own.high)
        for (columns, usual), own in pairs
        if own != usual and isinstance(own, Interval)
    }


def _simulate(
    model: Model,
    region: Region,
    count: int,
    seed: int,
    progress: bool | None = None,
    device: Device = None,
) -> Simulations:
    """With the observation's own length, covariates and context, as no others will be asked for."""
    parameters = region.sample(model.prior, count, stream_key(seed, "region"))
    placed, key, parts = model.on(backend_for(device)), stream_key(seed, "simulator"), []
    with progress_bar(count, "simulating", " data sets", progress) as bar:
        for _, _, datasets in placed.simulate_ranges(key, 0, parameters, like=region.observed):
            parts.append(datasets)
            bar.update(len(datasets))
    return Simulations.of_datasets(
        model.prior, parameters, Datasets.joined(parts), model.layout, is_trusted=True
    )


def _joined(model: Model, first: Simulations, second: Simulations) -> Simulations:
    parameters = np.vstack([first.parameters, second.parameters])
    datasets = Datasets.joined([first.datasets, second.datasets])
    return Simulations.of_datasets(model.prior, parameters, datasets, model.layout, is_trusted=True)


def _fields(posterior: Posterior) -> dict[str, Any]:
    return {field.name: getattr(posterior, field.name) for field in dataclasses.fields(Posterior)}


def _unfocused(posterior: Posterior) -> Posterior:
    return Posterior(**_fields(posterior))


def _require_own_model(posterior: Posterior, source: Model | Simulations, what: str) -> None:
    if source.prior.to_json() != posterior.prior.to_json():
        raise ValueError(f"the posterior is for {posterior.prior}, and {what} has {source.prior}")
    ours, theirs = (
        {**one.layout.to_json(), "columns": one.layout.columns} for one in (posterior, source)
    )
    for name in "trials", "steps", "covariates", "context", "columns":
        if ours[name] != theirs[name]:
            raise ValueError(f"the posterior and {what} differ in their {name}")


def _same(first: NDArray[Any], second: NDArray[Any]) -> bool:
    # The same data may come again as float32.
    coarser = min(first.dtype, second.dtype)
    return np.array_equal(first.astype(coarser), second.astype(coarser), equal_nan=True)


def _require_same(datasets: Datasets, observed: Datasets) -> None:
    for index in range(len(datasets)):
        one = datasets[index]
        if not (_same(one.values, observed.values) and _same(one.context, observed.context)):
            raise ValueError(
                f"data set {index} is not the one that this posterior was focused on, and it "
                "answers no other. Use the posterior that it came from, or focus that again"
            )
