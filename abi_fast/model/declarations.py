"""What a user says about the data of a model or a table, checked and in one form."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from abi_fast.checks import whole_number
from abi_fast.model.columns import Kind
from abi_fast.model.design import Design
from abi_fast.model.layout import DataLayout, LengthRange
from abi_fast.model.prior import Prior
from abi_fast.model.tables import listed

Length = int | tuple[int, int] | None
Outputs = str | Sequence[str] | Mapping[str, Kind | None] | None

MOST_ROWS = 10**9


@dataclass(frozen=True)
class Declarations:
    """Everything in a ``DataLayout`` that is known before any data are seen."""

    outputs: dict[str, Kind | None]
    trials: LengthRange | None
    steps: LengthRange | None
    covariates: Prior | Design | None
    context: Prior | None

    @classmethod
    def checked(
        cls,
        prior: Prior,
        outputs: Outputs,
        trials: Length,
        steps: Length,
        covariates: Any,
        context: Prior | None,
    ) -> "Declarations":
        """Declarations from the arguments of ``Model`` or ``Simulations``."""
        if not isinstance(prior, Prior):
            raise ValueError(f"prior must be a Prior, as in Prior(p=Beta(1, 1)), not {prior!r:.80}")
        if not isinstance(context, Prior | None):
            raise ValueError(f"context must be the Prior of the known inputs, not {context!r:.80}")
        if trials is not None and steps is not None:
            raise ValueError("give trials= for exchangeable rows or steps= for a series, not both")
        if not isinstance(covariates, Prior | Design | None):
            covariates = Design(covariates)
        ranges = _length_range("trials", trials), _length_range("steps", steps)
        declared = cls(_outputs(outputs), *ranges, covariates, context)
        declared._check_names(prior)
        return declared

    def __post_init__(self) -> None:
        lengths = self.trials or self.steps
        if self.covariates is not None and lengths is None:
            raise ValueError(
                "covariates belong to trials or steps, so give trials= or steps=. "
                "Known inputs of a whole data set are its context="
            )
        is_design = isinstance(self.covariates, Design)
        if lengths and is_design and lengths[1] > len(self.covariates.table):  # type: ignore[union-attr]
            raise ValueError(f"{self.covariates} is too short for data sets of {lengths[1]:,} rows")

    def _check_names(self, prior: Prior) -> None:
        sources = [one for one in (prior, self.context, self.covariates) if one is not None]
        inputs = [name for source in sources for name in source.names]
        inputs += ["steps"] if self.steps else []
        columns = [*self.outputs, *(self.covariates.names if self.covariates else ())]
        for names in inputs, columns:
            if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
                raise ValueError(f"the name {listed(repeated)} is used for two things")

    def layout(self, shape: tuple[int, ...]) -> DataLayout:
        """The layout, given the shape of the outputs: of a data set, or of one trial or step."""
        size, names = math.prod(shape), tuple(self.outputs)
        if size == 0:
            raise ValueError(f"the data have shape {shape}, and so hold nothing")
        if names and len(names) not in (1, size, *shape[-1:]):
            raise ValueError(
                f"outputs names {len(names)} columns ({listed(names)}), "
                f"but the data have shape {shape}"
            )
        kinds = tuple(self.outputs.values()) or (None,)
        return DataLayout(
            shape,
            names,
            kinds * (size // len(kinds)),
            self.trials,
            self.steps,
            self.covariates,
            self.context,
        )


def _length_range(name: str, length: Length) -> LengthRange | None:
    if length is None:
        return None
    pair = length if isinstance(length, tuple | list) else (length, length)
    if len(pair) != 2:
        raise ValueError(f"{name} must be a number or (low, high), not {length!r}")
    low = whole_number(name, pair[0], high=MOST_ROWS)
    return low, whole_number(f"the upper end of {name}", pair[1], low, MOST_ROWS)


def _outputs(outputs: Outputs) -> dict[str, Kind | None]:
    if outputs is None:
        return {}
    names = [outputs] if isinstance(outputs, str) else outputs
    is_list = hasattr(names, "__len__") and not isinstance(names, set | frozenset)
    if not is_list or not all(isinstance(n, str) for n in names) or len(set(names)) < len(names):
        raise ValueError(f"outputs must be a list or dict of distinct names, not {outputs!r}")
    kinds = dict(outputs) if isinstance(outputs, Mapping) else dict.fromkeys(map(str, names))
    for name, kind in kinds.items():
        if not isinstance(kind, Kind | None):
            raise ValueError(
                f"the output {name!r} must be Real(), Count() or Category(labels), not {kind!r}"
            )
    return kinds
