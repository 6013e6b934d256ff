"""BLUCB's duel (Li, Du and Zhu 2021, Section 8.1)."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bre_jax import noise
from bre_jax.algorithms.duel import Duel, Verdict, require_top_k
from bre_jax.algorithms.question import Question
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.problem import Task
from bre_jax.problems.targets import Target


class Boundary(Duel):
    """The best and the second best answer of one posterior draw. It never stops.

    For top-K they differ in the draw's K-th and (K + 1)-th arms.
    """

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        require_top_k("blucb", task)

    def noise(self, target: Target, posterior: Posterior, key: Array, shape: noise.Shape) -> Any:
        return noise.normal(key, (*shape, posterior.normals))

    def step(
        self, question: Question, posterior: Posterior, state: None, noise: Array
    ) -> tuple[None, Verdict]:
        target, draw = question.target, posterior.draw(noise)
        leader = target.best(draw, question.ties)
        rival, _, _ = target.challenge(leader, draw, question.ties)
        contrast = jnp.sign(target.weights(leader, draw) - target.weights(rival, draw))
        return state, Verdict.going_on(leader, contrast)
