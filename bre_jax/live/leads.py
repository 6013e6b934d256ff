"""Intervals for the leader's lead that hold at all looks at once: the leads not ruled out."""

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from bre_jax.algorithms.estimates import span_of_range
from bre_jax.algorithms.findings import Findings, with_model, without_model
from bre_jax.algorithms.rule import Look
from bre_jax.algorithms.stopping import weighing
from bre_jax.problems.covers import Savings, Swaps

OCTAVES, HALVINGS = 64.0, 30  # an end is sought within so many doublings of the rewards' spread


def lead_intervals(look: Look, found: Findings, uses_model: bool) -> Array:
    """(2, N) the ends for the least of the leaders' means less each arm's. They may be infinite."""
    reading, arms = found.fitted if uses_model else found.own, look.model.arms
    leaders = reading.case.leader
    weigh: Any
    if uses_model and look.model.is_linear_gaussian:
        look, (posterior, _, noise, _) = with_model(look), reading.estimates
        means, least = posterior.mean, -jnp.log(look.delta)
        weigh = lambda cover: weighing.by_features(look, cover, least, posterior, noise)  # noqa: E731
    else:  # a logistic model's bounds are on logits, so rates go by their own rewards
        look, reading = without_model(look), found.own
        # The data chose the leader, and each interval has two ends.
        means, least = look.record.means, math.log(arms * (arms - 1)) - jnp.log(look.delta)
        weigh = lambda cover: weighing.by_own_rewards(look, cover, least)  # noqa: E731
    pairs = Swaps(jnp.ones(len(leaders) * arms, bool), jnp.zeros_like(means[0]), leaders)
    leads, spread = -pairs.gains(means), jnp.sqrt(look.record.overall()[1])
    is_blind = jnp.logical_or(*pairs.sides(reading.case.waiting))
    if (own := reading.estimates.noise) is not None and own.variance.ndim:
        is_blind |= pairs.variances(own.variance) == 0  # two constant arms have no scale

    def reach(kind: type[Swaps], sign: int) -> Array:
        """How far from its estimate a lead is ruled out. Only a distance that is counts."""

        def halve(_: Any, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            margins = spread * 2**middle + sign * leads
            evidence, thresholds = weigh(kind(pairs.valid, margins, leaders))
            is_out = evidence > thresholds()
            return jnp.where(is_out, ends[0], middle), jnp.where(is_out, middle, ends[1])

        most = jnp.full_like(leads, OCTAVES)
        _, octaves = lax.fori_loop(0, HALVINGS, halve, (-most, most))
        return jnp.where(is_blind | (octaves == most), jnp.inf, spread * 2**octaves)

    widest: Any = 1 if look.model.family == "bernoulli" else jnp.inf
    if look.model.range is not None:
        widest = span_of_range(look.model)
    ends = jnp.stack([leads - reach(Swaps, -1), leads + reach(Savings, 1)])
    return ends.reshape(2, -1, arms).min(axis=1).clip(-widest, widest)
