"""Thousands of runs of one algorithm, on every local device."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, overload

import jax
import numpy as np
from jax.typing import DTypeLike

from bre_jax.algorithms.protocol import Algorithm
from bre_jax.engine.outcomes import Ending, Status
from bre_jax.engine.run import DEFAULT_MAX_PULLS, ProblemLike
from bre_jax.engine.sizing import check_host_memory, nbytes
from bre_jax.simulation.plan import DEFAULT_RUNS, Plan, make_plan
from bre_jax.simulation.progress import progress_bar
from bre_jax.simulation.results import Results
from bre_jax.simulation.stream import Stream, results_of

_EXTRA_BYTES = 56  # in a row of `Results`: the run's number, and its status and failure as text


class Interrupted(KeyboardInterrupt):
    """The `KeyboardInterrupt` that `simulate` raises on Ctrl-C, with the runs that had finished.

    Short runs finish first, so the mean pulls of these results are too low.

    Attributes:
        results: what `simulate` would have returned, with only the finished runs: a `Results`, or a
            list of them for a list of problems.

    Example:
        >>> import bre_jax as bre
        >>> problem = bre.gaussian_problem([0.0, 9.0])
        >>> try:
        ...     results = bre.simulate(problem, bre.sequential_halving(budget=4), runs=20)
        ... except bre.Interrupted as interrupt:
        ...     results = interrupt.results
        >>> results.partial
        False
    """

    def __init__(self, results: Results | list[Results]) -> None:
        super().__init__()
        self.results = results


@overload
def simulate(problem: ProblemLike, algorithm: Algorithm, *args: Any, **options: Any) -> Results: ...
@overload
def simulate(
    problem: Sequence[ProblemLike], algorithm: Algorithm, *args: Any, **options: Any
) -> list[Results]: ...
def simulate(
    problem: ProblemLike | Sequence[ProblemLike],
    algorithm: Algorithm,
    runs: int = DEFAULT_RUNS,
    seed: int = 0,
    *,
    max_pulls: int = DEFAULT_MAX_PULLS,
    dtype: DTypeLike = "auto",
    lanes: int | None = None,
    devices: int | Sequence[jax.Device] | None = None,
    progress: bool | None = None,
) -> Results | list[Results]:
    """Runs an algorithm many times on a problem, side by side on every local device.

    A run's random numbers depend only on `seed` and on the run's number. So asking for more runs
    keeps the earlier ones, and `trace_run` can replay any of them. The first call compiles a
    program, which later calls reuse if they differ only in numbers such as the means or δ.

    Args:
        problem: a problem, or a traceable function from a key to a problem, which draws a new one
            for each run. It may also be a list of either, and then those of one shape run side by
            side.
        algorithm: a preset such as `bre_g()`, or any other `Algorithm`.
        runs: how many runs to make of each problem.
        seed: a whole number from 0 to 2⁶⁴ - 1.
        max_pulls: a run that wants more pulls is cut off, and answers with what it has.
        dtype: "float64", "float32", or "auto", which is float64 except on a TPU. JAX's own x64
            setting does not matter.
        lanes: how many runs are at work at once, over all devices. The default suits the device.
        devices: a list of JAX devices, or how many to use. The default is all local ones.
        progress: whether to draw a bar on standard error. By default it does if that is a terminal.

    Returns:
        The `Results`, or for a list of problems a list of them.

    Raises:
        InputError: if the algorithm cannot solve the problem, or the runs do not fit in memory.
        Interrupted: on Ctrl-C. It holds the runs that had finished.

    Example:
        >>> import bre_jax as bre
        >>> problem = bre.gaussian_problem([0.0, 9.0])
        >>> results = bre.simulate(problem, bre.sequential_halving(budget=4), runs=20)
        >>> results.pulls[:3].tolist(), bool(results.correct.all())
        ([4, 4, 4], True)
    """
    many = isinstance(problem, Sequence) and not isinstance(problem, str)
    problems: Any = problem if many else [problem]
    plans = [
        make_plan(p, algorithm, runs, seed, max_pulls, dtype, lanes, devices) for p in problems
    ]
    check_size(plans)
    results = carry_out(plans, progress)
    if any(each.partial for each in results):
        raise Interrupted(results if many else results[0])
    return results if many else results[0]


def carry_out(plans: Sequence[Plan], progress: bool | None = None) -> list[Results]:
    """Makes the plans' runs. On Ctrl-C it returns `partial` results, and the caller must stop."""
    counts = [plan.facts["requested"] for plan in plans]
    tables = [
        jax.tree.map(functools.partial(_column, runs), plan.row)
        for plan, runs in zip(plans, counts, strict=True)
    ]
    stream = Stream(plans, [[range(runs)] for runs in counts])
    label = ", ".join(dict.fromkeys(plan.facts["algorithm"] for plan in plans))
    with (
        contextlib.suppress(KeyboardInterrupt),
        progress_bar(label, sum(counts), progress) as report,
    ):
        for news in stream:
            for plan, runs, outcomes in news.ended:
                # The status is written last, so that Ctrl-C cannot leave half a row marked as done.
                columns = zip(*map(jax.tree.leaves, (tables[plan], outcomes)), strict=True)
                for column, rows in reversed(list(columns)):
                    column[runs] = rows
            report(news)
    return list(map(_finished, plans, tables, stream.seconds, stream.compile_seconds))


def _column(runs: int, like: jax.ShapeDtypeStruct) -> np.ndarray:
    return np.zeros((runs, *like.shape), like.dtype)


def _finished(plan: Plan, table: Ending, *seconds: float) -> Results:
    ended = table.status != Status.RUNNING
    rows = table if ended.all() else jax.tree.map(lambda column: column[ended], table)
    return results_of(plan, np.flatnonzero(ended), rows, *seconds)


def check_size(plans: Sequence[Plan]) -> None:
    """Refuses results that would not fit in memory."""
    counts = [plan.facts["requested"] for plan in plans]
    size = sum(n * (nbytes(p.row) + _EXTRA_BYTES) for p, n in zip(plans, counts, strict=True))
    advice = "ask for fewer runs, or make a sweep, which keeps them on disk"
    check_host_memory(size, f"the results of {sum(counts):,} runs", advice)
