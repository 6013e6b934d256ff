"""Tables as people save them, read as text and turned into numbers only where asked."""

import csv
import dataclasses
import re
import unicodedata
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bre_jax import checks
from bre_jax.errors import InputError

MAX_BYTES = 2**28

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines from the top
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_BOOLEANS = {"true": "1", "false": "0"}
_TOTAL, _SUMMARY = r"(?:grand )?totals?:?", r"(?:sum|average|mean|overall):?"
_DECIMAL_COMMA = re.compile(r"[+-]?\d+,(\d{1,2}|\d{4,})")
_PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:[{marks}]\d{{3}})+(?:[{decimal}]\d*)?"
_SPACES = " '’"


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells as stripped text. The index is each row's line in the file."""

    cells: pd.DataFrame
    commas_likely: bool = False  # whether the file looks as if it had decimal commas

    def text(self, name: str) -> pd.Series:
        """A column, whatever the letter case and spacing of its header."""
        headers = list(self.cells.columns)
        found = [i for i, header in enumerate(headers) if header == name.strip()]
        found = found or [i for i, header in enumerate(headers) if fold(header) == fold(name)]
        if not found:
            raise checks.unknown("column", name, list(filter(None, headers)))
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are called {name!r}; rename all but one")
        return self.cells.iloc[:, found[0]]

    def numbers(self, name: str) -> pd.Series:
        """A column of finite numbers."""
        text, values = self.text(name), self.parse(name)
        refuse(text, text == "", "is empty")
        refuse(text, ~np.isfinite(values), "is not a finite number")
        return values

    def counts(self, name: str) -> pd.Series:
        values = self.parse(name, whole=True)
        refuse(self.text(name), ~(values >= 0), "is not a count")
        return values

    def successes(self, name: str, trials: str) -> tuple[pd.Series, pd.Series]:
        """Two columns of counts, of which the first is a part of the second."""
        part, whole = self.counts(name), self.counts(trials)
        refuse(self.text(name), part > whole, "is more than the trials")
        if len(part) > 2 and all(2 * x.iloc[-1] == x.sum() > 0 for x in (part, whole)):
            message = f"row {part.index[-1]} is the sum of those above; if it is a total, remove it"
            warnings.warn(message, stacklevel=1)
        return part, whole

    def has(self, name: str) -> bool:
        return fold(name) in map(fold, self.cells.columns)

    def rows(self, keep: pd.Series) -> "Table":
        return dataclasses.replace(self, cells=self.cells[keep])

    def parse(self, name: str, whole: bool = False) -> pd.Series:
        """A column in the decimal convention that fits it; NaN where a cell is no number."""
        text = self.text(name)
        if all(cell.isascii() and cell.isdigit() for cell in text):  # as counts are, and quicker
            return text.astype(float)
        text = text.str.replace("\u2212", "-")
        text = text.str.lower().map(lambda cell: _BOOLEANS.get(cell, cell))
        point, comma = _read_numbers(text, ".", ","), _read_numbers(text, ",", ".")
        if whole:
            point, comma = point.where(point % 1 == 0), comma.where(comma % 1 == 0)
        if point.count() != comma.count():
            return point if point.count() > comma.count() else comma
        differ = point.notna() & comma.notna() & (point != comma)
        if not (self.commas_likely or whole):  # then 1.234 is a decimal, but 1,234 could be either
            differ &= text.str.contains(",")
        refuse(text, differ, "could be a decimal or thousands; write it without the separator, "
               "or with more or fewer decimals")  # fmt: skip
        return point


def read_table(path: Path, wanted: Sequence[str]) -> Table:
    """The table in a file. Its header is the first line that has the most `wanted` columns."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"the file is over the limit of {MAX_BYTES // 2**20} MiB")
    table = _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_text(path, wanted)
    table = table.rows((table.cells != "").any(axis=1))
    _refuse_totals(table.cells, wanted)
    return table


def _refuse_totals(cells: pd.DataFrame, wanted: Sequence[str]) -> None:
    """A word such as "average" may be a name or a remark, so it counts only where totals stand."""
    full = cells.index[(cells != "").sum(axis=1) > 1]
    at_an_end = ~cells.index.isin(full[1:-1])
    for place, (name, column) in enumerate(cells.items()):
        words = column.drop_duplicates(keep=False)
        is_total = words.str.fullmatch(_TOTAL, case=False)
        if place == 0 or fold(name) in map(fold, wanted):
            is_end = words.index.isin(cells.index[at_an_end])
            is_total |= words.str.fullmatch(_SUMMARY, case=False) & is_end
        refuse(words, is_total, "looks like a total; remove the row or rename it")


def labels(name: str, *tables: Table) -> pd.Series:
    """A column of names over the tables' rows in turn. Look-alikes get a warning."""
    text = pd.concat([table.text(name) for table in tables])
    refuse(text, text == "", "is empty")
    names = text.drop_duplicates()
    loose = names.str.normalize("NFKC").str.casefold().str.rstrip(".\0")
    loose = loose.str.replace(r"^(-?\d+)(?:[.,]0*|([.,]\d*?)0*)$", r"\1\2", regex=True)
    if loose.duplicated().any():
        first, second, *_ = names[loose == loose[loose.duplicated()].iloc[0]]
        message = f"column {name!r} has both {first!r} and {second!r}; they count as different"
        warnings.warn(message, stacklevel=1)
    return text


def is_numeric(name: str, *tables: Table) -> bool:
    """Whether most of a column's distinct values are numbers, so that the rest are slips."""
    text, values = (
        pd.concat([read(x, name) for x in tables]) for read in (Table.text, Table.parse)
    )
    distinct = ~text.duplicated() & ~text.str.lower().isin(_BLANKS)
    return bool(values[distinct].notna().mean() > 0.5)


def clean(cell: str) -> str:
    """Text with one spelling for what looks the same: accents, and spaces of every kind."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def refuse(column: pd.Series, bad: pd.Series, reason: str) -> None:
    """Raises an error about the first bad cell, if there is one."""
    if bad.any():
        row = bad.idxmax()
        value = f"{column[row]!r:.60}" if column[row] != "" else "the cell"
        others = f" (and {bad.sum() - 1:,} more)" if bad.sum() > 1 else ""
        raise InputError(f"row {row}, column {column.name!r}: {value} {reason}{others}")


def _read_parquet(path: Path) -> Table:
    try:
        frame = pd.read_parquet(path)
    except ValueError as error:
        raise InputError(f"not a Parquet file: {error}") from None
    frame = frame.reset_index(drop=frame.index.names == [None]).rename(columns=str)
    cells = frame.astype(str).astype(object).where(frame.notna(), "").map(clean)
    return Table(cells.set_axis(range(1, len(cells) + 1)))


def _read_text(path: Path, wanted: Sequence[str]) -> Table:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as CSV UTF-8") from None
    top, separator = _find_header(lines, wanted)
    reader = csv.reader(lines[top:], delimiter=separator, skipinitialspace=True, strict=True)
    rows = {}
    try:
        for row in reader:
            rows[top + reader.line_num] = list(map(clean, row))
    except csv.Error as error:
        raise InputError(f"row {top + reader.line_num}: {error}; check the quotes") from None

    header = rows.pop(min(rows))
    named = max((i + 1 for i, name in enumerate(header) if name), default=0)
    for line, row in rows.items():
        has_decimals = separator == "," and "".join(row[named : named + 1]).isdecimal()
        if any(row[len(header) :]) or has_decimals:
            raise InputError(
                f"row {line} has {len(row)} cells, but the header has {named}; "
                f"a cell that holds {separator!r} needs quotes"
            )
        row[:] = (row + [""] * len(header))[: len(header)]
    commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in rows.values() for cell in row)
    cells = pd.DataFrame(list(rows.values()), list(rows), header, dtype=object)
    return Table(cells, commas_likely=commas or separator == ";")


def _find_header(lines: list[str], wanted: Sequence[str]) -> tuple[int, str]:
    names = set(map(fold, wanted)) - {""}

    def merit(candidate: tuple[int, str]) -> tuple[int, int]:
        line = lines[candidate[0]][: csv.field_size_limit()]
        cells = next(csv.reader([line], delimiter=candidate[1], skipinitialspace=True))
        matches = len(names & set(map(fold, cells)))
        return matches, len(cells) * (not matches)

    tops = [i for i, line in enumerate(lines[:_HEADER_WITHIN]) if line.strip()]
    if not tops:
        raise InputError("the file is empty")
    return max(((top, separator) for top in tops for separator in _SEPARATORS), key=merit)


def fold(name: str) -> str:
    return clean(name.replace("_", " ")).casefold()


def _read_numbers(text: pd.Series, decimal: str, thousands: str) -> pd.Series:
    marks = thousands + _SPACES
    grouped = text.str.fullmatch(_GROUPED.format(marks=marks, decimal=decimal))
    bare = text.where(~grouped, text.str.replace(f"[{marks}]", "", regex=True))
    bare = bare.where(~bare.str.contains(thousands, regex=False), "").str.replace(decimal, ".")
    return bare.where(bare.str.fullmatch(_PLAIN), "nan").astype(float)
