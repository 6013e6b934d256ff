"""BRE's stopping check on its own, for those who keep their own posterior."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from bre_jax.algorithms.duel import Verdict
from bre_jax.algorithms.protocol import checked_goal
from bre_jax.algorithms.question import Question
from bre_jax.algorithms.resample import Resample
from bre_jax.noise import as_threefry
from bre_jax.numerics import cast_floats
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.targets import Target


def monte_carlo_check(
    posterior: Posterior,
    target: Target,
    key: Array,
    delta: Any = 0.05,
    epsilon: Any = 0.0,
    *,
    sampler: str = "auto",
) -> Verdict:
    """One whole round of draws, which ends in a stop or with a challenger.

    The verdict has the flags `stop` and `challenged`, the `leader`, and the `contrast` that a
    selection rule takes. While the posterior is still `owed` pulls, neither flag is set.
    """
    values = posterior.centred(target)
    target.check(len(values.mean))
    delta, epsilon = cast_floats(checked_goal(delta, epsilon), posterior.mean.dtype)
    question = Question(target, delta, epsilon, ties=None)
    duel = Resample(sampler=sampler)
    return whole_round(duel, question, values, ~duel.pending(posterior).any(), as_threefry(key))


@jax.jit
def whole_round(
    duel: Resample, question: Question, posterior: Posterior, ready: Array, key: Array
) -> Verdict:
    def attempt(carry: Any) -> Any:
        tries, search, _ = carry
        noise = duel.noise(question.target, posterior, jax.random.fold_in(key, tries), ())
        return tries + 1, *duel.step(question, posterior, search, noise)

    search = duel.new_search(question.target, posterior)
    no = jnp.asarray(False)
    undecided = Verdict(no, no, search.leader, jnp.zeros_like(posterior.mean))
    if question.target.is_trivial(len(posterior.mean)):
        return undecided._replace(stop=~no)
    return lax.while_loop(
        lambda carry: ready & ~carry[2].stop & ~carry[2].challenged,
        attempt,
        (jnp.uint32(0), search, undecided),
    )[2]
