"""A few rows of a table, as a file's reader hands them over."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bre_jax.io.columns import clean

_BLOCK_CELLS = 2**14
_NEEDS_NO_CLEANING = re.compile(r"[!-~]*")


@dataclasses.dataclass(frozen=True)
class Block:
    """Its cells are in one list, row after row, and each is one of its `words`."""

    words: list[str]  # the first is the empty one
    codes: np.ndarray  # each cell's word
    lengths: np.ndarray  # each row's number of cells
    lines: np.ndarray  # each row's line in the file
    share: float  # of the file that has been read

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Each row's first cell."""
        return self.lengths.cumsum() - self.lengths

    def column(self, place: int) -> np.ndarray:
        """Each row's word there. A short row has the empty one."""
        codes, has_it = np.zeros(len(self.lines), self.codes.dtype), self.lengths > place
        codes[has_it] = self.codes[self.starts[has_it] + place]
        return codes

    @functools.cached_property
    def filled(self) -> "Cells":
        """The cells that are not empty."""
        cells = np.flatnonzero(self.codes)
        rows = np.repeat(np.arange(len(self.lines)), self.lengths)[cells]
        return Cells(rows, cells - self.starts[rows], self.codes[cells])

    @functools.cached_property
    def text(self) -> str:
        """The words, each between two line breaks, so that one search covers them all."""
        return "\n".join([*self.words, ""])


class Cells(NamedTuple):
    rows: np.ndarray
    places: np.ndarray  # of their columns
    codes: np.ndarray


class Layout(NamedTuple):
    """Where in a file its table is."""

    wide: bool = False  # every column is wanted
    no_header: bool = False
    sheet: str | None = None
    empty_rows_matter: bool = False  # since all their cells could be rewards of 0


class Source(NamedTuple):
    """An open table."""

    header: list[str]
    blocks: Iterator[Block]
    separator: str = ""  # if it is text


def blocks_of(rows: Iterator[tuple[int, list[str]]], width: int, last: int) -> Iterator[Block]:
    """From each row's line and cells. `last` is the file's last line."""
    while some := list(itertools.islice(rows, max(1, _BLOCK_CELLS // width))):
        lines, cells = zip(*some, strict=True)
        words, codes = encode(list(itertools.chain.from_iterable(cells)))
        lengths = np.fromiter(map(len, cells), int, len(cells))
        yield Block(words, codes, lengths, np.array(lines), lines[-1] / last)


def encode(cells: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """A block's `words` and `codes`."""
    numbers = dict(zip(dict.fromkeys(itertools.chain([""], cells)), itertools.count()))
    codes = np.fromiter(map(numbers.__getitem__, cells), np.int32, len(cells))
    words = list(numbers)
    if _NEEDS_NO_CLEANING.fullmatch("".join(words)):
        return words, codes
    cleaned = list(map(clean, words))
    numbers = dict(zip(dict.fromkeys(cleaned), itertools.count()))
    return list(numbers), np.fromiter(map(numbers.__getitem__, cleaned), np.int32)[codes]
