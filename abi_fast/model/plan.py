"""The rows of one call of ``Model.simulate``, any range of which can be made by itself."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from abi_fast.checks import fits_in_memory
from abi_fast.model.datasets import Datasets, offsets_of
from abi_fast.model.fingerprint import digest_of, identity_of
from abi_fast.model.prior import Prior
from abi_fast.model.simulations import Simulations
from abi_fast.model.supports import Array, Discrete, Integers
from abi_fast.progress import progress_bar
from abi_fast.seeds import stream_key

if TYPE_CHECKING:
    from abi_fast.model.model import Model


class Block(NamedTuple):
    """Some finished rows."""

    start: int
    stop: int
    parameters: Array
    datasets: Datasets


@dataclasses.dataclass(frozen=True)
class Plan:
    """``given`` holds one row of values for a name, or ``count``. ``fixed`` adds the covariates."""

    model: "Model"
    count: int
    seed: int
    given: dict[str, Array]
    fixed: tuple[str, ...]

    def blocks(self, spans: list[range], bar: Any = None) -> Iterator[Block]:
        """The rows of ``spans``, which start at multiples of the batch size, in order."""
        model, drawn = self.model, dict[int, Array]()

        def inputs(start: int, stop: int) -> tuple[Array, Array | None]:
            drawn[start] = self._drawn(model.prior, self.seed, start, stop)
            prior, seed = model.declared.context, stream_key(self.seed, "context")
            return drawn[start], self._drawn(prior, seed, start, stop) if prior else None

        key = stream_key(self.seed, "simulator")
        for start, stop, datasets in model.simulate_spans(key, spans, inputs):
            if bar is not None:
                bar.update(stop - start)
            yield Block(start, stop, drawn.pop(start), datasets)

    def _drawn(self, prior: Prior, seed: int, start: int, stop: int) -> Array:
        table = prior.draw(stream_key(seed, "prior"), start, stop)
        for name in self.given.keys() & prior.names:
            block = self.given[name]
            table[:, prior.slices[name]] = block if len(block) == 1 else block[start:stop]
        return table

    def table(self, progress: bool | None) -> Simulations:
        """Every row, in memory."""
        model, count, known = self.model, self.count, self.model.declared.context
        fits_in_memory("the table", count * (model.prior.size + 1))
        lengths = model.lengths_of_rows(stream_key(self.seed, "simulator"), 0, count)
        offsets = None if lengths is None else offsets_of(lengths)
        total = count if offsets is None else int(offsets[-1])
        fits_in_memory("the table", total)
        parameters = np.empty((count, model.prior.size))
        context = np.empty((count, known.size if known else 0))
        with progress_bar(count, "simulating", " data sets", progress) as bar:
            for start, stop, drawn, datasets in self.blocks([range(count)], bar):
                if start == 0:  # The first rows show how wide the table is.
                    fits_in_memory("the table", total * datasets.values.shape[1])
                    values = np.empty((total, datasets.values.shape[1]))
                parameters[start:stop], context[start:stop] = drawn, datasets.context
                first = start if offsets is None else offsets[start]
                values[first : first + len(datasets.values)] = datasets.values
        datasets = Datasets(values, offsets, context)
        return Simulations.of_datasets(
            model.prior, parameters, datasets, model.layout, given=self.fixed, is_trusted=True
        )

    def identity(self) -> tuple[dict[str, Any], str]:
        """What decides the rows, as ``identity_of`` gives it."""
        job, values = identity_of(self.model, self.seed)
        given = digest_of(*(self.given[name] for name in sorted(self.given)))
        return job | {"given": list(self.fixed), "given_values": given}, values


def read_given(prior: Prior | None, count: int, given: Mapping[str, Any]) -> dict[str, Array]:
    """The checked values of those of the prior's names that are given."""
    if prior is None:
        return {}
    blocks = {name: prior.read_values(name, given[name]) for name in prior.names if name in given}
    for name, block in blocks.items():
        if len(block) not in (1, count):
            raise ValueError(
                f"given has {len(block):,} values of {name!r} for {count:,} simulations"
            )
        if not np.isfinite(block).all():
            raise ValueError(f"the given {name!r} must be finite")
        at = prior.slices[name]
        for columns, support in prior.placed_supports():
            if isinstance(support, Discrete | Integers) and at.start <= columns.start < at.stop:
                values = block[:, columns.start - at.start : columns.stop - at.start]
                if not support.contains(values).all():
                    column = prior.columns[columns.start]
                    raise ValueError(f"the given {column!r} must be in {support}")
    return blocks
