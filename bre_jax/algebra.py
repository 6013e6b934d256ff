"""Linear algebra for small matrices inside a tick.

LAPACK's would cut a CPU's kernel in two, and can deadlock under `vmap` when every core is a device.
"""

import functools

import jax.numpy as jnp
from jax import Array, lax

from bre_jax.numerics import pick, scan

_MOST_UNROLLED = 8


def times(matrix: Array, other: Array) -> Array:
    """`matrix @ other`. Small products are written as sums, which fuse."""
    if other.ndim == 1:
        return (matrix * other[None]).sum(axis=1)
    if len(matrix) > _MOST_UNROLLED:
        return jnp.matmul(matrix, other, precision="highest")
    return jnp.stack([(row[:, None] * other).sum(axis=0) for row in matrix])


def gram(rows: Array, weights: Array) -> Array:
    """`rows @ diag(weights) @ rows.T`."""
    weighted, size = rows * weights[None], len(rows)
    if size > _MOST_UNROLLED:
        return times(weighted, rows.T)
    lower = {(i, j): (weighted[i] * rows[j]).sum() for i in range(size) for j in range(i + 1)}
    return jnp.array([[lower[max(i, j), min(i, j)] for j in range(size)] for i in range(size)])


def inverse_norms(matrix: Array, columns: Array) -> Array:
    """yᵀ matrix⁻¹ y for each column y. Its first two derivatives skip the factorisation."""
    frozen = lax.stop_gradient(matrix)
    whiten = inverse_root(frozen)
    columns = times(whiten, columns)
    # (I + E)⁻¹ is I - E + E² - ..., and E is zero but for its derivatives.
    change = times(times(times(whiten, matrix - frozen), whiten.T), columns)
    return (columns * (columns - change) + change**2).sum(axis=0)


def inverse_root(matrix: Array) -> Array:
    """The inverse R of the Cholesky factor of a positive definite matrix, which is then (RᵀR)⁻¹.

    A pivot that is lost in round-off is raised to it, so that R is always finite.
    """
    size = len(matrix)
    places, identity = jnp.arange(size, dtype=jnp.int32), jnp.eye(size, dtype=matrix.dtype)
    floors = size * jnp.finfo(matrix.dtype).eps * (matrix * identity).sum(axis=1)

    def eliminate(pair: tuple[Array, Array], place: Array | int) -> tuple[Array, Array]:
        take = (lambda x: x[place]) if isinstance(place, int) else (lambda x: pick(x.T, place))
        rest, root = pair
        scale = lax.rsqrt(jnp.maximum(take(take(rest)), take(floors)))
        column, row = jnp.where(places > place, take(rest) * scale, 0), take(root) * scale
        root = jnp.where((places == place)[:, None], row[None], root - column[:, None] * row[None])
        return rest - column[:, None] * column[None], root

    if size <= _MOST_UNROLLED:
        return functools.reduce(eliminate, range(size), (matrix, identity))[1]
    return lax.scan(lambda *step: (eliminate(*step), None), (matrix, identity), places)[0][1]


def solve(matrix: Array, vector: Array) -> Array:
    """`matrix⁻¹ @ vector`, for a lower triangular matrix times an upper one: no pivot is then 0."""
    places = jnp.arange(len(matrix), dtype=jnp.int32)

    def eliminate(rows: Array, place: Array) -> tuple[Array, None]:
        row = pick(rows.T, place)
        row /= pick(row, place)
        others = rows - pick(rows, place)[:, None] * row[None]
        return jnp.where((places == place)[:, None], row[None], others), None

    both = jnp.concatenate([matrix, vector[:, None]], axis=1)
    return scan(eliminate, both, places, len(matrix), _MOST_UNROLLED)[0][:, -1]
