"""Which run goes on which lane, and for how long: the host's half of the engine.

Nothing decided here changes a result, so it is free to go by the clock.
"""

import operator
import time
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from bre_jax.engine.lanes import EMPTY, Lanes
from bre_jax.engine.run import Outcome, Status

_BLOCK_SECONDS = 0.1  # between looks at the lanes, at most; also how soon Ctrl-C is heard
RUNS_PER_LANE = 4  # held on a device, of which one is at work
_SHRINK = 4  # the last few runs go on in a batch this many times narrower
_PATIENCE_SECONDS = 20.0  # but only after this long, since that nearly doubles the compilation


class Block(NamedTuple):
    """News from a block of pages."""

    numbers: np.ndarray  # the runs that ended in it
    outcomes: Outcome | None  # a row for each of them
    pulls_under_way: np.ndarray  # of each run that goes on


def blocks(lanes: Lanes, width: int, runs: int) -> Iterator[Block]:
    """Runs 0 to `runs` - 1, with `width` of them at work on each device at a time.

    The devices hold more runs than that, and each block goes to those that have had the least.
    So a long run is under way early, and does not hold up the end with the other lanes idle.
    """
    waiting = iter(range(runs))

    def refill(free: np.ndarray) -> Outcome:
        numbers = lanes.numbers.copy()
        # Across the devices first, so that the last runs are spread evenly.
        numbers.T[free.T] = [next(waiting, EMPTY) for _ in range(free.sum())]
        return lanes.exchange(numbers)

    refill(lanes.numbers == EMPTY)
    live = lanes.numbers != EMPTY
    pulls = np.zeros(live.shape, np.int32)
    pages, thin_seconds, unreported_seconds = 1, 0.0, 0.0
    while live.any():
        narrow = -(-width // _SHRINK)
        thin = live.sum(axis=1).max() <= narrow
        busy = narrow if thin and thin_seconds > _PATIENCE_SECONDS else width
        chosen = np.lexsort((pulls, ~live))[:, :busy]

        began = time.perf_counter() - lanes.compile_seconds
        status, pulls = lanes.advance(pages, chosen)
        seconds = time.perf_counter() - lanes.compile_seconds - began
        thin_seconds += seconds * thin
        unreported_seconds += seconds
        was_live, live = live, status == Status.RUNNING
        pages = _next_pages(pages, (was_live & ~live).sum() / chosen.size, seconds)

        ended = ~live & (lanes.numbers != EMPTY)
        if live.sum(axis=1).min() < width or unreported_seconds > _BLOCK_SECONDS:
            numbers, outcomes, unreported_seconds = lanes.numbers[ended], None, 0.0
            if ended.any():
                outcomes = jax.tree.map(operator.itemgetter(ended.ravel()), refill(ended))
            yield Block(numbers, outcomes, pulls[live])
            live, pulls = lanes.numbers != EMPTY, np.where(ended, 0, pulls)


def _next_pages(pages: int, share_ended: float, seconds: float) -> int:
    """Long blocks spare the host, but a lane idles from its run's end to the block's."""
    if share_ended > 1 / 8 or seconds > _BLOCK_SECONDS:
        return max(pages // 2, 1)
    return min(pages * 2, 2**20) if share_ended < 1 / 24 and seconds < _BLOCK_SECONDS / 2 else pages
