"""Comparisons that count near-equal numbers as tied, so that round-off never steers a run."""

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from bre_jax.base.types import Key, Ties
from bre_jax.numerics import randomness
from bre_jax.numerics.indexing import pick

# XLA's round-off depends on the number of lanes, and symmetric problems have exact ties. So numbers
# within these relative distances count as equal. Means get the finer tolerance, because they may
# differ little beside a large common level.
SCORE_TOLERANCE = 1e-9
MEAN_TOLERANCE = 1e-13


def tolerance(relative: float, dtype: DTypeLike) -> float:
    """`relative`, or two units in the last place if the type is too coarse for it."""
    return max(relative, 2 * float(jnp.finfo(dtype).eps))


def beats(value: Any, other: Any, margin: Any) -> Any:
    """Whether `value` exceeds `other` by more than `margin`, and not just through round-off."""
    return value - other > margin + tolerance(MEAN_TOLERANCE, other.dtype) * abs(other)


def tie_order(key: Key, size: int) -> Ties:
    """A random priority for each of `size` indices: random high bits above the index itself."""
    random = (randomness.bits(key, (size,)) >> 1).astype(jnp.int32)
    return random & ~_index_mask(size) | jnp.arange(size, dtype=jnp.int32)


def ties_among(ties: Any, indices: Array) -> Array:
    """The `tie_order` among only these `indices`, for an `argmax` over their scores alone."""
    return pick(ties, indices) & ~_index_mask(len(ties)) | jnp.arange(len(indices), dtype=jnp.int32)


def argmax(scores: Array, ties: Ties | None = None, relative: float = SCORE_TOLERANCE) -> Array:
    """The index of the largest score, as an int32.

    Scores within `relative` of the largest are tied, and the first in `ties` (from `tie_order`;
    by default the lowest index) wins. If a score is NaN, the index is out of range.
    """
    size = len(scores)
    top = scores.max()
    slack = tolerance(relative, scores.dtype)
    tied = scores >= top * jnp.where(top > 0, 1 - slack, 1 + slack)
    # Unsigned, so that the filler is not the type's largest number. Otherwise LLVM takes the
    # minimum for a possible checksum, and never ends its search through the hash behind `ties`.
    order = jnp.arange(size, dtype=jnp.uint32) if ties is None else ties.astype(jnp.uint32)
    return jnp.where(tied, order, 2**31 - 1).min().astype(jnp.int32) & _index_mask(size)


def _index_mask(size: int) -> int:
    return (1 << size.bit_length()) - 1
