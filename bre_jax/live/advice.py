"""What one look at a real experiment says."""

import collections
import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bre_jax.algorithms.adviser import Adviser
from bre_jax.algorithms.estimates import Noise
from bre_jax.algorithms.misfit import Fit
from bre_jax.algorithms.record import Record
from bre_jax.algorithms.stopping.rule import Verdict
from bre_jax.live.wording import format_advice
from bre_jax.problems.assumptions import Label
from bre_jax.problems.families import means_of
from bre_jax.problems.problem import About, Task
from bre_jax.simulation.results import clopper_pearson

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWS, _MOST_NUMBERS = 40_000, 2 * 10**7


class Findings(NamedTuple):
    """What the stopping rule made of a record. `mean` and `root` are its posterior's."""

    verdict: Verdict
    mean: Any
    root: Any
    unknown: Any  # (N,) the arms of which nothing is known
    waiting: Any  # (N,) those of which too little is
    noise: Noise | None  # None if it is known
    fit: Fit | None


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Advice:
    """What `Experiment.ask` returns. Printed, it is the answer of `bre-jax next`.

    Attributes:
        allocation: from an arm's name to how many of the next pulls it should get.
    """

    allocation: collections.Counter[Any]
    _names: tuple[Any, ...]
    _task: Task
    _adviser: Adviser
    _about: About
    _signed: Callable[[Any], Any]
    _record: Record
    _found: Findings
    _label: Label

    @property
    def stop(self) -> bool:
        """Whether the evidence for `recommend` is enough. It never is under a poor fit."""
        return bool(self._found.verdict.stop)

    @property
    def recommend(self) -> list[Any]:
        """The names of the K arms that lead, or none until so many have been measured."""
        leader = np.sort(self._found.verdict.leader)
        return [] if self._found.unknown[leader].any() else [self._names[arm] for arm in leader]

    @property
    def guarantee(self) -> str:
        """Why a stop is wrong in under δ of experiments: "frequentist", which is proven;
        "measured", in simulations; or "none", where the model fits poorly."""
        return self._label.guarantee

    @property
    def assumes(self) -> list[str]:
        """What that guarantee rests on, as plain phrases. Only you can know if they hold."""
        return list(self._label.assumes)

    @functools.cached_property
    def probability_good(self) -> float | None:
        """The posterior probability that `recommend` is ε-good. It is no reason to stop."""
        if not self.recommend:
            return None
        leader, worlds = self._found.verdict.leader, self._worlds()
        best = np.partition(worlds, -len(leader), axis=1)[:, -len(leader) :].sum(axis=1)
        slack = self._adviser.epsilon + len(leader) * np.abs(np.spacing(best))
        return float((best - worlds[:, leader].sum(axis=1) <= slack).mean())

    @functools.cached_property
    def arms(self) -> list[dict[str, Any]]:
        """For each arm: its name, pulls done and pending, estimate and 95% interval, or None."""
        columns = self._names, self._record.counts, self._record.under_way, *self._estimates()
        return [
            {
                "arm": name,
                "pulls": int(pulls),
                "pending": int(pending),
                "estimate": float(middle) if np.isfinite(middle) else None,
                "interval": sorted(map(float, ends)) if np.isfinite(ends).all() else None,
            }
            for name, pulls, pending, middle, *ends in zip(*columns, strict=True)
        ]

    def summary(self) -> dict[str, Any]:
        """What `bre-jax next --json` prints."""
        return {
            "problem": self._about.name,
            "group": self._about.group,
            "delta": self._adviser.delta,
            "epsilon": self._adviser.epsilon,
            "stop": self.stop,
            "guarantee": self.guarantee,
            "assumes": self.assumes,
            "unmet": list(self._label.unmet),
            "evidence": float(self._found.verdict.evidence),
            "threshold": float(self._found.verdict.threshold),
            "waiting_for": [self._names[arm] for arm in np.flatnonzero(self._found.waiting)],
            "recommend": self.recommend,
            "probability_good": self.probability_good,
            "allocation": {name: self.allocation[name] for name in self._names},
            "arms": self.arms,
        }

    def plot(self) -> "Figure":
        """The arms' estimates and intervals, beside their pulls so far and next."""
        from bre_jax.plots.advice import draw

        return draw([self.summary()])

    def __repr__(self) -> str:
        return format_advice(self.summary())

    def _estimates(self) -> list[np.ndarray]:
        """Each arm's, and the two ends of its interval."""
        from scipy import special

        (_, mean, root, unknown, _, noise, _), family = self._found, self._task.model.family
        if family == "bernoulli":
            ends = map(clopper_pearson, self._successes(), self._record.counts)
            found = np.array([self._record.means, *np.transpose(list(ends))])
        else:
            deviation = np.abs(root) if root.ndim == 1 else np.linalg.norm(root, axis=0)
            freedom = np.inf if noise is None else noise.freedom
            half = special.stdtrit(freedom, 0.975) * deviation
            found = np.array([means_of(family, x) for x in (mean, mean - half, mean + half)])
        return list(np.where(unknown, np.nan, self._signed(found)))

    def _worlds(self) -> np.ndarray:
        """Draws of the arms' means. An estimated noise makes them Student's."""
        (_, mean, root, _, _, noise, _), family = self._found, self._task.model.family
        random, draws = np.random.default_rng(0), min(_DRAWS, _MOST_NUMBERS // len(mean))
        if family == "bernoulli":
            wins = self._successes()
            return random.beta(wins + 1, self._record.counts - wins + 1, (draws, len(mean)))
        normals = random.standard_normal((draws, len(root)))
        if noise is not None:
            freedom = np.atleast_1d(noise.freedom).clip(1)
            normals *= np.sqrt(freedom / random.chisquare(freedom, (draws, len(freedom))))
        return means_of(family, mean + (normals * root if root.ndim == 1 else normals @ root))

    def _successes(self) -> np.ndarray:
        return np.rint(self._record.means * self._record.counts)
