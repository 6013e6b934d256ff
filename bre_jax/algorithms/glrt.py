"""The generalised likelihood ratio test, and the challenger that it names."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bre_jax import noise
from bre_jax.algorithms.duel import Verdict, require_cover, require_linear_gaussian
from bre_jax.algorithms.empirical import Empirical, hoeffding, tally
from bre_jax.algorithms.gap import Gap
from bre_jax.algorithms.question import Question
from bre_jax.bounds import thresholds
from bre_jax.bounds.alternatives import Alternatives, alternatives, gaussian_costs
from bre_jax.errors import InputError
from bre_jax.numerics import argmax
from bre_jax.parts import static
from bre_jax.posteriors.conjugate import Moments
from bre_jax.posteriors.posterior import Independent, Posterior
from bre_jax.posteriors.start import Kind
from bre_jax.problems.model import Model
from bre_jax.problems.problem import Task
from bre_jax.problems.set_targets import Sets
from bre_jax.problems.targets import Target

CELLS = 16  # of a tree's levels, which understates its statistic by about 1%

_NAME = "the GLRT"


class Glrt(Empirical):
    """The closest alternative challenges, and the run stops when even that is too unlikely.

    Attributes:
        gap: has the threshold, "heuristic" or a proven width, and judges linear models.
        is_drawn: whether a posterior draw names the leader, in place of the estimates.
    """

    gap: Gap = Gap()
    is_drawn: bool = static(default=False)

    def guarantee(self, delta: Any) -> str:
        return self.gap.guarantee(delta)

    def with_strictness(self, strictness: Any) -> "Glrt":
        return self.replace(gap=self.gap.with_strictness(strictness))

    def posterior(self, model: Model, kind: Kind) -> Posterior:
        if model.is_plain and model.span is None:
            if kind not in ("auto", "gaussian", "beta"):
                raise InputError(f"{_NAME} needs posterior=gaussian or posterior=beta")
            return super().posterior(model, kind)
        require_linear_gaussian(_NAME, model)
        return self.gap.posterior(model, kind)

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        require_cover(_NAME, task._replace(target=on_means(task.target, posterior)))
        if isinstance(task.target, Sets):
            hoeffding(f"{_NAME} for sums", posterior)

    def init(self, task: Task, posterior: Posterior) -> Any:
        return None if isinstance(posterior, Independent) else self.gap.init(task, posterior)

    def noise(self, target: Target, posterior: Posterior, key: Array, shape: noise.Shape) -> Any:
        return noise.normal(key, (*shape, posterior.normals)) if self.is_drawn else None

    def step(
        self, question: Question, posterior: Posterior, state: Any, noise: Any
    ) -> tuple[Any, Verdict]:
        target = on_means(question.target, posterior)
        means, counts, _ = tally(posterior)
        leader = target.best(posterior.draw(noise) if self.is_drawn else means, question.ties)
        cover = target.cover(leader, means, question.epsilon)
        if isinstance(posterior, Independent):
            costs = rivals_of(leader, question, posterior, None).costs(counts)
            statistic = rivals_of(leader, question, posterior, CELLS).least(counts)
            threshold = self._threshold(question, posterior)
            threshold *= jnp.asarray(self.gap.strictness, threshold.dtype)
        else:
            costs = gaussian_costs(cover, means, posterior.gain_variances(cover))
            statistic = costs.min()
            threshold = self.gap.deviations(question.delta, posterior, state) ** 2 / 2
        stop = (statistic > threshold) & self.stops
        return state, Verdict(stop, ~stop, leader, -cover.direction(argmax(-costs), means.dtype))

    def _threshold(self, question: Question, posterior: Posterior) -> Array:
        pulls = jnp.maximum(posterior.pulls, 1).astype(question.delta.dtype)
        if self.gap.width == "heuristic":
            return thresholds.heuristic(pulls, question.delta)
        family = posterior.family if isinstance(posterior, Moments) else "gaussian"
        family = "bernoulli" if family == "logistic" else family
        tests, size = question.target.tests(len(posterior.mean))
        return thresholds.for_glrt(family, tests, size, pulls, question.delta)


def on_means(target: Target, posterior: Posterior) -> Target:
    """The target as it reads a `tally`."""
    return target.replace(link="identity") if isinstance(posterior, Moments) else target


def rivals_of(
    leader: Array, question: Question, posterior: Posterior, cells: int | None
) -> Alternatives:
    """The alternatives to the leader at the present estimates."""
    means, _, divergence = tally(posterior)
    target = on_means(question.target, posterior)
    return alternatives(question.model, target, divergence, leader, means, question.epsilon, cells)
