"""Sampling rules that pull the surviving arms in turn."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from bre_jax.algorithms.empirical import Empirical, tally
from bre_jax.algorithms.requirements import require_top_k
from bre_jax.algorithms.rule import Look
from bre_jax.algorithms.sampling.rule import Aim, Blocking, Sharing
from bre_jax.algorithms.stopping.elimination import rounds_made
from bre_jax.errors import InputError
from bre_jax.numerics import MEAN_TOLERANCE, argmax, one_hot
from bre_jax.parts import static


class Survivors(Blocking, Sharing):
    """Pulls all the arms that its stopping rule has not ruled out."""

    def reads(self, look: Look) -> tuple[str, ...]:
        return self.rule.reads(look)

    def aim(self, look: Look, state: Any, noise: None) -> tuple[Any, Aim]:
        state, verdict = self.rule.judge(look, state, noise)
        return state, self.following(verdict, state.alive.astype(look.record.means.dtype))


class Field(NamedTuple):
    alive: Array
    counts: Array  # at the start of this phase
    sums: Array


class Rejects(Empirical, Sharing):
    """Within a budget, the worst survivor leaves whenever all have had their quota.

    The last two share what is left.

    Attributes:
        halving: False is successive rejects (Audibert, Bubeck and Munos 2010). True is sequential
            halving (Karnin, Koren and Somekh 2013), which judges by each phase's rewards alone.
    """

    halving: bool = static(default=False)

    def check(self, look: Look) -> None:
        name, arms = "sequential-halving" if self.halving else "successive-rejects", look.model.arms
        super().check(look)
        require_top_k(name, look.model, look.target, most=1)
        least = arms * len(_halves(arms)) if self.halving else arms + 1
        if look.budget is None or look.budget < least:
            raise InputError(f"{name} needs a budget, here of at least {least:,} pulls")

    def init(self, look: Look) -> Field:
        zeros = jnp.zeros_like(look.record.means)
        return Field(zeros == 0, zeros, zeros)

    def aim(self, look: Look, state: Field, noise: None) -> tuple[Field, Aim]:
        scores, arms = self._scores(look, state), len(state.alive)
        left = state.alive.sum(dtype=jnp.int32)
        drops = (left > 2) & (rounds_made(look, state.alive) >= self._quota(look, left, scores))
        worst = argmax(jnp.where(state.alive, -scores, -jnp.inf), look.ties, MEAN_TOLERANCE)
        state = state._replace(alive=state.alive & ~(drops & one_hot(worst, arms)))
        if self.halving:
            means, counts, _ = tally(look)
            is_over = drops & (left - 1 == _halves(arms)).any()
            state = state._replace(
                counts=jnp.where(is_over, counts, state.counts),
                sums=jnp.where(is_over, means * counts, state.sums),
            )
        return state, Aim(~drops, weights=state.alive.astype(scores.dtype))

    def recommend(self, look: Look, state: Field, key: Array) -> Array:
        scores = jnp.where(state.alive, self._scores(look, state), -jnp.inf)
        return look.target.best(scores, look.ties)

    def _scores(self, look: Look, state: Field) -> Array:
        means, counts, _ = tally(look)
        new = counts - state.counts
        return jnp.where(new > 0, (means * counts - state.sums) / jnp.maximum(new, 1), means)

    def _quota(self, look: Look, left: Array, like: Array) -> Array:
        """The pulls that each of `left` survivors must have had for one to leave."""
        arms, budget = len(like), jnp.asarray(look.budget, jnp.int32)
        if self.halving:
            sizes = _halves(arms)
            return jnp.where(sizes >= left, budget // (sizes * len(sizes)), 0).sum(dtype=jnp.int32)
        harmonic = 1 / 2 + sum(1 / i for i in range(2, arms + 1))
        share = (budget - arms).astype(like.dtype) / (harmonic * left.astype(like.dtype))
        return jnp.ceil(share).astype(jnp.int32)


def _halves(arms: int) -> np.ndarray:
    """The survivors in each phase of sequential halving."""
    return np.array([-(-arms // 2**i) for i in range((arms - 1).bit_length())], np.int32)
