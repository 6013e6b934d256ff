"""Arms that lie between others, as most of a factorial design do."""

from typing import Any

import numpy as np

from bre_jax.checks import is_traced

_FEW_ARMS = 32  # with no more than these, there is little to save


def depths(features: Any) -> np.ndarray | None:
    """For each arm, how many others are sure to be at least as good, whatever θ is.

    Among arms that differ in one feature alone, the means rise or fall with it. So the arms on
    one side or the other are no worse.
    """
    if len(features) <= _FEW_ARMS:
        return None
    depth = np.zeros(len(features), np.int32)
    if is_traced(features):
        return depth
    for axis, column in enumerate(features.T):
        levels, level = np.unique(column, return_inverse=True)
        if not 2 < len(levels) < len(features):
            continue
        others = np.delete(features, axis, axis=1)
        line = np.unique(others, axis=0, return_inverse=True)[1] * len(levels)
        places = np.sort(line + level)
        below = places.searchsorted(line + level) - places.searchsorted(line)
        above = places.searchsorted(line + len(levels)) - places.searchsorted(line + level, "right")
        depth = np.maximum(depth, np.minimum(below, above), dtype=np.int32)
    return depth
