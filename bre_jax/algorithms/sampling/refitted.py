"""The sampling rule of `next`: BRE-G on a posterior that is fitted anew to the record."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from bre_jax.algorithms.estimates import belief, estimated_noise, is_vague, typical_variance
from bre_jax.algorithms.rule import Look
from bre_jax.algorithms.sampling.rule import Aim, SamplingRule
from bre_jax.algorithms.sampling.selections import variance_reduction
from bre_jax.algorithms.stopping.check import whole_round
from bre_jax.algorithms.stopping.resample import Resample
from bre_jax.posteriors.posterior import Posterior
from bre_jax.posteriors.start import Kind

_TURNS = 256  # a large batch is planned in so many, or in two for each unknown if that is more


class Refitted(SamplingRule):
    """Arms of which too little is known go first. Its state is how many pulls that takes."""

    def belief(self, look: Look, kind: Kind) -> Posterior:
        """Given the record, and as if the pulls under way had returned what is expected."""
        model, record, variance = look.model, look.record, None
        if not model.noise_is_given:
            # Halfway to the typical one, or an arm that has been calm by chance would be starved.
            noise = estimated_noise(model, record)
            variance = (noise.variance + typical_variance(record, noise)) / 2
        seen = belief(model, record, variance)
        if record.under_way is None:
            return seen
        expected = jax.vmap(seen.expected)(jnp.arange(model.arms, dtype=jnp.int32))
        return seen.told_all(expected * record.under_way, record.under_way).converged()

    def init(self, look: Look) -> Any:
        """The fewest pulls that an independent arm must have. Without it, two tied arms would take
        every pull from a third whose start was unlucky."""
        counts = look.posterior.counts.astype(look.delta.dtype)
        first = jnp.asarray(1 if look.model.noise_is_given else 2, counts.dtype)
        return first if len(counts) == 2 else jnp.maximum(jnp.sqrt(counts.mean()) / 2, first)

    def owed(self, look: Look) -> None:
        return None

    def most_turns(self, look: Look) -> int:
        span = look.model.span
        return max(_TURNS, 2 * (look.model.arms if span is None else len(span.arms)))

    def aim(self, look: Look, state: Any, noise: Array) -> tuple[Any, Aim]:
        return state, Aim()

    def select(self, look: Look, state: Any, aim: Aim, noise: Array) -> Array:
        posterior = look.posterior.converged()
        look = look._replace(record=None, posterior=posterior)
        found = whole_round(Resample(stops=False), look, jnp.asarray(True), noise)
        due, needs = is_vague(posterior), posterior.variance
        if look.model.span is None:
            needs = -posterior.counts.astype(needs.dtype)
            due = -needs < state
        scores = variance_reduction(look.model, posterior, found.contrast)
        return jnp.where(due.any(), jnp.where(due, needs, -jnp.inf), scores)
