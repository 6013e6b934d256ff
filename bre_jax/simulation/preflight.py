"""What can be told of a simulation before it starts."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bre_jax import checks
from bre_jax.engine.run import Simulator
from bre_jax.numerics import beats
from bre_jax.problems.problem import Problem


def preflight(simulator: Simulator, key: Array) -> tuple[tuple[int, ...] | None, list[str]]:
    """Refuses what cannot work. Returns the best answer, if all runs share it, and warnings."""
    source, algorithm = simulator.source, simulator.algorithm
    if not algorithm.delta >= np.finfo(algorithm.delta.dtype).tiny:
        raise checks.InputError(f"delta is too small for {algorithm.delta.dtype}")
    drawn = source.draw(key)
    problem = source.given(drawn)
    algorithm.check(problem.task)
    if drawn is not None:
        return None, []

    best, tied = _best_and_tie(problem)
    concerns = []
    if tied and algorithm.epsilon == 0 and getattr(algorithm, "budget", None) is None:
        concerns.append(
            "there is a tie for the best answer, and at epsilon 0 a run on a tie may never end; "
            "allow a tolerance with --epsilon (in Python, epsilon=)"
        )
    return tuple(np.asarray(best).tolist()), concerns


@jax.jit
def _best_and_tie(problem: Problem) -> tuple[Array, Array]:
    target, means, features = problem.target, problem.environment.means, problem.model.features
    best = jnp.sort(target.best(means))
    if target.is_trivial(len(means)):
        return best, jnp.asarray(False)
    cover = target.cover(best, means, jnp.zeros_like(means[0]))
    value = target.value(best, means)
    tied = cover.valid & ~beats(value, value + cover.gains(means), 0)
    if features is not None:  # the learner knows that arms with equal features are equal
        tied &= (cover.gains(features.T) != 0).any(axis=0)
    return best, tied.any()
