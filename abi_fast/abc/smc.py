"""Sequential ABC: importance sampling whose proposal follows a shrinking tolerance."""

import itertools
import logging
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from abi_fast.abc.features import Features
from abi_fast.abc.metrics import Spread, fit_metric
from abi_fast.abc.options import Adjust, Distance, Options
from abi_fast.abc.population import Population, Region
from abi_fast.abc.proposal import Embedding, Proposal
from abi_fast.abc.rejection import PILOT_ROWS, refuse_continuous
from abi_fast.abc.results import (
    AbcDraws,
    Answer,
    NoMatchError,
    Question,
    effective_size,
    unanswered,
)
from abi_fast.abc.rounds import Found, Proposed, Rounds
from abi_fast.abc.sources import Particles, Simulation, chunk_rows
from abi_fast.abc.summaries import SummaryOption
from abi_fast.backends import Array, Backend, Device, backend_for, home_of
from abi_fast.checkpoints import Checkpoint, checkpoint_and_seed
from abi_fast.checks import Outside, whole_number
from abi_fast.model.datasets import Datasets
from abi_fast.model.fingerprint import digest_of, digests, identity_of
from abi_fast.model.model import Model
from abi_fast.model.prior import Prior
from abi_fast.progress import progress_bar
from abi_fast.seeds import Seed, generator, stream_key
from abi_fast.storage import PathLike

logger = logging.getLogger(__name__)

MOST_GENERATIONS = 200
RESCALING_ROWS = 512

Stopped = Literal["budget", "tolerance", "generations"]


class Generation(NamedTuple):
    """One round of simulations, and the particles of all rounds after it."""

    epsilon: float
    simulations: int
    acceptance: float
    """The share of its simulations that were within the tolerance that it started from."""
    effective_size: float


class SmcDraws(AbcDraws):
    """Draws, with the ``generations`` that led to them and why the run ``stopped``.

    That is ``"budget"``; ``"tolerance"``, if the particles reached ``epsilon`` or match exactly; or
    ``"generations"``, after 200 of them.
    """

    def __init__(
        self, prior: Prior, answer: Answer, generations: list[Generation], stopped: Stopped
    ) -> None:
        super().__init__(prior, answer)
        self.generations, self.stopped = tuple(generations), stopped


def smc_abc(
    model: Model,
    observed: Any,
    *,
    simulations: int,
    particles: int | None = None,
    epsilon: float | None = None,
    summary: SummaryOption = None,
    distance: Distance = None,
    scale: Any = None,
    adjust: Adjust = False,
    context: Any = None,
    outside: Outside = "raise",
    seed: Seed = None,
    progress: bool | None = None,
    device: Device = None,
    executor: Any = None,
    workers: int | None = None,
    checkpoint: PathLike | None = None,
) -> SmcDraws:
    """``particles`` draws at the least tolerance that ``simulations`` runs can reach.

    Each generation proposes from a mixture fitted to the particles, pools what it accepts with them
    (Lenormand, Jabot and Deffuant, 2013), rescales the columns (Prangle, 2017), and lowers the
    tolerance until the pool is worth just ``particles`` independent draws. That is by default a
    hundredth of the budget, from 100 to 1,000. ``epsilon``, in the summaries' own units, is a
    tolerance to stop at. A run with a ``checkpoint`` file goes on from it when it is called again.
    The other arguments are those of ``rejection``.

    >>> import abi_fast as abi
    >>> noisy = abi.batched(lambda rng, mean: rng.normal(mean))
    >>> model = abi.Model(abi.Prior(mean=abi.Normal(0, 1)), noisy)
    >>> draws = abi.smc_abc(model, 2.0, simulations=200_000, particles=4_000, seed=1)
    >>> round(float(draws["mean"].mean()), 1), draws.stopped
    (1.0, 'budget')
    """
    if not isinstance(model, Model):
        raise ValueError(
            f"smc_abc chooses where to simulate, so it needs a Model, not {type(model).__name__}. "
            "For a table, use rejection"
        )
    if not model.prior.has_density:
        raise ValueError(
            "smc_abc weighs particles by the prior's density: give Prior.from_sampler a "
            "log_prob=, or use rejection, which needs none"
        )
    # Reading the data may take one simulation, to find their layout.
    budget = whole_number("simulations", simulations, low=3, high=2**53) - 1
    if particles is None:
        particles = min(max(simulations // 100, 100), 1_000, budget)
    particles = whole_number("particles", particles, low=2)
    if particles > budget:
        raise ValueError(f"simulations must be more than the {particles:,} particles")
    options = Options.checked(model.prior, summary, distance, scale, epsilon, adjust, outside)
    saved, seed = checkpoint_and_seed(checkpoint, "smc_abc", seed)
    values = _claim(saved, model, options, simulations=budget + 1, particles=particles)
    model, backend = model.using(executor, workers), backend_for(device, observed)
    like = model.layout.read_one(observed, context, any_length=True)
    if saved:
        saved.claim(observed_data=digest_of(like.values, like.context))
    with progress_bar(budget, "SMC-ABC", " simulations", progress) as bar:
        sampler = _Sampler(model.on(backend), like, options, seed, backend, bar, saved, values)
        return sampler.run(budget, particles, home_of(observed))


def _claim(saved: Checkpoint | None, model: Model, options: Options, **counts: int) -> str:
    """Refuse the checkpoint of another job. Returns the digest of the values that this reads."""
    if saved is None:
        return ""
    job, values = identity_of(model, saved.seed, options.summaries, options.distance)
    distance = "function" if callable(options.distance) else options.distance
    scale = np.asarray(options.scale).tolist()
    saved.claim(**job, **counts, epsilon=options.epsilon, distance=distance, scale=scale)
    # Running rows again would not show a change in these.
    saved.claim(distance_function=digests(options.distance)[1])
    return values


class _Sampler:
    def __init__(
        self,
        model: Model,
        like: Datasets,
        options: Options,
        seed: int,
        backend: Backend,
        bar: Any,
        saved: Checkpoint | None,
        values: str,
    ) -> None:
        self.prior, self.options, self.backend = model.prior, options, backend
        self.features = Features(model.layout, like, options)
        self.observed = self.features.of_observed(like, 0, backend)
        self.embedding = Embedding(model.prior)
        self.chunk = chunk_rows(model, self.features)
        self.key, self.rng = stream_key(seed, "proposal"), generator(stream_key(seed, "particles"))
        self.proposed = self.used = 0
        simulation = Simulation.seeded(model, seed)
        self.rounds = Rounds(simulation, like, self.features, backend, bar, saved, values)

    def run(self, budget: int, particles: int, home: Backend) -> SmcDraws:
        options, proposal = self.options, Proposal(self.embedding)
        count = min(max(3 * particles, 64), budget)
        pilot = min(count, self.chunk)
        ((block, found),) = self.rounds.run([self._block(proposal, pilot, 1)], pilot, None)
        spread = Spread(found.features[:PILOT_ROWS])
        if options.epsilon == 0 and not callable(options.distance):
            refuse_continuous(spread, [self.observed], "Leave out epsilon=, or raise it")
        region = Region(fit_metric(options, self.features, self.observed, spread), self.backend)
        is_adaptive = options.is_scaled and options.epsilon is None
        is_adaptive &= options.distance != "mahalanobis" and not self.features.is_wasserstein
        floor = region.bound.metric.limit(options.epsilon or 0)
        scores, rows = region.admitted(found.features, block.ties)
        found = found._replace(scores=np.full(len(found.rows), np.nan))
        found.scores[rows] = scores
        population, _ = self._generation(proposal, count - self.proposed, region, [(block, found)])
        generations: list[Generation] = []
        accepted, before = len(population.scores), 0
        while True:
            population, is_lowest = region.shrunk(population, particles, floor)
            epsilon = float(region.bound.metric.distance(population.scores.max(initial=0)))
            size, spent = effective_size(population.weights), self.used - before
            generations.append(Generation(epsilon, spent, accepted / max(spent, 1), size))
            logger.info("%s", generations[-1])
            if is_lowest or self.used >= budget or len(generations) == MOST_GENERATIONS:
                break
            if size >= min(particles, 20) - 0.5:
                proposal = Proposal.fit(self.embedding, population, self.rng)
            before, count = self.used, self._next_count(generations[-1], particles, budget)
            new, sample = self._generation(proposal, count, region)
            accepted, population = len(new.scores), Population.joined([population, new])
            if is_adaptive:
                population = region.rescaled(population, Spread(sample))
        self.rounds.save()
        stopped: Stopped = "budget" if self.used >= budget else "generations"
        question = Question(0, self.prior, options, self.features, spread)
        answer = self._answer(question, region, population, epsilon, particles).at(home)
        return SmcDraws(self.prior, answer, generations, "tolerance" if is_lowest else stopped)

    def _next_count(self, last: Generation, particles: int, budget: int) -> int:
        """Enough to about double the pool. The last generation takes all that is left."""
        needed = particles / max(last.acceptance, 1 / max(last.simulations, 1))
        count = int(min(max(1.5 * needed, min(self.used / 4, 8 * needed)), 2 * self.used))
        left = budget - self.used
        return left if left < 1.5 * count else count

    def _block(self, proposal: Proposal, count: int, sample_step: int | None) -> Proposed:
        start, rng = self.proposed, generator(self.key, self.proposed)
        free, parameters = proposal.sample(count, rng)
        self.proposed += count
        self.used += len(free)
        sampled = np.zeros(len(free), bool)
        sampled[::sample_step] = sample_step is not None
        return Proposed(start, free, parameters, rng.random(len(free)), sampled)

    def _generation(
        self,
        proposal: Proposal,
        count: int,
        region: Region,
        first: Iterable[tuple[Proposed, Found]] = (),
    ) -> tuple[Population, Array]:
        """The particles among ``first`` and ``count`` more proposals, and a sample of features."""

        def blocks() -> Iterator[Proposed]:
            for start in range(0, count, self.chunk):
                size = min(self.chunk, count - start)
                step = size // RESCALING_ROWS + 1 if start < RESCALING_ROWS else None
                yield self._block(proposal, size, step)

        parts: list[Population] = []
        samples: list[Array] = []
        for block, found in itertools.chain(first, self.rounds.run(blocks(), count, region)):
            admitted, rows = ~np.isnan(found.scores), found.rows - block.start
            samples.append(found.features[block.sampled[rows]])
            rows, table, scores = rows[admitted], found.features[admitted], found.scores[admitted]
            free, parameters, ties = block.free[rows], block.parameters[rows], block.ties[rows]
            log_weights = proposal.log_weights(free, parameters)
            parts.append(Population(free, parameters, table, scores, ties, log_weights))
        return Population.joined(parts), np.vstack(samples)

    def _answer(
        self, question: Question, region: Region, population: Population, epsilon: float, draws: int
    ) -> Answer:
        _, parameters, table, scores, _, _ = population
        try:
            if not len(scores):
                raise NoMatchError(f"every one of {self.used:,} simulations failed", np.inf)
            answer = question.answer(
                region.bound.metric,
                Particles(parameters, table, scores, population.weights),
                epsilon=epsilon,
                simulations=self.used,
                draws=draws,
                rng=self.rng,
            )
        except NoMatchError:
            if self.options.outside != "nan":
                raise
            return unanswered(self.prior, draws, self.used)
        if answer.effective_size < draws / 2:
            logger.warning(
                "SMC-ABC's %d draws are worth only %.0f, as few simulations ran without failing",
                *(draws, answer.effective_size),
            )
        if self.options.epsilon is not None and epsilon > self.options.epsilon * (1 + 1e-12):
            least = region.bound.metric.distance(scores.min())
            logger.warning(
                "SMC-ABC stopped at a tolerance of %.4g, short of epsilon=%.4g. The least distance "
                "was %.4g",
                *(epsilon, self.options.epsilon, least),
            )
        return answer
