"""The items of an experiment, in the order in which they are to be scored."""

import collections
import itertools
import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bre_jax import checks
from bre_jax.errors import InputError

MAX_ITEMS = 1_000_000


class ItemNames:
    """An item's place is its number in that order. Names match by their text, so 3 is "3".

    A finite list is shuffled. Endless items take their places as they are first heard of.
    """

    def __init__(self, items: Any, seed: np.ndarray) -> None:
        self.names: list[Any] = []
        self.size: float = math.inf
        if items is not True:
            if isinstance(items, numbers.Real):
                items = range(checks.count("items", items, most=MAX_ITEMS))
            if isinstance(items, str) or not hasattr(items, "__len__"):
                raise InputError(f"items must be a list, a number or True, not {items!r:.60}")
            self.size = checks.count("the number of items", len(items), most=MAX_ITEMS)
            listed = list(items.tolist() if hasattr(items, "tolist") else items)
            order = np.random.default_rng([*seed, 1]).permutation(len(listed))
            self.names = [listed[place] for place in order]
        self._places = {str(name): place for place, name in enumerate(self.names)}
        if len(self._places) < len(self.names):
            twice = collections.Counter(map(str, self.names)).most_common(1)[0][0]
            raise InputError(f"two items are called {twice!r}")
        self._unheard: int | None = None  # no whole number from the least heard to this is free

    @property
    def is_endless(self) -> bool:
        return self.size == math.inf

    def places(self, names: Sequence[Any]) -> np.ndarray:
        return np.fromiter(map(self._place, names), int, len(names))

    def find(self, name: Any) -> int | None:
        return self._places.get(str(name))

    def unheard(self) -> Iterator[Any]:
        """Names for more of endless items: whole numbers, unless the user's are none."""
        if self._unheard is None and self.names:
            names: Iterator[Any] = (f"new {number}" for number in itertools.count(1))
        else:
            while self._unheard is not None and str(self._unheard) in self._places:
                self._unheard += 1
            names = itertools.count(self._unheard or 0)
            names = map(str, names) if self.names and isinstance(self.names[0], str) else names
        return (name for name in names if str(name) not in self._places)

    def _place(self, name: Any) -> int:
        text = str(name)
        if text not in self._places:
            if not self.is_endless:
                raise checks.unknown("item", text, sorted(self._places))
            self._places[text] = len(self.names)
            self.names.append(name)
            if text.isdecimal() and len(text) < 20:
                self._unheard = min(
                    int(text), int(text) if self._unheard is None else self._unheard
                )
        return self._places[text]
