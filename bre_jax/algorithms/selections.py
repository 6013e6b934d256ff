"""Selection rules: which arm best separates the leader from the challenger.

A rule maps (model, posterior, contrast) to a score (N,) for each arm, and the highest is pulled.
`contrast @ means` is the paper's κ, the leader's value less the challenger's.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from bre_jax.algorithms.least_l1 import least_l1
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.model import Model

Selection = Callable[[Model, Posterior, Array], Array]


def variance_reduction(model: Model, posterior: Posterior, contrast: Array) -> Array:
    """How much a pull lowers the variance of κ (BRE-G, Eq 22 and 24; LinGapE's greedy rule)."""
    covariance = posterior.covariance(contrast)
    # Dividing first keeps the fourth power of the rewards' unit from underflowing in float32.
    return covariance * (covariance / (posterior.noise_variance + posterior.variance))


def influence(model: Model, posterior: Posterior, contrast: Array) -> Array:
    """The same, to first order in the pull's weight (BRE-A, Eq 23)."""
    covariance = posterior.covariance(contrast)
    return covariance * (covariance / posterior.noise_variance)


def allocation_ratio(model: Model, posterior: Posterior, contrast: Array) -> Array:
    """Favours the arm furthest behind its share of the best design for κ (BRE-R, Eq 11 and 21)."""
    costs = jnp.broadcast_to(jnp.sqrt(posterior.noise_variance), contrast.shape)
    amounts = contrast if model.span is None else least_l1(model.span, contrast, costs)
    shares = jnp.abs(amounts) * costs
    return jnp.where(shares > 0, -posterior.counts.astype(shares.dtype) / shares, -jnp.inf)


def round_robin(model: Model, posterior: Posterior, contrast: Array) -> Array:
    """Favours the arm with the fewest pulls."""
    return -posterior.counts.astype(posterior.mean.dtype)
