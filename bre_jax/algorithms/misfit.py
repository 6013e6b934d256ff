"""Whether observations contradict the model that is fitted to them.

The arrays (N,) are NumPy's or tracers. An arm with a count of 0 plays no part, and `rank` is how
many parameters the others determine.
"""

from typing import Any, NamedTuple

import jax.scipy.special

from bre_jax import checks

_SURPRISING = 1e-3  # a test's p-value
_GOOD_ENOUGH = 0.95  # an R² at which even a real flaw is small
_POOR = 0.7  # an R², where noise and misfit cannot be told apart
_LEAST_FREEDOM = 5
_EXACT = 1e-24  # of the squared rewards; a lack of fit under this is round-off


class Fit(NamedTuple):
    is_poor: Any
    explained: Any  # R², or the share of the deviance


def linear(counts: Any, means: Any, squares: Any, fitted: Any, rank: Any, noise: Any = None) -> Fit:
    """`squares` are summed about each arm's mean.

    Replicates allow an F test of the fit against the arms' own means, and a known `noise` a χ²
    test. With neither, a low R² may be mere noise, but it is all that there is to go by.
    """
    (xp, special), unit = _libraries(fitted), 1.0 if noise is None else noise**2
    weights, pure, tried = counts / unit, (squares / unit).sum(), (counts > 0).sum()
    lack, spare = (weights * (means - fitted) ** 2).sum(), tried - rank
    level = (weights * means).sum() / _nonzero(weights.sum())
    total, left = pure + (weights * (means - level) ** 2).sum(), _nonzero(pure + lack)
    explained, replicates = 1 - left / xp.maximum(total, left), counts.sum() - tried
    freedom, has_replicates = xp.maximum(spare, 1) / 2, replicates >= _LEAST_FREEDOM
    chance = special.betainc(xp.maximum(replicates, 1) / 2, freedom, pure / left)
    is_surprising = has_replicates & (chance < _SURPRISING)
    if noise is None:
        is_surprising |= ~has_replicates & (explained < _POOR) & (spare >= _LEAST_FREEDOM)
    else:
        is_surprising |= special.gammaincc(freedom, lack / 2) < _SURPRISING
    is_testable = (spare > 0) & (lack > _EXACT * (weights * means**2).sum())
    return Fit(is_testable & is_surprising & (explained < _GOOD_ENOUGH), explained)


def logistic(trials: Any, rates: Any, fitted: Any, rank: Any) -> Fit:
    """The same for rates, by Pearson's test. It counts the arms that expect 5 of each outcome."""
    xp, special = _libraries(fitted)

    def deviance(model: Any) -> Any:
        each = special.rel_entr(rates, model) + special.rel_entr(1 - rates, 1 - model)
        return (trials * xp.where(trials > 0, each, 0)).sum()

    overall = (trials * rates).sum() / _nonzero(trials.sum())
    explained = xp.maximum(1 - deviance(fitted) / _nonzero(deviance(overall)), 0)
    enough = trials * xp.minimum(fitted, 1 - fitted) >= 5
    lack = (enough * trials * (rates - fitted) ** 2 / _nonzero(fitted * (1 - fitted))).sum()
    spare = xp.minimum((trials > 0).sum() - rank, enough.sum())
    is_surprising = special.gammaincc(xp.maximum(spare, 1) / 2, lack / 2) < _SURPRISING
    is_testable = (spare > 0) & (overall > 0) & (overall < 1)
    return Fit(is_testable & is_surprising & (explained < _GOOD_ENOUGH), explained)


def _libraries(array: Any) -> tuple[Any, Any]:
    import scipy.special  # here, since importing it takes a while

    return checks.namespace(array), jax.scipy.special if checks.is_traced(array) else scipy.special


def _nonzero(divisor: Any) -> Any:
    return divisor + (divisor == 0)
