"""Which run goes on which lane, and for how long: the host's half of the engine.

Nothing decided here changes a result, so it is free to go by the clock.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from bre_jax.engine.lanes import EMPTY, Lanes
from bre_jax.engine.run import Outcome, Status

_BLOCK_SECONDS = 0.1  # between looks at the lanes, at most; also how soon Ctrl-C is heard
_SHRINK = 8  # the last few runs go on in a batch this many times narrower
_PATIENCE_SECONDS = 2.0  # but only after this long, since that batch has to be compiled


class Block(NamedTuple):
    """News from a block of pages."""

    numbers: np.ndarray  # the runs that ended in it
    outcomes: Outcome | None  # a row for each of them
    pulls_under_way: np.ndarray  # of each run that goes on


def blocks(lanes: Lanes, runs: int) -> Iterator[Block]:
    """Runs 0 to `runs` - 1, refilling each lane as its run ends."""
    devices, width = lanes.numbers.shape
    waiting = iter(range(runs))

    def refill(free: np.ndarray) -> Outcome:
        numbers = lanes.numbers.copy()
        # Across the devices first, so that the last runs are spread evenly.
        numbers.T[free.T] = [next(waiting, EMPTY) for _ in range(free.sum())]
        return lanes.exchange(numbers)

    refill(lanes.numbers == EMPTY)
    pages, thin_seconds = 1, 0.0
    while (live := lanes.numbers != EMPTY).any():
        chosen = np.tile(np.arange(width), (devices, 1))
        narrow = -(-width // _SHRINK)
        thin = live.sum(axis=1).max() <= narrow < width
        if thin and thin_seconds > _PATIENCE_SECONDS:
            chosen = np.argsort(~live, axis=1, kind="stable")[:, :narrow]

        began = time.perf_counter() - lanes.compile_seconds
        status, pulls = lanes.advance(pages, chosen)
        seconds = time.perf_counter() - lanes.compile_seconds - began
        thin_seconds += seconds * thin

        ended = live & (status != Status.RUNNING)
        numbers, outcomes = lanes.numbers[ended], None
        if ended.any():
            outcomes = jax.tree.map(lambda rows, e=ended: rows[e.ravel()], refill(ended))
        yield Block(numbers, outcomes, pulls[live & ~ended])

        # A lane idles from the end of its run to the end of the block.
        share = ended.sum() / ended.size
        if share > 1 / 8 or seconds > 2 * _BLOCK_SECONDS:
            pages = max(pages // 2, 1)
        elif share < 1 / 24 and seconds < _BLOCK_SECONDS:
            pages = min(pages * 2, 2**20)
