"""Duels that name shares of the pulls in place of a challenger, and the rules that follow them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from bre_jax import checks
from bre_jax.algorithms.duel import Duel, Verdict, cannot, require_plain
from bre_jax.algorithms.dueling import Dueling
from bre_jax.algorithms.empirical import tally
from bre_jax.algorithms.glrt import CELLS, Glrt, rivals_of
from bre_jax.algorithms.question import Question
from bre_jax.algorithms.selections import wider
from bre_jax.bounds.lower import is_best_arm, oracle_weights, solver_obstacle
from bre_jax.bounds.solvers import best_arm_step, tracking_step
from bre_jax.errors import InputError
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.model import Model
from bre_jax.problems.problem import Task

TRACKINGS = ("d", "c")


def following(model: Model, posterior: Posterior, weights: Array) -> Array:
    """Favours the arm with the fewest pulls for its weight."""
    return jnp.where(weights > 0, -posterior.counts.astype(weights.dtype) / weights, -jnp.inf)


def furthest_behind(model: Model, posterior: Posterior, goals: Array) -> Array:
    """Favours the arm that lacks the most of its goal."""
    return goals - posterior.counts.astype(goals.dtype)


def behind_or_rare(model: Model, posterior: Posterior, goals: Array) -> Array:
    return _exploring(posterior, furthest_behind(model, posterior, goals))


def wider_or_rare(model: Model, posterior: Posterior, contrast: Array) -> Array:
    return _exploring(posterior, wider(model, posterior, contrast))


def _exploring(posterior: Posterior, scores: Array) -> Array:
    """Forced exploration: the least pulled arm goes first while it has at most √t - N/2 pulls."""
    counts = posterior.counts.astype(scores.dtype)
    return jnp.where((counts.min() + len(counts) / 2) ** 2 <= counts.sum(), -counts, scores)


class Shares(NamedTuple):
    weights: Array  # w* at the last estimates, from which the next are sought
    goals: Array | None  # their running sum, for C-tracking


class PlugIn(Duel):
    """Track-and-Stop's (Garivier and Kaufmann 2016): the oracle weights of the estimates.

    It names how many pulls each arm should have had after the next one.
    """

    tracking: str = "d"

    def __post_init__(self) -> None:
        checks.choice("tracking", self.tracking, TRACKINGS)

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        require_plain("track-and-stop", task.model)
        if reason := solver_obstacle(task):
            raise cannot("track-and-stop", reason)
        Glrt().check(task, posterior, question)

    def init(self, task: Task, posterior: Posterior) -> Shares:
        equal = jnp.full_like(posterior.mean, 1 / task.model.arms)
        return Shares(equal, 0 * equal if self.tracking == "c" else None)

    def step(
        self, question: Question, posterior: Posterior, state: Shares, noise: None
    ) -> tuple[Shares, Verdict]:
        means, _, divergence = tally(posterior)
        leader = question.target.best(means, question.ties)
        pulls = (posterior.pulls + 1).astype(means.dtype)
        if is_best_arm(Task(question.model, question.target)):
            # Arms with equal means must get equal weights, or float32's round-off picks the pull.
            exact = divergence.replace(exact=True)
            weights = best_arm_step(exact, means, state.weights, question.epsilon)
        else:
            rivals = rivals_of(leader, question, posterior, CELLS)
            weights = tracking_step(rivals, state.weights, lax.rsqrt(pulls + 16))
        if state.goals is None:
            goals, state = pulls * weights, Shares(weights, None)
        else:  # every arm's weight is kept over a floor, which is its forced exploration
            floor = lax.rsqrt(len(means) ** 2 + pulls) / 2
            spare = jnp.maximum(weights - floor, 0)
            floored = floor + spare * ((1 - len(means) * floor) / spare.sum())
            goals = state.goals + floored * (pulls - state.goals.sum())
            state = Shares(weights, goals)
        return state, Verdict.going_on(leader, goals)


class Allocation(Duel):
    """Names the same `weights` (N,) whatever the rewards."""

    weights: Any = None

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        require_plain("oracle", task.model)
        if self.weights is None or len(self.weights) != task.model.arms:
            raise InputError(f"weights must have an entry for each of {task.model.arms} arms")

    def step(
        self, question: Question, posterior: Posterior, state: None, noise: None
    ) -> tuple[None, Verdict]:
        leader = question.target.best(posterior.mean, question.ties)
        weights = jnp.asarray(self.weights, posterior.mean.dtype)
        return state, Verdict.going_on(leader, weights)


class Oracle(Dueling):
    """Follows an `Allocation`. If that has no weights, the simulator gives it the true w*."""

    def knowing(self, problem: Any) -> Dueling:
        if getattr(self.duel, "weights", None) is not None:
            return self
        return self.replace(duel=Allocation(oracle_weights(problem)))
