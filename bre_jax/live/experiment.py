"""`Experiment`, which advises on a real experiment from Python."""

import builtins
import collections
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np

from bre_jax.algorithms.adviser import MAX_ARMS
from bre_jax.algorithms.batches import checked_batch
from bre_jax.algorithms.matched.standing import Goal
from bre_jax.algorithms.protocol import checked_goal
from bre_jax.base import checks
from bre_jax.base.errors import InputError
from bre_jax.base.types import Data
from bre_jax.fits import misfit
from bre_jax.live.advice import Advice, Question
from bre_jax.live.blocks import BlockBook
from bre_jax.live.book import Book
from bre_jax.live.items import ItemBook
from bre_jax.live.matched_advice import Terms
from bre_jax.live.pooled import PooledBook, task_of
from bre_jax.problems.filters import Above, Beats, Within, asked_filter
from bre_jax.problems.model import checked_range
from bre_jax.problems.problem import About, Task
from bre_jax.problems.targets import TopK

MAX_REWARD = 1e100  # so that no square overflows

_MODEST = lambda x: abs(x) < MAX_REWARD, f"under {MAX_REWARD:g}"


class Experiment:
    """A real experiment: `tell` it your rewards, and `ask` what to try next and whether to stop.

    You may ask as often as you like, without weakening the guarantee. The advice depends only on
    the rewards told, the pulls under way and the `seed`. Nothing is saved to disk; to keep the
    rewards in a table, see `load_experiment`.

    Args:
        arms: a list of the arms' names, or their number N, which names them 0 to N - 1.
        family: "gaussian" for measurements, or "bernoulli" for successes (1) and failures (0).
        features: an array (N, d), if the means are linear in them, or the rates logistic. No
            intercept is added. They do not go with `items` or `blocks`.
        noise: the σ of Gaussian rewards, as one number or one for each arm (N,). By default it is
            estimated, and the guarantee is then measured and not proven.
        range: (low, high), if every reward must lie within those. The stop is then proven whatever
            the rewards' distribution. It takes the place of `noise`.
        k: how many of the best arms to find.
        delta: δ, the share of experiments in which the answer may be wrong.
        epsilon: ε, by how much the answer may fall short of the best and still be right. With
            `above`, `within` or `control`, an arm within ε of the dividing line may go either way.
        minimize: whether smaller rewards are better.
        seed: breaks ties between arms, and shuffles a list of `items`.
        items: give it if all arms are scored on the same questions, seeds or folds. It is the whole
            list of those, a number C for 0 to C - 1, or True for a sample of endlessly many. Every
            reward must then name its `item`, and `Advice.cells` says which arm to score on which
            item next. It does not go with `noise`.
        blocks: whether every reward names a `block`, such as a week. Arms are then compared only
            within a block, so all means may drift together from one block to the next.
        above: in place of the best `k`, find all arms whose means are over this level. It does not
            go with `items`, `blocks` or `minimize`.
        within: in place of the best `k`, find all arms within this gap of the best. It does not go
            with `items`, `blocks` or a logistic model.
        control: in place of the best `k`, find all arms that are better than the arm of this name.

    Attributes:
        arms: the arms' names, as a tuple.
        about: after `load_experiment`, its `name` is the table's, its `group` is the value of
            `each` or `where`, and its `notes` say how the table was understood.

    Example:
        Two models are scored on the same 200 questions, until the better one is known:

        >>> import bre_jax as bre
        >>> def score(model, question):
        ...     return float(question % 10 < {"small": 3, "large": 9}[model])
        >>> experiment = bre.Experiment(["small", "large"], items=200, range=(0, 1))
        >>> while not (advice := experiment.ask(batch=10)).stop:
        ...     for model, question in advice.cells:
        ...         experiment.tell(model, score(model, question), item=question)
        >>> advice.recommend, advice.arms[0]["pulls"] < 100
        (['large'], True)
    """

    def __init__(
        self,
        arms: Any,
        family: str = "gaussian",
        *,
        features: Data | None = None,
        noise: Data | None = None,
        range: Data | None = None,
        k: int = 1,
        delta: float = 0.05,
        epsilon: float = 0.0,
        minimize: bool = False,
        seed: int = 0,
        items: Collection[Hashable] | int | None = None,
        blocks: bool = False,
        above: float | None = None,
        within: float | None = None,
        control: Hashable | None = None,
    ) -> None:
        checks.choice("family", family, ["gaussian", "bernoulli"])
        if isinstance(arms, str) or not hasattr(arms, "__len__"):
            arms = builtins.range(checks.count("arms", arms, most=MAX_ARMS))
        self.arms = tuple(arms.tolist() if hasattr(arms, "tolist") else arms)
        self.about, self._has_warned = About(), False
        self._doubts: tuple[str, ...] = ()  # reasons why the table of rewards may have been misread
        if not all(isinstance(name, Hashable) for name in self.arms):
            raise InputError("arms must be names, such as text or numbers, not lists or dicts")
        self._numbers = {name: number for number, name in enumerate(self.arms)}
        self._is_binary, self._minimize = family == "bernoulli", bool(minimize)
        if len(self._numbers) < checks.count("the number of arms", len(arms), most=MAX_ARMS):
            twice = collections.Counter(self.arms).most_common(1)[0][0]
            raise InputError(f"two arms are called {twice!r}")
        if self._is_binary and noise is not None:
            raise InputError("the noise of bernoulli rewards follows from their rates")
        if np.ndim(delta) or np.ndim(epsilon):
            raise InputError("an experiment takes one delta and one epsilon")
        if range is not None and (self._is_binary or noise is not None):
            raise InputError("range takes the place of noise and of a family, so give only one")
        control = None if control is None else self._number(control)
        asked = asked_filter(above, within, control, has_k=k != 1, minimize=minimize)
        if checks.count("k", k) >= len(arms) and not isinstance(asked, Above):
            raise InputError(
                f"choosing the best {k} takes more than {k} arms, but there are {len(arms)}"
            )
        self._range = None if range is None else checked_range(range)
        model, target = task_of(self.arms, family, features, noise, asked or TopK(k))
        if self._range is not None:
            checks.require("range", self._range, *_MODEST)
            target.check_range(*self._range)
            model = model.replace(range=np.sort(self._signed(self._range)))
        self._goal = Goal(int(k), *checked_goal(delta, epsilon))
        self._book = self._new_book(Task(model, target), items, blocks, seed)

    def tell(
        self,
        arm: Hashable,
        rewards: Data,
        times: Data = 1,
        *,
        item: Hashable | Collection[Hashable] = None,
        block: Hashable | Collection[Hashable] = None,
    ) -> None:
        """Records rewards of an arm. Each ends one of the arm's pulls under way, if it has any.

        Args:
            arm: the arm's name.
            rewards: one reward, or a list (n,) of them.
            times: how often each was seen, as one count or a list (n,). So 30 successes in 100
                trials are `tell(arm, [1, 0], [30, 70])`.
            item: with `items`, the item's name, or a list with one for each reward. An arm's
                repeats on one item count as one score, their mean.
            block: with `blocks`, the block's name, or a list with one for each reward.
        """
        number, place = self._number(arm), self._place(item, block)
        rewards = checks.real_array("rewards", rewards, ndim=[0, 1]).ravel()
        rewards = rewards.astype(float, copy=False)
        counts = checks.real_array("times", times, ndim=[0, 1]).astype(float, copy=False)
        if counts.shape not in [(), rewards.shape]:
            raise InputError(f"there are {len(rewards)} rewards, but {len(counts)} times")
        checks.require("times", counts, *checks.WHOLE)
        if self._is_binary:
            checks.require("rewards", rewards, lambda x: (x == 0) | (x == 1), "0 or 1")
        checks.require("rewards", rewards, *_MODEST)
        if self._range is not None:
            low, high = self._range
            wanted = f"in the range, from {low:g} to {high:g}"
            checks.require("rewards", rewards, lambda x: (x >= low) & (x <= high), wanted)
        counts = np.ascontiguousarray(np.broadcast_to(counts, rewards.shape))
        self._book.tell(number, self._signed(rewards), counts, place)

    def begin(
        self, arm: Hashable, pulls: int = 1, *, item: Hashable = None, block: Hashable = None
    ) -> None:
        """Notes pulls that are under way, so that the advice does not ask for them again.

        Args:
            arm: the arm's name.
            pulls: how many have been started.
            item: with `items`, the item that is being scored. Until its score comes, the arm's
                scores on later items do not count, so that slow items cannot bias the answer.
            block: with `blocks`, the block of the pulls. A block counts only once none of its pulls
                is under way.
        """
        pulls = checks.count("pulls", pulls, 0, self._book.most_pulls)
        self._book.begin(self._number(arm), pulls, self._place(item, block))

    def cancel(
        self, arm: Hashable, pulls: int = 1, *, item: Hashable = None, block: Hashable = None
    ) -> None:
        """Ends pulls under way that will give no reward, as when a sample is spoilt.

        Args:
            arm: the arm's name.
            pulls: how many to end, at most as many as are under way.
            item: with `items`, the item that was given to `begin`.
            block: with `blocks`, the block that was given to `begin`.
        """
        number, place = self._number(arm), self._place(item, block)
        pending = self._book.under_way(number, place)
        if checks.count("pulls", pulls, 0, self._book.most_pulls) > pending:
            raise InputError(f"cannot cancel {pulls} of arm {arm!r}, which has {pending} under way")
        self._book.begin(number, -int(pulls), place)

    def ask(self, batch: int | str = 1) -> Advice:
        """Says how to spread the next pulls, which arms lead, and whether to stop.

        Asking does not mark the advised pulls as under way; `begin` does. It gives a warning when
        the rewards come to contradict the given σ or the features' model.

        Args:
            batch: how many pulls to plan. Text such as "10%" means that share of the pulls so far,
                counting those under way. With `blocks`, every arm that is still in the running gets
                at least one.

        Returns:
            The `Advice`.
        """
        question = Question(self.arms, *self._goal[1:], self._minimize, self.about, self._doubts)
        advice = self._book.ask(question, checked_batch(batch))
        for flaw in (*self._doubts, "" if self._has_warned else advice._flaw):
            misfit.warn(self.about.group, flaw)
        self._has_warned = bool(advice._flaw)
        return advice

    def _new_book(
        self, task: Task, items: Collection[Hashable] | int | None, blocks: bool, seed: int
    ) -> Book:
        has_items = items is not None and items is not False
        if not has_items and not blocks:
            return PooledBook(task, *self._goal[1:], self._signed, seed)
        if has_items and blocks:
            raise InputError("arms are compared on items or within blocks, so give only one")
        if task.model.features is not None:
            raise InputError("with items or blocks each arm goes by its own rewards: no features")
        if isinstance(task.target, Above | Within):
            raise InputError("with items or blocks, ask for the best k arms or name a control")
        terms = Terms.of(task.model, self._goal, self._signed, seed)
        if isinstance(task.target, Beats):
            terms = terms._replace(control=task.target.control)
        return ItemBook(terms, items) if has_items else BlockBook(terms)

    def _place(self, item: object, block: object) -> object:
        """Returns the item or the block, whichever this experiment takes, and refuses the other."""
        given, wanted = {"item": item, "block": block}, self._book.matched_by
        for kind, place in given.items():
            if kind == wanted and place is None:
                raise InputError(f"this experiment has {kind}s, so give {kind}=")
            if kind != wanted and place is not None:
                raise InputError(f"{kind}= needs an experiment that was made with {kind}s=")
        return given.get(wanted or "")

    def _signed(self, values: np.ndarray) -> np.ndarray:
        """Turns the user's rewards into those that are maximised, or back again.

        With `minimize` that is -x, or 1 - x for successes and failures.
        """
        return self._is_binary - values if self._minimize else values

    def _number(self, arm: Hashable) -> int:
        if not isinstance(arm, Hashable) or arm not in self._numbers:
            raise checks.unknown("arm", arm, list(map(str, self.arms)))
        return self._numbers[arm]
