"""A real experiment, from Python."""

import builtins
import collections
from collections.abc import Hashable
from typing import Any

import jax
import numpy as np
from jax import Array

from bre_jax import checks, kernels
from bre_jax.algorithms.adviser import MAX_ARMS, Adviser, AdviserState
from bre_jax.algorithms.batches import MAX_BATCH, checked_batch, next_size
from bre_jax.algorithms.record import DISTINCT, Record
from bre_jax.arrays import distinct, slices
from bre_jax.compiling import programs
from bre_jax.compiling.options import QUICK, QUICKEST
from bre_jax.errors import InputError
from bre_jax.fits import misfit
from bre_jax.live.advice import FEW_ARMS, Advice, Setting
from bre_jax.noise import as_key, seed_words
from bre_jax.numerics import cast_floats, precision
from bre_jax.problems.families import FAMILIES
from bre_jax.problems.model import checked_range, make_model
from bre_jax.problems.problem import About, Task
from bre_jax.problems.targets import TopK

MAX_REWARD = 1e100  # so that no square overflows

_MODEST = lambda x: abs(x) < MAX_REWARD, f"under {MAX_REWARD:g}"


class Experiment:
    """`tell` it your rewards, and `ask` what to try next and whether to stop, as often as you like.

    The advice depends only on the rewards told, the pulls under way and the `seed`.

    Args:
        arms: their names, or how many there are.
        family: "gaussian" for measurements, or "bernoulli" for successes and failures.
        features: (N, d), if the means are linear in them, or the rates logistic. No intercept is
            added.
        noise: σ of Gaussian rewards, one number or one for each arm. Left out, it is estimated.
        range: (low, high), if every reward must lie within those. The stop is then proven whatever
            the rewards' distribution, and needs no `noise`.
        k: how many arms the answer has.
        delta, epsilon: the answer is within ε of the best in all but δ of experiments.
        minimize: whether smaller rewards are better.
    """

    def __init__(
        self,
        arms: Any,
        family: str = "gaussian",
        *,
        features: Any = None,
        noise: Any = None,
        range: Any = None,
        k: int = 1,
        delta: float = 0.05,
        epsilon: float = 0.0,
        minimize: bool = False,
        seed: int = 0,
    ) -> None:
        checks.choice("family", family, ["gaussian", "bernoulli"])
        if isinstance(arms, str) or not hasattr(arms, "__len__"):
            arms = builtins.range(checks.count("arms", arms, most=MAX_ARMS))
        self.arms = tuple(arms.tolist() if hasattr(arms, "tolist") else arms)
        self.about, self._has_warned = About(), False
        self._doubts: tuple[str, ...] = ()  # why a table may not mean what it was taken to
        self._numbers = {name: number for number, name in enumerate(self.arms)}
        self._is_binary, self._minimize = family == "bernoulli", minimize
        if len(self._numbers) < checks.count("the number of arms", len(arms), most=MAX_ARMS):
            twice = collections.Counter(self.arms).most_common(1)[0][0]
            raise InputError(f"two arms are called {twice!r}")
        if self._is_binary and noise is not None:
            raise InputError("the noise of bernoulli rewards follows from their rates")
        if np.ndim(delta) or np.ndim(epsilon):
            raise InputError("an experiment takes one delta and one epsilon")
        if range is not None and (self._is_binary or noise is not None):
            raise InputError("range takes the place of noise and of a family, so give only one")
        self._range = None if range is None else checked_range(range)
        kernels.make_room()
        model, target = _task(self.arms, family, features, noise, k)
        if self._range is not None:
            checks.require("range", self._range, *_MODEST)
            model = model.replace(range=np.sort(self._signed(self._range)))
        self._task = Task(model, target)
        self._adviser = Adviser(delta=delta, epsilon=epsilon, batch=MAX_BATCH)
        with precision("float64"):  # flat and on the device, which makes a look far quicker
            fixed = cast_floats((self._adviser, self._task), np.float64)
            self._leaves, self._structure = jax.tree.flatten(fixed)
            start = programs.call(_start, QUICKEST, self._structure, self._leaves, seed_words(seed))
        record, self._ties = jax.tree.map(np.asarray, start)
        self._record = record._replace(under_way=record.counts)

    def tell(self, arm: Any, rewards: Any, times: Any = 1) -> None:
        """Records a reward of an arm, or a list of them. As many of its pulls under way end.

        `times` says how often each was seen: 30 successes of 100 is `tell(arm, [1, 0], [30, 70])`.
        """
        number = self._number(arm)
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
        rewards = self._signed(rewards)
        counts = np.ascontiguousarray(np.broadcast_to(counts, rewards.shape))
        if total := self._with_room(counts.sum()):
            least = rewards.min(where=counts > 0, initial=np.inf)
            most = rewards.max(where=counts > 0, initial=-np.inf)
            mean = (counts @ rewards / total).clip(least, most)  # equal ones have no spread at all
            ended = min(total, self._record.under_way[number])
            self._add(number, total, mean, counts @ (rewards - mean) ** 2, -ended)
            if self._record.repeats is not None:
                self._add_repeats(number, rewards, counts)

    def begin(self, arm: Any, pulls: int = 1) -> None:
        """Notes pulls that are under way, so that the advice does not ask for them again."""
        self._add(self._number(arm), 0, 0, 0, self._with_room(checks.count("pulls", pulls, 0)))

    def cancel(self, arm: Any, pulls: int = 1) -> None:
        """Ends pulls under way that will give no reward, such as a spoilt sample."""
        number = self._number(arm)
        pending = int(self._record.under_way[number])
        if checks.count("pulls", pulls, 0) > pending:
            raise InputError(f"cannot cancel {pulls} of arm {arm!r}, which has {pending} under way")
        self._add(number, 0, 0, 0, -int(pulls))

    def ask(self, batch: int | str = 1) -> Advice:
        """How to spread the next `batch` pulls, what leads, and whether to stop.

        A `batch` such as "10%" is that share of the pulls so far, with those under way.
        It warns when the rewards come to contradict the given σ or the features' model.
        """
        given = self._structure, self._leaves, AdviserState(self._record, self._ties)
        counts, findings = self._plan(given, checked_batch(batch))
        allocation = {self.arms[arm]: int(counts[arm]) for arm in counts.nonzero()[0]}
        setting = Setting(self.arms, self._task, self._adviser, self.about, self._signed, given)
        advice = Advice(
            collections.Counter(allocation), setting, self._record, findings, self._doubts
        )
        for flaw in (*self._doubts, "" if self._has_warned else advice._flaw):
            misfit.warn(self.about.group, flaw)
        self._has_warned = bool(advice._flaw)
        return advice

    def _plan(self, given: Any, batch: int | str) -> Any:
        """The pulls (N,) to make next, and what the look found."""
        structure, *rest = given
        pulls = self._record.counts.sum() + self._record.under_way.sum()
        share = batch if isinstance(batch, str) else None
        size = self._with_room(next_size(batch, pulls) if isinstance(batch, str) else batch)
        level = QUICK if len(self.arms) <= FEW_ARMS else None
        with precision("float64"):
            found = programs.call(_look, level, (structure, share), *rest, np.int32(size))
        counts, findings = jax.tree.map(np.asarray, found)
        # The simulator cuts a batch short where a sum would hide repeats. Here each reward is told.
        if share and counts.sum() < size:
            return self._plan(given, min(size, MAX_BATCH))
        return counts, findings

    def _signed(self, values: Any) -> Any:
        """From the user's rewards to those that are maximised, and back."""
        return self._is_binary - values if self._minimize else values

    def _number(self, arm: Any) -> int:
        if not isinstance(arm, Hashable) or arm not in self._numbers:
            raise checks.unknown("arm", arm, list(map(str, self.arms)))
        return self._numbers[arm]

    def _with_room(self, pulls: float) -> int:
        before = int(self._record.counts.sum() + self._record.under_way.sum())
        checks.count("the number of pulls in all", before + pulls, least=0)
        return int(pulls)

    def _add(self, number: int, count: int, mean: float, squares: float, begun: int) -> None:
        own = self._of_arm(number)
        own = own.plus(np.int32(count), mean, squares)._replace(under_way=own.under_way + begun)
        self._put(number, own)

    def _add_repeats(self, number: int, rewards: np.ndarray, counts: np.ndarray) -> None:
        values, own = distinct(rewards), self._of_arm(number)
        times = np.zeros(len(values), np.int32)
        for part in slices(len(rewards)):
            np.add.at(times, values.searchsorted(rewards[part]), counts[part].astype(np.int32))
        # The record keeps so few values that the rest cannot matter, though round-off splits some.
        for place in np.argsort(-times)[: 4 * DISTINCT]:
            own = own._replace(repeats=own.repeats.plus(values[place], times[place]))
        self._put(number, own)

    def _of_arm(self, number: int) -> Record:
        return jax.tree.map(lambda column: column[number], self._record)

    def _put(self, number: int, own: Record) -> None:
        def put(column: np.ndarray, entry: Any) -> np.ndarray:
            column = column.copy()  # earlier advice still holds the old one
            column[number] = entry
            return column

        self._record = jax.tree.map(put, self._record, own)


def _task(names: tuple[Any, ...], family: str, features: Any, noise: Any, k: int) -> Task:
    arms = len(names)
    if checks.count("k", k) >= arms:
        raise InputError(f"choosing the best {k} takes more than {k} arms, but there are {arms}")
    if features is not None:
        features = checks.real_array("features", features, ndim=[2]).astype(float)
        if len(features) != arms:
            raise InputError(f"features has {len(features)} rows, but there are {arms} arms")
        _, first, kinds = np.unique(features, axis=0, return_index=True, return_inverse=True)
        for twin in np.flatnonzero(first[kinds] != np.arange(arms))[:1]:
            raise InputError(
                f"arms {names[first[kinds[twin]]]!r} and {names[twin]!r} have the same features, "
                "so the model could never tell them apart; add a feature, or use none"
            )
        family = "logistic" if family == "bernoulli" else family
    model = make_model(arms, float, noise=noise, features=features, family=family)
    model = model.replace(layers=None, noise_is_given=noise is not None or family != "gaussian")
    return Task(model, TopK(k, link=FAMILIES[family].link))


def _start(structure: Any, leaves: list[Array], seed: Array) -> AdviserState:
    adviser, task = jax.tree.unflatten(structure, leaves)
    return adviser.init(task, as_key(seed))


def _look(fixed: Any, leaves: list[Array], state: AdviserState, size: Array) -> Any:
    structure, share = fixed
    adviser, task = jax.tree.unflatten(structure, leaves)
    request, found = adviser.advise(task, state, share or size)
    return jax.ops.segment_sum(request.counts, request.arms, task.model.arms), found
