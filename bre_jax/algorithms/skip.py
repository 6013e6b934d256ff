"""Skipping the posterior draws that only confirm the leader, without changing any distribution.

Half-spaces cover the event "the leader is not ε-good". In half-space h a standard normal t
exceeds some z_h, and the tangent to its log density at α = (z + √(z² + 4))/2 bounds that density
by an exponential (Robert 1995). The envelopes' masses, exp(1 - α²/2)/(α√(2π)), sum to Q.

While Q < 1, a draw can be imitated thus: with probability 1 - Q it confirms the leader, and need
not be made. Otherwise pick a half-space by its mass and t from its envelope, and keep the point
with probability density/envelope, divided by the number of half-spaces that hold it. Each point
of the cover is then kept with exactly its posterior density. Nothing but exp and sqrt is needed,
however far out the tail is.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bre_jax import noise
from bre_jax.numerics import one_hot
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.covers import Cover


class SkipNoise(NamedTuple):
    normals: Array  # (d,)
    wait: Array  # exponential
    depth: Array  # exponential
    pick: Array  # uniform
    keep: Array  # uniform


class Proposal(NamedTuple):
    """The next draw that might beat the leader."""

    draw: Array  # (N,)
    log_wait: Array  # how many draws it stands for, itself included, before rounding up
    luck: Array  # uniform on (0, 1) if the draw is kept; at least 1 if it is not
    hopeless: Array  # no draw can ever beat the leader


def skip_noise(key: Array, shape: noise.Shape, posterior: Posterior) -> SkipNoise:
    keys = [jax.random.fold_in(key, stream) for stream in range(5)]
    return SkipNoise(
        noise.normal(keys[0], (*shape, len(posterior.root))),
        *(noise.exponential(key, shape) for key in keys[1:3]),
        *(noise.uniform(key, shape, posterior.mean.dtype) for key in keys[3:]),
    )


def propose(posterior: Posterior, cover: Cover, randomness: SkipNoise) -> Proposal:
    """Skips ahead to the next draw that lands in the cover's envelopes."""
    dtype = posterior.mean.dtype
    normals, wait, depth, pick, keep = (part.astype(dtype) for part in randomness)
    variances = posterior.gain_variances(cover)
    possible = cover.valid & (variances > 0)
    distance = (cover.margin - cover.gains(posterior.mean)) / jnp.sqrt(variances)
    # Below -1 one envelope's mass passes 1 anyway.
    distance = jnp.where(possible, jnp.maximum(distance, -1), jnp.inf)
    rates = (distance + jnp.sqrt(distance**2 + 4)) / 2
    least = rates.min()
    masses = jnp.where(possible, jnp.exp((least - rates) * (least + rates) / 2) / rates, 0)
    chosen, total = _choose(masses, pick)
    log_mass = jnp.log(total) + 1 - least**2 / 2 - math.log(2 * math.pi) / 2
    hopeless = least == jnp.inf
    skipping = (log_mass < 0) & ~hopeless

    rate = rates[chosen]
    height = rate + (depth - 1) / rate  # z + depth/α, since α - z = 1/α
    axis = posterior.project(cover.direction(chosen, dtype))
    length = jnp.sqrt((axis**2).sum())
    shift = jnp.where(skipping, (height - (axis * normals).sum() / length) / length, 0)
    draw = posterior.draw(normals + shift * axis)

    inside = possible & (cover.gains(draw) > cover.margin)
    # Round-off must not put the draw outside the half-space that it was drawn from.
    holders = (inside | (skipping & one_hot(chosen, len(inside)))).sum(dtype=jnp.int32)
    odds = holders.astype(dtype) * jnp.exp(((depth - 1) / rate) ** 2 / 2)
    luck = jnp.where(skipping, keep * odds, jnp.where(holders > 0, keep, 1))

    # A geometric wait is an exponential one at the rate -ln(1 - Q), rounded up.
    log_rate = jnp.where(log_mass < -30, log_mass, jnp.log(-jnp.log1p(-jnp.exp(log_mass))))
    log_wait = jnp.where(skipping, jnp.log(wait) - log_rate, jnp.where(hopeless, jnp.inf, -1))
    return Proposal(draw, log_wait, luck, hopeless)


def _choose(masses: Array, level: Array) -> tuple[Array, Array]:
    """An index drawn in proportion to `masses`, from a uniform `level`; and their total."""
    cumulative = jnp.cumsum(masses)
    total = cumulative[-1]
    return (cumulative < level * total).sum(dtype=jnp.int32), total
