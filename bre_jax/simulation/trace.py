"""Replays one run of a simulation, and records how it went at evenly spaced points."""

import dataclasses
import operator
import time
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from bre_jax.algorithms.protocol import Algorithm
from bre_jax.base import checks
from bre_jax.engine.cohort import Cohort, Common
from bre_jax.engine.lanes import Row, first_row, outcome
from bre_jax.engine.outcomes import Status
from bre_jax.engine.run import DEFAULT_MAX_PULLS, ProblemLike, Run
from bre_jax.engine.sizing import check_host_memory, nbytes
from bre_jax.numerics.precision import outermost_jit, precision
from bre_jax.simulation.plan import make_plan
from bre_jax.simulation.results import Results, spell_answers
from bre_jax.simulation.stream import results_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_STINT_SIZE = 2**10  # the number of arms times the pages in one stint


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """The course of one run, as `trace_run` returns it.

    The arrays are NumPy's, with a row for each point. The points are at evenly spaced numbers of
    pulls, as nearly as batches allow. The last is at the end of the run.

    Attributes:
        results: the run's `Results`, with one row.
        pulls: (points,) the pulls so far.
        arm_pulls: (points, N) the pulls of each arm so far.
        leader: (points, K) the sorted arms of the answer that leads.
        evidence: (points,) the evidence for the leader against its closest rival, in nats; see
            `Algorithm.standing`. It is NaN for an algorithm that reports none.

    Example:
        >>> import bre_jax as bre
        >>> problem = bre.gaussian_problem([0.0, 9.0])
        >>> trace = bre.trace_run(problem, bre.sequential_halving(budget=4))
        >>> trace.arm_pulls[-1].tolist(), trace.leader[-1].tolist()
        ([2, 2], [1])
    """

    results: Results
    pulls: np.ndarray
    arm_pulls: np.ndarray
    leader: np.ndarray
    evidence: np.ndarray

    def to_frame(self) -> "pd.DataFrame":
        """The table that `bre-jax replay --out` writes.

        Returns:
            A pandas frame with a row for each point. Its columns are `pulls`, `leader`, `evidence`,
            and each arm's pulls as `arm_0`, `arm_1` and so on.
        """
        import pandas as pd

        leaders = spell_answers(self.leader).to_pandas()
        frame = pd.DataFrame({"pulls": self.pulls, "leader": leaders, "evidence": self.evidence})
        return frame.join(pd.DataFrame(self.arm_pulls).add_prefix("arm_"))

    def plot(self) -> "Figure":
        """Draws the evidence, the leader and each arm's pulls as the run goes on.

        Returns:
            A Matplotlib figure.
        """
        from bre_jax.plots.trace import draw

        return draw(self)


class _Points(NamedTuple):
    pulls: Any
    arm_pulls: Any
    leader: Any
    evidence: Any

    def rows(self, index: np.ndarray) -> "_Points":
        return jax.tree.map(operator.itemgetter(index), self)


def trace_run(
    problem: ProblemLike,
    algorithm: Algorithm,
    run: int = 0,
    seed: int = 0,
    *,
    max_pulls: int = DEFAULT_MAX_PULLS,
    dtype: DTypeLike = "auto",
    points: int = 200,
) -> Trace:
    """Replays one run of `simulate` or of a sweep, and records its leader, evidence and pulls.

    Give it the same problem, algorithm and settings as the simulation had.

    Args:
        problem: a problem, or a traceable function from a key to a problem.
        algorithm: a preset such as `bre_g()`, or any other `Algorithm`.
        run: the run's number, as in `Results.run`.
        seed: the simulation's seed.
        max_pulls: the run is cut off if it wants more pulls.
        dtype: "float64", "float32", or "auto", which is float64 except on a TPU.
        points: the most points to keep, at least 2. A longer run is thinned evenly.

    Returns:
        A `Trace`.

    Example:
        >>> import bre_jax as bre
        >>> problem = bre.gaussian_problem([0.0, 9.0])
        >>> trace = bre.trace_run(problem, bre.sequential_halving(budget=4), run=3)
        >>> int(trace.pulls[-1]), trace.results.run.tolist()
        (4, [3])
    """
    began = time.perf_counter()
    number, points = checks.count("run", run, least=0), checks.count("points", points, least=2)
    plan = make_plan(problem, algorithm, 1, seed, max_pulls, dtype, lanes=None, devices=1)
    check_host_memory(3 * points * nbytes(plan.row), f"{points:,} points", "ask for fewer")
    common, pages = Cohort.of([plan.setup]).common, max(1, _STINT_SIZE // plan.row.arm_pulls.size)

    with precision(plan.facts["dtype"]):
        row, stride, kept = first_row(common, [], np.int32(number)), 1, list[_Points]()
        while row.run.status == Status.RUNNING.value:
            row, seen = outermost_jit(_watch, 2)(common, row, pages)
            seen = jax.tree.map(lambda *x: np.concatenate(x), *kept, jax.device_get(seen))
            while len(index := _first_of_each(seen.pulls, stride)) > points:
                stride *= 2
            kept = [seen.rows(index)]
        end = jax.tree.map(lambda x: np.asarray(x)[None], outcome(common, row))
    results = results_of(plan, np.array([number]), end, time.perf_counter() - began)
    return Trace(results, *kept[0])


def _first_of_each(pulls: np.ndarray, stride: int) -> np.ndarray:
    """Where the pulls first reach each multiple of the stride, and the very last place."""
    first = np.unique(pulls // stride, return_index=True)[1]
    return np.append(first[(pulls[first] >= stride) & (pulls[first] < pulls[-1])], len(pulls) - 1)


def _watch(common: Common, row: Row, pages: int) -> tuple[Row, _Points]:
    """Turns pages, and takes a point at every tick."""
    simulator, case = common.setup([]).simulator, row.case

    def point(run: Run) -> _Points:
        leader, evidence = simulator.standing(case, run)
        return _Points(run.pulls, run.arm_pulls, leader, evidence)

    def turn(run: Run, _: None) -> tuple[Run, _Points]:
        return simulator.watch_page(case, run, point)

    def flatten(array: Array) -> Array:
        return array.reshape(-1, *array.shape[2:])

    run, points = lax.scan(turn, row.run, length=pages)
    return row._replace(run=run), jax.tree.map(flatten, points)
