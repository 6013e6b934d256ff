"""The algorithm that `next` follows. It keeps only the record, so equal data get equal advice."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from bre_jax import checks
from bre_jax.algorithms.knowledge import Knowledge
from bre_jax.algorithms.planner import FUSED_SLOTS, Both, Noise, Plan, Planner
from bre_jax.algorithms.protocol import MAX_BATCH, Algorithm, Request, told_slots
from bre_jax.algorithms.record import Record
from bre_jax.algorithms.requirements import cannot, require_top_k
from bre_jax.algorithms.rule import Look
from bre_jax.algorithms.sampling.refitted import Refitted
from bre_jax.algorithms.stopping.live_glrt import LiveGlrt
from bre_jax.errors import InputError
from bre_jax.noise import as_key, fold_in
from bre_jax.numerics import cast_floats, scan
from bre_jax.parts import static
from bre_jax.problems.assumptions import Assumption
from bre_jax.problems.families import FAMILIES
from bre_jax.problems.problem import Task

NOISES = ("auto", "known", "estimated")
MAX_ARMS = 10_000

_SAMPLER, _STOP = Refitted(), LiveGlrt()
_PLANNER = Planner(_SAMPLER, _STOP)


class AdviserState(NamedTuple):
    record: Record
    key: Array  # an `Experiment`'s seed


class Adviser(Algorithm):
    """`Experiment` drives this with real rewards, and `simulate` with drawn ones.

    Attributes:
        batch: the pulls between two looks.
        sigma: "known", "estimated", or "auto", which is known unless it came from a table.
    """

    ignores_empty_requests = True

    _: dataclasses.KW_ONLY
    batch: int = static(default=1)
    sigma: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["batch"] = checks.count("batch", self.batch, most=MAX_BATCH)
        checks.choice("noise", self.sigma, NOISES)

    @property
    def guarantee(self) -> str:
        return _STOP.guarantee(self.delta)

    def assumes(self, task: Task) -> list[Assumption]:
        return _STOP.assumes(self.question(task))

    def check(self, task: Task) -> None:
        model, target = task
        require_top_k("next", model, target)
        checks.count("for next, the number of arms", model.arms, most=MAX_ARMS)
        if target.is_trivial(model.arms) or model.has_duplicates:
            raise cannot("next", "k equal to the number of arms, or arms with the same features")
        if model.family not in ("gaussian", "signed") and self.sigma == "known":
            raise InputError(f"the noise of {model.family} rewards follows from their means")
        if model.span is not None and model.family not in ("gaussian", "signed", "logistic"):
            raise cannot("next", f"{model.family} rewards with features")
        if model.family == "logistic" and self.sigma == "estimated" and model.span is not None:
            raise InputError("the noise of a logistic model follows from its means")

    def request_size(self, task: Task) -> tuple[int, int]:
        sizes = _PLANNER.sizes(Look(*task, self.delta, self.epsilon), self.batch)
        return len(sizes), int(sizes[0])

    def reads_squares(self, task: Task) -> bool:
        return True

    def init(self, task: Task, key: Array) -> AdviserState:
        dtype = jnp.asarray(task.model.noise).dtype
        record = Record.empty((task.model.arms,), dtype, squares=True, sums=False)
        return AdviserState(record, jax.random.key_data(key))

    def noise(self, task: Task, key: Array, ticks: int) -> None:
        return None

    def propose(self, task: Task, state: AdviserState, noise: None) -> tuple[AdviserState, Request]:
        plan: Any = self.advise(task, state, self.batch)
        return state, Request(
            plan.arms, jnp.where(plan.is_ready, plan.counts, 0), plan.verdict.stop
        )

    def tell(
        self, task: Task, state: AdviserState, request: Request, rewards: Array, squares: Any = None
    ) -> AdviserState:
        arms, counts, totals, squares = told_slots(self, task, request, rewards, squares)
        if self._is_binary(task) and task.model.failure:
            totals -= counts.astype(totals.dtype) * task.model.failure
        slots = arms, counts, totals, squares
        record, _ = scan(
            lambda own, x: (own.told(*x), None), state.record, slots, len(arms), FUSED_SLOTS
        )
        return state._replace(record=record)

    def recommend(self, task: Task, state: AdviserState, key: Array) -> Array:
        return self.standing(task, state, key)[0]

    def standing(self, task: Task, state: AdviserState, key: Array) -> tuple[Array, Array]:
        _, verdict = _STOP.judge(self.question(task)._replace(record=state.record), None, None)
        return verdict.leader, verdict.evidence

    def advise(self, task: Task, state: AdviserState, batch: Any) -> Plan:
        """The verdict, and the next `batch` pulls, which may be traced and at most `self.batch`."""
        question, record = self.question(task), state.record
        posterior = _SAMPLER.belief(question._replace(record=record), "auto")
        known, sizes = (
            Knowledge(record, posterior, None),
            _PLANNER.sizes(question, batch, self.batch),
        )
        key = jax.random.fold_in(as_key(state.key[-2:]), posterior.pulls)
        keys = jax.vmap(fold_in, (None, 0))(key, jnp.arange(len(sizes)))
        states = Both(_SAMPLER.init(known.for_sampling(question)), None)
        return _PLANNER.plan(question, known, states, Noise(keys), sizes)

    def question(self, task: Task) -> Look:
        """The task as `next` would be told it: with no prior, and rewards that are successes and
        failures or else measurements."""
        model, is_binary = task.model, self._is_binary(task)
        if model.features_only_name:
            model = model.replace(features=None, span=None)
        family = "gaussian" if not is_binary else "bernoulli" if model.span is None else "logistic"
        is_given = model.noise_is_given and model.family in ("gaussian", "signed")
        is_given = is_binary or (is_given if self.sigma == "auto" else self.sigma == "known")
        model = model.replace(family=family, noise_is_given=is_given, prior=None, layers=None)
        if family != "gaussian" or not is_given:
            model = model.replace(
                noise=jnp.asarray(FAMILIES[family].noise, jnp.asarray(model.noise).dtype)
            )
        goal = cast_floats((self.delta, self.epsilon), jnp.asarray(model.noise).dtype)
        return Look(model, task.target.replace(link=FAMILIES[family].link), *goal)

    def _is_binary(self, task: Task) -> bool:
        model = task.model
        is_binary = model.family in ("bernoulli", "logistic") or model.failure is not None
        return is_binary and self.sigma == "auto"
