"""The runs of many plans, handed over as they end. Memory does not grow with their number."""

import collections
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from bre_jax.algorithms.sampling.tracking import PlugIn
from bre_jax.base import interrupts
from bre_jax.base.machine import cores
from bre_jax.compiling import programs, room
from bre_jax.engine.cohort import Cohort, signature
from bre_jax.engine.lanes import Lanes
from bre_jax.engine.outcomes import FAILURES, Ending, Status
from bre_jax.engine.schedule import Queue, Stint, rows_of, stints
from bre_jax.engine.sizing import RUNS_PER_LANE, in_whole_vectors, nbytes
from bre_jax.numerics.precision import precision
from bre_jax.simulation.plan import Plan, fitting_lanes
from bre_jax.simulation.results import Results

_MAX_SETUP_BYTES = 2**16  # a larger setup is not worth copying to every lane, so it runs alone
_SIDE_BY_SIDE = 8  # cohorts that compile together


class Ended(NamedTuple):
    """Some finished runs of one plan, in no order."""

    plan: int  # its index among the stream's plans
    runs: np.ndarray  # the runs' numbers
    outcomes: Ending


class News(NamedTuple):
    """What has happened in the last tenth of a second or so."""

    ended: list[Ended]
    pulls_under_way: np.ndarray  # the pulls so far of each run that goes on
    plan: Plan  # the first plan of the cohort that is running
    seconds: float  # the time since the last news, less any spent compiling


class _Work(NamedTuple):
    """A cohort that is ready to run, or compiling."""

    members: list[int]  # the indices of its plans
    lanes: Lanes
    width: int  # lanes on each device
    queue: Queue


class Stream:
    """Iterate to make the runs `wanted[i]` of each `plans[i]`. Plans of one shape share a cohort.

    Attributes:
        seconds, compile_seconds: each plan's share of the wall time so far.
    """

    def __init__(self, plans: Sequence[Plan], wanted: Sequence[Sequence[range]]) -> None:
        self.seconds = np.zeros(len(plans))
        self.compile_seconds = np.array([plan.seconds for plan in plans], float)
        self._plans, self._wanted = plans, wanted
        self._useful_pages = self._all_pages = 0

    @property
    def busy(self) -> float:
        """The share of the lanes' pages that went to runs under way."""
        return self._useful_pages / max(self._all_pages, 1)

    def __iter__(self) -> Iterator[News]:
        for group in self._groups():
            with programs.cancelling():
                ready = self._compiled(group)
                while ready:  # a finished cohort gives its memory back
                    yield from self._run(*ready.pop(0))

    def compile(self) -> None:
        """Compiles the programs in which these runs would start, and runs nothing."""
        for group in self._groups():
            with programs.cancelling():
                self._compiled(group)
                programs.settle(0)

    def _groups(self) -> list[list[list[int]]]:
        """The cohorts, each as a list of its plans' indices, in groups that compile together."""
        cohorts = collections.defaultdict(list)
        for index, (plan, wanted) in enumerate(zip(self._plans, self._wanted, strict=True)):
            if any(wanted):
                alone = index if nbytes(plan.setup) > _MAX_SETUP_BYTES else None
                cohorts[signature(plan.setup), plan.devices, plan.lanes, alone].append(index)
        listed = list(cohorts.values())
        return [listed[i : i + _SIDE_BY_SIDE] for i in range(0, len(listed), _SIDE_BY_SIDE)]

    def _compiled(self, group: list[list[int]]) -> list[_Work]:
        """Starts to compile a group's cohorts, and waits until spare cores can compile the rest.

        Compiling on a core that the runs need would gain nothing, and would count as the runs'
        time.
        """
        began = time.perf_counter()
        ready = list(map(self._started, group))
        devices = self._plans[group[0][0]].devices
        programs.settle(max(cores() - (len(devices) if devices[0].platform == "cpu" else 1), 0))
        share = (time.perf_counter() - began) / len(group)
        for members in group:
            self.compile_seconds[members] += share / len(members)
        return ready

    def _started(self, members: list[int]) -> _Work:
        room.make_room()
        first = self._plans[members[0]]
        queue = Queue((i, runs) for i, each in enumerate(members) for runs in self._wanted[each])
        cohort, total = Cohort.of([self._plans[member].setup for member in members]), len(queue)
        devices, dtype = first.devices[:total], first.facts["dtype"]
        share = in_whole_vectors(-(-total // len(devices)))
        with precision(dtype):
            width = min(fitting_lanes(cohort, devices, first.lanes), share)
        rows = min(RUNS_PER_LANE * width, share)
        lanes = Lanes(cohort, dtype, devices, rows, width, total, _is_fragile(first))
        return _Work(members, lanes, width, queue)

    def _run(self, members: list[int], lanes: Lanes, width: int, queue: Queue) -> Iterator[News]:
        began, compiled = time.perf_counter(), lanes.compile_seconds
        for stint in stints(lanes, width, queue):
            compiling, compiled = lanes.compile_seconds - compiled, lanes.compile_seconds
            seconds, began = time.perf_counter() - began - compiling, time.perf_counter()
            useful = stint.useful_pages
            self.compile_seconds[members] += compiling / len(members)
            self.seconds[members[: len(useful)]] += seconds * useful / useful.sum()
            self._useful_pages += int(useful.sum())
            self._all_pages += stint.all_pages
            ended = list(_by_plan(stint, members))
            yield News(ended, stint.pulls_under_way, self._plans[members[0]], seconds)
            interrupts.check()


def compile_ahead(plans: Sequence[Plan]) -> None:
    """Compiles these plans side by side, so that simulating them in turn need not wait for each."""
    Stream(plans, [[range(plan.facts["requested"])] for plan in plans]).compile()


def _is_fragile(plan: Plan) -> bool:
    """Whether round-off can change a run: in float32, or where Track-and-Stop magnifies it."""
    parts = jax.tree.leaves(plan.setup.simulator.algorithm, lambda x: isinstance(x, PlugIn))
    return plan.facts["dtype"] == "float32" or any(isinstance(x, PlugIn) for x in parts)


def _by_plan(stint: Stint, members: list[int]) -> Iterator[Ended]:
    for setup in np.flatnonzero(np.bincount(stint.setups)):
        yield Ended(
            members[setup], *rows_of((stint.numbers, stint.outcomes), stint.setups == setup)
        )


def results_of(
    plan: Plan, runs: np.ndarray, outcomes: Ending, seconds: float = 0, compile_seconds: float = 0
) -> Results:
    rows = outcomes._replace(
        status=np.array([status.name.lower() for status in Status])[outcomes.status],
        pulls=outcomes.pulls.astype(np.int64),
        failure=np.array([*FAILURES, ""], object)[outcomes.failure],
    )
    times: Any = {"seconds": float(seconds), "compile_seconds": float(compile_seconds)}
    return Results(run=runs.astype(np.int64), **rows._asdict(), **plan.facts, **times)
