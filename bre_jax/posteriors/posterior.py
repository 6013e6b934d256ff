"""What duels and selection rules may ask of a posterior."""

from typing import Self

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from bre_jax import checks
from bre_jax.parts import Part
from bre_jax.problems.covers import Cover
from bre_jax.problems.model import Model
from bre_jax.problems.targets import Target


class Posterior(Part):
    """A Gaussian belief about the N arms' means: `mean` + `spread(z)` for standard normals z.

    Attributes:
        mean: (N,)
        root: a square root of the covariance; its first axis is as long as z.
        noise_variance: of the next reward about its arm's mean; a scalar, or (N,) if arms differ.
        counts: (N,) the pulls so far.
        owed: (N,) the arms that must be pulled before the belief means anything, or None.
        information: ln(det A / det A₀), where A is the precision of θ and A₀ its start.
        remainders: in float32, what rounding has dropped from the fields that are running sums.
    """

    mean: Array
    root: Array
    noise_variance: Array
    counts: Array
    owed: Array | None
    information: Array
    remainders: dict[str, Array]

    def update(self, arm: ArrayLike, reward: ArrayLike, count: ArrayLike = 1) -> Self:
        """The posterior after `count` pulls of `arm` whose rewards sum to `reward`."""
        if jnp.ndim(arm) or jnp.ndim(reward) or jnp.ndim(count):
            raise checks.InputError("update takes one arm at a time, with its rewards' sum")
        arm = checks.count("arm", arm, least=0, most=len(self.mean) - 1)
        count = checks.count("count", count, least=0)
        reward = jnp.asarray(reward, self.mean.dtype)
        return self._absorb(jnp.asarray(arm, jnp.int32), reward, jnp.asarray(count, jnp.int32))

    def _absorb(self, arm: Array, reward: Array, count: Array) -> Self:
        raise NotImplementedError

    def centred(self, target: Target) -> Self:
        """The belief to compare answers by. In float32 its means are less a common level."""
        return self.replace(mean=target.centred(self.mean, self.remainders.get("mean")))

    def aligned(self, model: Model) -> Self:
        """The same belief, rid of round-off that no later reward would correct."""
        return self

    def _plus(self, **steps: Array) -> Self:
        """Adds to fields. With Kahan's remainders, even the smallest steps add up."""
        totals, remainders = {}, dict(self.remainders)
        for name, step in steps.items():
            step = step + remainders[name] if name in remainders else step
            totals[name] = getattr(self, name) + step
            if name in remainders:
                remainders[name] = step - (totals[name] - getattr(self, name))
        return self.replace(**totals, remainders=remainders)

    def _compensated(self, *names: str) -> Self:
        """Starts to keep remainders of these fields, if the precision calls for that."""
        if self.mean.dtype == jnp.float64:
            return self
        return self.replace(remainders={x: jnp.zeros_like(getattr(self, x)) for x in names})

    @property
    def variance(self) -> Array:
        """(N,)"""
        raise NotImplementedError

    def spread(self, normals: Array) -> Array:
        """How far the standard normals (d,) move the means (N,)."""
        raise NotImplementedError

    def project(self, contrast: Array) -> Array:
        """The transpose of `spread`: how `contrast @ means` depends on each normal."""
        raise NotImplementedError

    def gain_variances(self, cover: Cover) -> Array:
        """The variance (H,) of each of a cover's gains. It is 0 between duplicate arms."""
        raise NotImplementedError

    def gain_axis(self, cover: Cover, index: Array) -> Array:
        """How one of a cover's gains depends on each normal."""
        return self.project(cover.direction(index, self.mean.dtype))

    def covariance(self, contrast: Array) -> Array:
        """The covariance (N,) of each arm's mean with `contrast @ means`."""
        return self.spread(self.project(contrast))

    def sample(self, key: Array, shape: tuple[int, ...] = ()) -> Array:
        """Draws of the arms' means: (*shape, N)."""
        normals = jax.random.normal(key, (*shape, len(self.root)), self.mean.dtype)
        return jnp.vectorize(self.draw, signature="(d)->(n)")(normals)

    def draw(self, normals: Array) -> Array:
        """The draw (N,) that the standard normals (d,) stand for."""
        return self.mean + self.spread(normals.astype(self.mean.dtype))


class Independent(Posterior):
    """Arms that say nothing of each other. `root` (N,) holds deviations, and all work is O(N)."""

    @property
    def variance(self) -> Array:
        return self.root**2

    def spread(self, normals: Array) -> Array:
        return self.root * normals

    def project(self, contrast: Array) -> Array:
        return self.root * contrast

    def gain_variances(self, cover: Cover) -> Array:
        return cover.variances(self.variance)
