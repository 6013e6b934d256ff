"""A duel looks at the posterior and either stops or names a leader and a challenger."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from bre_jax.algorithms.question import Question
from bre_jax.algorithms.recommend import most_probably_good
from bre_jax.errors import InputError
from bre_jax.noise import Shape
from bre_jax.parts import Part, static
from bre_jax.posteriors.posterior import Posterior
from bre_jax.posteriors.start import Kind, initial_posterior
from bre_jax.problems.model import Model
from bre_jax.problems.problem import Task
from bre_jax.problems.targets import Target, TopK


class Verdict(NamedTuple):
    """The outcome of one try. If neither flag is set, the duel needs another.

    Attributes:
        stop: the leader is accepted.
        challenged: a challenger was found.
        leader: the answer that leads.
        contrast: the slope, in the target's values, of the leader's value less the challenger's.
            For a user's own g it is the slope along each of the posterior's normals. A duel
            that names shares of the pulls and no challenger gives those here.
    """

    stop: Array
    challenged: Array
    leader: Array
    contrast: Array

    @staticmethod
    def going_on(leader: Array, contrast: Array) -> "Verdict":
        """Of a duel that never stops, and needs a single try."""
        return Verdict(jnp.asarray(False), jnp.asarray(True), leader, contrast)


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

    def noise(self, target: Target, posterior: Posterior, key: Array, shape: Shape) -> Any:
        """Randomness for tries of this shape."""
        return None

    def posterior(self, model: Model, kind: Kind) -> Posterior:
        """The posterior on which the duel's guarantee rests, before any pull."""
        return initial_posterior(model, kind)

    def pending(self, posterior: Posterior) -> Array:
        """The arms (N,) to pull before the first duel."""
        return jnp.zeros_like(posterior.counts, bool) if posterior.owed is None else posterior.owed

    def recommend(self, question: Question, posterior: Posterior, state: Any, key: Array) -> Array:
        """The answer at the end of a fixed budget."""
        return most_probably_good(question, posterior, key)

    def check(self, task: Task, posterior: Posterior, question: Question) -> None:
        """Raises `InputError` if the duel cannot work. Of `posterior` it gets the shapes only."""

    def with_strictness(self, strictness: Any) -> "Duel | None":
        """The same with its threshold scaled, if δ cannot take that near 0."""
        return None

    def guarantee(self, delta: Any) -> str:
        return "none"


def cannot(name: str, what: str) -> InputError:
    return InputError(f"{name} cannot handle {what}; bre-g, bre-a, bre-r and uniform can")


def require_cover(name: str, task: Task) -> None:
    if not task.target.has_cover:
        raise cannot(name, task.target.without_cover)


def require_linear_gaussian(name: str, model: Model) -> None:
    if not model.is_linear_gaussian or model.reads_theta:
        raise cannot(name, model.peculiarity)


def require_plain(name: str, model: Model) -> None:
    """For algorithms that pull the arms that they compare."""
    if not model.is_plain:
        raise cannot(name, "action sets, separate target features, or your own f or g")


def require_top_k(name: str, task: Task, most: int | None = None) -> None:
    model, target = task
    require_plain(name, model)
    if not isinstance(target, TopK):
        raise cannot(name, "a list of sets, a graph or a tree as the target")
    if most is not None and target.k > most:
        raise cannot(name, f"k = {target.k}")
