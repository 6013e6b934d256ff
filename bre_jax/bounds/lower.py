"""How many pulls any δ-correct method needs, and of which arms (Garivier and Kaufmann 2016)."""

import contextlib
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bre_jax import checks, kernels
from bre_jax.bounds.solvers import Solution, solve, solve_best_arm
from bre_jax.compiling import programs
from bre_jax.compiling.options import QUICKEST
from bre_jax.errors import InputError
from bre_jax.numerics import FEW, argmax, beats, cast_floats, tree_where
from bre_jax.problems.alternatives import FAR
from bre_jax.problems.divergences import DIVERGENCES, Bernoulli, Divergence, Gaussian
from bre_jax.problems.environments import GaussianRewards
from bre_jax.problems.model import Model
from bre_jax.problems.problem import About, Problem, Task
from bre_jax.problems.targets import Target
from bre_jax.problems.truth import PriorTruth

MAX_ARMS = 1_000  # unless the best of independent arms is wanted
MAX_WORK = 2e8  # roughly, in operations for one of Newton's steps: a minute in all
TOLERANCE = 1e-7


class Bound(NamedTuple):
    """What `bre-jax bound` prints.

    Attributes:
        characteristic_time: T*. It is infinite if there is a tie for the best answer.
        weights: w* (N,), the best share of the pulls for each arm.
        lower_bound: T* kl(δ, 1 - δ), the least mean pulls of any δ-correct method at ε = 0.
        gap: a certified bound on the relative error of T*, and on the loss of following `weights`.
    """

    characteristic_time: Any
    weights: Any
    lower_bound: Any
    gap: Any


def lower_bound(problem: Problem, delta: Any = 0.05, *, tolerance: Any = TOLERANCE) -> Bound:
    """The bound for a problem. It is pure: jit, vmap and differentiate it as you like.

    A concrete problem is solved in float64 whatever JAX's setting, and gives NumPy's numbers. The
    solver stops at a gap of `tolerance`, or when round-off allows no better.
    """
    if reason := obstacle(problem):
        raise InputError(f"there is no lower bound here for {reason}")
    delta = checks.number("delta", delta, *checks.FRACTION)
    tolerance = checks.number("tolerance", tolerance, *checks.NOT_NEGATIVE)
    problem = problem.replace(about=About())  # a new name must not cost a compilation
    if checks.is_traced(problem, delta, tolerance):
        return _bound(problem, delta, tolerance)
    kernels.make_room()
    with jax.enable_x64(True), jax.core.eval_context(), jax.default_device(_host()):
        problem = cast_floats(jax.device_get(problem), jnp.float64)
        bound = programs.call(_bound_for_one_use, QUICKEST, None, problem, delta, tolerance)
    if np.isnan(bound.characteristic_time):
        raise InputError(
            "the best answers do not tie, but their gap is so small beside the noise or the other "
            "means that T* is past the range of float64"
        )
    return Bound(*(np.asarray(field)[()] for field in bound))


def characteristic_time(problem: Problem) -> Any:
    """T*: as δ falls, the best δ-correct methods need T* ln(1/δ) pulls. See `lower_bound`."""
    return lower_bound(problem).characteristic_time


def oracle_weights(problem: Problem) -> Any:
    """w* (N,): the share of their pulls that those methods give each arm. See `lower_bound`."""
    return lower_bound(problem).weights


def obstacle(problem: Any, most_work: float = MAX_WORK) -> str:
    """For messages: why a problem has no bound, if it has none."""
    if not isinstance(problem, Problem) or isinstance(problem.environment, PriorTruth):
        return "a truth that changes from run to run"
    if not problem.about.model_holds:
        return "a truth that need not follow the features"
    model, target = problem.task
    if model.shared_items:
        return "shared items, whose scores are not independent"
    if model.family not in ("gaussian", "signed", *DIVERGENCES):
        return f"{model.family} rewards, which have no divergence"
    if model.family != "gaussian" and model.span is not None:
        return f"{model.family} rewards with features"
    as_drawn = model.replace(family="bernoulli") if model.family == "signed" else model
    if reason := solver_obstacle(Task(as_drawn, target), exact=True):
        return reason
    if is_best_arm(problem.task):
        return ""
    if model.arms > MAX_ARMS:
        return f"more than {MAX_ARMS:,} arms, unless the best of independent ones is wanted"
    work, cause = target.solver_work(model, _grid(model))
    too_long = f"{model.arms:,} arms with so many {cause}: it would take too long"
    return too_long if work > most_work else ""


def solver_obstacle(task: Task, exact: bool) -> str:
    """What keeps the closest alternative from being found, if anything does. On independent arms
    a bound on its cost will do, unless it must be `exact`."""
    model, target = task
    if model.f is not None or (model.span is not None and not model.is_linear_gaussian):
        return f"{model.peculiarity}{' with features' * (model.f is None)}"
    if model.span is not None:  # the learner's likelihood is then Gaussian
        model, exact = model.replace(family="gaussian"), True
    if reason := _on_means(model, target).without_alternatives(model, exact):
        return reason
    if not model.is_plain and model.target_coordinates is None:
        return "a target that depends on directions of theta which no action observes"
    return ""


def is_best_arm(task: Task) -> bool:
    return task.model.span is None and task.target.is_best_arm


def _on_means(model: Model, target: Target) -> Target:
    """A rising link of Gaussian means changes no ranking, but it does change sums."""
    keeps_link = model.is_linear_gaussian and not target.goes_by_ranks
    return target if keeps_link else target.replace(link="identity")


def _host() -> Any:
    """A CPU, if JAX may use one: not every accelerator can solve a system in float64."""
    with contextlib.suppress(RuntimeError):
        return jax.local_devices(backend="cpu")[0]
    return None


def _bound_for_one_use(_: None, *arguments: Any) -> Bound:
    """A solver that runs once takes far longer to compile than to run."""
    return _bound.__wrapped__(*arguments)  # type: ignore[attr-defined]


@jax.jit
def _bound(problem: Problem, delta: Array, tolerance: Array) -> Bound:
    problem = cast_floats(problem, problem.environment.means.dtype)
    divergence, means, scale = _truth(problem)
    (weights, value, least, most), is_tied = _solution(problem.task, divergence, means, tolerance)
    is_open = (value > 0) & (value < FAR / 2)
    time = scale * (scale / jnp.where(is_open, value, 1))
    is_lost = ~is_tied & (~(value > 0) | (is_open & jnp.isinf(time)))
    time = jnp.where(is_open, time, jnp.where(value > 0, 0, jnp.inf))
    time = jnp.where(is_lost, jnp.nan, time)
    delta = jnp.minimum(delta, 0.5).astype(time.dtype)
    surprise = (1 - 2 * delta) * (jnp.log1p(-delta) - jnp.log(delta))
    gap = jax.lax.stop_gradient(jnp.where(is_open, jnp.maximum(most / least - 1, 0), 0))
    return Bound(time, weights, jnp.where(surprise > 0, time, 0) * surprise, gap)


def _solution(
    task: Task, divergence: Divergence, means: Array, tolerance: Array
) -> tuple[Solution, Array]:
    """The best shares, and whether the best answers tie."""
    model, target = task.model, _on_means(*task)
    equal = jnp.full(model.arms, 1 / model.arms, means.dtype)
    certain, tied = (Solution(equal, *jnp.full(3, cost, means.dtype)) for cost in (FAR, 0))
    if target.is_trivial(model.items):
        return certain, jnp.asarray(False)
    leader = target.best(means)
    if is_best_arm(task):
        _, theirs, ours = target.challenge(leader, means)
        return solve_best_arm(divergence, means), ~beats(ours, theirs, 0)
    rivals = target.alternatives(_padded(model), divergence, leader, means, grid=_grid(model))
    costs = rivals.costs(equal)
    is_certain = costs.min() > FAR / 2  # every rival is a duplicate
    is_open = ~is_certain & target.leads(leader, means, argmax(-costs))
    tolerance = jnp.where(is_open, jnp.maximum(tolerance, rivals.accuracy), jnp.inf)
    solution, _ = solve(rivals, equal, costs.min(), tolerance)
    solution = tree_where(is_open, solution, tree_where(is_certain, certain, tied))
    return solution, ~is_open & ~is_certain


def _padded(model: Model) -> Model:
    """With empty coordinates past the rank. Algebra on fewer is unrolled, and its second derivative
    then takes four times as long to compile."""
    if model.span is None or not 2 < len(model.span.arms) <= FEW:
        return model
    widths = (0, FEW + 1 - len(model.span.arms)), (0, 0)
    both = model.span.coordinates, model.target_coordinates
    rewards, seen = jax.tree.map(lambda rows: jnp.pad(rows, widths), both)
    return model.replace(span=model.span._replace(coordinates=rewards), target_coordinates=seen)


def _grid(model: Model) -> int:
    """The points at which a tree's level is tried. The gap is about their inverse square."""
    return int(np.clip(2**20 // model.arms**2, 32, 1024))


def _truth(problem: Problem) -> tuple[Divergence, Array, Array | float]:
    """The divergence, the means, and the factor on √T* that undoes a change of their units."""
    family, truth = problem.model.family, problem.environment
    if family == "signed":
        return Bernoulli(), (1 + truth.means) / 2, 1.0
    if family != "gaussian":
        return DIVERGENCES[family](), truth.means, 1.0
    noise = truth.deviations if isinstance(truth, GaussianRewards) else problem.model.noise
    # Squares of very large or small numbers would leave the floats' range.
    unit = _unit(problem.values) if problem.target.ignores_units else 1.0
    divergence = Gaussian(noise_variance=(noise / _unit(noise)) ** 2)
    return divergence, problem.values / unit, _unit(noise) / unit


def _unit(values: Array) -> Array:
    """A power of two near the largest value, so that dividing by it rounds nothing."""
    largest = jax.lax.stop_gradient(jnp.abs(values).max())
    exponent = jnp.minimum(jnp.frexp(largest)[1], jnp.finfo(values.dtype).maxexp - 2)
    return jnp.ldexp(jnp.ones_like(largest), exponent)
