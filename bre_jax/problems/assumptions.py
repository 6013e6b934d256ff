"""What a guarantee may rest on, and whether a simulated problem bears that out.

A rule states what it assumes, a problem shows what holds, and the label is what follows. Only the
simulator asks, so no algorithm learns anything of the truth from this.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from bre_jax.problems.model import Model
from bre_jax.problems.problem import Problem
from bre_jax.problems.truth import PriorTruth

_ROUND_OFF = 1e-6  # relative, and wide enough for float32


class Assumption(NamedTuple):
    """A plain phrase, and its test on a problem. What has no test is taken on trust.

    An approximation is one that no proof covers, so it leaves a guarantee only "measured".
    """

    phrase: str
    holds: Callable[[Problem], Any] = lambda problem: True
    is_approximation: bool = False


class Label(NamedTuple):
    """The `guarantee` that follows, all that it `assumes`, and what of that is `unmet`."""

    guarantee: str
    assumes: tuple[str, ...]
    unmet: tuple[str, ...]


def label(
    guarantee: str, assumptions: Iterable[Assumption | str], holds: Callable[[Assumption], Any]
) -> Label:
    """What is left of a rule's `guarantee` once each of its assumptions is put to a test."""
    if guarantee == "none":
        return Label("none", (), ())
    listed = [Assumption(each) if isinstance(each, str) else each for each in assumptions]
    unmet = tuple(each.phrase for each in listed if not holds(each))
    guarantee = "measured" if any(each.is_approximation for each in listed) else guarantee
    return Label("none" if unmet else guarantee, tuple(each.phrase for each in listed), unmet)


def holds_in(problem: Problem, source: Any) -> Callable[[Assumption], Any]:
    """The test for the runs on `source`, of which `problem` is one."""
    is_unbounded = isinstance(getattr(source, "environment", None), PriorTruth)
    return lambda each: each.holds(problem) and not (is_unbounded and each.phrase == _BOUNDED)


def _is_sub_gaussian(problem: Problem) -> Any:
    least = np.asarray(problem.environment.sub_gaussian())
    return (least <= np.asarray(problem.model.noise) * (1 + _ROUND_OFF)).all()


def _is_gaussian(problem: Problem) -> bool:
    truth, noise = problem.environment, problem.model.noise
    return truth.follows("gaussian") and np.allclose(truth.sub_gaussian(), noise, _ROUND_OFF, 0)


def _is_in_range(problem: Problem) -> Any:
    least, most = problem.environment.extremes()
    low, high = np.asarray(problem.model.range, float)
    return min(least - low, high - most) >= -_ROUND_OFF * (high - low)


def _follows_features(problem: Problem) -> Any:
    """The spanning arms' means must then determine all the others."""
    model, truth = problem.model, problem.environment
    if model.span is None or not (model.is_linear_gaussian or model.is_plain):
        return problem.about.model_holds
    is_linked = not model.is_linear_gaussian and truth.values is not None
    values = np.asarray(truth.values if is_linked else truth.means, float)
    left = values - values[np.asarray(model.span.arms)] @ np.asarray(model.span.coordinates, float)
    return (
        problem.about.model_holds and np.abs(left).max() <= 10 * _ROUND_OFF * np.abs(values).max()
    )


INDEPENDENT = Assumption(
    "rewards are independent, and their means do not drift",
    lambda problem: not problem.model.shared_items,
)
WHOLE_LIST = Assumption("the best is judged by the mean over the listed items, and no others")
NEARLY_GAUSSIAN_DIFFERENCES = Assumption(
    "two arms' differences are close enough to Gaussian for their spread to be estimated, with "
    "no rare huge values",
    is_approximation=True,
)
SUB_GAUSSIAN = Assumption("the noise is sub-Gaussian at the given sigma", _is_sub_gaussian)
GAUSSIAN = Assumption("the noise is Gaussian with the given sigma", _is_gaussian)
NEARLY_GAUSSIAN = Assumption(
    "rewards are close enough to Gaussian for sigma to be estimated, with no rare huge values",
    lambda problem: problem.environment.follows("gaussian"),
    is_approximation=True,
)
IN_RANGE = Assumption("every reward lies within the given range", _is_in_range)
LARGE_COUNTS = Assumption(
    "counts are large enough for a normal approximation", is_approximation=True
)
FEATURES = Assumption("the means follow the features' model", _follows_features)
FIXED_DESIGN = Assumption("no reward steers the pulls")  # which the algorithm must see to
_BOUNDED = "the truth is within norm_bound of the prior's mean"


def family(name: str) -> Assumption:
    """The rewards' distribution is the one whose likelihood is used."""
    shown = "bernoulli" if name == "logistic" else name
    return Assumption(f"rewards are {shown}", lambda problem: problem.environment.follows(name))


def of_features(model: Model) -> list[Assumption]:
    """For a rule that uses whatever features there are."""
    return [FEATURES] if model.features is not None or model.f is not None else []


def of_model(model: Model) -> list[Assumption]:
    """For a frequentist rule that believes the model but for its prior."""
    # A least-squares fit goes by the given σ, whatever the family.
    is_fitted = model.features is not None and model.is_linear_gaussian
    is_gaussian = is_fitted or model.family in ("gaussian", "signed")
    rewards = SUB_GAUSSIAN if is_gaussian else family(model.family)
    return [INDEPENDENT, rewards, *of_features(model)]


def norm_bound(bound: Any) -> Assumption:
    """Any θ that gives the true means will do, so the one nearest to the prior's mean is tried."""

    def holds(problem: Problem) -> bool:
        model, truth = problem.model, problem.environment
        centre = np.asarray(model.prior.mean, float)  # type: ignore[union-attr]
        means = np.asarray(truth.means, float)
        if model.features is None:
            step = means - centre
        else:
            rows = np.asarray(model.features, float)
            if not model.is_plain:
                rows = np.concatenate([rows, np.asarray(model.target_features)])
                means = np.concatenate([means, truth.values])
            step = np.linalg.lstsq(rows, means - rows @ centre)[0]
        return np.linalg.norm(step) <= bound * (1 + _ROUND_OFF)

    return Assumption(_BOUNDED, holds)
