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

import jax.numpy as jnp
from jax import Array

from bre_jax.numerics import coarse, one_hot, pick
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.covers import Cover

_ROW = 12  # masses in a row of the search
_TINY = 1e-30  # a goal above 0 never lands on a mass of 0


class Proposal(NamedTuple):
    """The next draw that might beat the leader."""

    draw: Array  # (N,)
    log_wait: Array  # how many draws it stands for, itself included, before rounding up
    luck: Array  # uniform on (0, 1) if the draw is kept; at least 1 if it is not
    hopeless: Array  # no draw can ever beat the leader


def propose(posterior: Posterior, cover: Cover, normals: Array, uniforms: Array) -> Proposal:
    """Skips ahead to the next draw that lands in the cover's envelopes.

    It takes d standard `normals` and four `uniforms`.
    """
    dtype = posterior.mean.dtype
    level, keep = uniforms[0], uniforms[1]
    wait, depth = -coarse(jnp.log, uniforms[2]), -coarse(jnp.log, uniforms[3])
    variances = posterior.gain_variances(cover)
    possible = cover.valid & (variances > 0)
    distance = (cover.margin - cover.gains(posterior.mean)) * jnp.sqrt(1 / variances)
    # Below -1 one envelope's mass passes 1 anyway.
    distance = jnp.where(possible, jnp.maximum(distance, -1), jnp.inf)
    rates = (distance + jnp.sqrt(distance**2 + 4)) / 2
    least = rates.min()
    masses = jnp.where(possible, coarse(jnp.exp, (least - rates) * (least + rates) / 2) / rates, 0)
    chosen, total = _choose(masses, level)
    log_mass = coarse(jnp.log, total) + 1 - least**2 / 2 - math.log(2 * math.pi) / 2
    hopeless = least == jnp.inf
    skipping = (log_mass < 0) & ~hopeless

    rate = pick(rates, chosen)
    height = rate + (depth - 1) / rate  # z + depth/α, since α - z = 1/α
    axis = posterior.project(cover.direction(chosen, dtype))
    normals, variance = normals.astype(dtype), pick(variances, chosen)
    shift = (height * jnp.sqrt(variance) - (axis * normals).sum()) / variance
    shift = jnp.where(skipping, shift, 0)
    draw = posterior.draw(normals + shift * axis)

    inside = possible & (cover.gains(draw) > cover.margin)
    # Round-off must not put the draw outside the half-space that it was drawn from.
    holders = (inside | (skipping & one_hot(chosen, len(inside)))).sum(dtype=jnp.int32)
    odds = holders.astype(dtype) * coarse(jnp.exp, ((depth - 1) / rate) ** 2 / 2)
    luck = jnp.where(skipping, keep * odds, jnp.where(holders > 0, keep, 1))

    # A geometric wait is an exponential one at the rate -ln(1 - Q), rounded up.
    log_rate = coarse(lambda log_q: jnp.log(-jnp.log1p(-jnp.exp(log_q))), log_mass)
    log_wait = coarse(jnp.log, wait) - jnp.where(log_mass < -30, log_mass, log_rate)
    log_wait = jnp.where(skipping, log_wait, jnp.where(hopeless, jnp.inf, -1))
    return Proposal(draw, log_wait, luck, hopeless)


def _choose(masses: Array, level: Array) -> tuple[Array, Array]:
    """An index drawn in proportion to `masses`, from a uniform `level`; and their total."""
    total = masses.sum()
    return _search(masses, level * total), total


def _search(masses: Array, goal: Array) -> Array:
    """Where the running sum reaches `goal`. Going row by row avoids a long, serial `cumsum`."""
    size = len(masses)
    if size <= _ROW:
        index = jnp.arange(size, dtype=jnp.int32)
        running = jnp.where(index[:, None] <= index[None], masses[:, None], 0).sum(axis=0)
        return (running < jnp.minimum(goal, running[-1])).sum(dtype=jnp.int32)
    rows = jnp.pad(masses, (0, -size % _ROW)).reshape(-1, _ROW)
    sums = rows.sum(axis=1)
    row = _search(sums, goal)
    before = jnp.where(jnp.arange(len(sums), dtype=jnp.int32) < row, sums, 0).sum()
    return row * _ROW + _search(pick(rows.T, row), jnp.maximum(goal - before, _TINY))
