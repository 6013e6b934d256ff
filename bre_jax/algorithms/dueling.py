"""The loop that most algorithms share: a posterior, a duel and a selection rule."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bre_jax import checks
from bre_jax.algorithms.duel import Duel, Question, Verdict
from bre_jax.algorithms.protocol import Algorithm, Request
from bre_jax.algorithms.recommend import most_probably_good
from bre_jax.algorithms.selections import Selection
from bre_jax.numerics import argmax, cast_floats, pick, tie_order, tree_where
from bre_jax.parts import static
from bre_jax.posteriors.posterior import Posterior
from bre_jax.problems.problem import Task

MAX_BATCH = 1_000_000
_MIN_SLOTS = 32  # a large batch is planned in this many steps, or one for each arm if that is more


class DuelingState(NamedTuple):
    posterior: Posterior
    duels: tuple[Any, ...]  # each duel's own state
    ties: Array  # (N,) this run's random order among arms that are equally good
    leader: Array
    stopped: Array


class Dueling(Algorithm):
    """Each round, `duel` names a leader and a challenger and `selection` picks what to pull.

    Attributes:
        duel: such as `Resample()` or `Gap()`.
        selection: a function (model, posterior, contrast) -> scores (N,); the highest is pulled.
        stop: another duel that alone decides when to stop. One of the two must need a single try.
        budget: stop after exactly this many pulls instead.
        batch: the pulls between two updates of the posterior.
    """

    ignores_empty_requests = True

    duel: Duel
    selection: Selection
    stop: Duel | None = None
    budget: Any = None
    batch: int = static(default=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["batch"] = checks.count("batch", self.batch, most=MAX_BATCH)
        if self.budget is not None:
            vars(self)["budget"] = checks.count("budget", self.budget)
            checks.require("budget", self.budget, lambda n: n >= self.batch, "at least the batch")

    @property
    def guarantee(self) -> str:
        return "none" if self.budget is not None else self._duels[-1].guarantee(self.delta)

    def check(self, task: Task) -> None:
        for duel in self._duels:
            duel.check(task, self.delta, self.epsilon)
        posterior = self._shapes(task)
        scores = jax.eval_shape(self.selection, task.model, posterior, posterior.mean)
        if getattr(scores, "shape", None) != posterior.mean.shape:
            raise checks.InputError(
                f"the selection rule must return a score for each of the {task.model.arms} arms, "
                f"but returned shape {getattr(scores, 'shape', None)}"
            )
        span = task.model.span
        start = task.model.arms if span is None else int((np.asarray(span.arms) >= 0).sum())
        needs_start = posterior.owed is not None and not task.target.is_trivial(task.model.arms)
        if needs_start and self.budget is not None and self.budget < start:
            raise checks.InputError(
                f"a budget of {self.budget:,} is too small: without a prior, {start:,} arms must "
                "be pulled once before anything is known"
            )

    def request_size(self, task: Task) -> tuple[int, int]:
        slots = min(self.batch, max(_MIN_SLOTS, task.model.arms))
        return slots, -(-self.batch // slots)

    def init(self, task: Task, key: Array) -> DuelingState:
        posterior = self._duels[-1].posterior(task.model)
        return DuelingState(
            posterior,
            tuple(duel.init(task, posterior) for duel in self._duels),
            tie_order(key, task.model.arms),
            task.target.best(posterior.mean),
            jnp.asarray(False),
        )

    def noise(self, task: Task, key: Array, ticks: int) -> Any:
        posterior, shape = self._shapes(task), (ticks, self.request_size(task)[0])
        keys = [key] if len(self._duels) == 1 else [jax.random.fold_in(key, i) for i in range(2)]
        return tuple(d.noise(posterior, k, shape) for d, k in zip(self._duels, keys, strict=True))

    def propose(self, task: Task, state: DuelingState, noise: Any) -> tuple[DuelingState, Request]:
        slots, _ = self.request_size(task)
        sizes = jnp.asarray((self.batch + np.arange(slots)[::-1]) // slots, jnp.int32)
        if task.target.is_trivial(task.model.arms):
            return state, Request(0 * sizes, 0 * sizes, jnp.asarray(True))

        question = self._question(task, state)
        pending = self._duels[-1].pending(state.posterior)
        starting = pending.any()

        def plan(carry: Any, slot: Any) -> Any:
            """Fills one slot, as if the earlier ones had returned what is expected of them."""
            (posterior, duels, contrast), (size, randomness) = carry, slot
            duels, verdict = self._try(question, posterior, duels, randomness)
            contrast = jnp.where(verdict.challenged | (slots == 1), verdict.contrast, contrast)
            scores = self.selection(task.model, posterior, contrast).astype(contrast.dtype)
            arm = jnp.where(starting, _start_arm(posterior, pending, slots), argmax(scores))
            expected = size.astype(contrast.dtype) * pick(posterior.mean, arm)
            return (posterior.update(arm, expected, size), duels, contrast), (arm, (duels, verdict))

        carry = (state.posterior, state.duels, jnp.zeros_like(state.posterior.mean))
        _, (arms, tries) = _scan(plan, carry, (sizes, noise))
        # Only the first slot's try saw the real posterior, so it alone decides the round.
        duels, verdict = jax.tree.map(lambda stacked: stacked[0], tries)
        stop = verdict.stop & ~starting
        request = Request(arms, jnp.where(starting | verdict.challenged, sizes, 0), stop)
        if self.budget is not None:
            left = self.budget - state.posterior.counts.sum(dtype=jnp.int32)
            request = request.within(left)._replace(stop=left <= 0)
        return state._replace(duels=duels, leader=verdict.leader, stopped=stop), request

    def tell(
        self, task: Task, state: DuelingState, request: Request, rewards: Array
    ) -> DuelingState:
        def absorb(posterior: Posterior, slot: Any) -> tuple[Posterior, None]:
            arm, reward, count = slot
            return posterior.update(arm, jnp.where(count > 0, reward, 0), count), None

        slots = request.arms, jnp.reshape(jnp.asarray(rewards), -1), request.counts
        posterior, _ = _scan(absorb, state.posterior, slots)
        changed = (request.counts > 0).any()
        restarted = tuple(d.restart(own) for d, own in zip(self._duels, state.duels, strict=True))
        return state._replace(
            posterior=posterior.aligned(task.model),
            duels=tree_where(changed, restarted, state.duels),
            stopped=state.stopped & ~changed,
        )

    def recommend(self, task: Task, state: DuelingState, key: Array) -> Array:
        posterior = state.posterior.centred(task.target)
        if self.budget is not None:
            return most_probably_good(self._question(task, state), posterior, key)
        return jnp.where(state.stopped, state.leader, _best_known(task, posterior, state.ties))

    def standing(self, task: Task, state: DuelingState, key: Array) -> tuple[Array, Array]:
        posterior = state.posterior.centred(task.target)
        leader = _best_known(task, posterior, state.ties)
        if task.target.is_trivial(task.model.arms):
            return leader, jnp.asarray(jnp.inf)
        epsilon = self._question(task, state).epsilon
        cover = task.target.cover(leader, posterior.mean, epsilon, tight=True)
        gaps = cover.margin - cover.gains(posterior.mean)
        variances = posterior.gain_variances(cover)
        evidence = jnp.where(cover.valid & (variances > 0), gaps**2 / variances / 2, jnp.inf).min()
        starting = posterior.owed is not None and posterior.owed.any()
        return leader, jnp.where(starting, 0, evidence)

    @property
    def _duels(self) -> tuple[Duel, ...]:
        """The first names the pair, and the last decides when to stop."""
        endless = self.duel.replace(stops=False)
        if self.budget is not None:
            return (endless,)
        return (self.duel,) if self.stop is None else (endless, self.stop)

    def _try(
        self, question: Question, posterior: Posterior, states: Any, noise: Any
    ) -> tuple[tuple[Any, ...], Verdict]:
        posterior = posterior.centred(question.target)
        steps = zip(self._duels, states, noise, strict=True)
        states, verdicts = zip(
            *(duel.step(question, posterior, own, randomness) for duel, own, randomness in steps),
            strict=True,
        )
        pair, judge = verdicts[0], verdicts[-1]
        challenged = pair.challenged & judge.challenged
        return states, judge._replace(challenged=challenged, contrast=pair.contrast)

    def _question(self, task: Task, state: DuelingState) -> Question:
        delta, epsilon = cast_floats((self.delta, self.epsilon), state.posterior.mean.dtype)
        return Question(task.target, delta, epsilon, state.ties, task.target.contenders(task.model))

    def _shapes(self, task: Task) -> Posterior:
        return jax.eval_shape(self._duels[-1].posterior, task.model)


def _best_known(task: Task, posterior: Posterior, ties: Array) -> Array:
    means = posterior.mean
    if posterior.owed is not None:  # nothing is known of an arm that is still owed
        means = jnp.where(posterior.owed, jnp.finfo(means.dtype).min / 2, means)
    return task.target.best(means, ties)


def _start_arm(posterior: Posterior, pending: Array, slots: int) -> Array:
    """Goes round the pending arms, those that the posterior is owed first."""
    arms, counts = len(pending), posterior.counts
    if slots > 1:  # the earlier slots have taken their turns
        pending &= counts == jnp.where(pending, counts, checks.MAX_COUNT).min()
    order = jnp.arange(arms, dtype=jnp.int32)
    if posterior.owed is None:
        return jnp.where(pending, order, arms).min()
    first = jnp.where(posterior.owed, order, jnp.where(pending, order + arms, 2 * arms)).min()
    return jnp.where(first < arms, first, first - arms)


def _scan(step: Callable[[Any, Any], Any], carry: Any, slots: Any) -> Any:
    """`lax.scan`, but with no loop around a single slot, so that it fuses with its neighbours."""
    if len(slots[0]) > 1:
        return lax.scan(step, carry, slots)
    carry, out = step(carry, jax.tree.map(lambda stacked: stacked[0], slots))
    return carry, jax.tree.map(lambda value: value[None], out)
