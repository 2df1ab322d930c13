"""A prior on coordinates that are continuous, unbounded and of about unit scale."""

import numpy as np

from abi_fast.backends import Backend
from abi_fast.model.prior import Prior
from abi_fast.model.supports import Array, Discrete, Interval, Simplex
from abi_fast.neural.ensemble import Training, fit_mixture
from abi_fast.neural.mixture import Mixture
from abi_fast.neural.recipes import Recipe
from abi_fast.neural.scaling import Scaling
from abi_fast.neural.training_data import TrainingData
from abi_fast.seeds import generator, stream_key
from abi_fast.transforms import Unbounding

SCALING_DRAWS = 2_000
LEARNING_DRAWS = 100_000
LEARNING = Training([Recipe(layers=6, width=32, learning_rate=6e-3)], epochs=15)


class Space:
    """Points that stand for parameters.

    A discrete parameter is the nearest whole number to its coordinate, or the value at that place
    in its list, so each value's probability is spread evenly over a cell of unit width.
    """

    def __init__(self, prior: Prior, seed: int, backend: Backend) -> None:
        self.prior, self._seed, self._backend = prior, seed, backend
        placed = list(prior.placed_supports())
        smooth = [(at, one) for at, one in placed if isinstance(one, Interval | Simplex)]
        self._smooth = [column for at, _ in smooth for column in range(at.start, at.stop)]
        self._unbounding = Unbounding([one for _, one in smooth])
        self.whole = [at.start for at, one in placed if not isinstance(one, Interval | Simplex)]
        self._lists = {
            at.start: np.sort(one.codes) for at, one in placed if isinstance(one, Discrete)
        }
        self.size = self._unbounding.size + len(self.whole)
        self.examples = prior.draw(stream_key(seed, "examples"), 0, SCALING_DRAWS)
        self._scaling = Scaling.fit(self._free(self.examples, generator(seed)))
        self._learned: Mixture | None = None

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Points from the prior."""
        return self.points(self.prior.draw(int(rng.integers(2**63)), 0, count), rng)

    def points(self, parameters: Array, rng: np.random.Generator) -> Array:
        """The points of rows of parameters. A discrete one gets a random place in its cell."""
        return self._scaling.forward(self._free(parameters, rng))

    def _free(self, parameters: Array, rng: np.random.Generator) -> Array:
        cells = parameters[:, self.whole]
        for cell, column in zip(cells.T, self.whole, strict=True):
            if column in self._lists:
                cell[:] = self._lists[column].searchsorted(cell)
        cells += rng.uniform(-0.5, 0.5, cells.shape)
        if not self._smooth:
            return cells
        return np.hstack([self._unbounding.forward(parameters[:, self._smooth]), cells])

    def parameters(self, points: Array) -> Array:
        """The rows that ``points`` stand for. A cell beyond a list of values gives NaN."""
        return self._parameters(self._scaling.inverse(points))

    def _parameters(self, free: Array) -> Array:
        parameters = np.empty((len(free), self.prior.size))
        if self._smooth:
            parameters[:, self._smooth] = self._unbounding.inverse(free[:, : self._unbounding.size])
        cells = np.rint(free[:, self._unbounding.size :])
        for cell, column in zip(cells.T, self.whole, strict=True):
            if column in self._lists:
                padded = np.pad(self._lists[column], 1, constant_values=np.nan)
                parameters[:, column] = padded[(cell + 1).clip(0, len(padded) - 1).astype(np.intp)]
            else:
                parameters[:, column] = cell
        return parameters

    def log_stretch(self, points: Array) -> Array:
        """What turns a log-density of points into one in the parameters' own units."""
        return self._log_stretch(self._scaling.inverse(points))

    def _log_stretch(self, free: Array) -> Array:
        smooth = free[:, : self._unbounding.size]
        return self._unbounding.log_derivative(smooth) + self._scaling.log_derivative(free)

    def locate(self, points: Array) -> tuple[Array, Array]:
        """The parameters, and the prior's log-density of the points."""
        free = self._scaling.inverse(points)
        parameters = self._parameters(free)
        inside = self.prior.contains(parameters)
        log_prior = np.full(len(points), -np.inf)
        if self.prior.has_density:
            stretch = self._log_stretch(free[inside])
            log_prior[inside] = self.prior.log_prob(parameters[inside]) - stretch
        elif inside.any():
            log_prior[inside] = self._learned_log_density(points[inside])
        return parameters, log_prior

    def _learned_log_density(self, points: Array) -> Array:
        backend = self._backend
        if self._learned is None:
            key = stream_key(self._seed, "prior density")
            drawn = self.draw(LEARNING_DRAWS, generator(key)).astype(np.float32)
            rows = np.arange(len(drawn))
            data = TrainingData(
                lambda at: (drawn[at], drawn[at, :0]), rows, None, None, key, backend
            )
            self._learned, _ = fit_mixture(data, LEARNING, key, progress=False)
        features = backend.asarray(points.clip(-1e4, 1e4), np.float32)
        return backend.to_host(self._learned.log_density(features, features[:, :0], backend))
