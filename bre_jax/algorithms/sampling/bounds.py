"""Sampling by each arm's own confidence bounds."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from bre_jax.algorithms.empirical import Empirical, tally
from bre_jax.algorithms.requirements import require_fixed_noise, require_top_k
from bre_jax.algorithms.rule import Look
from bre_jax.algorithms.sampling.rule import Aim, Blocking, SamplingRule
from bre_jax.algorithms.stopping.intervals import Intervals
from bre_jax.numerics import MEAN_TOLERANCE, argmax, coarse, one_hot


class Widest(Blocking):
    """Of the two arms whose intervals block a stop, the wider goes first (LUCB, UGapE)."""

    rule: Intervals

    def reads(self, look: Look) -> tuple[str, ...]:
        return self.rule.reads(look)

    def aim(self, look: Look, state: None, noise: None) -> tuple[None, Aim]:
        verdict, widths = self.rule.with_widths(look)
        return state, self.following(verdict, widths)

    def select(self, look: Look, state: None, aim: Aim, noise: None) -> Array:
        return jnp.abs(aim.contrast) * aim.weights


class LilUcb(Empirical, SamplingRule):
    """lil'UCB's index, with its authors' heuristic constants (Jamieson et al. 2014)."""

    def first_pulls(self, look: Look) -> Array:
        return look.counts < 2  # until then an arm's index is infinite

    def check(self, look: Look) -> None:
        require_top_k("lil-ucb", look.model, look.target, most=1)
        require_fixed_noise("lil-ucb", look.model)

    def aim(self, look: Look, state: None, noise: None) -> tuple[None, Aim]:
        means, counts, divergence = tally(look)
        time = coarse(lambda n: jnp.log(5 * jnp.log(n)), jnp.maximum(counts, 2))
        radius = 1.5**2 * (time - jnp.log(look.delta)) / counts
        _, index = divergence.gaussian_below().interval(means, radius)
        highest = one_hot(argmax(index, None, MEAN_TOLERANCE), len(means))
        return state, Aim(weights=highest.astype(means.dtype))

    def select(self, look: Look, state: None, aim: Aim, noise: Any) -> Array:
        return aim.weights
