"""RAGE (Fiez, Jain, Jamieson and Ratliff 2019): elimination in phases, each with its own design.

A phase spends its first ticks on the design for the survivors, and requests nothing then. Next it
pulls each arm's quota, fits the model to those pulls alone, and drops the arms that are beaten.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from bre_jax.algorithms.protocol import Algorithm, Request
from bre_jax.algorithms.requirements import require_linear_gaussian, require_top_k
from bre_jax.bounds.design import Design, check_size, pairs_of, start_design
from bre_jax.errors import InputError
from bre_jax.numerics import argmax, one_hot, pick, tie_order, tree_where
from bre_jax.posteriors.gaussian import gaussian_posterior
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems import assumptions
from bre_jax.problems.assumptions import Assumption
from bre_jax.problems.problem import Task

_SLACK = 1.1  # the paper's 1 + ε, for what is lost in rounding a design to whole pulls
_LEAST_PER_ARM = 20  # of the design's support, which keeps that loss within the slack
_MOST_PER_PHASE = 2**30  # to stay within int32; a shorter phase only drops fewer arms
_ROUND_UP_FROM = math.sqrt(2) - 1  # not 1/2, which shares of a whole number often hit exactly


class Phase(NamedTuple):
    number: Array  # l, from 1
    alive: Array  # (N,) the survivors
    design: Design
    left: Array  # (N,) the pulls still to make; none while the design is being solved
    fit: Posterior  # of this phase's pulls


class RageState(NamedTuple):
    phase: Phase
    ties: Array  # (N,) this run's random order among arms that are equally good
    leader: Array
    stopped: Array


class Rage(Algorithm):
    """RAGE. It has a `budget` and a `batch` only to explain why it takes neither."""

    ignores_empty_requests = True

    budget: Any = None
    batch: Any = 1

    @property
    def guarantee(self) -> str:
        return "frequentist"

    def assumes(self, task: Task) -> list[Assumption]:
        linear = assumptions.of_features(task.model)
        return [assumptions.INDEPENDENT, assumptions.SUB_GAUSSIAN, *linear]

    def check(self, task: Task) -> None:
        require_top_k("rage", *task, most=1)
        require_linear_gaussian("rage", task.model)
        if self.budget is not None or self.batch != 1:
            option = "batch" if self.budget is None else "budget"
            raise InputError(
                f"rage sets the length of its own phases, so it takes no {option}; "
                "use bre-g or lingape"
            )
        check_size(task.model, "rage")

    def request_size(self, task: Task) -> tuple[int, int]:
        # Some environments draw a number for each pull, which should cost no more than the pairs.
        return 1, min(max(task.model.arms**2, 256), 4096)

    def init(self, task: Task, key: Array) -> RageState:
        arms = task.model.arms
        first, ties = _start_phase(task, jnp.int32(1), jnp.ones(arms, bool)), tie_order(key, arms)
        return RageState(
            first, ties, task.target.best(first.fit.mean, ties), jnp.asarray(arms == 1)
        )

    def noise(self, task: Task, key: Array, ticks: int) -> None:
        return None

    def propose(self, task: Task, state: RageState, noise: None) -> tuple[RageState, Request]:
        phase = state.phase
        is_ready = phase.design.is_solved & ~phase.left.any() & ~state.stopped
        left = jnp.where(is_ready, self._quotas(phase), phase.left)
        # The arms take turns, at first in small lots, so that a run cut off early has seen them.
        made, most = phase.fit.counts, self.request_size(task)[1]
        arm = argmax(jnp.where(left > 0, -made.astype(phase.fit.mean.dtype), -jnp.inf))
        lot = jnp.where(phase.number == 1, jnp.minimum(1 + 7 * pick(made, arm), most), most)
        count = jnp.minimum(pick(left, arm), lot)
        state = state._replace(phase=phase._replace(design=phase.design.step(), left=left))
        return state, Request(arm[None], count[None], state.stopped)

    def tell(self, task: Task, state: RageState, request: Request, rewards: Array) -> RageState:
        arm, count = request.arms[0], request.counts[0]
        reward = jnp.where(count > 0, jnp.reshape(jnp.asarray(rewards), ()), 0)
        left = jnp.maximum(state.phase.left - count * one_hot(arm, task.model.arms), 0)
        phase = state.phase._replace(left=left, fit=state.phase.fit.update(arm, reward, count))
        is_over = (count > 0) & ~left.any()
        leader, alive, is_good = self._eliminate(task, phase, state.ties)
        return state._replace(
            phase=tree_where(is_over, _start_phase(task, phase.number + 1, alive), phase),
            # Until the first phase is over, a part of it is all there is to go by.
            leader=jnp.where(is_over | (phase.number == 1), leader, state.leader),
            stopped=state.stopped | (is_over & is_good),
        )

    def recommend(self, task: Task, state: RageState, key: Array) -> Array:
        return state.leader

    def _quotas(self, phase: Phase) -> Array:
        """Each arm's share (N,) of max(8·4^(l-1)·1.1·ρ·ln(2N²/δ_l), 20·support) pulls."""
        weights = phase.design.weights
        growth = 8 * 4 ** (phase.number - 1).astype(weights.dtype)
        pulls = jnp.ceil(growth * _SLACK * phase.design.value * self._surprise(phase))
        pulls = jnp.clip(pulls, _LEAST_PER_ARM * (weights > 0).sum(), _MOST_PER_PHASE)
        return _apportion(pulls, weights)

    def _eliminate(self, task: Task, phase: Phase, ties: Array) -> tuple[Array, Array, Array]:
        """The leader, the arms that no other surely beats, and whether the leader is ε-good."""
        fit, arms = phase.fit.aligned(task.model), task.model.arms
        unknown = ~phase.alive | jnp.asarray(fit.owed)
        known = jnp.where(unknown, jnp.finfo(fit.mean.dtype).min / 2, fit.mean)
        means = task.target.centred(known, fit.remainders.get("mean"))
        leader, pairs = task.target.best(means, ties), pairs_of(phase.alive)
        gains = pairs.gains(means).reshape(arms, arms)
        variances = fit.gain_variances(pairs).reshape(arms, arms)
        widths = jnp.sqrt(2 * self._surprise(phase) * variances)
        # Duplicates differ by round-off alone, and stand or fall together.
        distinct = pairs.valid.reshape(arms, arms) & (variances > 0)
        alive = phase.alive & ~(distinct & (gains > widths)).any(axis=1)
        doubts = distinct & alive[None] & (gains + widths > self.epsilon)
        return leader, alive, ~(doubts & one_hot(leader[0], arms)[:, None]).any()

    def _surprise(self, phase: Phase) -> Array:
        """ln(2N²/δ_l), with δ_l = δ/l²."""
        dtype = phase.fit.mean.dtype
        events = 2 * (len(phase.alive) * phase.number.astype(dtype)) ** 2
        return jnp.log(events) - jnp.log(jnp.asarray(self.delta, dtype))


def _start_phase(task: Task, number: Array, alive: Array) -> Phase:
    blank = gaussian_posterior(task.model.replace(prior=None))
    return Phase(
        number, alive, start_design(task.model, alive), jnp.zeros_like(blank.counts), blank
    )


def _apportion(pulls: Array, weights: Array) -> Array:
    """Counts (N,) that sum to `pulls`: one for each arm with a weight, and the rest by weight."""
    ones = (weights > 0).astype(jnp.int32)
    ends = jnp.ceil(jnp.cumsum(weights) * (pulls - ones.sum()) - _ROUND_UP_FROM).astype(jnp.int32)
    return ones * (1 + jnp.maximum(jnp.diff(ends, prepend=0), 0))
