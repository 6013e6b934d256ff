"""What the families' scalar baselines share. Like `baseline.py`, they use nothing of bre_jax.

A baseline maps a `Case` to a function (rng, runs) -> (pulls, answers), at ε = 0 and with no limit
on pulls. An answer has a bit for each of its arms, or for its move.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from baseline import gaussian_rewards, jit

# Without the runtime nothing can be allocated, and helpers' arrays cost no reference counts.
bare = functools.partial(jit, _nrt=False)
inline = functools.partial(bare, forceinline=True)  # by LLVM, which is quicker at it than numba


class Case(NamedTuple):
    means: np.ndarray  # in units of σ, unless they are rates
    is_bernoulli: bool = False
    k: int = 1
    replies: int = 1  # to each move of a game of depth two, whose leaves are the arms in order
    features: np.ndarray | None = None  # with the prior N(0, I), for those who use one
    theta: np.ndarray | None = None
    budget: int = 1_000  # of the algorithms that need one
    delta: float = 0.05

    @property
    def variance(self):
        """Of a reward, or Hoeffding's bound on it."""
        return 0.25 if self.is_bernoulli else 1.0

    @property
    def best(self):
        worth = self.means.reshape(-1, self.replies).min(axis=1)
        return (1 << np.argsort(-worth)[: self.k]).sum()


def rewards(case):
    """A function (rng, arm) -> reward."""
    means = case.means
    if case.is_bernoulli:
        return inline(lambda rng, arm: 1.0 if rng.random() < means[arm] else 0.0)
    return gaussian_rewards(means)


def repeated(run, *scratch):
    """One `run(rng, *scratch) -> (pulls, answer)` after another."""

    @jit
    def simulate(rng, runs, scratch):
        pulls, answers = np.zeros(runs, np.int64), np.zeros(runs, np.int64)
        for i in range(runs):
            pulls[i], answers[i] = run(rng, *scratch)
        return pulls, answers

    return lambda rng, runs: simulate(rng, runs, scratch)


def with_bits(simulate):
    """For those of `baseline.py`, whose answers are arms' numbers."""

    def converted(rng, runs):
        pulls, answers = simulate(rng, runs)
        return pulls, 1 << answers

    return converted


@inline
def bits(order, k):
    answer = 0
    for i in range(k):
        answer |= 1 << order[i]
    return answer


@inline
def shuffle(rng, order, size):
    """Ties go by this order, which must not favour the best arm."""
    for i in range(size):
        j = int(rng.random() * (i + 1))
        order[i] = order[j]
        order[j] = i


@inline
def lowest(values, order, start, end):
    """The place in `order`, from `start` to `end`, of the arm with the least value."""
    place, least = start, values[order[start]]
    for i in range(start + 1, end):
        if values[order[i]] < least:
            place, least = i, values[order[i]]
    return place


@inline
def highest(values, order, start, end):
    place, most = start, values[order[start]]
    for i in range(start + 1, end):
        if values[order[i]] > most:
            place, most = i, values[order[i]]
    return place


@inline
def settle(values, order, k, size):
    """Brings the k best arms to the front of `order`, in one pass if they are there already.

    Returns the worst of them, the best of the rest, and whether any arm had to move.
    """
    moved = False
    while True:
        i, j = lowest(values, order, 0, k), highest(values, order, k, size)
        if values[order[i]] >= values[order[j]]:
            break
        order[i], order[j], moved = order[j], order[i], True
    return order[i], order[j], moved


@inline
def beta_moments(total, count):
    """The mean and deviation of a rate, from the prior Beta(1, 1)."""
    mean = (total + 1) / (count + 2)
    return mean, math.sqrt(mean * (1 - mean) / (count + 3))
