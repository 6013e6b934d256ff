"""A duel looks at the posterior and either stops or names a leader and a challenger."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from bre_jax.noise import Shape
from bre_jax.parts import Part, static
from bre_jax.posteriors.posterior import Posterior
from bre_jax.posteriors.start import initial_posterior
from bre_jax.problems.model import Model
from bre_jax.problems.problem import Task
from bre_jax.problems.targets import Target


class Question(NamedTuple):
    """What a duel is to decide. `ties` orders equal arms; only `contenders`, if given, can win."""

    target: Target
    delta: Array
    epsilon: Array
    ties: Array | None
    contenders: Array | None = None


class Verdict(NamedTuple):
    """The outcome of one try. If neither flag is set, the duel needs another.

    Attributes:
        stop: the leader is accepted.
        challenged: a challenger was found.
        leader: the answer that leads.
        contrast: (N,) such that `contrast @ means` is the leader's value less the challenger's.
    """

    stop: Array
    challenged: Array
    leader: Array
    contrast: Array


class Duel(Part):
    """A duel may take several tries of fixed cost, and keeps its own state between them.

    With `stops=False` it always goes on to name a challenger, as a fixed budget requires.
    """

    _: dataclasses.KW_ONLY
    stops: bool = static(default=True)

    def init(self, task: Task, posterior: Posterior) -> Any:
        """The duel's state, given the posterior before any pull."""
        return None

    def step(
        self, question: Question, posterior: Posterior, state: Any, noise: Any
    ) -> tuple[Any, Verdict]:
        """One try."""
        raise NotImplementedError

    def restart(self, state: Any) -> Any:
        """The state once the posterior has changed."""
        return state

    def noise(self, posterior: Posterior, key: Array, shape: Shape) -> Any:
        """Randomness for tries of this shape."""
        return None

    def posterior(self, model: Model) -> Posterior:
        """The posterior on which the duel's guarantee rests, before any pull."""
        return initial_posterior(model)

    def pending(self, posterior: Posterior) -> Array:
        """The arms (N,) to pull before the first duel."""
        return jnp.zeros(len(posterior.mean), bool) if posterior.owed is None else posterior.owed

    def check(self, task: Task, delta: Any, epsilon: Any) -> None:
        """Raises `InputError` if the duel cannot work on the task."""

    def guarantee(self, delta: Any) -> str:
        return "none"
