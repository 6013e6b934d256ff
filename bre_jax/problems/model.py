"""What the learner knows before its first pull."""

from typing import Any, NamedTuple

import numpy as np
from jax import Array

from bre_jax import checks
from bre_jax.checks import InputError
from bre_jax.parts import Part, static
from bre_jax.problems.grid import Layers, layers_of
from bre_jax.problems.span import Span, span_of

MAX_ARMS = 100_000
MAX_FEATURES = 500


class Prior(NamedTuple):
    """A Gaussian over θ, or over the means if the arms are independent."""

    mean: Array  # (d,)
    root: Array  # (d, d) with covariance root @ root.T; (N,) deviations for independent arms


class Model(Part):
    """The arms, the noise and the prior. Nothing here depends on the true means.

    Attributes:
        arms: N.
        noise: a reward's standard deviation, or one (N,) for each arm; 1/2 for Bernoulli rewards.
        features: (N, d), or None if the arms are independent.
        span: the arms of the scale-free start, or None if the arms are independent.
        prior: None for the scale-free start.
        norm_bound: a bound on the distance from the prior's mean to θ*, if the learner has one.
        family: "gaussian" or "bernoulli".
        has_duplicates: whether two arms may have the same features.
        layers: which arms can be best, if the features rule many out.
    """

    arms: int = static()
    noise: Array
    features: Array | None
    span: Span | None
    prior: Prior | None
    norm_bound: Array | None
    family: str
    has_duplicates: bool = static(default=False)
    layers: Layers | None = None


def make_model(
    arms: int,
    dtype: Any,
    *,
    noise: Any,
    features: Any = None,
    prior: Any = None,
    norm_bound: Any = None,
    family: str = "gaussian",
) -> Model:
    """Checks a model's ingredients and derives the rest. `features` is already an array."""
    checks.count("the number of arms", arms, most=MAX_ARMS)
    noise = checks.real_array("noise", noise, ndim=[0, 1])
    checks.require("noise", noise, lambda sd: sd > 0, "positive")
    noise = (_per_entry("noise", noise, arms, "arms") if noise.ndim else noise).astype(dtype)

    if prior is not None:
        dimension = arms if features is None else features.shape[1]
        prior = _make_prior(prior, dimension, dtype, independent=features is None)
        if features is None and prior.root.ndim == 2:
            features = np.eye(arms, dtype=dtype)  # correlated arms are a linear model
    if norm_bound is not None:
        norm_bound = checks.real_array("norm_bound", norm_bound, ndim=[0]).astype(dtype)
        checks.require("norm_bound", norm_bound, lambda bound: bound >= 0, "at least 0")
    if features is None:
        return Model(arms, noise, None, None, prior, norm_bound, family)
    checks.count("the number of features", features.shape[1], most=MAX_FEATURES)
    if not checks.is_traced(features) and not features.any():
        raise InputError("features are all zero, so no arm can differ from another")
    duplicates = checks.is_traced(features) or len(np.unique(features, axis=0)) < arms
    span, layers = span_of(features), layers_of(features)
    return Model(arms, noise, features, span, prior, norm_bound, family, duplicates, layers)


def _make_prior(prior: Any, dimension: int, dtype: Any, independent: bool) -> Prior:
    if not isinstance(prior, tuple | list) or len(prior) != 2:
        raise InputError("prior must be a pair: (mean, covariance)")
    unit = "arms" if independent else "features"
    mean = checks.real_array("prior mean", prior[0], ndim=[0, 1])
    mean = _per_entry("prior mean", mean, dimension, unit)
    covariance = checks.real_array("prior covariance", prior[1], ndim=[0, 1, 2])
    xp = checks.namespace(covariance)
    if covariance.ndim == 2:
        root = _cholesky(covariance, dimension, unit)
    else:
        checks.require("prior variance", covariance, lambda variance: variance > 0, "positive")
        root = xp.sqrt(_per_entry("prior variance", covariance, dimension, unit))
        root = root if independent else xp.diag(root)
    return Prior(mean.astype(dtype), root.astype(dtype))


def _cholesky(covariance: Any, dimension: int, unit: str) -> Any:
    if covariance.shape != (dimension, dimension):
        raise InputError(
            f"prior covariance has shape {covariance.shape}, but there are {dimension} {unit}"
        )
    xp = checks.namespace(covariance)
    if xp is np and np.abs(covariance - covariance.T).max() > 1e-6 * np.abs(covariance).max():
        raise InputError("prior covariance must be symmetric")
    try:
        return xp.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        raise InputError("prior covariance must be positive definite") from None


def _per_entry(name: str, value: Any, size: int, unit: str) -> Any:
    if value.shape not in [(), (size,)]:
        raise InputError(f"{name} has {len(value)} entries, but there are {size} {unit}")
    return checks.namespace(value).broadcast_to(value, (size,))
