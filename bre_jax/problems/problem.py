"""A problem: a model, a target and an environment."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax import Array

from bre_jax.checks import InputError
from bre_jax.parts import Part, static
from bre_jax.problems.environments import Environment
from bre_jax.problems.model import Model
from bre_jax.problems.targets import Target


class Task(NamedTuple):
    """All that an algorithm is given: the problem without its truth."""

    model: Model
    target: Target


class About(NamedTuple):
    """Words for people. They change no run."""

    name: str = ""
    group: str = ""
    arm_names: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    model_holds: bool = True  # if the truth may lie outside the model, no guarantee applies


class Problem(Part):
    """Three independent parts. Swap one with `replace`, such as `replace(target=TopK(3))`."""

    model: Model
    target: Target
    environment: Environment
    about: About = static(default=About())

    def __post_init__(self) -> None:
        self.target.check(self.model.arms)
        true_arms = self.environment.means.shape[-1]
        if true_arms != self.model.arms:
            raise InputError(f"the model has {self.model.arms} arms, the environment {true_arms}")

    @property
    def task(self) -> Task:
        return Task(self.model, self.target)

    @property
    def values(self) -> Array:
        """What answers are judged by: the true means, perhaps less a common level."""
        return self.target.centred(self.environment.means, self.environment.remainders)

    # Drawing takes two steps so that the engine stores for each run only what differs.

    def draw(self, key: Array) -> Any:
        """What is one run's own, if anything is."""
        return self.environment.draw(key)

    def given(self, drawn: Any) -> "Problem":
        """That run's problem."""
        return self if drawn is None else self.replace(environment=drawn)


class ProblemSampler(Part):
    """A whole new problem for each run, from a traceable function of a key."""

    function: Callable[[Array], Problem]
    about: About = static(default=About())

    def draw(self, key: Array) -> Problem:
        problem = self.function(key)
        if not isinstance(problem, Problem):
            raise InputError(f"the function must return a problem, not {type(problem).__name__}")
        return problem.given(problem.draw(jax.random.fold_in(key, 2**31)))

    def given(self, drawn: Problem) -> Problem:
        return drawn


Source = Problem | ProblemSampler


def as_source(problem: Problem | Callable[[Array], Problem]) -> Source:
    if isinstance(problem, Source):
        return problem
    if not callable(problem):
        raise InputError(f"expected a problem or a function of a key, not {problem!r:.60}")
    return ProblemSampler(problem, About(getattr(problem, "__name__", "")))
