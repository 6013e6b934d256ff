"""Which rows of a table are one arm, and that arm's name and features."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bre_jax import checks
from bre_jax.arrays import factorize, index_type, slices
from bre_jax.errors import InputError
from bre_jax.io.columns import joined
from bre_jax.io.numbers import Numbers
from bre_jax.io.tables import Labels, Table, is_numeric, labels
from bre_jax.problems.model import MAX_ARMS, MAX_FEATURES

_AMOUNT = re.compile(r"([$€£¥]? ?)[+-]?\d[\d.,]*(\D*)")  # what stands before and after the number


class Arms(NamedTuple):
    """Arms are numbered in order of first appearance."""

    of_rows: np.ndarray  # each row's arm
    size: int
    names: list[str]  # none, if each row is an arm
    features: np.ndarray | None
    notes: list[str]


def arms_of(tables: Sequence[Table], column: str | None, features: Sequence[str]) -> Arms:
    """Of the tables' rows in turn. Unless a column names them, equal rows are one arm."""
    named = None if column is None else labels(column, *tables)
    notes = list(tables[0].notes)
    if not features:
        size = sum(map(len, tables)) if named is None else len(named.first)
        checks.count("the number of arms", max(size, 1), most=MAX_ARMS)
        if named is None:
            return Arms(np.arange(size), size, [], None, notes)
        if not tables[0].arms:
            return Arms(named.of_rows, size, named.names(), None, notes)
        order = {name: x for x, name in enumerate(dict.fromkeys([*tables[0].arms, *named.names()]))}
        numbers = np.array([order[name] for name in named.names()], index_type(len(order)))
        return Arms(numbers[named.of_rows], len(order), list(order), None, notes)

    values = {name: _feature(tables, name) for name in features}
    kinds, first = _equal_rows(list(values.values()))
    arms, first = (kinds, first) if named is None else (named.of_rows, named.first)
    checks.count("the number of arms", len(first), least=0, most=MAX_ARMS)
    own = {
        name: x[first] if isinstance(x, Numbers) else x.text.cells(first)
        for name, x in values.items()
    }
    if named is None:  # by value, so that 0,70 and 0.7 give one name
        spelt = (x if isinstance(x, list) else map("{:.15g}".format, x) for x in own.values())
        names = list(map(", ".join, zip(*spelt, strict=True)))
    else:
        names, reason = named.names(), "names an arm whose earlier rows have other features"
        named.text.refuse(kinds != kinds[first][arms], reason)
    texts = [f"{name} ({len(set(x))} values)" for name, x in own.items() if isinstance(x, list)]
    notes += [f"text features, one-hot: {', '.join(texts)}"] if texts else []
    return Arms(arms, len(first), names, _design(own, len(first)), notes)


def _feature(tables: Sequence[Table], name: str) -> Numbers | Labels:
    """Each table is read in its own decimal convention."""
    if not is_numeric(name, *tables):
        return labels(name, *tables)
    values = np.concatenate([table.numbers(name).values for table in tables])
    return Numbers(values, joined([table.text(name) for table in tables]).codes)


def _equal_rows(features: Sequence[Numbers | Labels]) -> tuple[np.ndarray, np.ndarray]:
    """`factorize` of the rows, by all their features."""
    found = None
    for feature in features:
        if isinstance(feature, Numbers):
            own = factorize(feature.values)[0][feature.codes]
        else:
            own = feature.of_rows
        if found is not None:
            kinds, size = found[0], len(found[1])
            pairs = np.empty(len(own), index_type(size * (int(own.max(initial=0)) + 1)))
            for part in slices(len(own)):
                pairs[part] = own[part].astype(int) * size + kinds[part]
            own = pairs
        found = factorize(own)
    assert found is not None
    return found


def _design(values: dict[str, np.ndarray | list[str]], arms: int) -> np.ndarray:
    """An intercept, the numeric features, and a column for all but one level of each text one."""
    columns = [np.ones((arms, 1))]
    for name, cells in values.items():
        if isinstance(cells, np.ndarray):
            columns.append(cells[:, None])
            continue
        levels = {level: number for number, level in enumerate(dict.fromkeys(cells))}
        if len(levels) > MAX_FEATURES:
            raise InputError(
                f"column {name!r} is text with {len(levels):,} values; the limit is {MAX_FEATURES}"
            )
        units = {match and match.groups() for match in map(_AMOUNT.fullmatch, levels)}
        if len(levels) > 2 and len(units) == 1 and None not in units:
            warnings.warn(
                f"column {name!r} has values such as {cells[0]!r}, so it is one-hot text; "
                "if they are amounts, remove the unit",
                stacklevel=1,
            )
        codes = np.array([levels[cell] for cell in cells], int)
        columns.append(codes[:, None] == np.arange(1, len(levels))[None])
    checks.count("the number of features", sum(c.shape[1] for c in columns), most=MAX_FEATURES)
    return np.hstack(columns)
