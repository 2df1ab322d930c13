"""A likelihood that the user can write down."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from abi_fast.backends import Backend
from abi_fast.likelihood.base import MOST_PARTICLES, Likelihood, Target, fingerprint
from abi_fast.model.prior import Prior
from abi_fast.model.simulators import BatchedSimulator, CompiledSimulator, Simulator
from abi_fast.model.supports import Array
from abi_fast.model.tables import NamedColumns, as_array, as_numbers, listed, named_columns

BLOCK_VALUES = 2**18
FEW_VALUES = 20


class Columns(Mapping[str, Array]):
    """A table's columns, in any letter case. A faulty one is an error only if it is used."""

    def __init__(self, named: NamedColumns) -> None:
        self._named = named
        self._faults: dict[str, str] = {}
        self.sound: dict[str, Array] = {}
        for name in named.names:
            try:
                self.sound[name] = _checked(named[name], f"column {name!r}")
            except ValueError as error:
                self._faults[name] = str(error)
        if not self.sound:
            raise ValueError("; ".join(self._faults.values()) or "the data have no columns")

    def __getitem__(self, name: str) -> Array:
        own = self._named.own_name(name)
        if own not in self.sound:
            raise ValueError(self._faults.get(own, f"column {own!r} divides the groups"))
        return self.sound[own]

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401 (this is that method)

    def __contains__(self, name: Any) -> bool:
        return name in self._named

    def __iter__(self) -> Iterator[str]:
        return iter(self._named.names)

    def __len__(self) -> int:
        return len(self._named.names)


Observed = Array | Columns


def exact_likelihood(prior: Prior, f: Callable[..., Any]) -> Likelihood:
    """The log-likelihood ``f(observed, <parameters by name>)``, of one data set.

    It returns a number, or an array of terms that are summed. As with a simulator, an undecorated
    function is called once for each row of parameters, ``@simulator`` compiles it, and
    ``@batched`` gives it parameters with a leading axis, which its result must keep.
    ``observed`` is a float64 array, or a mapping of arrays if the data have named columns.

    >>> import abi_fast as abi
    >>> def coin(heads, p):
    ...     return heads * np.log(p) + (10 - heads) * np.log(1 - p)
    >>> abi.exact_likelihood(abi.Prior(p=abi.Beta(1, 1)), coin).log_prob({"p": 0.5}, 7).round(3)
    array([-6.931])
    """
    return ExactLikelihood(prior, f)


class ExactLikelihood(Likelihood):
    def __init__(self, prior: Prior, f: Callable[..., Any]) -> None:
        if not isinstance(prior, Prior) or not callable(f):
            raise ValueError(
                "exact_likelihood takes a Prior, and a function of data and parameters"
            )
        self.prior, self.f = prior, f
        signature = inspect.signature(self._function)
        arguments = signature.parameters
        others = [
            name
            for name, argument in arguments.items()
            if name not in prior.names and argument.default is argument.empty
        ]
        absent = [name for name in prior.names if name not in arguments]
        if len(others) != 1 or (absent and prior.is_independent):
            raise ValueError(
                f"the log-likelihood must take the data and then {listed(prior.names)} by name, "
                f"but this one takes {signature}"
            )
        self._data_name = others[0]
        self._names = [name for name in prior.names if name in arguments]

    @property
    def _function(self) -> Callable[..., Any]:
        return self.f.function if isinstance(self.f, Simulator) else self.f

    def read_one(self, observed: Any, context: Any) -> Observed:
        if context is not None:
            raise ValueError("an exact likelihood has no context: make it a part of the data")
        named = named_columns(observed)
        if named is None:
            return _checked(as_numbers(as_array(observed)), "the data")
        return Columns(named)

    def read_many(self, datasets: Any, context: Any) -> Sequence[Observed]:
        datasets = datasets.data if hasattr(datasets, "__datasets__") else datasets
        if named_columns(datasets) is not None or not hasattr(datasets, "__len__"):
            raise ValueError("give many data sets as a list, or as an array with a leading axis")
        read = []
        for index, one in enumerate(datasets):
            try:
                read.append(self.read_one(one, context))
            except ValueError as error:
                raise ValueError(f"data set {index}: {error}") from None
        return read

    def target(self, dataset: Observed, backend: Backend) -> Target:
        return _ExactTarget(self, dataset)

    def evaluate(self, observed: Observed, parameters: Array) -> Array:
        """The terms of each row of ``parameters``, along the first axis."""
        every = self.prior.as_inputs(parameters.copy())
        inputs, function = {name: every[name] for name in self._names}, self._function
        if isinstance(self.f, CompiledSimulator) or hasattr(function, "py_func"):
            from abi_fast.model.compiled.functions import map_rows

            if isinstance(observed, Columns):
                raise ValueError("a compiled log-likelihood takes its data as one array")
            repeated = np.broadcast_to(observed, (len(parameters), *observed.shape))
            return map_rows(function, {self._data_name: repeated, **inputs})
        data = {self._data_name: observed if isinstance(observed, Columns) else observed[()]}
        if isinstance(self.f, BatchedSimulator):
            return np.asarray(function(**data, **inputs), np.float64)
        rows = (dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True))
        return np.array([function(**data, **row) for row in rows], np.float64)

    def __repr__(self) -> str:
        return f"<exact Likelihood of {', '.join(self.prior.names)}>"


class _ExactTarget(Target):
    def __init__(self, likelihood: ExactLikelihood, observed: Observed) -> None:
        self._likelihood, self._observed = likelihood, observed
        columns = observed.sound.values() if isinstance(observed, Columns) else [observed]
        numbers = np.concatenate([_as_codes(column).ravel() for column in columns])
        self.subject = fingerprint(numbers)
        self.affordable_particles = MOST_PARTICLES // (1 if len(numbers) <= FEW_VALUES else 2)
        self._lengths = {length for column in columns for length in column.shape}
        self._block = BLOCK_VALUES // len(numbers) + 1
        if isinstance(likelihood.f, BatchedSimulator):
            self._block = min(self._block, likelihood.f.batch_size)

    def __call__(self, parameters: Array, key: int, common: bool = False) -> Array:
        result = np.empty(len(parameters))
        step = max(min(self._block, len(parameters)), 1)
        # A function that forgets its leading axis would pair as many rows with the data's values.
        while step > 1 and step in self._lengths:
            step -= 1
        for start in range(0, len(parameters), step):
            block = parameters[start : start + step]
            # A density of zero, or one that underflows, is an ordinary answer.
            with np.errstate(all="ignore"):
                terms = self._likelihood.evaluate(self._observed, block)
                if terms.shape[:1] != (len(block),):
                    raise ValueError(
                        f"a batched log-likelihood given {len(block)} rows of parameters must "
                        f"return as many rows, not shape {terms.shape}"
                    )
                result[start : start + len(block)] = terms.reshape(len(block), -1).sum(axis=1)
        if not (is_valid := result < np.inf).all():
            row = is_valid.argmin()
            values = dict(
                zip(self._likelihood.prior.columns, parameters[row].tolist(), strict=True)
            )
            raise ValueError(
                f"the log-likelihood is {result[row]} at {values}. It must be a number, or minus "
                "infinity where the data are impossible"
            )
        return result


def _checked(values: Array, what: str) -> Array:
    """A read-only copy: text as it is, and anything else as finite float64."""
    if values.size == 0:
        raise ValueError(f"there are no values in {what}")
    if values.dtype.kind in "OU" and all(isinstance(one, str) for one in values.flat):
        values = values.astype(str)
    else:
        try:
            values = as_numbers(values).astype(np.float64)
        except ValueError as error:
            raise ValueError(f"in {what}, {error}") from None
        if not (is_finite := np.isfinite(values)).all():
            place = np.argwhere(~is_finite)[0].tolist()
            at = f" at {place}" if place else ""
            raise ValueError(f"{what} must be finite, not {values[tuple(place)]}{at}")
    values.flags.writeable = False
    return values


def _as_codes(column: Array) -> Array:
    return np.unique(column, return_inverse=True)[1] if column.dtype.kind == "U" else column
