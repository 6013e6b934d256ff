"""Blocks of random numbers for the inner loop.

The bits are Threefry-2x32's, as in `jax.random`. JAX's CPU version is a rolled loop that keeps
half of its output; this one fuses into a single vectorised pass and keeps all of it. Each number
takes 32 bits, and the normals are computed in float32, so their tails reach 6.2 deviations.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Shape = tuple[int, ...]

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def as_threefry(key: Array) -> Array:
    """Any kind of key as a Threefry key, whose stream is the same under `vmap` as alone."""
    return jax.random.wrap_key_data(jax.random.key_data(key)[-2:], impl="threefry2x32")


def threefry(key: Array, high: Array, low: Array) -> tuple[Array, Array]:
    """The 20-round hash of the counters (high, low), by Salmon et al. 2011."""
    words = jax.random.key_data(key)
    keys = (words[-2], words[-1], words[-2] ^ words[-1] ^ np.uint32(0x1BD11BDA))
    x, y = high + keys[0], low + keys[1]
    for block in range(1, 6):
        for shift in _ROTATIONS[(block - 1) % 2]:
            x = x + y
            y = x ^ ((y << shift) | (y >> (32 - shift)))
        x, y = x + keys[block % 3], y + keys[(block + 1) % 3] + np.uint32(block)
    return x, y


def bits(key: Array, shape: Shape) -> Array:
    """Random int32s, negative ones too."""
    size = math.prod(shape)
    counters = jnp.arange((size + 1) // 2, dtype=jnp.uint32)
    # fold_in hashes (0, n), so a high word of 1 keeps these apart from the key's children.
    words = jnp.concatenate(threefry(key, jnp.ones_like(counters), counters))
    return lax.bitcast_convert_type(words[:size].reshape(shape), jnp.int32)


def uniform(key: Array, shape: Shape, dtype: Any) -> Array:
    """Uniform numbers strictly between 0 and 1."""
    precision = min(31, jnp.finfo(dtype).nmant)
    grid = lax.shift_right_logical(bits(key, shape), np.int32(32 - precision))
    return (grid.astype(dtype) + 0.5) * 2.0**-precision


def exponential(key: Array, shape: Shape) -> Array:
    """Standard exponentials in float32, above 0 and up to 22."""
    return -jnp.log(_fine_uniform(bits(key, shape)))


def normal(key: Array, shape: Shape) -> Array:
    """Standard normals in float32."""
    words = bits(key, shape)
    size = jax.scipy.special.ndtri(_fine_uniform(words) / 2)
    return jnp.where(words < 0, size, -size)


def _fine_uniform(words: Array) -> Array:
    """The low 31 bits as a float32 in (0, 1). It is finest near 0, where the tails come from."""
    value = ((words & MAX_INT).astype(jnp.float32) + 0.5) * 2.0**-31
    return jnp.minimum(value, 1 - 2.0**-24)


MAX_INT = np.int32(2**31 - 1)
