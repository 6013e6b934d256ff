"""`Advice`, the result of one look at a real experiment."""

import abc
import collections
import dataclasses
import itertools
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bre_jax.live.wording import format_advice
from bre_jax.problems.assumptions import Label
from bre_jax.problems.problem import About

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Question(NamedTuple):
    """What was asked, in the user's terms."""

    names: tuple[Hashable, ...]
    delta: float
    epsilon: float
    minimize: bool
    about: About
    doubts: tuple[str, ...]  # reasons why the table of rewards may have been misread


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Advice(abc.ABC):
    """What to try next, which arms lead, and whether to stop. `Experiment.ask` returns it.

    Printed, it is the answer of `bre-jax next`. It is a snapshot, which later rewards do not
    change. Arms go by their names, and all figures are in the units of your rewards. Beside the two
    attributes, it has the properties `stop`, `recommend`, `undecided`, `guarantee`, `assumes`,
    `more_pulls`, `lead`, `excess`, `probability_good` and `arms`.

    Attributes:
        allocation: a `collections.Counter` from an arm's name to how many of the next pulls it
            should get.
        cells: with `items`, the scores to get next, as a list of (arm, item) pairs. It is shorter
            than the batch if no more are needed. Without `items` it is empty.

    Example:
        >>> import bre_jax as bre
        >>> experiment = bre.Experiment(["old", "new"], "bernoulli", blocks=True)
        >>> experiment.tell("old", [1, 0], [10, 90], block="week 1")
        >>> experiment.tell("new", [1, 0], [15, 85], block="week 1")
        >>> advice = experiment.ask(batch=200)
        >>> advice.stop, advice.recommend, advice.guarantee
        (False, ['new'], 'frequentist')
        >>> sorted(advice.allocation.items())
        [('new', 100), ('old', 100)]
        >>> low, high = advice.lead["old"]
        >>> low < 0 < high  # either arm may still be the better one
        True
    """

    allocation: collections.Counter[Hashable]
    cells: list[tuple[Hashable, Hashable]]
    _question: Question

    @property
    def stop(self) -> bool:
        """Whether the evidence for `recommend` is enough to end the experiment.

        It is never True while there is a warning that a table may have been misread.
        """
        return self._is_enough and not self._question.doubts

    @property
    @abc.abstractmethod
    def recommend(self) -> list[Hashable]:
        """The names of the `k` arms that lead, in the order in which the arms were given.

        The list is empty until those arms have been measured. With `above`, `within` or `control`,
        it holds the arms that qualify so far.
        """

    @property
    def undecided(self) -> list[Hashable] | None:
        """The arms of which it is not yet settled whether they belong in `recommend`.

        It is None unless `above`, `within` or `control` was given. The guarantee covers all the
        other arms at once, even before a stop.
        """
        return None

    @property
    def excess(self) -> dict[Hashable, list[float] | None]:
        """For each arm, an interval [low, high] for how much better it is than the reference.

        The reference is the level of `above`, the `control`, or with `within` the arm with the best
        estimate. Without those options the dict is empty. The intervals hold as those of `lead` do,
        and one is None if too little is known.
        """
        return {}

    @property
    def guarantee(self) -> str:
        """What supports the claim that a stop is wrong in under δ of experiments.

        It is "frequentist" if that is proven under `assumes`. It is "measured" if it was only seen
        in simulations, as with an estimated σ or a logistic model. It is "none" if the rewards
        contradict the given σ, or while the features' model explains little of them and there are
        too few repeated pulls to show whether noise is the cause.
        """
        return self._label.guarantee

    @property
    def assumes(self) -> list[str]:
        """What the guarantee rests on, as plain phrases. Only you can know if they hold."""
        return list(self._label.assumes)

    @property
    def more_pulls(self) -> int | None:
        """About how many more pulls a stop will take, counting those under way.

        The forecast supposes that the estimates are right and that the advice is followed. It is
        None at a tie, or while too little is known.
        """
        pulls = self._forecast()
        return int(float(f"{pulls:.2g}")) if pulls < float("inf") else None

    @property
    def lead(self) -> dict[Hashable, list[float] | None]:
        """For each other arm, an interval [low, high] for how much better the leader is.

        If `k` is over 1, the weakest arm of `recommend` is meant. All the intervals hold at every
        look at once, in all but δ of experiments, on the same terms as `guarantee`. An interval is
        None if too little is known. The dict is empty while `recommend` is, and with `above`,
        `within` or `control`, for which see `excess`.
        """
        return self._intervals(but=self.recommend) if self.recommend else {}

    @property
    def probability_good(self) -> float | None:
        """The posterior probability that `recommend` is ε-good. Stop by `stop`, not by this.

        It is None with items or blocks, and while too little is known.
        """
        return None

    @property
    @abc.abstractmethod
    def arms(self) -> list[dict[str, Any]]:
        """A dict for each arm, with the keys "arm", "pulls", "pending", "estimate" and "interval".

        They hold its name, its pulls done and under way, its estimated mean, and a 95% interval
        [low, high] that does not allow for repeated looks. The last two are None if too little is
        known, and the interval always is with items or blocks.
        """

    def summary(self) -> dict[str, Any]:
        """Gathers all of the advice as plain data.

        Returns:
            The dict that `bre-jax next --json` prints. It has a key for each attribute and
            property, and others such as "evidence" and "threshold".
        """
        names, delta, epsilon, minimize, about, doubts = self._question
        return {
            "problem": about.name,
            "group": about.group,
            "delta": delta,
            "epsilon": epsilon,
            "minimize": minimize,
            "stop": self.stop,
            "guarantee": self.guarantee,
            "assumes": self.assumes,
            "unmet": list(self._label.unmet),
            "doubts": list(doubts),
            **self._grounds(),
            "more_pulls": self.more_pulls,
            "recommend": self.recommend,
            "probability_good": self.probability_good,
            "lead": self.lead,
            "question": self._asked,
            "undecided": self.undecided,
            "excess": self.excess,
            "allocation": {name: self.allocation[name] for name in names},
            "cells": [{"arm": arm, "item": item} for arm, item in self.cells],
            "arms": self.arms,
        }

    def plot(self) -> "Figure":
        """Draws the arms' estimates and intervals, beside their pulls so far and next.

        Returns:
            A matplotlib `Figure`.
        """
        from bre_jax.plots.advice import draw

        return draw([self.summary()])

    def __repr__(self) -> str:
        return format_advice(self.summary())

    def _named(self, mask: Iterable[object]) -> list[Hashable]:
        return list(itertools.compress(self._question.names, mask))

    def _intervals(self, but: Iterable[Hashable]) -> dict[Hashable, list[float] | None]:
        skipped = set(but)
        return {
            name: ends.tolist() if (abs(ends) < float("inf")).all() else None
            for name, ends in zip(self._question.names, self._leads().T, strict=True)
            if name not in skipped
        }

    @property
    def _asked(self) -> dict[str, Any] | None:
        """Whichever of `above`, `within` and `control` was given, as {name: value}."""
        return None

    @property
    @abc.abstractmethod
    def _is_enough(self) -> bool:
        """Whether the stopping rule would stop, before any doubts about a table are counted."""

    @property
    @abc.abstractmethod
    def _label(self) -> Label: ...

    @property
    @abc.abstractmethod
    def _flaw(self) -> str:
        """A warning if the rewards contradict the given σ or the features' model, or else ""."""

    @abc.abstractmethod
    def _forecast(self) -> float:
        """The unrounded `more_pulls`, which is infinite if it cannot be told."""

    @abc.abstractmethod
    def _leads(self) -> np.ndarray:
        """The low and the high ends (2, N) of the intervals in `lead` or `excess`."""

    @abc.abstractmethod
    def _grounds(self) -> dict[str, Any]:
        """The summary's keys that say why it stops or goes on."""
