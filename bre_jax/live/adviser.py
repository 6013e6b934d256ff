"""The algorithm behind `next`. Its state is the record, so the same data give the same advice."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from bre_jax.algorithms.protocol import Algorithm, Request
from bre_jax.algorithms.question import Question
from bre_jax.algorithms.resample import Resample
from bre_jax.algorithms.selections import variance_reduction
from bre_jax.algorithms.stopping import whole_round
from bre_jax.live.record import (
    Noise,
    Record,
    belief,
    estimated_noise,
    is_unknown,
    is_vague,
    typical_variance,
)
from bre_jax.live.rule import Standing, standing
from bre_jax.numerics import argmax, cast_floats, one_hot
from bre_jax.parts import static
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.problem import Task

_TURNS = 256  # a large batch is planned in so many, or in two for each unknown if that is more


class Look(NamedTuple):
    """What a record says. `mean` and `root` are the posterior's, and `noise` is None if known."""

    standing: Standing
    mean: Any
    root: Any
    unknown: Any  # (N,) the arms of which nothing is known
    noise: Noise | None


class Adviser(Algorithm):
    """BRE-G chooses the arms, and `live.rule` when to stop.

    `simulate` can run it for single pulls. A batch's sums would not show the rewards' spread.

    Attributes:
        knows_noise: whether the model's noise may be read, or must be estimated.
        batch: how many pulls to plan.
    """

    knows_noise: bool = static(default=False)
    batch: Any = 1

    def init(self, task: Task, key: Array) -> Record:
        zeros = jnp.zeros(task.model.arms, jnp.asarray(task.model.noise).dtype)
        return Record(zeros.astype(jnp.int32), zeros, zeros, zeros.astype(jnp.int32))

    def request_size(self, task: Task) -> tuple[int, int]:
        return task.model.arms, 1

    def propose(self, task: Task, state: Record, noise: Array) -> tuple[Record, Request]:
        arms = jnp.arange(task.model.arms, dtype=jnp.int32)
        stop = self.look(task, state).standing.stop
        return state, Request(arms, self.plan(task, state, noise), stop)

    def tell(self, task: Task, state: Record, request: Request, rewards: Array) -> Record:
        means = jnp.where(request.counts > 0, rewards, 0)
        return state.plus(Record(request.counts, means, 0 * means, 0 * request.counts))

    def recommend(self, task: Task, state: Record, key: Array) -> Array:
        return self.look(task, state).standing.leader

    def look(self, task: Task, record: Record) -> Look:
        noise = variance = None
        if not self.knows_noise:
            noise = estimated_noise(task.model, record)
            guess = typical_variance(record, noise) / jnp.maximum(noise.freedom, 1)
            variance = jnp.where(noise.variance > 0, noise.variance, guess)
        posterior, unknown = belief(task.model, record, variance), is_unknown(task.model, record)
        judged = standing(self._question(task, record), record, posterior, noise)
        return Look(judged, posterior.mean, posterior.root, unknown, noise)

    def plan(self, task: Task, record: Record, key: Array) -> Array:
        """Each turn goes as if the pulls before it had returned what is expected of them."""
        model, question, variance = task.model, self._question(task, record), None
        if not self.knows_noise:
            # Halfway to the typical one, or an arm that has been calm by chance would be starved.
            noise = estimated_noise(model, record)
            variance = (noise.variance + typical_variance(record, noise)) / 2
        start = belief(model, record, variance)
        expected = jax.vmap(start.expected)(jnp.arange(model.arms, dtype=jnp.int32))
        start = start.told_all(expected * record.pending, record.pending).converged()
        batch = jnp.asarray(self.batch, jnp.int32)
        turns = jnp.minimum(batch, max(_TURNS, 2 * len(start.root)))

        def turn(number: Array, posterior: Posterior) -> Posterior:
            own, ready = jax.random.fold_in(key, number), jnp.asarray(True)
            verdict = whole_round(Resample(stops=False), question, posterior, ready, own)
            arm = argmax(variance_reduction(model, posterior, verdict.contrast))
            due, needs = is_vague(posterior), posterior.variance
            if model.span is None:
                needs = -posterior.counts.astype(needs.dtype)
                due = -needs < self._fewest_pulls(start.counts.astype(needs.dtype))
            arm = jnp.where(due.any(), argmax(jnp.where(due, needs, -jnp.inf)), arm)
            size = (batch + turns - 1 - number) // turns
            reward = jnp.where(one_hot(arm, model.arms), expected, 0).sum() * size
            return posterior.update(arm, reward, size)

        return lax.fori_loop(jnp.int32(0), turns, turn, start).counts - start.counts

    def _fewest_pulls(self, counts: Array) -> Any:
        """Of an independent arm, or two that tie would starve a third whose start was unlucky."""
        first = 1 if self.knows_noise else 2
        return first if len(counts) == 2 else jnp.maximum(jnp.sqrt(counts.mean()) / 2, first)

    def _question(self, task: Task, record: Record) -> Question:
        delta, epsilon = cast_floats((self.delta, self.epsilon), record.means.dtype)
        return Question(task.target, delta, epsilon, None, model=task.model)
