"""XY-static (Soare, Lazaric and Munos 2014): one design for all pairs, whatever the rewards."""

import math

import jax.numpy as jnp
from jax import Array

from bre_jax import checks
from bre_jax.algorithms.duel import Duel, Verdict, require_linear_gaussian, require_top_k
from bre_jax.algorithms.gap import Constants, Gap
from bre_jax.algorithms.question import Question
from bre_jax.bounds.design import check_size, start_design
from bre_jax.bounds.thresholds import THRESHOLDS
from bre_jax.numerics import coarse
from bre_jax.posteriors.posterior import Posterior
from bre_jax.posteriors.start import Kind, exact_posterior
from bre_jax.problems.model import Model
from bre_jax.problems.problem import Task


class AllPairs(Duel):
    """Every pair is always in doubt, so in place of a contrast it names the design's weights."""

    def posterior(self, model: Model, kind: Kind) -> Posterior:
        return _start(model)

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        require_top_k("xy-static", task)
        require_linear_gaussian("xy-static", task.model)
        check_size(task.model, "xy-static")

    def init(self, task: Task, posterior: Posterior) -> Array:
        # Nothing here depends on the run, so runs of one problem share the work.
        return start_design(task.model, jnp.ones(task.model.arms, bool)).solved().weights

    def step(
        self, question: Question, posterior: Posterior, state: Array, noise: None
    ) -> tuple[Array, Verdict]:
        leader = question.target.best(posterior.mean, question.ties)
        return state, Verdict.going_on(leader, state)


class FixedDesignGap(Gap):
    """The gap rule with no prior. Its "proven" width holds only if no reward steers the pulls."""

    width: str = "proven"

    def __post_init__(self) -> None:
        checks.choice("threshold", self.width, THRESHOLDS)

    def posterior(self, model: Model, kind: Kind) -> Posterior:
        return _start(model)

    def pending(self, posterior: Posterior) -> Array:
        return Duel.pending(self, posterior)  # an arm outside the design is never pulled

    def _bound(self, model: Model) -> None:
        return None

    def _width(self, delta: Array, posterior: Posterior, constants: Constants) -> Array:
        """2√(2 ln(6t²N²/(π²δ)))"""
        if self.width == "heuristic":
            return super()._width(delta, posterior, constants)
        pulls = jnp.maximum(posterior.pulls, 1).astype(delta.dtype)
        pairs = math.log(6 * (len(posterior.mean) / math.pi) ** 2)
        return 2 * jnp.sqrt(2 * (pairs + 2 * coarse(jnp.log, pulls) - jnp.log(delta)))


def _start(model: Model) -> Posterior:
    require_linear_gaussian("xy-static", model)
    return exact_posterior(model.without_prior())
