"""Notices a table of counts whose level has drifted while the split between the arms changed.

Pooled, the arm that had more of the good weeks then looks better than it is (Simpson's paradox).
"""

from collections.abc import Sequence

import numpy as np

from bre_jax.arrays import members, sums
from bre_jax.io.numbers import Numbers

_FALSE_ALARM = 1e-6  # at one look, of which there may be many
_HARMLESS = 0.25  # a bias of so many standard errors
_LEAST_EXPECTED = 5  # successes and failures in a row, for the χ² test to hold


def doubts(
    successes: Numbers, trials: Numbers, rows: np.ndarray, names: Sequence[str]
) -> list[str]:
    """`rows` has each row's arm."""
    if len(rows) <= len(names):
        return []
    won, tried = (sums(rows, len(names), x.__getitem__) for x in (successes, trials))
    rates = won / tried.clip(1)

    def counts(part: slice) -> np.ndarray:
        rarer = np.minimum(rates, 1 - rates)[rows[part]]
        return trials[part] * rarer >= _LEAST_EXPECTED

    def misfit(part: slice) -> np.ndarray:
        rate, size = rates[rows[part]], trials[part]
        squares = (successes[part] - size * rate) ** 2 / (size * rate * (1 - rate)).clip(1)
        return np.where(counts(part), squares, 0)

    # Laurent and Massart's bound on χ².
    chi, freedom = sums(rows, len(names), misfit), sums(rows, len(names), counts)
    level = np.log(len(names) / _FALSE_ALARM)
    disagrees = chi > freedom + 2 * np.sqrt(freedom * level) + 2 * level
    if not disagrees.any() or _is_split_steady(successes, trials, members(rows, len(names))):
        return []
    return [
        f"the rows of arm {names[int(disagrees.argmax())]!r:.60} disagree by more than chance, and "
        "the arms' shares of the trials differ from row to row, so their sums may mislead. Compare "
        "arms within a week or the like with --block COL; or if the rows differ in something "
        "else, make it part of the arms or add them up"
    ]


def _is_split_steady(successes: Numbers, trials: Numbers, arms: list[np.ndarray]) -> bool:
    """Whether the drift hits all arms alike, if each arm's nth row is of the same period."""
    arms = [rows for rows in arms if len(rows)]
    if len(set(map(len, arms))) > 1:
        return False
    won, tried = (np.array([x[rows] for rows in arms], float) for x in (successes, trials))
    levels, sizes = won.sum(axis=0) / tried.sum(axis=0).clip(1), tried.sum(axis=1).clip(1)
    rate = won.sum() / sizes.sum()
    return np.ptp(tried @ levels / sizes) <= _HARMLESS * np.sqrt(rate * (1 - rate) / sizes.min())
