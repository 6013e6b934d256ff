"""Which posterior a model calls for."""

from bre_jax.posteriors.beta import BetaMoments
from bre_jax.posteriors.gaussian import gaussian_posterior
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.model import Model


def initial_posterior(model: Model) -> Posterior:
    """The belief before any pull. Go on with its `update` and `sample`."""
    if model.family == "bernoulli" and model.features is None and model.prior is None:
        return BetaMoments.start(model)
    return gaussian_posterior(model)
