"""Bernoulli arms, as Gaussians with the moments of their Beta posteriors."""

from typing import Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from bre_jax.numerics import one_hot
from bre_jax.posteriors.posterior import Independent
from bre_jax.problems.model import Model


class BetaMoments(Independent):
    """The prior is Beta(1, 1). Being Gaussian in shape keeps BRE's skip available."""

    successes: Array  # (N,)

    @classmethod
    def start(cls, model: Model) -> Self:
        counts = jnp.zeros(model.arms, jnp.int32)
        return cls.of(counts.astype(jnp.asarray(model.noise).dtype), counts)

    @classmethod
    def of(cls, successes: Array, counts: Array) -> Self:
        strength = counts.astype(successes.dtype) + 2
        mean = (successes + 1) / strength
        variance = mean * (1 - mean) / (strength + 1)
        # E[p(1 - p)] as the noise makes the Gaussian formula for the fall in variance exact.
        return cls(mean, jnp.sqrt(variance), variance * strength, counts, None, successes)

    def update(self, arm: ArrayLike, reward: ArrayLike, count: ArrayLike = 1) -> Self:
        pulled = one_hot(jnp.asarray(arm, jnp.int32), len(self.mean))
        return self.of(
            self.successes + jnp.where(pulled, jnp.asarray(reward, self.mean.dtype), 0),
            self.counts + jnp.where(pulled, jnp.asarray(count, jnp.int32), 0),
        )
