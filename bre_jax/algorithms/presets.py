"""The named algorithms. `bre-jax list` shows the first line of each docstring.

Options that they share:
    delta, epsilon: find an answer within ε of the best, and be wrong in at most δ of the runs.
    budget: make exactly this many pulls instead, and answer what is most probably ε-good.
    batch: the pulls between two updates of the posterior.
    stop: "resample" (BRE's Monte Carlo check) or "gap" (LinGapE's confidence bounds).
    posterior: "gaussian", which for Bernoulli arms has the moments of the Beta posterior.
    draws, sampler: see `Resample`.
    threshold: "proven" or "heuristic", for `stop="gap"`.
"""

from collections.abc import Callable, Collection
from typing import Any

from bre_jax import checks
from bre_jax.algorithms import selections
from bre_jax.algorithms.duel import Duel
from bre_jax.algorithms.dueling import Dueling
from bre_jax.algorithms.gap import WIDTHS, Gap
from bre_jax.algorithms.resample import SAMPLERS, Resample

_STOPS = ("resample", "gap")
_THRESHOLDS = {"proven": "determinant", "heuristic": "heuristic"}
_RULES = {"greedy": selections.variance_reduction, "ratio": selections.allocation_ratio}

# The options that take a word.
CHOICES: dict[str, Collection[str]] = {
    "posterior": ("gaussian",),
    "stop": _STOPS,
    "threshold": _THRESHOLDS,
    "rule": _RULES,
    "sampler": SAMPLERS,
    "width": WIDTHS,
}


def _resampling(name: str, selection: selections.Selection, doc: str) -> Callable[..., Dueling]:
    """A preset that differs from BRE-G only in its selection rule."""

    def preset(
        delta: Any = 0.05,
        epsilon: Any = 0.0,
        *,
        budget: Any = None,
        batch: int = 1,
        posterior: str = "gaussian",
        draws: Any = None,
        sampler: str = "auto",
        stop: str = "resample",
        threshold: str | None = None,
    ) -> Dueling:
        checks.choice("posterior", posterior, CHOICES["posterior"])
        checks.choice("stop", stop, _STOPS)
        if stop != "gap" and threshold is not None:
            raise checks.InputError("threshold applies only to stop=gap")
        judge = Gap(_width(threshold)) if stop == "gap" else None
        duel = Resample(draws, sampler)
        return Dueling(
            duel, selection, judge, budget, batch, delta=delta, epsilon=epsilon, name=name
        )

    preset.__name__ = preset.__qualname__ = name.replace("-", "_")
    preset.__doc__ = doc
    return preset


bre_g = _resampling(
    "bre-g",
    selections.variance_reduction,
    "BRE that pulls the arm which most lowers the variance of the leader's lead.",
)
bre_r = _resampling(
    "bre-r",
    selections.allocation_ratio,
    "BRE that tracks the best allocation for telling the leader from the challenger.",
)
bre_a = _resampling(
    "bre-a",
    selections.influence,
    "BRE that pulls the arm with the most influence on the variance of the leader's lead.",
)
uniform = _resampling(
    "uniform", selections.round_robin, "Pulls the arms in turn; stops as BRE does."
)


def lingape(
    delta: Any = 0.05,
    epsilon: Any = 0.0,
    *,
    budget: Any = None,
    batch: int = 1,
    width: str | None = None,
    rule: str = "greedy",
    norm_bound: Any = None,
    stop: str = "gap",
    threshold: str | None = None,
) -> Dueling:
    """LinGapE: confidence bounds on the gaps, with a frequentist guarantee.

    `width` ("determinant" unless the threshold is heuristic) and `norm_bound` are those of `Gap`.
    `rule` is "greedy" (BRE-G's selection) or "ratio" (BRE-R's).
    """
    checks.choice("rule", rule, _RULES)
    checks.choice("stop", stop, _STOPS)
    if width is not None and threshold is not None:
        raise checks.InputError("give width or threshold, not both")
    duel = Gap(_width(threshold) if width is None else width, norm_bound)
    judge: Duel | None = Resample() if stop == "resample" else None
    return Dueling(
        duel, _RULES[rule], judge, budget, batch, delta=delta, epsilon=epsilon, name="lingape"
    )


def _width(threshold: str | None) -> str:
    checks.choice("threshold", threshold or "proven", _THRESHOLDS)
    return _THRESHOLDS[threshold or "proven"]


ALGORITHMS: dict[str, Callable[..., Dueling]] = {
    "bre-g": bre_g,
    "bre-r": bre_r,
    "bre-a": bre_a,
    "lingape": lingape,
    "uniform": uniform,
}
