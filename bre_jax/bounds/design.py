"""The XY-optimal design: the shares w of the pulls that best tell every pair of arms apart.

It minimises the largest (x - x′)ᵀA(w)⁻¹(x - x′) over pairs of candidates, where A(w) = Σ w xxᵀ/s²
and s is an arm's noise over the noisiest arm's. Any arm may be pulled, and a prior plays no part.
"""

from typing import Self

import jax.numpy as jnp
from jax import Array, lax

from bre_jax.errors import InputError
from bre_jax.numerics import argmax, one_hot
from bre_jax.parts import Part
from bre_jax.posteriors.gaussian import Gaussian, gaussian_posterior
from bre_jax.problems.covers import Swaps
from bre_jax.problems.model import Model

MAX_ARMS = 1_000  # a step looks at all pairs
MAX_ARMS_BY_RANK = 10_000  # a solution's work is the square of that product

_STEPS_PER_RANK = 40  # for a value within about 2% of the least
_SHARPNESS = 64  # the largest of the pairs' variances is smoothed to their norm of this order


class Design(Part):
    """A design on its way to the optimum, in steps of fixed cost."""

    @property
    def weights(self) -> Array:
        """(N,) each arm's share of the pulls."""
        raise NotImplementedError

    @property
    def value(self) -> Array:
        """ρ: after n pulls, no pair's variance is above ρ/n times the noisiest arm's noise."""
        raise NotImplementedError

    @property
    def is_solved(self) -> Array:
        return jnp.asarray(True)

    def step(self) -> Self:
        """A better design, or the same once it is solved."""
        return self

    def solved(self) -> Self:
        return self


class IndependentDesign(Design):
    """The closed form: equal variances, unless one arm's noise outweighs all the others'."""

    noise: Array  # (N,) s, or 0 for an arm that is no candidate

    @property
    def weights(self) -> Array:
        return self._amounts / self._amounts.sum()

    @property
    def value(self) -> Array:
        return self._amounts.sum() * (jnp.maximum(self.noise.max(), self._rest) + self._rest)

    @property
    def _rest(self) -> Array:
        """The joint noise of all but the noisiest."""
        noisiest = one_hot(argmax(self.noise), len(self.noise))
        return jnp.sqrt(jnp.where(noisiest, 0, self.noise**2).sum())

    @property
    def _amounts(self) -> Array:
        return self.noise**2 / jnp.where(self.noise > 0, jnp.maximum(self.noise, self._rest), 1)


class LinearDesign(Design):
    """Frank-Wolfe with steps of 1/t: it plans one pull after another, from the spanning arms on.

    Attributes:
        pairs: those to tell apart.
        planned: the posterior that the planned pulls would give. Its counts are the design.
        steps_left: how many more are to be planned.
    """

    pairs: Swaps
    planned: Gaussian
    steps_left: Array

    @property
    def weights(self) -> Array:
        counts = self.planned.counts.astype(self.planned.mean.dtype)
        return counts / counts.sum()

    @property
    def value(self) -> Array:
        return self._variances.max() * self.planned.pulls

    @property
    def is_solved(self) -> Array:
        return self.steps_left == 0

    def step(self) -> Self:
        root, variances = self.planned.root, self._variances
        # Following the worst pair alone would not reach the optimum, at which several tie.
        urgency = (variances / jnp.where(variances > 0, variances.max(), 1)) ** (_SHARPNESS - 1)
        # A pull of u lowers the smoothed variance by uᵀMu, with M = Σ urgency·yyᵀ over the pairs.
        differences = root[:, :, None] - root[:, None, :]
        pulling = (differences * urgency.reshape(differences[:1].shape)).sum(axis=2)
        moments = (pulling[:, None] * root[None]).sum(axis=2)
        falls = (root * (moments[:, :, None] * root[None]).sum(axis=1)).sum(axis=0)
        count = jnp.minimum(self.steps_left, 1)
        planned = self.planned.update(argmax(falls / self.planned.noise_variance), 0, count)
        return self.replace(planned=planned, steps_left=self.steps_left - count)

    def solved(self) -> Self:
        steps = _STEPS_PER_RANK * len(self.planned.root)  # too many if traced features lack rank
        return lax.fori_loop(0, steps, lambda _, design: design.step(), self)

    @property
    def _variances(self) -> Array:
        return jnp.where(self.pairs.valid, self.planned.gain_variances(self.pairs), 0)


def start_design(model: Model, candidates: Array) -> Design:
    """The design for the arms marked in `candidates` (N,), before its first step."""
    noise = model.noise / jnp.max(model.noise)
    if model.span is None:
        return IndependentDesign(jnp.where(candidates, noise, 0))
    start = gaussian_posterior(model.replace(noise=noise, prior=None))
    spanning = jnp.asarray(start.owed, jnp.int32)
    steps = _STEPS_PER_RANK * spanning.sum(dtype=jnp.int32)
    return LinearDesign(pairs_of(candidates), start.replace(counts=spanning, owed=None), steps)


def pairs_of(candidates: Array) -> Swaps:
    """A half-space i·N + j, "arm j beats arm i", for any two of the `candidates` (N,)."""
    arms = jnp.arange(len(candidates), dtype=jnp.int32)
    valid = candidates[:, None] & candidates[None] & (arms[:, None] != arms[None])
    return Swaps(valid.reshape(-1), jnp.zeros((), jnp.float32), arms)


def check_size(model: Model, name: str) -> None:
    """Refuses a model whose design would take too long. `name` is the algorithm that wants it."""
    rank = 1 if model.span is None else len(model.span.arms)
    most = min(MAX_ARMS, MAX_ARMS_BY_RANK // rank)
    if model.arms > most:
        at_rank = f" with features of rank {rank}" if most < MAX_ARMS else ""
        raise InputError(
            f"{name} compares all pairs of arms, so it takes at most {most:,} arms{at_rank}, not "
            f"{model.arms:,}; use bre-g or lingape"
        )
