"""The question: which answers there are, and what each is worth given the arms' means."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from bre_jax import checks
from bre_jax.numerics import MEAN_TOLERANCE, argmax, one_hot, pick
from bre_jax.parts import Part, static
from bre_jax.problems.covers import Cover, Listed, Swaps
from bre_jax.problems.model import Model

MAX_LISTED = 128  # the most answers for which a tight cover lists them all
_MAX_UNROLLED = 8  # the largest K for which K passes of argmax beat a sort


class Target(Part):
    """An answer is an int32 vector of fixed length. `values` (N,) are one world's arm means."""

    def check(self, arms: int) -> None:
        """Refuses a target that makes no sense for this many arms."""

    def is_trivial(self, arms: int) -> bool:
        """Whether there is only one answer."""
        return False

    def has_tight_cover(self, arms: int) -> bool:
        """Whether the `tight` cover holds only worlds in which the leader is not ε-good."""
        return True

    def contenders(self, model: Model) -> Array | None:
        """A few arms that hold the best answer whatever the truth is, if there are such."""
        return None

    def best(self, values: Array, ties: Array | None = None) -> Array:
        """The answer that is worth most. `ties` is an order of the arms, from `tie_order`."""
        raise NotImplementedError

    def rival(self, leader: Array, values: Array, ties: Array | None = None) -> Array:
        """The best answer other than `leader`."""
        raise NotImplementedError

    def value(self, answer: Array, values: Array) -> Array:
        """The paper's g."""
        raise NotImplementedError

    def weights(self, answer: Array, values: Array) -> Array:
        """The gradient (N,) of the answer's value in `values`."""
        raise NotImplementedError

    def cover(self, leader: Array, values: Array, epsilon: Array, tight: bool = False) -> Cover:
        """Half-spaces that hold every world in which `leader` is not ε-good.

        `values` gives the number of arms and the dtype. With `tight`, more half-spaces are
        worth their cost if they hold fewer other worlds.
        """
        raise NotImplementedError

    def centred(self, values: Array, remainders: Array | None) -> Array:
        """`values + remainders`, less a level that leaves float32 the digits that decide.

        This relies on a common shift changing neither the best answer nor any regret.
        """
        if remainders is None:
            return values
        return values - pick(values, self.best(values)).min() + remainders


class TopK(Target):
    """The K arms with the largest sum of means. K = 1 asks for the best arm."""

    k: int = static(default=1)

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", checks.count("k", self.k))

    def check(self, arms: int) -> None:
        if self.k > arms:
            raise checks.InputError(f"k is {self.k}, but there are only {arms} arms")

    def is_trivial(self, arms: int) -> bool:
        return self.k == arms

    def has_tight_cover(self, arms: int) -> bool:
        return min(self.k, arms - self.k) <= 1 or math.comb(arms, self.k) <= MAX_LISTED

    def contenders(self, model: Model) -> Array | None:
        return None if model.layers is None else model.layers.outer(self.k)

    def best(self, values: Array, ties: Array | None = None) -> Array:
        if self.k > _MAX_UNROLLED:
            indices = jnp.arange(len(values), dtype=jnp.int32)
            order = indices if ties is None else ties
            return lax.sort((-values, order, indices), num_keys=2)[-1][: self.k]
        members = []
        for _ in range(self.k):
            members.append(argmax(values, ties, MEAN_TOLERANCE))
            values = jnp.where(one_hot(members[-1], len(values)), -jnp.inf, values)
        return jnp.stack(members)

    def rival(self, leader: Array, values: Array, ties: Array | None = None) -> Array:
        # Any other set that is worth having leaves out the leader's weakest member.
        weakest = pick(leader, argmax(-pick(values, leader), None, 0)) if self.k > 1 else leader[0]
        return self.best(jnp.where(one_hot(weakest, len(values)), -jnp.inf, values), ties)

    def value(self, answer: Array, values: Array) -> Array:
        return pick(values, answer).sum()

    def weights(self, answer: Array, values: Array) -> Array:
        return _members(answer, len(values)).astype(values.dtype)

    def cover(self, leader: Array, values: Array, epsilon: Array, tight: bool = False) -> Cover:
        arms = len(values)
        most_swaps = min(self.k, arms - self.k)
        if tight and most_swaps > 1 and self.has_tight_cover(arms):
            sets = np.eye(arms)[list(itertools.combinations(range(arms), self.k))].sum(axis=1)
            directions = jnp.asarray(sets, values.dtype) - self.weights(leader, values)[None]
            swaps = (directions > 0).sum(axis=1)
            # At ε = 0 a better set implies a better single swap, so those are enough.
            return Listed((swaps == 1) | ((swaps > 1) & (epsilon > 0)), epsilon, directions)
        # If at most m swaps gain ε in all, one of them gains ε/m.
        outsiders = jnp.broadcast_to(~_members(leader, arms), (self.k, arms))
        return Swaps(outsiders.reshape(-1), epsilon / most_swaps, leader)


def _members(answer: Array, arms: int) -> Array:
    if len(answer) > _MAX_UNROLLED:
        return jnp.zeros(arms, bool).at[answer].set(True)
    return (answer[:, None] == jnp.arange(arms, dtype=jnp.int32)[None]).any(axis=0)
