"""Problems from arrays. All but `resampled_problem` accept tracers.

Arguments that they share:
    noise: the rewards' standard deviation, which the learner knows; one number or one per arm.
    k: how many arms the answer has.
    prior: (mean, covariance) of θ, or of the means if there are no features. The mean may be one
        number, and the covariance one variance or a list of them. None is the scale-free start.
    norm_bound: what LinGapE may assume of the distance from the prior's mean to the truth.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bre_jax import checks
from bre_jax.checks import InputError
from bre_jax.problems.environments import (
    BernoulliRewards,
    Environment,
    GaussianRewards,
    PriorRewards,
    ResampledRewards,
)
from bre_jax.problems.model import Model, make_model
from bre_jax.problems.problem import About, Problem
from bre_jax.problems.targets import TopK

DEFAULT_NOISE = {"gaussian": 1.0, "bernoulli": 0.5}  # a reward in [0, 1] is 1/2-sub-Gaussian


def linear_problem(
    features: Any,
    theta: Any,
    noise: Any = None,
    k: int = 1,
    *,
    prior: Any = None,
    norm_bound: Any = None,
    family: str = "gaussian",
) -> Problem:
    """Arms with the means `features` (N, d) @ `theta` (d,).

    With `theta=None`, every run draws its own θ* from the prior. `noise` defaults to 1, and to
    1/2 for `family="bernoulli"`, whose rewards the learner treats as Gaussian.
    """
    checks.choice("family", family, DEFAULT_NOISE)
    features = checks.real_array("features", features, ndim=[2])
    if theta is not None:
        theta = checks.real_array("theta", theta, ndim=[1])
        if len(theta) != features.shape[1]:
            raise InputError(
                f"theta has {len(theta)} entries, but there are {features.shape[1]} features"
            )
    noise = DEFAULT_NOISE[family] if noise is None else noise
    model = make_model(
        len(features),
        features.dtype,
        noise=noise,
        features=features,
        prior=prior,
        norm_bound=norm_bound,
        family=family,
    )
    if theta is not None:
        # Not a matrix product, whose blocking could give equal arms unequal round-off.
        means = (features * theta[None].astype(features.dtype)).sum(axis=1)
        checks.require("features @ theta", means, np.isfinite, "finite")
        return Problem(model, TopK(k), _rewards(model, means))
    if model.prior is None or family != "gaussian":
        raise InputError(
            "without theta, each run draws it: that needs a prior and Gaussian rewards"
        )
    root = (features @ model.prior.root).T
    return Problem(model, TopK(k), PriorRewards(features @ model.prior.mean, model.noise, root))


def gaussian_problem(
    means: Any, noise: Any = 1.0, k: int = 1, *, prior: Any = None, norm_bound: Any = None
) -> Problem:
    """Independent arms with Gaussian rewards."""
    means = checks.real_array("means", means, ndim=[1])
    model = make_model(len(means), means.dtype, noise=noise, prior=prior, norm_bound=norm_bound)
    return Problem(model, TopK(k), _rewards(model, means))


def bernoulli_problem(
    means: Any, k: int = 1, *, prior: Any = None, norm_bound: Any = None
) -> Problem:
    """Independent arms with rewards of 0 or 1.

    Without a prior, BRE uses a Gaussian with the moments of the Beta(1, 1) posterior. With one,
    the learner treats the rewards as Gaussian with a deviation of 1/2.
    """
    means = checks.real_array("means", means, ndim=[1])
    model = make_model(
        len(means),
        means.dtype,
        noise=DEFAULT_NOISE["bernoulli"],
        prior=prior,
        norm_bound=norm_bound,
        family="bernoulli",
    )
    return Problem(model, TopK(k), _rewards(model, means))


def resampled_problem(
    rewards: Sequence[Any],
    noise: Any = None,
    k: int = 1,
    *,
    counts: Sequence[Any] | None = None,
    features: Any = None,
    prior: Any = None,
) -> Problem:
    """Arms whose rewards are drawn, with replacement, from those recorded for them.

    Args:
        rewards: a list of rewards for each arm; the lists may differ in length.
        noise: the learner's σ; by default the largest arm's standard deviation.
        counts: how often each of those rewards was seen; by default once.
        features: (N, d), if the learner is to assume a linear model. The recorded means need
            not follow one, so the results then claim no guarantee.
    """
    rewards = [checks.real_array(f"rewards[{i}]", row, ndim=[1]) for i, row in enumerate(rewards)]
    checks.count("the number of arms", len(rewards))
    weights = _record_counts(rewards, counts)
    pairs = list(zip(rewards, weights, strict=True))
    means = np.array([np.average(row, weights=seen) for row, seen in pairs], float)
    if noise is None:
        if all(np.ptp(row[seen > 0]) == 0 for row, seen in pairs):
            raise InputError("no arm's rewards vary, so the noise cannot be estimated: give noise")
        noise = max(np.cov(row, fweights=seen, ddof=0) for row, seen in pairs) ** 0.5
    if features is not None:
        features = checks.real_array("features", features, ndim=[2]).astype(float)
    arms = len(means if features is None else features)
    model = make_model(arms, float, noise=noise, features=features, prior=prior)

    environment = ResampledRewards.of(means, rewards, weights)
    return Problem(model, TopK(k), environment, About(model_holds=features is None))


def _record_counts(rewards: list[Any], counts: Sequence[Any] | None) -> list[Any]:
    if counts is None:
        return [np.ones(len(row), int) for row in rewards]
    weights = [checks.real_array(f"counts[{i}]", row, ndim=[1]) for i, row in enumerate(counts)]
    if [len(row) for row in weights] != [len(row) for row in rewards]:
        raise InputError("counts must have one entry for each reward")
    for arm, row in enumerate(weights):
        checks.require(f"counts[{arm}]", row, lambda n: (n >= 0) & (n % 1 == 0), "a count")
        checks.require(f"the sum of counts[{arm}]", row.sum(), lambda n: n > 0, "positive")
    checks.count("the sum of all counts", sum(row.sum() for row in weights))
    return [row.astype(int) for row in weights]


def _rewards(model: Model, means: Any) -> Environment:
    if model.family == "gaussian":
        return GaussianRewards(means, model.noise)
    checks.require("means", means, lambda p: (p >= 0) & (p <= 1), "in [0, 1] for Bernoulli rewards")
    return BernoulliRewards(means)
