"""What a user would write outside the package."""

import jax.numpy as jnp

import bre_jax as bre


def variance_left(model, posterior, contrast):
    """Eq 22: the less variance a pull leaves in the leader's lead, the better."""
    covariance = posterior.covariance(contrast)
    return covariance**2 / (posterior.variance + posterior.noise_variance)


def printed_rule(model, posterior, contrast):
    """The same from A⁻¹, for the paper's prior and unit noise."""
    x = model.features
    precision = jnp.eye(x.shape[1]) + x.T @ (posterior.counts[:, None] * x)
    rows, again = x @ jnp.linalg.inv(precision), x @ jnp.linalg.pinv(precision)
    return (rows @ (contrast @ x)) ** 2 / (1 + (again * x).sum(axis=1))


def greedy(draws=None):
    return bre.Dueling(bre.Resample(draws), variance_left)


printed = bre.Dueling(bre.Resample(), printed_rule)
ready_made = bre.Dueling(bre.Gap(), variance_left, delta=0.2)
one_score = bre.Dueling(bre.Resample(), lambda model, posterior, contrast: contrast.sum())


def ladder(arms=3, step=1.0):
    return bre.gaussian_problem([step * arm for arm in range(arms)])


class InTurn(bre.SamplingRule):
    def choose(self, look, state, key):
        return state, -look.record.pulls

    def figures(self, look, state):
        return {"first": look.counts[0]}


counting = bre.Dueling(InTurn(), stop="glrt")
