"""One run: an algorithm plays against an environment, a page of ticks at a time.

A run's randomness depends only on its key and its own page number, so neither the other runs nor
the engine's scheduling can change its result.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bre_jax.algorithms.adviser import Adviser
from bre_jax.algorithms.dueling import Dueling
from bre_jax.algorithms.matched.race import Race
from bre_jax.algorithms.presets.frequentist import Oracle
from bre_jax.algorithms.protocol import Algorithm, Request
from bre_jax.algorithms.rule import Rule
from bre_jax.base import checks
from bre_jax.base.errors import InputError
from bre_jax.base.parts import Fixed
from bre_jax.base.types import Answer, ArmCounts, Count, Key, PyTree, Scalar
from bre_jax.engine.outcomes import (
    BAD_REWARD,
    EXCESSIVE,
    NO_ANSWER,
    NO_SUCH_ARM,
    NOT_FINITE,
    Ending,
    Outcome,
    Status,
)
from bre_jax.numerics.control import is_known_zero, tree_where
from bre_jax.numerics.indexing import one_hot, pick
from bre_jax.numerics.precision import cast_floats
from bre_jax.numerics.randomness import as_key, as_threefry, fold_in, seed_words
from bre_jax.problems.divergences import DIVERGENCES
from bre_jax.problems.problem import Problem, Source, as_source
from bre_jax.problems.sets import NO_ARM, in_order

ProblemLike = Source | Callable[[Key], Problem]  # a function draws a problem for each run

DEFAULT_MAX_PULLS = 100_000_000
PAGE = 32  # ticks, for requests of one slot; changing it changes every run's random numbers
MAX_IDLE_TICKS = 2**24  # an algorithm that neither pulls nor stops for this long is cut off

# A run's streams of randomness. Each page has two: the algorithm's, then the rewards'.
_PROBLEM, _INIT, _ANSWER, _PAGES = range(4)
_OPENING = np.uint32(2**32 - 1)  # the stream of the first pulls' rewards, beyond any page's
_OPENING_ROUNDS = 2  # an estimate of σ takes two rewards


class Run(NamedTuple):
    """All that changes while a run is under way."""

    state: PyTree  # the algorithm's
    status: Array
    pulls: Count
    arm_pulls: ArmCounts
    page: Count  # how many pages it has turned
    idle: Count  # ticks since the last pull


class Case(NamedTuple):
    """All that belongs to one run and never changes."""

    key: Key
    drawn: PyTree  # the part of the problem that is drawn anew for each run, or None


class Simulator(NamedTuple):
    """The problem and the algorithm, which all runs share. Its methods each act on one run."""

    source: Source
    algorithm: Algorithm
    max_pulls: Any

    def specialised(self) -> "Simulator":
        """A copy in which ε is static, if it is 0 and the family is one of `DIVERGENCES`.

        At any other ε, finding the closest alternative in those families takes a search. A static 0
        leaves that search out of the compiled program.
        """
        family = self.source.model.family if isinstance(self.source, Problem) else None
        # A user's algorithm may expect ε to be an array.
        is_ours = type(self.algorithm) in (Dueling, Oracle, Adviser)
        if not is_ours or family not in DIVERGENCES or not is_known_zero(self.algorithm.epsilon):
            return self
        return self._replace(algorithm=self.algorithm.replace(epsilon=Fixed(0)))

    def case(self, key: Key) -> Case:
        return Case(key, self.source.draw(jax.random.fold_in(key, _PROBLEM)))

    def problem(self, case: Case) -> Problem:
        problem = self.source.given(case.drawn)
        return cast_floats(problem, jnp.asarray(problem.environment.means).dtype)

    def start(self, case: Case) -> Run:
        """The run before its first tick."""
        task, zero = self.problem(case).task, jnp.int32(0)
        state = self.algorithm.init(task, jax.random.fold_in(case.key, _INIT))
        state = jax.tree.map(jnp.asarray, state)
        run = Run(state, zero, zero, jnp.zeros(task.model.arms, jnp.int32), zero, zero)
        for number in range(_OPENING_ROUNDS):
            run = self._opened(case, run, number)
        return run

    def _opened(self, case: Case, run: Run, number: int) -> Run:
        """The run after one round of first pulls, if the algorithm asks for them in `opening`."""
        problem = self.problem(case)
        task, request = problem.task, self.algorithm.opening(problem.task, run.state)
        if request is None:
            return run
        request = request.within(self.max_pulls - run.pulls)
        key = fold_in(fold_in(case.key, _OPENING), number)
        noise = jax.tree.map(lambda x: x[0], problem.noise(key, 1, len(request.arms), 1))
        noise = _for_pull(problem, request, noise, run.arm_pulls)
        rewards, _ = problem.pull(request.arms, request.counts, noise, 1)
        more = {"squares": jnp.zeros_like(rewards)} if self.algorithm.reads_squares(task) else {}
        return run._replace(
            state=self.algorithm.tell(task, run.state, request, rewards, **more),
            pulls=run.pulls + request.counts.sum(dtype=jnp.int32),
            arm_pulls=run.arm_pulls + request.counts,
        )

    def turn_page(self, case: Case, run: Run) -> Run:
        return self.watch_page(case, run, lambda run: None)[0]

    def watch_page(
        self, case: Case, run: Run, watch: Callable[[Run], PyTree]
    ) -> tuple[Run, PyTree]:
        """The run after one more page, and the stacked results of `watch` after each tick."""

        def tick(run: Run, noise: PyTree) -> tuple[Run, PyTree]:
            run = self.tick(case, run, noise)
            return run, watch(run)

        noise = self.noise(case, run.page)
        after, seen = lax.scan(tick, run, noise)
        ticks = len(jax.tree.leaves(noise)[0])
        return self.close_page(case, ticks, after, run.status, run.pulls), seen

    def standing(self, case: Case, run: Run) -> tuple[Answer, Scalar]:
        """The current leader, sorted, and the evidence for it."""
        key = jax.random.fold_in(case.key, _ANSWER)
        leader, evidence = self.algorithm.standing(self.problem(case).task, run.state, key)
        return in_order(leader), evidence

    def outcome(self, case: Case, run: Run) -> Ending:
        """Asks the algorithm for its answer, and judges that against the truth."""
        problem = self.problem(case)
        target, means = problem.target, problem.values
        key = jax.random.fold_in(case.key, _ANSWER)
        answer = self.algorithm.recommend(problem.task, run.state, key)
        size = jax.eval_shape(target.best, means).size
        spare = size - jnp.size(answer)
        if spare < 0 or (spare and not target.sizes_vary):
            raise InputError(f"the answer must name {size} arms, not {jnp.size(answer)}")
        answer = jnp.pad(in_order(answer), (0, spare), constant_values=NO_ARM)
        epsilon = cast_floats(self.algorithm.epsilon, means.dtype)
        is_sound = run.status < Status.FAILED.value
        failed = ~is_sound | ~target.admits(answer, len(means))
        cause = jnp.where(is_sound, NO_ANSWER, run.status) - Status.FAILED.value
        # A pull after an arm's last item scores nothing, and so does not count.
        if items := problem.model.shared_items:
            scored = run.arm_pulls.clip(max=items)
            run = run._replace(pulls=scored.sum(dtype=jnp.int32), arm_pulls=scored)
        return Ending(
            status=jnp.where(failed, Status.FAILED.value, run.status),
            pulls=run.pulls,
            arm_pulls=run.arm_pulls,
            answer=jnp.where(failed, -1, answer),
            regret=jnp.where(failed, jnp.nan, target.regret(answer, means)),
            correct=~failed & target.is_correct(answer, means, epsilon),
            figures=_checked_figures(self.algorithm.figures(problem.task, run.state)),
            failure=jnp.where(failed, cause, -1).astype(jnp.int8),
        )

    def noise(self, case: Case, page: Count) -> tuple[PyTree, PyTree]:
        """A page of randomness: the algorithm's and the rewards'."""
        problem = self.problem(case)
        slots, most = self.algorithm.request_size(problem.task)
        ticks = PAGE if self.algorithm.has_wide_ticks else max(1, PAGE // slots)
        ours, theirs = jax.vmap(fold_in, (None, 0))(
            case.key, _PAGES + 2 * page.astype(jnp.uint32) + jnp.arange(2, dtype=jnp.uint32)
        )
        return (
            self.algorithm.noise(problem.task, ours, ticks),
            problem.noise(theirs, ticks, slots, most, self.algorithm.reads_squares(problem.task)),
        )

    def tick(self, case: Case, run: Run, noise: tuple[PyTree, PyTree]) -> Run:
        """Asks the algorithm for a request, draws the rewards, and tells it of them.

        A run that has ended makes no more pulls, so its lane can go on ticking with the others.
        """
        problem = self.problem(case)
        task, arms = problem.task, problem.model.arms
        running = run.status == Status.RUNNING.value
        state, request = self.algorithm.propose(task, run.state, noise[0])
        slots, most = self.algorithm.request_size(task)
        if not jnp.shape(request.arms) == jnp.shape(request.counts) == (slots,):
            raise InputError(
                f"a request's arms and counts must have shape ({slots},), as request_size says, "
                f"not {jnp.shape(request.arms)} and {jnp.shape(request.counts)}"
            )
        state = tree_where(running, state, run.state)
        is_excessive = running & ~request.stop & (request.counts > most).any()
        going = running & ~request.stop & ~is_excessive
        wanted = (request.counts > 0) & going
        left = jnp.where(going, self.max_pulls - run.pulls, 0)
        request = request.within(left)
        randomness = noise[1], run.arm_pulls
        told, rewards = answer_request(problem, self.algorithm, state, request, *randomness)
        if not self.algorithm.ignores_empty_requests:
            told = tree_where((request.counts > 0).any(), told, state)

        # A NaN score selects an arm that does not exist.
        exists = (request.arms >= 0) & (request.arms < arms)
        is_finite = jnp.isfinite(rewards.reshape(slots, -1)).all(axis=1)
        status = jnp.where(running & request.stop, Status.STOPPED.value, run.status)
        status = jnp.where(wanted.any() & (left == 0), Status.CUT_OFF.value, status)
        status = jnp.where((wanted & ~is_finite).any(), BAD_REWARD, status)
        status = jnp.where((wanted & ~exists).any(), NO_SUCH_ARM, status)
        status = jnp.where(is_excessive, EXCESSIVE, status)
        made = request._replace(counts=jnp.where(exists, request.counts, 0))
        pulls = run.pulls + made.counts.sum(dtype=jnp.int32)
        arm_pulls = run.arm_pulls + _tally(made, arms)
        # Once every arm has been scored on every item, nothing is left to learn.
        if items := task.model.shared_items:
            is_over = (status == Status.RUNNING.value) & (arm_pulls >= items).all()
            status = jnp.where(is_over, Status.STOPPED.value, status)
        return run._replace(state=told, status=status, pulls=pulls, arm_pulls=arm_pulls)

    def close_page(
        self, case: Case, ticks: int, run: Run, old_status: Array, old_pulls: Array
    ) -> Run:
        """Ends a page with the algorithm's review, and the checks that cost too much for a tick.

        `old_status` and `old_pulls` are the run's at the start of the page.
        """
        run = run._replace(state=self.algorithm.reviewed(self.problem(case).task, run.state))
        turned = old_status == Status.RUNNING.value
        idle = jnp.where(run.pulls > old_pulls, 0, run.idle + ticks)
        stalled = (run.status == Status.RUNNING.value) & (idle >= MAX_IDLE_TICKS)
        status = jnp.where(stalled, Status.CUT_OFF.value, run.status)
        is_explained = self.algorithm.is_finite(run.state) | (status >= Status.FAILED.value)
        status = jnp.where(is_explained, status, NOT_FINITE)
        return run._replace(status=status, page=run.page + turned.astype(jnp.int32), idle=idle)


def answer_request(
    problem: Problem,
    algorithm: Algorithm,
    state: PyTree,
    request: Request,
    randomness: PyTree,
    made: ArmCounts,
) -> tuple[PyTree, Array]:
    """Makes the request's pulls, and tells the algorithm of their rewards.

    `made` has each arm's pulls before this request. It returns the algorithm's new state, and the
    sum of each slot's rewards.
    """
    randomness = _for_pull(problem, request, randomness, made)
    most, reads = algorithm.request_size(problem.task)[1], algorithm.reads_squares(problem.task)
    rewards, squares = problem.pull(request.arms, request.counts, randomness, most, reads)
    more = {"squares": squares} if reads else {}
    return algorithm.tell(problem.task, state, request, rewards, **more), rewards


def _for_pull(problem: Problem, request: Request, randomness: PyTree, made: ArmCounts) -> PyTree:
    """What `Problem.pull` needs to decide the rewards.

    That is the `randomness`, except on shared items. There an arm takes the items in order, so each
    slot needs the number of pulls that its arm has had before it.
    """
    if not problem.model.shared_items:
        return randomness
    if request.is_for_every_arm and len(request.arms) == len(made):
        return made
    return pick(made, request.arms) + request.earlier_in_slots()


def _checked_figures(figures: object) -> dict[str, Array]:
    if not isinstance(figures, dict):
        raise InputError(f"figures must return a dict, not {type(figures).__name__}")
    for name, value in figures.items():
        if not (isinstance(name, str) and name.isidentifier()) or jnp.ndim(value):
            raise InputError(f"a figure must be one number with a plain name, unlike {name!r:.60}")
    return {name: jnp.asarray(value) for name, value in figures.items()}


def _tally(request: Request, arms: int) -> ArmCounts:
    """The request's pulls (N,) of each arm."""
    if request.is_for_every_arm and len(request.arms) == arms:
        return request.counts
    if len(request.arms) <= 2:  # a mask fuses with the rest of the tick, and a scatter does not
        slots = zip(request.arms, request.counts, strict=True)
        return functools.reduce(jnp.add, (jnp.where(one_hot(a, arms), n, 0) for a, n in slots))
    return jnp.zeros(arms, jnp.int32).at[request.arms].add(request.counts)


def make_simulator(problem: Any, algorithm: Algorithm, max_pulls: int | Array) -> Simulator:
    """Checks the arguments, and adapts the algorithm to this problem."""
    if not isinstance(algorithm, Algorithm):
        hint = '; a rule becomes one as Dueling(rule, stop="glrt")' * isinstance(algorithm, Rule)
        raise InputError(f"expected an algorithm such as bre_g(), not {algorithm!r:.60}{hint}")
    max_pulls = checks.namespace(max_pulls).int32(checks.count("max_pulls", max_pulls))
    if isinstance(algorithm, Oracle):
        algorithm = algorithm.knowing(as_source(problem))
    if (
        isinstance(algorithm, Adviser)
        and isinstance(problem, Problem)
        and problem.model.shared_items
    ):
        algorithm = Race(**vars(algorithm))
    return Simulator(as_source(problem), algorithm.paced(), max_pulls)


def run_key(seed: int, run: int | Array) -> Key:
    """The random key that `simulate` gives to a run, with which `run_one` can replay it.

    A replay also needs the same precision. `simulate` works in float64 by default, whereas
    `run_one` does so only if JAX's x64 is on.

    Args:
        seed: the simulation's seed, a whole number from 0 to 2⁶⁴ - 1.
        run: the run's number, from 0. It may be traced.

    Returns:
        One JAX random key.

    Example:
        >>> import jax
        >>> import bre_jax as bre
        >>> bool(bre.run_key(7, 3) == jax.random.fold_in(jax.random.key(7), 3))
        True
    """
    return jax.random.fold_in(as_key(seed_words(seed)), run)


def run_one(
    problem: ProblemLike,
    algorithm: Algorithm,
    key: Key,
    max_pulls: int | Array = DEFAULT_MAX_PULLS,
) -> Outcome:
    """Simulates one run to its end, as a pure function that works under `jit` and `vmap`.

    It computes in the problem's dtype. Under `vmap` every run waits for the longest, so `simulate`
    is the faster way to make many runs.

    Args:
        problem: a problem, or a traceable function from a key to a problem.
        algorithm: a preset such as `bre_g()`, or any other `Algorithm`.
        key: one JAX random key, which decides the whole run. `run_key` gives those of `simulate`.
        max_pulls: a run that wants more pulls is cut off, and answers with what it has.

    Returns:
        The run's `Outcome`.

    Raises:
        InputError: if the algorithm cannot solve the problem. That is checked only if the problem
            is given directly, and neither it nor the algorithm is traced.

    Example:
        >>> import bre_jax as bre
        >>> problem = bre.gaussian_problem([0.0, 5.0])
        >>> outcome = bre.run_one(problem, bre.sequential_halving(budget=10), bre.run_key(0, 0))
        >>> outcome.answer.tolist(), int(outcome.pulls)
        ([1], 10)
    """
    simulator = make_simulator(problem, algorithm, max_pulls)
    if isinstance(problem, Problem) and not checks.is_traced(problem, simulator.algorithm):
        simulator.algorithm.check(problem.task)
    return _run_one(simulator.specialised(), as_threefry(key))


@jax.jit
def _run_one(simulator: Simulator, key: Array) -> Outcome:
    case = simulator.case(key)
    run = lax.while_loop(
        lambda run: run.status == Status.RUNNING.value,
        lambda run: simulator.turn_page(case, run),
        simulator.start(case),
    )
    return Outcome._make(simulator.outcome(case, run)[: len(Outcome._fields)])
