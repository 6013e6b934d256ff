"""The loop that most algorithms share: a posterior, a duel and a selection rule."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bre_jax import checks
from bre_jax.algorithms.duel import Duel, Verdict
from bre_jax.algorithms.protocol import MAX_BATCH, Algorithm, Request, checked_strictness
from bre_jax.algorithms.question import Question
from bre_jax.algorithms.recommend import best_known
from bre_jax.algorithms.selections import Selection
from bre_jax.errors import InputError
from bre_jax.noise import uniform
from bre_jax.numerics import argmax, cast_floats, one_hot, scan, tie_order, tree_where
from bre_jax.parts import static
from bre_jax.posteriors.posterior import Posterior
from bre_jax.posteriors.start import Kind, check_kind
from bre_jax.problems.model import Model
from bre_jax.problems.problem import Task

_FUSED_SLOTS = 2
_COIN_STREAM = 2
_MIN_TURNS = 32  # a large batch is planned in this many turns, or one for each arm if that is more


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
        posterior: the kind of posterior; see `initial_posterior`.
        together: how many of the highest arms are pulled for one duel.
        coin: whether a fair coin leaves the selection only the leader's side or the challenger's.
    """

    ignores_empty_requests = True

    duel: Duel
    selection: Selection
    _: dataclasses.KW_ONLY
    stop: Duel | None = None
    budget: Any = None
    batch: int = static(default=1)
    posterior: Kind = "auto"
    together: int = static(default=1)
    coin: bool = static(default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["batch"] = checks.count("batch", self.batch, most=MAX_BATCH)
        vars(self)["together"] = checks.count("together", self.together, most=_MIN_TURNS)
        check_kind(self.posterior)
        if self.budget is not None:
            vars(self)["budget"] = checks.count("budget", self.budget)
            checks.require("budget", self.budget, lambda n: n >= self.batch, "at least the batch")

    @property
    def guarantee(self) -> str:
        return "none" if self.budget is not None else self._duels[-1].guarantee(self.delta)

    def with_strictness(self, strictness: Any) -> Self:
        place = "duel" if self.stop is None else "stop"
        scaled = getattr(self, place).with_strictness(checked_strictness(strictness))
        return self.replace(**{place: scaled}) if scaled else super().with_strictness(strictness)

    def check(self, task: Task) -> None:
        posterior = self._shapes(task)
        question = Question(task.target, self.delta, self.epsilon, None, None, self.budget)
        for duel in self._duels:
            duel.check(task, posterior, question)
        contrast = jax.eval_shape(lambda own: own.centred(task.target).mean, posterior)
        scores = jax.eval_shape(self.selection, task.model, posterior, contrast)
        if getattr(scores, "shape", None) != posterior.counts.shape:
            raise InputError(
                f"the selection rule must return a score for each of the {task.model.arms} arms, "
                f"but returned shape {getattr(scores, 'shape', None)}"
            )
        if (
            self.budget is None
            or posterior.owed is None
            or task.target.is_trivial(task.model.items)
        ):
            return
        with jax.ensure_compile_time_eval():  # the caller may be under jit
            start = int(self._start(task.model).owed.sum())
        if self.budget < start:
            raise InputError(
                f"a budget of {self.budget:,} is too small: without a prior, {start:,} arms must "
                "be pulled once before anything is known"
            )

    def request_size(self, task: Task) -> tuple[int, int]:
        sizes = self._sizes(task)
        return len(sizes) * self.together, int(sizes[0])

    def init(self, task: Task, key: Array) -> DuelingState:
        posterior = self._start(task.model)
        return DuelingState(
            posterior,
            tuple(duel.init(task, posterior) for duel in self._duels),
            tie_order(key, task.target.tie_size(task.model.items)),
            task.target.best(posterior.centred(task.target).mean),
            jnp.asarray(False),
        )

    def noise(self, task: Task, key: Array, ticks: int) -> Any:
        posterior, shape = self._shapes(task), (ticks, len(self._sizes(task)))
        keys = [key] if len(self._duels) == 1 else [jax.random.fold_in(key, i) for i in range(2)]
        pairs = zip(self._duels, keys, strict=True)
        tries = tuple(duel.noise(task.target, posterior, own, shape) for duel, own in pairs)
        return tries, uniform(key, shape, jnp.float32, _COIN_STREAM) if self.coin else None

    def propose(self, task: Task, state: DuelingState, noise: Any) -> tuple[DuelingState, Request]:
        turns, sizes = len(self._sizes(task)), jnp.asarray(self._sizes(task), jnp.int32)
        counts = jnp.broadcast_to(sizes[:, None], (turns, self.together)).ravel()
        if task.target.is_trivial(task.model.items):
            return state, Request(0 * counts, 0 * counts, jnp.asarray(True))

        question = self._question(task, state)
        state = state._replace(posterior=state.posterior.refined())
        pending = self._duels[-1].pending(state.posterior)
        starting = pending.any()

        def plan(carry: Any, turn: Any) -> Any:
            """Takes one turn, as if the earlier ones had returned what is expected of them."""
            (posterior, duels, contrast), (size, (randomness, coin)) = carry, turn
            duels, verdict = self._try(question, posterior, duels, randomness)
            contrast = jnp.where(verdict.challenged | (turns == 1), verdict.contrast, contrast)
            side = contrast if coin is None else _one_side(contrast, coin < 0.5)
            scores = self.selection(task.model, posterior, side).astype(contrast.dtype)
            arms = []
            for _ in range(self.together):
                arm = jnp.where(
                    starting, _start_arm(posterior, pending, len(counts)), argmax(scores)
                )
                scores = jnp.where(one_hot(arm, len(scores)), -jnp.inf, scores)
                expected = size.astype(contrast.dtype) * posterior.expected(arm)
                posterior = posterior.told(arm, expected, size)
                arms.append(arm)
            return (posterior.refined(), duels, contrast), (jnp.stack(arms), (duels, verdict))

        blank = jnp.zeros_like(state.posterior.centred(task.target).mean)
        start = state.posterior, state.duels, blank
        _, (arms, tries) = scan(plan, start, (sizes, noise), turns, _FUSED_SLOTS)
        # Only the first turn's try saw the real posterior, so it alone decides the round.
        duels, verdict = jax.tree.map(lambda stacked: stacked[0], tries)
        stop, challenged = verdict.stop & ~starting, verdict.challenged
        if (settled := state.posterior.settled) is not None:  # until then, a try does not count
            stop, challenged = stop & settled, challenged & settled
            duels = tree_where(settled, duels, state.duels)
        request = Request(arms.ravel(), jnp.where(starting | challenged, counts, 0), stop)
        if self.budget is not None:
            left = self.budget - state.posterior.pulls
            request = request.within(left)._replace(stop=left <= 0)
        return state._replace(duels=duels, leader=verdict.leader, stopped=stop), request

    def tell(
        self, task: Task, state: DuelingState, request: Request, rewards: Array
    ) -> DuelingState:
        def absorb(posterior: Posterior, slot: Any) -> tuple[Posterior, None]:
            arm, reward, count = slot
            return posterior.told(arm, jnp.where(count > 0, reward, 0), count), None

        shape = len(request.arms), *state.posterior.reward_shape
        slots = request.arms, jnp.reshape(jnp.asarray(rewards), shape), request.counts
        posterior, _ = scan(absorb, state.posterior, slots, len(request.arms), _FUSED_SLOTS)
        changed = (request.counts > 0).any()
        restarted = tuple(d.restart(own) for d, own in zip(self._duels, state.duels, strict=True))
        return state._replace(
            posterior=posterior.aligned(task.model),
            duels=tree_where(changed, restarted, state.duels),
            stopped=state.stopped & ~changed,
        )

    def recommend(self, task: Task, state: DuelingState, key: Array) -> Array:
        posterior = state.posterior.converged().centred(task.target)
        if self.budget is not None:
            return self.duel.recommend(self._question(task, state), posterior, state.duels[0], key)
        return jnp.where(state.stopped, state.leader, best_known(task, posterior, state.ties))

    def standing(self, task: Task, state: DuelingState, key: Array) -> tuple[Array, Array]:
        posterior, owed = state.posterior.refined().centred(task.target), state.posterior.owed
        leader = best_known(task, posterior, state.ties)
        if task.target.is_trivial(task.model.items):
            return leader, jnp.asarray(jnp.inf)
        if not task.target.has_cover:
            return leader, jnp.asarray(jnp.nan)
        epsilon = self._question(task, state).epsilon
        cover = task.target.cover(leader, posterior.mean, epsilon, tight=True)
        evidence = jnp.maximum(posterior.distances(cover).min(), 0) ** 2 / 2
        return leader, jnp.where(owed is not None and owed.any(), 0, evidence)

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
        contenders = task.target.contenders(task.model)
        return Question(
            task.target, delta, epsilon, state.ties, contenders, self.budget, task.model
        )

    def _sizes(self, task: Task) -> np.ndarray:
        """How often the arms of each turn of a batch are pulled."""
        duels = -(-self.batch // self.together)
        turns = min(duels, max(_MIN_TURNS, task.model.arms))
        return (duels + np.arange(turns)[::-1]) // turns

    def _start(self, model: Model) -> Any:
        return self._duels[-1].posterior(model, self.posterior)

    def _shapes(self, task: Task) -> Posterior:
        return jax.eval_shape(self._start, task.model)


def _one_side(contrast: Array, is_positive: Array) -> Array:
    """The entries of one sign, or all if there are none."""
    kept = jnp.where(is_positive, contrast > 0, contrast < 0)
    return jnp.where(kept | ~kept.any(), contrast, 0)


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
