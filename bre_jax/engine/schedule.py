"""Which run goes on which lane, and for how long: the host's half of the engine.

Between stints the host visits the lanes, to collect the runs that have ended and to start new ones.
Nothing decided here changes a result, so the decisions may depend on the clock.
"""

import collections
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from bre_jax.base.types import PyTree
from bre_jax.engine.lanes import EMPTY, Lanes
from bre_jax.engine.outcomes import Ending, Status
from bre_jax.engine.sizing import in_whole_vectors

_STINT_SECONDS = 0.1  # the longest that a stint should take; also how soon Ctrl-C is heard
_LONGEST_STINT_SECONDS = 1.0  # the limit where there are so many rows that a visit is slow
_VISIT_SHARE = 0.05  # the largest share of the time for choosing which rows go on the lanes
_REFILL_SHARE = 0.1  # the same for starting new runs while no lane is idle
_SHRINK = 4  # as the last runs end, the number of lanes is divided by this, again and again
_PATIENCE = 2.0  # but only once idle lanes have cost this many times what the compilation did
# A compilation is expected to take at least this long. The first may have come from a cache.
_USUAL_COMPILE_SECONDS = 2.5


class Stint(NamedTuple):
    """The host's report on the stints since its last report."""

    setups: np.ndarray  # the setup of each run that ended
    numbers: np.ndarray  # the number of each of those runs
    outcomes: Ending | None  # a row for each of them
    pulls_under_way: np.ndarray  # the pulls so far of each run that goes on
    useful_pages: np.ndarray  # for each setup, the pages that its runs turned
    all_pages: int  # the pages that all lanes turned, busy or idle


class Queue:
    """The runs that have not started: ranges of run numbers, each of one setup."""

    def __init__(self, jobs: Iterable[tuple[int, range]]) -> None:
        self._jobs = collections.deque(jobs)

    def __len__(self) -> int:
        return sum(len(runs) for _, runs in self._jobs)

    def take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The setups and numbers of the next `count` runs, padded with the number EMPTY."""
        setups, numbers, taken = np.zeros(count, np.int32), np.full(count, EMPTY, np.int32), 0
        while taken < count and self._jobs:
            setup, runs = self._jobs.popleft()
            now, later = runs[: count - taken], runs[count - taken :]
            place = slice(taken, taken := taken + len(now))
            setups[place], numbers[place] = setup, np.arange(now.start, now.stop, now.step)
            if later:
                self._jobs.appendleft((setup, later))
        return setups, numbers


def stints(lanes: Lanes, width: int, queue: Queue) -> Iterator[Stint]:
    """Makes the queue's runs, with `width` of them at work on each device at a time.

    The devices hold more runs than that, and each stint goes to those that have turned the fewest
    pages. So a long run starts early, and does not hold up the end while the other lanes are idle.
    """

    def refill(free: np.ndarray) -> Ending:
        setups, numbers = lanes.setups.copy(), lanes.numbers.copy()
        # Across the devices first, so that the last runs are spread evenly.
        setups.T[free.T], numbers.T[free.T] = queue.take(free.sum())
        return lanes.exchange(free, setups, numbers)

    def clock() -> float:
        return time.perf_counter() - lanes.compile_seconds

    total, done = len(queue), 0
    refill(lanes.numbers == EMPTY)
    live = lanes.numbers != EMPTY
    age = reported_age = np.zeros(live.shape, np.int32)
    pages, all_pages, thin_seconds, unreported_seconds = 1, 0, 0.0, 0.0
    refill_seconds = 0.0  # a refill works out every row's answer, which may take many draws
    while live.any():
        narrow = in_whole_vectors(-(-width // _SHRINK))
        thin = lanes.fewest <= narrow < width and live.sum(axis=1).max() <= narrow
        if thin and thin_seconds > _PATIENCE * max(lanes.compile_seconds, _USUAL_COMPILE_SECONDS):
            width, thin_seconds = narrow, 0.0
        began = clock()
        chosen = np.argsort(np.where(live, age, 2**31 - 1), kind="stable")[:, :width]
        longest = min(max(_STINT_SECONDS, (clock() - began) / _VISIT_SHARE), _LONGEST_STINT_SECONDS)

        began = clock()
        status, pulls, new_age, fixed_pages = lanes.advance(pages, chosen, done / total)
        seconds = clock() - began
        thin_seconds += seconds * thin
        unreported_seconds += seconds
        all_pages += (fixed_pages or int((new_age - age).max())) * chosen.size
        was_live, live, age = live, status == Status.RUNNING, new_age
        count = int((was_live & ~live).sum())
        pages, done = _next_pages(pages, count / chosen.size, seconds / longest), done + count

        is_due = unreported_seconds > max(_STINT_SECONDS, refill_seconds / _REFILL_SHARE)
        if live.sum(axis=1).min() < width or is_due:
            ended = ~live & (lanes.numbers != EMPTY)
            useful = np.bincount(lanes.setups.ravel(), (age - reported_age).ravel())
            setups, numbers, outcomes = lanes.setups[ended], lanes.numbers[ended], None
            began = clock()
            if ended.any():
                outcomes = rows_of(refill(ended), ended.ravel())
            refill_seconds = clock() - began
            yield Stint(setups, numbers, outcomes, pulls[live], useful, all_pages)
            live = lanes.numbers != EMPTY
            age = reported_age = np.where(ended, 0, age)
            all_pages, unreported_seconds = 0, 0.0


def rows_of(columns: PyTree, wanted: np.ndarray) -> PyTree:
    """The rows that the mask `wanted` marks, from each array of a pytree."""
    numbers = np.flatnonzero(wanted)  # NumPy is several times as fast with these as with a mask
    return jax.tree.map(lambda column: column.take(numbers, axis=0), columns)


def _next_pages(pages: int, share_ended: float, share_of_time: float) -> int:
    """The number of pages in the next stint.

    Long stints save the host work, but a lane is idle from the end of its run to that of the stint.
    """
    if share_ended > 1 / 6 or share_of_time > 1:
        return max(pages // 2, 1)
    return min(pages * 2, 2**20) if share_ended < 1 / 16 and share_of_time < 1 / 2 else pages
