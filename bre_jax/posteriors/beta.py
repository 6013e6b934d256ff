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
        zeros = jnp.zeros(model.arms, jnp.asarray(model.noise).dtype)
        blank = cls(zeros, zeros, zeros, zeros.astype(jnp.int32), None, zeros[0], {}, zeros)
        return blank._compensated("successes")._with_moments()

    def _absorb(self, arm: Array, reward: Array, count: Array) -> Self:
        pulled = one_hot(arm, len(self.mean))
        counted = self.replace(counts=self.counts + jnp.where(pulled, count, 0))
        return counted._plus(successes=jnp.where(pulled, reward, 0))._with_moments()

    def _with_moments(self) -> Self:
        strength = self.counts.astype(self.successes.dtype) + 2
        mean = (self.successes + 1) / strength
        variance = mean * (1 - mean) / (strength + 1)
        return self.replace(
            mean=mean,
            root=jnp.sqrt(variance),
            # E[p(1 - p)] as the noise makes the Gaussian formula for the fall in variance exact.
            noise_variance=variance * strength,
            information=coarse(jnp.log, strength / 2).sum(),
        )
