"""Duels by each arm's own confidence interval: LUCB, UGapE and their kin, for top-K and trees."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bre_jax import checks
from bre_jax.algorithms.duel import Verdict, cannot, require_top_k
from bre_jax.algorithms.empirical import Empirical, hoeffding, tally
from bre_jax.algorithms.question import Question
from bre_jax.bounds import thresholds
from bre_jax.numerics import argmax, coarse, one_hot, pick
from bre_jax.parts import static
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.problem import Task
from bre_jax.problems.targets import TopK, members_of
from bre_jax.problems.trees import Maximin

INTERVALS = ("hoeffding", "kl")


class Confident(Empirical):
    """A duel with an interval for each arm: the means m with n·kl(μ̂, m) under a threshold.

    Attributes:
        intervals: "kl" uses the family's divergence, and "hoeffding" a Gaussian one.
        threshold: "proven" or "heuristic".
        own_clock: whether the heuristic threshold grows with an arm's own pulls, or with all.
        strictness: a factor on the threshold. Under 1 it voids the guarantee.
    """

    intervals: str = "kl"
    threshold: str = "proven"
    own_clock: bool = static(default=False)
    strictness: Any = 1.0

    def __post_init__(self) -> None:
        checks.choice("intervals", self.intervals, INTERVALS)
        checks.choice("threshold", self.threshold, thresholds.THRESHOLDS)

    def guarantee(self, delta: Any) -> str:
        return "frequentist" if self.threshold == "proven" and self.strictness >= 1 else "none"

    def with_strictness(self, strictness: Any) -> "Confident":
        return self.replace(strictness=self.strictness * strictness)

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        if self.intervals == "hoeffding":
            hoeffding("intervals=hoeffding", posterior)

    def bounds(self, question: Question, posterior: Posterior) -> tuple[Array, Array, Array]:
        """Each arm's lower bound, mean and upper bound."""
        means, counts, divergence = tally(posterior)
        if self.intervals == "hoeffding":
            divergence = hoeffding("intervals=hoeffding", posterior)
        if self.threshold == "proven":
            threshold = thresholds.for_intervals(len(means), question.delta)
        else:
            clock = counts if self.own_clock else counts.sum()
            threshold = thresholds.heuristic(clock, question.delta)
        threshold *= jnp.asarray(self.strictness, means.dtype)
        lower, upper = divergence.interval(means, threshold / counts)
        return lower, means, upper


def swap_margin(question: Question, k: int, items: int) -> Array:
    """If no swap gains more than this, no set gains more than ε."""
    return question.epsilon / min(k, items - k)


class Intervals(Confident):
    """The leader's lowest bound meets the highest outside it, until they no longer overlap by ε.

    Bounds pass up a tree by max and min. A move stands for the leaf that is reached if the
    maximiser goes by upper bounds, and the minimiser by lower ones. The contrast holds the widths.

    Attributes:
        style: how the leader is chosen. "lucb": by the estimates, and a move takes its leaf's
            bounds (Kalyanakrishnan et al. 2012; Garivier, Kaufmann and Koolen 2016). "mcts": by
            that leaf's estimate (Kaufmann and Koolen 2017). "ugape": by the least regret that the
            bounds allow (Gabillon et al. 2012).
    """

    style: str = "lucb"

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        super().check(task, posterior, question)
        if not isinstance(task.target, TopK | Maximin):
            raise cannot("a rule of intervals", "sets, paths or spanning trees as the target")

    def step(
        self, question: Question, posterior: Posterior, state: None, noise: None
    ) -> tuple[None, Verdict]:
        tree, (lower, means, upper) = question.target, self.bounds(question, posterior)
        if not isinstance(tree, Maximin):
            return state, self._verdict(question, getattr(tree, "k", 1), lower, means, upper)
        standing = tree.followed(upper, lower)

        def of_leaf(values: Array) -> Array:
            return tree.walk(jnp.where(standing, values, 0), lambda _, x: (x.sum(axis=0), True))[0]

        bounds, estimates = (of_leaf, tree.moves) if self.style == "lucb" else (tree.moves, of_leaf)
        verdict = self._verdict(question, 1, bounds(lower), estimates(means), bounds(upper))
        widths = jnp.stack([verdict.contrast[move] for move in tree.move_of.tolist()])
        return state, verdict._replace(contrast=jnp.where(standing, widths, 0))

    def _verdict(
        self, question: Question, k: int, lower: Array, means: Array, upper: Array
    ) -> Verdict:
        items = len(means)
        if self.style == "ugape":  # against the K-th highest of the other upper bounds
            is_high = members_of(TopK(k).best(upper), items)
            kth, below = jnp.where(is_high, upper, jnp.inf), jnp.where(is_high, -jnp.inf, upper)
            means = lower - jnp.where(is_high, below.max(), kth.min())
        leader = TopK(k).best(means, question.ties)
        is_member = members_of(leader, items)
        weakest = argmax(jnp.where(is_member, -lower, -jnp.inf), None, 0)
        strongest = argmax(jnp.where(is_member, -jnp.inf, upper), None, 0)
        overlap = pick(upper, strongest) - pick(lower, weakest)
        stop = (overlap <= swap_margin(question, k, items)) & self.stops
        signs = one_hot(weakest, items).astype(means.dtype) - one_hot(strongest, items)
        return Verdict(stop, ~stop, leader, signs * (upper - lower))


class LilUcb(Empirical):
    """lil'UCB with its authors' heuristic constants (Jamieson et al. 2014). It names one arm."""

    def pending(self, posterior: Posterior) -> Array:
        return posterior.counts < 2  # until then an arm's index is infinite

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        require_top_k("lil-ucb", task, most=1)
        hoeffding("lil-ucb", posterior)

    def step(
        self, question: Question, posterior: Posterior, state: None, noise: None
    ) -> tuple[None, Verdict]:
        means, counts, _ = tally(posterior)
        time = coarse(lambda n: jnp.log(5 * jnp.log(n)), jnp.maximum(counts, 2))
        radius = 1.5**2 * (time - jnp.log(question.delta)) / counts
        _, index = hoeffding("lil-ucb", posterior).interval(means, radius)
        most = counts.max()
        stop = (most >= 1 + (1 + 10 / len(means)) * (counts.sum() - most)) & self.stops
        chosen = one_hot(argmax(index, None, 0), len(means)).astype(means.dtype)
        return state, Verdict(stop, ~stop, argmax(counts, question.ties)[None], chosen)
