"""Bernoulli arms, as Gaussians with the moments of their Beta posteriors."""

from typing import Self

import jax.numpy as jnp
from jax import Array

from bre_jax.numerics import coarse, one_hot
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
        noise_variance = variance * strength
        information = coarse(jnp.log, strength / 2).sum()
        return cls(mean, jnp.sqrt(variance), noise_variance, counts, None, information, successes)

    def _absorb(self, arm: Array, reward: Array, count: Array) -> Self:
        pulled = one_hot(arm, len(self.mean))
        return self.of(
            self.successes + jnp.where(pulled, reward, 0), self.counts + jnp.where(pulled, count, 0)
        )
