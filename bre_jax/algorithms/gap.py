"""LinGapE's duel (Xu, Honda and Sugiyama 2018).

The best estimate leads. The challenger is the swap whose gain has the highest upper confidence
bound, and the run stops when no bound exceeds ε (for top-K, ε/min(K, N - K)).
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from bre_jax import checks
from bre_jax.algorithms.duel import Duel, Verdict, require_cover, require_linear_gaussian
from bre_jax.algorithms.question import Question
from bre_jax.bounds import thresholds
from bre_jax.errors import InputError
from bre_jax.numerics import argmax, coarse
from bre_jax.posteriors.posterior import Posterior
from bre_jax.posteriors.start import Kind, exact_posterior
from bre_jax.problems.model import Model
from bre_jax.problems.problem import Task

WIDTHS = ("determinant", "dimension", "heuristic")
PAIRS = ("sum", "ratio")


class Constants(NamedTuple):
    """What the widths need to know of the start."""

    bias: Array | None  # √λ S/σ, the prior's share of the width; None after a scale-free start
    rank: Array  # d
    reach: Array  # L²/λ, the most that one pull can add to the precision, relative to the start


class Gap(Duel):
    """LinGapE's duel.

    Attributes:
        width: "determinant" or "dimension", which are proven, or "heuristic", which is not.
        norm_bound: S, the most that θ* may lie from the prior's mean; by default the model's.
            The proven widths cannot use a prior without it, and take the scale-free start then.
        pair: which swap challenges: that with the largest "sum" of gain and width, or with the
            largest "ratio" of width to the gain that it lacks.
        strictness: a factor on the squared width. Under 1 it voids the guarantee.
    """

    width: str = "determinant"
    norm_bound: Any = None
    _: dataclasses.KW_ONLY
    pair: str = "sum"
    strictness: Any = 1.0

    def __post_init__(self) -> None:
        checks.choice("width", self.width, WIDTHS)
        checks.choice("pair", self.pair, PAIRS)
        if self.norm_bound is not None:
            bound = checks.number("norm_bound", self.norm_bound, *checks.NOT_NEGATIVE)
            vars(self)["norm_bound"] = bound

    def guarantee(self, delta: Any) -> str:
        return "none" if self.width == "heuristic" or self.strictness < 1 else "frequentist"

    def with_strictness(self, strictness: Any) -> "Gap":
        return self.replace(strictness=self.strictness * strictness)

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        self._check_model(task.model)
        require_cover("the gap rule", task)

    def posterior(self, model: Model, kind: Kind) -> Posterior:
        self._check_model(model)
        if kind not in ("auto", "gaussian"):
            raise InputError("the gap rule needs posterior=gaussian")
        if self.width != "heuristic" and self._bound(model) is None:
            model = model.without_prior()
        return exact_posterior(model)

    def pending(self, posterior: Posterior) -> Array:
        return posterior.counts == 0

    def init(self, task: Task, posterior: Posterior) -> Constants:
        dtype, prior, bound = posterior.mean.dtype, task.model.prior, self._bound(task.model)
        bias = None
        if prior is not None and bound is not None:
            deviations = prior.root if prior.root.ndim == 1 else jnp.linalg.svdvals(prior.root)
            bias = jnp.asarray(bound / deviations.min(), dtype)
        span = task.model.span
        rank = (
            len(posterior.root)
            if posterior.owed is None or span is None
            else (span.arms >= 0).sum()
        )
        reach = task.model.width * (posterior.variance / posterior.noise_variance).max()
        return Constants(bias, jnp.asarray(rank, dtype), reach)

    def step(
        self, question: Question, posterior: Posterior, state: Constants, noise: None
    ) -> tuple[Constants, Verdict]:
        leader = question.target.best(posterior.mean, question.ties)
        cover = question.target.cover(leader, posterior.mean, question.epsilon)
        variances = posterior.gain_variances(cover)
        width = self.deviations(question.delta, posterior, state)
        bounds = cover.gains(posterior.mean) + width * jnp.sqrt(variances)
        bounds = jnp.where(cover.valid & (variances > 0), bounds, -jnp.inf)
        bounds, margin = (bounds - cover.margin, 0) if cover.margin.ndim else (bounds, cover.margin)
        swap = argmax(bounds if self.pair == "sum" else -posterior.distances(cover))
        stop = (bounds.max() <= margin) & self.stops
        return state, Verdict(stop, ~stop, leader, -cover.direction(swap, bounds.dtype))

    def _check_model(self, model: Model) -> None:
        require_linear_gaussian("the gap rule of LinGapE, BayesGap and XY-static", model)

    def _bound(self, model: Model) -> Any:
        return model.norm_bound if self.norm_bound is None else self.norm_bound

    def deviations(self, delta: Array, posterior: Posterior, constants: Constants) -> Array:
        """C/σ: how many posterior standard deviations a gain may lie above its estimate."""
        factor = jnp.sqrt(jnp.asarray(self.strictness, delta.dtype))
        return factor * self._width(delta, posterior, constants)

    def _width(self, delta: Array, posterior: Posterior, constants: Constants) -> Array:
        bias, rank, reach = constants
        pulls = jnp.maximum(posterior.pulls, 1).astype(rank.dtype)
        surprise = -jnp.log(delta)
        if self.width == "heuristic":
            return jnp.sqrt(2 * thresholds.heuristic(pulls, delta))
        if bias is None:
            # Half of δ bounds the noise of the first d pulls, by a chi-square tail.
            surprise += math.log(2)
            bias = jnp.sqrt(rank + 2 * jnp.sqrt(rank * surprise) + 2 * surprise)
        if self.width == "determinant":
            return jnp.sqrt(posterior.information + 2 * surprise) + bias
        pairs = 2 * math.log(len(posterior.mean))
        return jnp.sqrt(rank * (pairs + coarse(jnp.log1p, pulls * reach) + surprise)) + bias
