"""The truth that answers pulls. Only the simulator sees it."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from bre_jax import noise
from bre_jax.numerics import pick
from bre_jax.parts import Part


class Environment(Part):
    """Rewards with the true `means` (N,). A request has S slots, each an arm and a count."""

    means: Array
    _: dataclasses.KW_ONLY
    remainders: Any = None  # (N,) what float32 cannot hold of the means

    def noise(self, key: Array, shape: noise.Shape, most: int) -> Any:
        """Randomness for slots of this shape, each of at most `most` pulls."""
        return noise.uniform(key, (*shape, most), self.means.dtype)

    def pull(self, arms: Array, counts: Array, randomness: Any, most: int) -> Array:
        """The sum (S,) of each slot's rewards."""
        wanted = jnp.arange(most, dtype=jnp.int32)[None] < counts[:, None]
        return jnp.where(wanted, self.quantile(arms[:, None], randomness), 0).sum(axis=1)

    def quantile(self, arms: Array, level: Array) -> Array:
        """The reward that a uniform number stands for."""
        raise NotImplementedError

    def for_float32(self) -> Self:
        """The same truth, in a form that loses nothing when its arrays are rounded."""
        return self

    def draw(self, key: Array) -> "Environment | None":
        """One run's own truth, or None if all runs share this one."""
        return None


class GaussianRewards(Environment):
    deviations: Array  # a scalar or (N,)

    def noise(self, key: Array, shape: noise.Shape, most: int) -> Array:
        return noise.normal(key, shape)

    def pull(self, arms: Array, counts: Array, randomness: Array, most: int) -> Array:
        counts = counts.astype(self.means.dtype)
        error = pick(self.deviations, arms) * randomness.astype(counts.dtype)
        if most > 1:
            error /= jnp.sqrt(jnp.maximum(counts, 1))
        if self.remainders is not None:
            error += pick(self.remainders, arms)
        # The noise goes in before anything is rounded, so that rounding has no bias.
        return counts * (pick(self.means, arms) + error)

    def for_float32(self) -> Self:
        means = np.asarray(self.means, float)
        return self.replace(remainders=means - means.astype(np.float32))


class PriorRewards(GaussianRewards):
    """Gaussian rewards whose means are drawn for each run: `means` + normals @ `root`."""

    root: Array  # (d, N)

    def draw(self, key: Array) -> Environment:
        normals = noise.normal(key, (len(self.root), 1)).astype(self.root.dtype)
        return GaussianRewards(self.means + (normals * self.root).sum(axis=0), self.deviations)


class BernoulliRewards(Environment):
    def quantile(self, arms: Array, level: Array) -> Array:
        return (level < pick(self.means, arms)).astype(level.dtype)


class ResampledRewards(Environment):
    """Each arm's recorded rewards, drawn with replacement.

    Think of all the records in one list, arm after arm, with equal neighbours merged.
    """

    first: Array  # (N,) the place in the list of each arm's first record
    records: Array  # (N,) how many each arm has
    values: Array  # (V,) the merged rewards
    ends: Array  # (V,) the place in the list after each of them

    @classmethod
    def of(cls, means: Any, rewards: list[Any], counts: list[Any]) -> Self:
        """From each arm's rewards, and how often each of those was recorded."""
        records = np.array([row.sum() for row in counts], np.int32)
        first = np.cumsum(records, dtype=np.int32) - records
        ends = np.cumsum(np.concatenate(counts), dtype=np.int32)
        arrays: Any = first, records, np.concatenate(rewards, dtype=float), ends
        return cls(means, *arrays)

    def quantile(self, arms: Array, level: Array) -> Array:
        records = pick(self.records, arms)
        offset = (level * records.astype(level.dtype)).astype(records.dtype)
        place = pick(self.first, arms) + jnp.minimum(offset, records - 1)
        return self.values[jnp.searchsorted(self.ends, place, "right", method="scan_unrolled")]
