"""Whether observations contradict the linear model that is fitted to them."""

import warnings
from typing import Any

import numpy as np
from scipy import special

from bre_jax.fits import regression
from bre_jax.text import plain

_SURPRISING = 1e-3  # a test's p-value
_GOOD_ENOUGH = 0.95  # an R² at which even a real flaw is small
_POOR = 0.7  # an R², where noise and misfit cannot be told apart
_LEAST_FREEDOM = 5
_EXACT = 1e-24  # of the squared rewards; a lack of fit under this is round-off


def linear(features: np.ndarray, counts: Any, means: Any, squares: Any, noise: Any = None) -> str:
    """What is wrong with the fit, if anything is. `squares` are summed about each arm's mean.

    Replicates allow an F test of the fit against the arms' own means, and a known `noise` a χ²
    test. With neither, a low R² may be mere noise, but it is all that there is to go by.
    """
    tried, unit = counts > 0, 1.0 if noise is None else noise**2
    if not tried.any():
        return ""
    weights, means, pure = (counts / unit)[tried], means[tried], (squares / unit).sum()
    roots = np.sqrt(weights)
    basis, _ = regression.orthonormal(roots[:, None] * features[tried])
    fitted = basis @ (basis.T @ (roots * means)) / roots
    lack, spare = weights @ (means - fitted) ** 2, len(means) - basis.shape[1]
    total = pure + weights @ (means - np.average(means, weights=weights)) ** 2
    if spare == 0 or lack <= _EXACT * (weights @ means**2):
        return ""
    explained, replicates = 1 - (pure + lack) / max(total, pure + lack), counts.sum() - len(means)
    chances = [] if noise is None else [special.chdtrc(spare, lack)]
    if replicates >= _LEAST_FREEDOM:
        chances.append(special.betainc(replicates / 2, spare / 2, pure / (pure + lack)))
    if chances:
        is_poor = explained < _GOOD_ENOUGH and min(chances) < _SURPRISING
    else:
        is_poor = explained < _POOR and spare >= _LEAST_FREEDOM
    return _flaw("linear", f"R² is {explained:.2f}", fitted, means) if is_poor else ""


def logistic(features: np.ndarray, rates: np.ndarray, trials: np.ndarray) -> str:
    """The same for rates, by Pearson's test. It counts the arms that expect 5 of each outcome."""
    features, rates, trials = features[trials > 0], rates[trials > 0], trials[trials > 0]
    if not 0 < rates @ trials < trials.sum() or regression.separated(features, rates).any():
        return ""
    fit = regression.logistic(features, rates * trials, trials)
    fitted = special.expit(features @ fit.theta)
    enough = trials * np.minimum(fitted, 1 - fitted) >= 5
    lack = (trials * (rates - fitted) ** 2)[enough] @ (1 / (fitted * (1 - fitted))[enough])
    if len(rates) == fit.rank or fit.explained >= _GOOD_ENOUGH or not enough.any():
        return ""
    if special.chdtrc(min(len(rates) - fit.rank, enough.sum()), lack) >= _SURPRISING:
        return ""
    return _flaw("logistic", f"it explains {fit.explained:.0%} of the deviance", fitted, rates)


def warn(group: str, flaw: str) -> None:
    if flaw:
        warnings.warn(f"{plain(group)}: {flaw}" if group else flaw, stacklevel=1)


def _flaw(model: str, figure: str, fitted: np.ndarray, measured: np.ndarray) -> str:
    place = 1 + (measured > measured[fitted.argmax()]).sum()
    return (
        f"the {model} model fits poorly: {figure}, and its best arm is number {place:,} of "
        f"{len(measured):,} by measurement. What follows from it may be wrong; add features, such "
        "as squares and products, or do without any"
    )
