"""Duels that drop arms for good. In place of a contrast they name the survivors."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bre_jax.algorithms.duel import Verdict, cannot, require_top_k
from bre_jax.algorithms.empirical import Empirical, hoeffding, tally
from bre_jax.algorithms.intervals import Confident, swap_margin
from bre_jax.algorithms.question import Question
from bre_jax.checks import MAX_COUNT
from bre_jax.errors import InputError
from bre_jax.numerics import MEAN_TOLERANCE, argmax, one_hot
from bre_jax.parts import static
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.problem import Task
from bre_jax.problems.targets import TopK, members_of
from bre_jax.problems.trees import Maximin


def _rounds(posterior: Posterior, alive: Array) -> Array:
    """How often every survivor has been pulled."""
    return jnp.where(alive, posterior.counts, MAX_COUNT).min()


def _require_own_stop(name: str, question: Question) -> None:
    if question.budget is not None:
        raise InputError(f"{name} takes no budget; use successive-rejects or sequential-halving")


class Race(NamedTuple):
    alive: Array
    accepted: Array
    rounds: Array  # at the last look


class Racing(Confident):
    """After each round, an arm leaves once its interval has settled on which side it belongs."""

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        super().check(task, posterior, question)
        require_top_k("racing", task)
        _require_own_stop("racing", question)

    def init(self, task: Task, posterior: Posterior) -> Race:
        return Race(posterior.counts == 0, posterior.counts > 0, jnp.int32(0))

    def step(
        self, question: Question, posterior: Posterior, state: Race, noise: None
    ) -> tuple[Race, Verdict]:
        settled = jnp.where(state.accepted, jnp.inf, -jnp.inf)
        lower, means, upper = (
            jnp.where(state.alive, x, settled) for x in self.bounds(question, posterior)
        )
        leader = question.target.best(means, question.ties)
        is_member, rounds = members_of(leader, len(means)), _rounds(posterior, state.alive)
        floor = jnp.where(is_member, lower, jnp.inf).min()
        ceiling = jnp.where(is_member, -jnp.inf, upper).max()
        is_due = rounds > state.rounds
        stop = is_due & (ceiling - floor <= swap_margin(question, len(leader), len(means)))
        leaving = is_due & ~stop & jnp.where(is_member, lower > ceiling, upper < floor)
        alive = state.alive & ~leaving
        state = Race(alive, state.accepted | (leaving & is_member), _rounds(posterior, alive))
        return state, Verdict(stop, ~stop, leader, alive.astype(means.dtype))


class Field(NamedTuple):
    alive: Array
    counts: Array  # at the start of this phase
    sums: Array


class Rejects(Empirical):
    """Within a budget, the worst survivor leaves whenever all have had their quota.

    The last two share what is left.

    Attributes:
        halving: False is successive rejects (Audibert, Bubeck and Munos 2010). True is sequential
            halving (Karnin, Koren and Somekh 2013), which judges by each phase's rewards alone.
    """

    halving: bool = static(default=False)

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        name, arms = "sequential-halving" if self.halving else "successive-rejects", task.model.arms
        require_top_k(name, task, most=1)
        least = arms * len(_halves(arms)) if self.halving else arms + 1
        if question.budget is None or question.budget < least:
            raise InputError(f"{name} needs a budget, here of at least {least:,} pulls")

    def init(self, task: Task, posterior: Posterior) -> Field:
        zeros = jnp.zeros_like(posterior.mean)
        return Field(zeros == 0, zeros, zeros)

    def step(
        self, question: Question, posterior: Posterior, state: Field, noise: None
    ) -> tuple[Field, Verdict]:
        scores, arms = self._scores(posterior, state), len(state.alive)
        left = state.alive.sum(dtype=jnp.int32)
        drops = (left > 2) & (
            _rounds(posterior, state.alive) >= self._quota(question, left, scores)
        )
        worst = argmax(jnp.where(state.alive, -scores, -jnp.inf), question.ties, MEAN_TOLERANCE)
        state = state._replace(alive=state.alive & ~(drops & one_hot(worst, arms)))
        if self.halving:
            means, counts, _ = tally(posterior)
            is_over = drops & (left - 1 == _halves(arms)).any()
            state = state._replace(
                counts=jnp.where(is_over, counts, state.counts),
                sums=jnp.where(is_over, means * counts, state.sums),
            )
        leader = self.recommend(question, posterior, state, left)
        return state, Verdict(jnp.asarray(False), ~drops, leader, state.alive.astype(scores.dtype))

    def recommend(self, question: Question, posterior: Posterior, state: Any, key: Array) -> Array:
        scores = jnp.where(state.alive, self._scores(posterior, state), -jnp.inf)
        return question.target.best(scores, question.ties)

    def _scores(self, posterior: Posterior, state: Field) -> Array:
        means, counts, _ = tally(posterior)
        new = counts - state.counts
        return jnp.where(new > 0, (means * counts - state.sums) / jnp.maximum(new, 1), means)

    def _quota(self, question: Question, left: Array, like: Array) -> Array:
        """The pulls that each of `left` survivors must have had for one to leave."""
        arms, budget = len(like), jnp.asarray(question.budget, jnp.int32)
        if self.halving:
            sizes = _halves(arms)
            return jnp.where(sizes >= left, budget // (sizes * len(sizes)), 0).sum(dtype=jnp.int32)
        harmonic = 1 / 2 + sum(1 / i for i in range(2, arms + 1))
        share = (budget - arms).astype(like.dtype) / (harmonic * left.astype(like.dtype))
        return jnp.ceil(share).astype(jnp.int32)


def _halves(arms: int) -> np.ndarray:
    """The survivors in each phase of sequential halving."""
    return np.array([-(-arms // 2**i) for i in range((arms - 1).bit_length())], np.int32)


class Pruned(NamedTuple):
    alive: Array
    phase: Array


class Pruning(Empirical):
    """FindTopWinner (Teraoka, Hatano and Takimoto 2014).

    In phase m every surviving leaf is pulled until it is known to within e = 2σ/2^m. A subtree that
    then falls more than 2e short of its parent leaves.
    """

    def guarantee(self, delta: Any) -> str:
        return "frequentist"

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        hoeffding("find-top-winner", posterior)
        _require_own_stop("find-top-winner", question)
        target = task.target
        if not (isinstance(target, Maximin) or (isinstance(target, TopK) and target.k == 1)):
            raise cannot("find-top-winner", "targets other than a tree or the best arm")

    def init(self, task: Task, posterior: Posterior) -> Pruned:
        return Pruned(posterior.counts == 0, jnp.ones((), posterior.mean.dtype))

    def step(
        self, question: Question, posterior: Posterior, state: Pruned, noise: None
    ) -> tuple[Pruned, Verdict]:
        means, tree = tally(posterior).means, question.target
        tree = tree if isinstance(tree, Maximin) else Maximin(tuple(range(len(means))))
        noisiest = jnp.sqrt(hoeffding("find-top-winner", posterior).variance(means).max())
        growth = jnp.exp2(state.phase)
        surprise = math.log(2 * len(means)) + math.log(2) * state.phase - jnp.log(question.delta)
        is_due = _rounds(posterior, state.alive) >= growth**2 / 2 * surprise
        slack = 4 * noisiest / growth

        def join(is_max: bool, below: Array) -> tuple[Array, Array]:
            value = jnp.nanmax(below) if is_max else jnp.nanmin(below)
            return value, jnp.abs(below - value) <= slack

        moves, kept = tree.walk(jnp.where(state.alive, means, jnp.nan), join)
        _, contending = join(True, moves)
        kept &= state.alive & jnp.stack([contending[move] for move in tree.move_of.tolist()])
        stop = is_due & ((contending.sum(dtype=jnp.int32) == 1) | (slack <= question.epsilon))
        leader = TopK(1).best(jnp.where(contending, moves, -jnp.inf), question.ties)
        state = Pruned(jnp.where(is_due, kept, state.alive), state.phase + is_due)
        return state, Verdict(stop, ~stop, leader, state.alive.astype(means.dtype))
