"""A table's column of text, which takes a byte or so for each row and no Python object."""

import dataclasses
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from bre_jax.arrays import factorize, index_type, slices
from bre_jax.errors import InputError

Line = Callable[[int], str]  # what messages call a row


def clean(cell: str) -> str:
    """Text with one spelling for what looks the same: accents, and spaces of every kind."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def fold(name: str) -> str:
    return clean(name.replace("_", " ")).casefold()


@dataclasses.dataclass(frozen=True)
class Column:
    """Each row's cell is one of the column's words. Every word is used, and some may be equal."""

    name: str
    text: bytes | bytearray  # the words in UTF-8. A line break ends each, as no `clean` one has any
    starts: np.ndarray  # of each word in the text
    codes: np.ndarray  # each row's word
    line: Line

    def __len__(self) -> int:
        return len(self.codes)

    def cells(self, rows: Any) -> list[str]:
        used, places = np.unique(self.codes[rows], return_inverse=True)
        return np.array(self._words(used), object)[places].tolist()

    def pages(self) -> Iterator[tuple[slice, list[str]]]:
        """The words, a few at a time."""
        return ((part, self._words(part)) for part in slices(len(self.starts)))

    def of_words(self, function: Callable[[str], Any], dtype: Any = bool) -> np.ndarray:
        results = np.empty(len(self.starts), dtype)
        for part, words in self.pages():
            results[part] = np.fromiter(map(function, words), dtype, len(words))
        return results

    def is_empty(self) -> np.ndarray:
        """For each row."""
        return (np.frombuffer(self.text, np.uint8)[self.starts] == ord("\n"))[self.codes]

    def distinct_words(self) -> tuple[np.ndarray, np.ndarray]:
        """`factorize` of the words.

        It goes by their 64-bit hashes, since a dict would take 100 bytes for each. Among 100,000
        names, two share one with a chance of 3e-10.
        """
        return factorize(self.of_words(hash, np.int64))

    def factorize(self) -> tuple[np.ndarray, np.ndarray]:
        """`factorize` of the cells."""
        return factorize(self.distinct_words()[0][self.codes])

    def rows(self, rows: np.ndarray, line: Line) -> "Column":
        kept = self.codes[rows]
        codes, first = factorize(kept)
        return Column(self.name, self.text, self.starts[kept[first]], codes, line)

    def refuse(self, bad: np.ndarray, reason: str) -> None:
        """Raises an error about the first bad row, if there is one."""
        if bad.any():
            row = int(bad.argmax())
            raise refusal(self.line(row), self.name, self.cells([row])[0], reason, bad.sum())

    def _words(self, chosen: Any) -> list[str]:
        text, starts = self.text, self.starts[chosen].astype(int)
        if len(starts) > 1 and 0 < starts[-1] - starts[0] < 256 * len(starts):
            stretch = text[starts[0] : text.index(b"\n", starts[-1])]
            if np.array_equal(starts[1:], starts[0] + word_ends(stretch)):  # neighbours, as a rule
                return stretch.decode().split("\n")
        return [text[start : text.index(b"\n", start)].decode() for start in starts.tolist()]


def word_ends(text: bytes | bytearray) -> np.ndarray:
    """The place after each line break."""
    return np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1


def refusal(line: object, column: str, cell: str, reason: str, count: int) -> InputError:
    value = f"{cell!r:.60}" if cell else "the cell"
    others = f" (and {count - 1:,} more)" if count > 1 else ""
    return InputError(f"row {line}, column {column!r}: {value} {reason}{others}")


def joined(columns: Sequence[Column]) -> Column:
    """The rows and the words of each in turn."""
    if len(columns) == 1:
        return columns[0]
    one, other = columns[0], joined(columns[1:])

    def line(row: int) -> str:
        return one.line(row) if row < len(one) else other.line(row - len(one))

    def shifted(arrays: Iterable[np.ndarray], shift: int, more: int) -> np.ndarray:
        first, second = (array.astype(index_type(shift + more)) for array in arrays)
        return np.concatenate([first, second + shift])

    starts = shifted((one.starts, other.starts), len(one.text), len(other.text))
    codes = shifted((one.codes, other.codes), len(one.starts), len(other.starts))
    return Column(one.name, one.text + other.text, starts, codes, line)
