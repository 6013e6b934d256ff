"""A few arms that span all the others, chosen without regard to the features' units."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from bre_jax.checks import is_traced, namespace


class Span(NamedTuple):
    """Every arm's features as a combination of those of r spanning arms.

    For concrete features r is their rank. For traced ones it is min(N, d), and the rows beyond
    the rank have the arm -1 and zero coordinates.
    """

    arms: Array  # (r,)
    coordinates: Array  # (r, N)


def span_of(features: Any) -> Span:
    """Pivoted QR of the orthonormalised features (N, d)."""
    xp = namespace(features)
    size = xp.abs(features).max(axis=0, keepdims=True)
    scaled = features / xp.where(size > 0, size, 1)
    eps = float(np.finfo(scaled.dtype).eps)
    cutoff = max(scaled.shape) * eps

    frozen = jax.lax.stop_gradient(scaled) if is_traced(scaled) else scaled
    left, singular, _ = xp.linalg.svd(frozen, full_matrices=False)
    in_rank = singular > cutoff * singular[0]
    if not is_traced(scaled):
        left, in_rank = left[:, in_rank], in_rank[in_rank]

    residual, pivots = left * in_rank[None].astype(left.dtype), []
    for _ in range(len(in_rank)):
        lengths = (residual**2).sum(axis=1)
        # The first of the near-longest, or the units' round-off would choose among equals.
        pivot = xp.argmax(lengths >= lengths.max() * (1 - eps**0.5))
        axis = residual[pivot] / xp.sqrt(xp.maximum(lengths[pivot], eps))
        residual = residual - xp.outer((residual * axis[None]).sum(axis=1), axis)
        pivots.append(pivot)
    arms = xp.where(in_rank, xp.asarray(pivots, dtype="int32"), -1)

    spanning = xp.where(in_rank[:, None], scaled[arms], 0)
    inverse = xp.linalg.pinv(spanning, rtol=eps * len(in_rank))
    return Span(arms, xp.einsum("dr,nd->rn", inverse, scaled))
