"""Precision, and array helpers that keep a run's choices independent of round-off."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bre_jax import noise

# XLA's round-off depends on the shape of the batch, and symmetric designs tie exactly. Numbers
# this close therefore count as equal. Means get the finer tolerance: they may share an offset.
SCORE_TOLERANCE = 1e-9
MEAN_TOLERANCE = 1e-13

FEW = 8  # up to this many, indices are taken one by one, which the engine can vectorise


def tolerance(relative: float, dtype: Any) -> float:
    """`relative`, or two units in the last place if the type is too coarse for it."""
    return max(relative, 2 * float(jnp.finfo(dtype).eps))


def beats(value: Any, other: Any, margin: Any) -> Any:
    """Whether `value` exceeds `other` by more than `margin`, and not just through round-off."""
    return value - other > margin + tolerance(MEAN_TOLERANCE, other.dtype) * abs(other)


def tie_order(key: Array, size: int) -> Array:
    """A random priority for each of `size` indices: random high bits above the index itself."""
    random = (noise.bits(key, (size,)) >> 1).astype(jnp.int32)
    return random & ~_index_mask(size) | jnp.arange(size, dtype=jnp.int32)


def ties_among(ties: Any, indices: Array) -> Array:
    """The `tie_order` of a few of the indices."""
    return pick(ties, indices) & ~_index_mask(len(ties)) | jnp.arange(len(indices), dtype=jnp.int32)


def argmax(scores: Array, ties: Array | None = None, relative: float = SCORE_TOLERANCE) -> Array:
    """The index of the largest score, as an int32.

    Scores within `relative` of the largest are tied, and the first in `ties` (from `tie_order`;
    by default the lowest index) wins. If a score is NaN, the index is out of range.
    """
    size = len(scores)
    top = scores.max()
    slack = tolerance(relative, scores.dtype)
    tied = scores >= top * jnp.where(top > 0, 1 - slack, 1 + slack)
    order = jnp.arange(size, dtype=jnp.int32) if ties is None else ties
    return jnp.where(tied, order, 2**31 - 1).min() & _index_mask(size)


def _index_mask(size: int) -> int:
    return (1 << size.bit_length()) - 1


def one_hot(index: Array, size: int) -> Array:
    """A boolean mask with `size` entries."""
    return jnp.arange(size, dtype=jnp.int32) == index


def is_every(index: Any, size: int) -> bool:
    """Whether the index is known, while tracing, to list all places in order."""
    return isinstance(index, np.ndarray) and np.array_equal(index.ravel(), np.arange(size))


def is_known_zero(number: Any) -> bool:
    """Whether it is known, while tracing, to be 0."""
    return not isinstance(number, jax.core.Tracer) and not np.asarray(number).any()


def pick(values: Array, index: Array) -> Array:
    """`values[..., index]`, for an index of any shape. A scalar stands for equal values."""
    if values.ndim == 0:
        return jnp.broadcast_to(values, index.shape)
    if is_every(index, values.shape[-1]):
        return values.reshape(*values.shape[:-1], *index.shape)
    if index.size > FEW:
        return jnp.take(values, index, axis=-1, mode="clip")
    take = functools.partial(
        lax.dynamic_index_in_dim, axis=values.ndim - 1, allow_negative_indices=False
    )
    if index.ndim == 0:
        return take(values, index, keepdims=False)
    picked = jnp.concatenate([take(values, each) for each in index.ravel()], axis=-1)
    return picked.reshape(*values.shape[:-1], *index.shape)


def coarse(function: Callable[[Array], Array], value: Array) -> Array:
    """`function` in float32, where exp and log are ten times faster on a CPU.

    Only for probabilities and widths, which a relative error of 1e-7 does not harm.
    """
    return function(value.astype(jnp.float32)).astype(value.dtype)


def compensated_add(total: Any, remainder: Any, step: Any) -> tuple[Any, Any]:
    """`total + step`, and what rounding has dropped so far (Kahan), unless `remainder` is None."""
    if remainder is None:
        return total + step, None
    step = step + remainder
    later = total + step
    return later, step - (later - total)


def tree_where(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), if_true, if_false)


def rarely(is_needed: Array, function: Callable[..., Array], usual: Array, *others: Any) -> Array:
    """`function(usual, *others)` if it `is_needed`, and else `usual`. Under `vmap`, `lax.cond`
    would always compute it, and this does only if some lane needs it."""

    def either(is_needed: Array, usual: Array, *others: Any) -> Array:
        return jnp.where(is_needed, function(usual, *others), usual)

    lazy = jax.custom_batching.custom_vmap(either)

    @lazy.def_vmap
    def _(size: int, is_mapped: Any, *arguments: Array) -> tuple[Array, bool]:
        pairs = zip(arguments, is_mapped, strict=True)
        laned = [x if mapped else lax.broadcast(x, (size,)) for x, mapped in pairs]
        return lax.cond(laned[0].any(), jax.vmap(either), lambda *x: x[1], *laned), True

    return lazy(is_needed, usual, *others)


def scan(step: Callable[[Any, Any], Any], carry: Any, rows: Any, length: int, few: int) -> Any:
    """`lax.scan`, but with no loop around a `few` steps, so that they fuse with the rest."""
    if length > few:
        return lax.scan(step, carry, rows, length)
    outs = []
    for row in range(length):
        carry, out = step(carry, jax.tree.map(operator.itemgetter(row), rows))
        outs.append(out)
    return carry, jax.tree.map(lambda *values: jnp.stack(values), *outs)


def cast_floats(tree: Any, dtype: Any) -> Any:
    """Every leaf as a JAX array, with the floats in `dtype`."""

    def cast(leaf: Any) -> Array:
        is_float = jnp.issubdtype(jax.typeof(leaf).dtype, jnp.floating)
        return jnp.asarray(leaf, dtype if is_float else None)

    return jax.tree.map(cast, tree)


@contextlib.contextmanager
def precision(dtype: str) -> Iterator[None]:
    """JAX's settings for a simulation. A GPU or TPU would otherwise round float32 products."""
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        yield


def sound_options(platform: str) -> dict[str, Any]:
    """For `jit`: on a CPU, jaxlib 0.10.2 hands sums to YNNPACK, which gets some large ones wrong
    (JAX issue 39103). Only the outermost `jit` can turn that off."""
    has_option = platform == "cpu" and (0, 10, 2) <= jax.__version_info__ < (0, 13)
    return {"xla_cpu_experimental_ynn_fusion_type": ""} if has_option else {}


@functools.cache
def outermost_jit(function: Callable[..., Any], static_argnums: int) -> Any:
    """Call this only when it is needed, as it starts JAX's backend."""
    options = sound_options(jax.default_backend())
    return jax.jit(function, static_argnums=static_argnums, compiler_options=options)
