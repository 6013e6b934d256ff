"""The exact posterior of Gaussian rewards, from a Gaussian prior or the scale-free start.

The scale-free start has no prior. It sets out from the posterior that a reward of 0 from each
spanning arm would give, and marks those arms as owed. The mean is linear in the rewards, so an
owed arm's first reward simply takes the place of its 0, in whatever order the pulls come.
"""

from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from bre_jax.numerics import cast_floats, coarse, one_hot, pick
from bre_jax.parts import static
from bre_jax.posteriors.posterior import Independent, Posterior
from bre_jax.problems.covers import Cover
from bre_jax.problems.model import Model


class Gaussian(Posterior):
    """The update that independent and linear arms share."""

    def _absorb(self, arm: Array, reward: Array, count: Array) -> Self:
        dtype = self.mean.dtype
        pulled = one_hot(arm, len(self.mean))
        owed, new = self.owed, count
        if owed is not None:
            new = count - (pick(owed, arm) & (count > 0)).astype(count.dtype)
            owed = owed & ~(pulled & (count > 0))

        variance, covariance = self._moments(arm)
        noise = pick(self.noise_variance, arm)
        weight = new.astype(dtype) / noise
        growth = 1 + weight * variance
        gain = (reward / noise - weight * pick(self.mean, arm)) / growth
        return self.replace(
            mean=self.mean + gain * covariance,
            root=self._shrunk(arm, covariance, weight, growth),
            counts=self.counts + jnp.where(pulled, count, 0),
            owed=owed,
            information=self.information + coarse(jnp.log1p, weight * variance),
        )

    def _moments(self, arm: Array) -> tuple[Array, Array]:
        """The arm's variance, and its covariance (N,) with every arm."""
        raise NotImplementedError

    def _shrunk(self, arm: Array, covariance: Array, weight: Array, growth: Array) -> Array:
        """The root once the arm's precision has risen by `weight`, a factor of `growth`."""
        raise NotImplementedError


class IndependentGaussian(Gaussian, Independent):
    def _moments(self, arm: Array) -> tuple[Array, Array]:
        variance = pick(self.root, arm) ** 2
        return variance, jnp.where(one_hot(arm, len(self.mean)), variance, 0)

    def _shrunk(self, arm: Array, covariance: Array, weight: Array, growth: Array) -> Array:
        shrunk = pick(self.root, arm) * jnp.sqrt(1 / growth)
        return jnp.where(one_hot(arm, len(self.mean)), shrunk, self.root)


class LinearGaussian(Gaussian):
    """Means that are linear in θ. The covariance is root.T @ root, with `root` (d, N).

    Sherman-Morrison on the root keeps the covariance positive and gives draws with no Cholesky.
    Products are written as sums, which fuse and are exact where a matmul would round to TF32.
    """

    has_duplicates: bool = static(default=True)

    @property
    def variance(self) -> Array:
        return (self.root**2).sum(axis=0)

    def spread(self, normals: Array) -> Array:
        return (self.root * normals[:, None]).sum(axis=0)

    def project(self, contrast: Array) -> Array:
        return (self.root * contrast[None]).sum(axis=1)

    def gain_variances(self, cover: Cover) -> Array:
        variances = (cover.gains(self.root) ** 2).sum(axis=0)
        if not self.has_duplicates:
            return variances
        round_off = float(jnp.finfo(variances.dtype).eps) ** 1.5 * cover.variances(self.variance)
        return jnp.where(variances > round_off, variances, 0)

    def _moments(self, arm: Array) -> tuple[Array, Array]:
        column = pick(self.root, arm)
        return (column**2).sum(), self.spread(column)

    def _shrunk(self, arm: Array, covariance: Array, weight: Array, growth: Array) -> Array:
        step = pick(self.root, arm) * (weight / (growth + jnp.sqrt(growth)))
        return self.root - step[:, None] * covariance[None]


def gaussian_posterior(model: Model) -> Gaussian:
    """The belief before any pull: the model's prior, or else the scale-free start."""
    model = cast_floats(model, jnp.asarray(model.noise).dtype)
    noise, prior, span = model.noise, model.prior, model.span
    mean = jnp.zeros(model.arms, noise.dtype)
    owed: Any = None
    if span is None:
        if prior is None:
            root, owed = jnp.broadcast_to(noise, mean.shape), jnp.ones(model.arms, bool)
        else:
            mean, root = prior
    elif prior is None:
        root = span.coordinates * pick(noise, span.arms)[:, None]
        owed = (span.arms[:, None] == jnp.arange(model.arms, dtype=jnp.int32)[None]).any(axis=0)
    else:
        mean = jnp.einsum("nd,d->n", model.features, prior.mean, precision="highest")
        root = jnp.einsum("nd,dr->rn", model.features, prior.root, precision="highest")
    counts = jnp.zeros(model.arms, jnp.int32)
    fields = mean, root, noise**2, counts, owed, jnp.zeros((), noise.dtype)
    if span is None:
        return IndependentGaussian(*fields)
    return LinearGaussian(*fields, model.has_duplicates)
