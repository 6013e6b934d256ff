"""Thousands of runs of one algorithm, on every local device."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import jax
import numpy as np

from bre_jax.algorithms.protocol import Algorithm
from bre_jax.engine.lanes import Lanes
from bre_jax.engine.run import DEFAULT_MAX_PULLS, Outcome, Status
from bre_jax.engine.schedule import RUNS_PER_LANE, Block, blocks
from bre_jax.problems.problem import Problem
from bre_jax.simulation.plan import Plan, make_plan, precision
from bre_jax.simulation.progress import progress_bar
from bre_jax.simulation.results import Results

ProblemLike = Problem | Callable[[jax.Array], Problem]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `simulate`. `results` is what it would return, with the finished runs only."""

    def __init__(self, results: Any) -> None:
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
    runs: int = 1000,
    seed: int = 0,
    *,
    max_pulls: int = DEFAULT_MAX_PULLS,
    dtype: Any = "auto",
    lanes: int | None = None,
    devices: int | Sequence[Any] | None = None,
    progress: bool | None = None,
) -> Results | list[Results]:
    """Runs an algorithm many times. A run's result depends only on `seed` and its number.

    Args:
        problem: a problem; a function from a key to a problem, called for each run; or a list of
            either, which gives a list of results.
        max_pulls: a run that wants more is cut off, and answers with what it has.
        dtype: "float64", "float32", or "auto", which is float64 except on a TPU.
        lanes: the runs at work at once, over all devices; by default what suits the device.
        devices: JAX devices, or how many to use; by default all local ones.
        progress: whether to draw a bar on standard error; by default if that is a terminal.
    """
    many = isinstance(problem, Sequence) and not isinstance(problem, str)
    problems: Any = problem if many else [problem]
    plans = [
        make_plan(p, algorithm, runs, seed, max_pulls, dtype, lanes, devices) for p in problems
    ]
    results: list[Results] = []
    for plan in plans:
        results.append(carry_out(plan, progress))
        if results[-1].partial:
            raise Interrupted(results if many else results[0])
    return results if many else results[0]


def carry_out(plan: Plan, progress: bool | None = None) -> Results:
    """Simulates. After Ctrl-C the results are partial, and the caller must not go on."""
    began, runs = time.perf_counter(), plan.facts["requested"]
    table = Outcome(*(np.zeros((runs, *cell.shape), cell.dtype) for cell in plan.row))
    share = -(-runs // len(plan.devices))
    with precision(plan.facts["dtype"]):
        lanes = Lanes(
            plan.simulator, plan.key, plan.devices, min(RUNS_PER_LANE * plan.width, share)
        )
        with contextlib.suppress(KeyboardInterrupt):
            news = blocks(lanes, min(plan.width, share), runs)
            _fill(table, news, plan.facts["algorithm"], progress)

    ended = table.status != Status.RUNNING
    rows = table if ended.all() else Outcome(*(column[ended] for column in table))
    rows = rows._replace(
        status=np.array([status.name.lower() for status in Status])[rows.status],
        pulls=rows.pulls.astype(np.int64),
    )
    return Results(
        run=np.flatnonzero(ended),
        **rows._asdict(),
        **plan.facts,
        seconds=time.perf_counter() - began - lanes.compile_seconds,
        compile_seconds=plan.seconds + lanes.compile_seconds,
    )


def _fill(table: Outcome, news: Iterator[Block], label: str, progress: bool | None) -> None:
    """Writes each run into its row of the table."""
    with progress_bar(label, len(table.status), progress) as report:
        for block in news:
            if block.outcomes is not None:
                # Backwards, so that the status marks a row as done only once it is whole.
                for column, rows in zip(table[::-1], block.outcomes[::-1], strict=True):
                    column[block.numbers] = rows
            report(block)
