"""The GLRT for real data: it needs no norm bound, and can estimate the noise."""

from typing import Any, cast

import jax.numpy as jnp
from jax import Array

from bre_jax.algebra import gram, inverse_root, times
from bre_jax.algorithms.empirical import own_rewards
from bre_jax.algorithms.estimates import Estimates, Noise, estimates_of
from bre_jax.algorithms.record import Record
from bre_jax.algorithms.rule import Look
from bre_jax.algorithms.stopping import glrt
from bre_jax.algorithms.stopping.rule import StoppingRule, Verdict
from bre_jax.numerics import argmax
from bre_jax.problems import assumptions
from bre_jax.problems.alternatives import FAR, gaussian_costs
from bre_jax.problems.assumptions import Assumption
from bre_jax.problems.model import Model
from bre_jax.problems.span import Span


class LiveGlrt(StoppingRule):
    """The rule of `next`. On independent arms with a known noise it is `Glrt()`.

    It fits all that it needs to the record, and hands that on as its state. There is no evidence
    while too little is known of an arm, and none is enough while the features' model fits poorly.
    """

    def guarantee(self, delta: Any) -> str:
        return "frequentist"

    def assumes(self, look: Look) -> list[Assumption]:
        model = look.model
        listed = own_rewards(model)
        if not model.noise_is_given:
            listed = [assumptions.INDEPENDENT, assumptions.NEARLY_GAUSSIAN]
        is_logistic = model.family == "logistic"
        return listed + assumptions.of_features(model) + [assumptions.LARGE_COUNTS] * is_logistic

    def owed(self, look: Look) -> None:
        return None

    def judge(self, look: Look, state: Any, key: Any) -> tuple[Estimates, Verdict]:
        model, record = look.model, look.record
        found = estimates_of(model, record)
        means = record.means if model.span is None else found.posterior.mean
        leader = look.target.best(jnp.where(found.unknown, -FAR, means))
        cover = look.target.cover(leader, means, look.epsilon)
        if model.span is not None:
            costs, threshold = _linear(look, cover, found)
        else:
            threshold = glrt.proven_threshold(look, record.pulls.sum().clip(1))
            if found.noise is None:
                costs = glrt.alternatives(look, leader).costs(record.pulls.clip(1))
            else:
                costs = _welch(cover, record, found.noise)
            costs = jnp.where(waiting_for(look.model, record, found).any(), 0, costs)
        contrast = -cover.direction(argmax(-costs), means.dtype)
        verdict = Verdict.of(leader, contrast, jnp.maximum(costs.min(), 0), threshold)
        stop = verdict.stop if found.fit is None else verdict.stop & ~found.fit.is_poor
        return found, verdict._replace(stop=stop, challenged=~stop)


def waiting_for(model: Model, record: Record, found: Estimates) -> Any:
    """The arms (N,) that must be measured, or measured again, before there can be any evidence."""
    return record.counts < 2 if found.noise is not None and model.span is None else found.unknown


def _studentised(evidence: Array, freedom: Array) -> Array:
    """From T²/2 to (ν/2) ln(1 + T²/ν), which no chance estimate of the noise can make large."""
    return freedom / 2 * jnp.log1p(2 * jnp.maximum(evidence, 0) / jnp.maximum(freedom, 1))


def _welch(cover: Any, record: Record, noise: Noise) -> Array:
    """An arm whose few rewards happen to be alike must not look certain. So each side is charged
    with one more reward, as noisy as the other side's, or as the gap if neither varies."""
    variances, freedoms = cover.sides(noise.variance), cover.sides(noise.freedom.clip(1))
    is_flat = variances[0] + variances[1] == 0
    extras = (jnp.where(is_flat, cover.gains(record.means) ** 2 / 4, x) for x in variances[::-1])
    ours, theirs = (
        (variance + extra / freedom) / (freedom + 1)
        for variance, extra, freedom in zip(variances, extras, freedoms, strict=True)
    )
    both = jnp.where(ours + theirs > 0, ours + theirs, 1)
    freedom = 1 / ((ours / both) ** 2 / freedoms[0] + (1 - ours / both) ** 2 / freedoms[1])
    evidence = _studentised(gaussian_costs(cover, record.means, both), freedom)
    return jnp.where(cover.valid, jnp.where(ours + theirs > 0, evidence, 0), FAR)


def _linear(look: Look, cover: Any, found: Estimates) -> tuple[Array, Array]:
    """LinGapE's bound, for any design A (Abbasi-Yadkori, Pál and Szepesvári 2011, Theorem 1).

    With θ as the spanning arms' means, the noise S has |S|² under (A + I)⁻¹ within ln det(A + I) +
    2 ln(1/δ) at all times. So y's error is within that root times |A⁻¹y| under A + I.
    """
    model, record, posterior, noise = look.model, look.record, found.posterior, found.noise
    root, span = posterior.root, cast(Span, model.span)
    unit = posterior.noise_variance.mean() if model.is_linear_gaussian else 1
    axes, variances = cover.gains(root), posterior.gain_variances(cover)
    if noise is not None:  # White's estimate, in case the arms that decide are the noisy ones
        squares = record.squares + record.pulls * (record.means - posterior.mean) ** 2
        robust = (axes * times(gram(root, squares / unit / unit), axes)).sum(axis=0)
        variances = jnp.where(variances > 0, jnp.maximum(variances, robust), 0)
    spanning = times(root[:, span.arms].T, axes)
    variances += jnp.where(variances > 0, (spanning**2).sum(axis=0) / unit, 0)
    evidence = jnp.maximum(gaussian_costs(cover, posterior.mean, variances), 0)
    if noise is not None:
        evidence = _studentised(evidence, noise.freedom)
    weights = posterior.counts.astype(evidence.dtype) * unit / posterior.noise_variance
    design = gram(span.coordinates, weights) + jnp.eye(len(span.arms), dtype=evidence.dtype)
    return evidence, -jnp.log(jnp.diag(inverse_root(design))).sum() - jnp.log(look.delta)
