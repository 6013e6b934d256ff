"""BayesGap's duel (Hoffman, Shahriari and de Freitas 2014)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from bre_jax.algorithms.duel import Verdict, require_top_k
from bre_jax.algorithms.gap import Constants, Gap
from bre_jax.algorithms.question import Question
from bre_jax.errors import InputError
from bre_jax.numerics import argmax, one_hot
from bre_jax.posteriors.posterior import Posterior
from bre_jax.posteriors.start import Kind, exact_posterior
from bre_jax.problems.model import Model
from bre_jax.problems.problem import Task


class Incumbent(NamedTuple):
    constants: Constants
    strength: Array  # the prior's precision, summed over the arms
    leader: Array  # (1,) of the round with the smallest bound so far
    bound: Array


class BayesGap(Gap):
    """Each arm has its own interval, and the arm with the least regret that they allow leads.

    The challenger is the other arm with the highest upper bound. With a budget the intervals' width
    is BayesGap's own; without one it is LinGapE's, and another duel must decide when to stop.
    """

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        require_top_k("BayesGap", task, most=1)
        if self.stops:
            raise InputError(
                "bayesgap needs a budget; at a fixed confidence use bayesgap-b or bayesgap-f"
            )
        super().check(task, posterior, question)

    def posterior(self, model: Model, kind: Kind) -> Posterior:
        self._check_model(model)
        return exact_posterior(model)

    def init(self, task: Task, posterior: Posterior) -> Any:
        variance = posterior.variance
        strength = jnp.where((variance > 0) & (posterior.owed is None), 1 / variance, 0).sum()
        most = jnp.asarray(jnp.finfo(variance.dtype).max, variance.dtype)
        return Incumbent(super().init(task, posterior), strength, jnp.zeros(1, jnp.int32), most)

    def step(
        self, question: Question, posterior: Posterior, state: Any, noise: None
    ) -> tuple[Any, Verdict]:
        mean, deviation = posterior.mean, jnp.sqrt(posterior.variance)
        if question.budget is None:
            width = self.deviations(question.delta, posterior, state.constants)
        else:
            regrets = _best_other(mean + 3 * deviation) - (mean - 3 * deviation)
            gaps = jnp.maximum((jnp.abs(regrets) + question.epsilon) / 2, question.epsilon)
            free = jnp.maximum(question.budget - len(mean), 1).astype(mean.dtype)
            precision = free / posterior.noise_variance.max() + state.strength
            width = jnp.sqrt(precision / (4 * (gaps**-2).sum()))

        upper = mean + width * deviation
        bounds = _best_other(upper) - (mean - width * deviation)
        leader = argmax(-bounds, question.ties)
        is_leader = one_hot(leader, len(mean))
        is_rival = one_hot(argmax(jnp.where(is_leader, -jnp.inf, upper), question.ties), len(mean))
        contrast = is_leader.astype(mean.dtype) - is_rival.astype(mean.dtype)
        is_record = (bounds.min() < state.bound) & (posterior.counts > 0).all()
        state = state._replace(
            leader=jnp.where(is_record, leader, state.leader),
            bound=jnp.where(is_record, bounds.min(), state.bound),
        )
        return state, Verdict.going_on(leader[None], contrast)

    def recommend(self, question: Question, posterior: Posterior, state: Any, key: Array) -> Array:
        state, verdict = self.step(question, posterior, state, None)
        return jnp.where((posterior.counts > 0).all(), state.leader, verdict.leader)


def _best_other(values: Array) -> Array:
    """For each arm, the largest value among the others."""
    is_first = one_hot(argmax(values, None, 0), len(values))
    return jnp.where(is_first, jnp.where(is_first, -jnp.inf, values).max(), values.max())
