"""The Bayesian stopping rule without draws (Li, Du and Zhu 2021, Section 4)."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

from bre_jax.algorithms.duel import Duel, Verdict, require_cover
from bre_jax.algorithms.question import Question
from bre_jax.errors import InputError
from bre_jax.numerics import argmax, coarse
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.problem import Task


class Credible(Duel):
    """Stops once the best estimate is ε-good with a posterior probability over 1 - δ.

    The probability that it is not is bounded by the sum over a cover's half-spaces, of which the
    most probable is the challenger.
    """

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        require_cover("stop=posterior", task)
        if not posterior.is_gaussian:
            raise InputError("stop=posterior needs a Gaussian posterior, not posterior=beta")

    def guarantee(self, delta: Any) -> str:
        return "bayesian"

    def step(
        self, question: Question, posterior: Posterior, state: None, noise: None
    ) -> tuple[None, Verdict]:
        leader = question.target.best(posterior.mean, question.ties)
        cover = question.target.cover(leader, posterior.mean, question.epsilon, tight=True)
        distances = posterior.distances(cover)
        log_shares = coarse(log_ndtr, -jnp.minimum(distances, 1e3)) - jnp.log(question.delta)
        stop: Array = (coarse(jnp.exp, log_shares).sum() < 1) & self.stops
        contrast = -cover.direction(argmax(-distances), distances.dtype)
        return state, Verdict(stop, ~stop, leader, contrast)
