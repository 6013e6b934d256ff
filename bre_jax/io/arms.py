"""Which rows of a table are one arm, and that arm's name and features."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bre_jax import checks
from bre_jax.errors import InputError
from bre_jax.io.tables import Table, is_numeric, labels, refuse
from bre_jax.problems.model import MAX_ARMS, MAX_FEATURES

_AMOUNT = r"^([$€£¥]? ?)[+-]?\d[\d.,]*(\D*)$"  # what stands before and after the number


class Arms(NamedTuple):
    """Arms are numbered in order of first appearance."""

    of_rows: np.ndarray  # each row's arm
    names: list[str]  # none, if each row is an arm
    features: np.ndarray | None
    notes: list[str]


def arms_of(tables: Sequence[Table], column: str | None, features: Sequence[str]) -> Arms:
    """Of the tables' rows in turn. Unless a column names them, equal rows are one arm."""
    arms, names = np.arange(sum(len(table.cells) for table in tables)), []
    if column is not None:
        named = labels(column, *tables)
        arms, distinct = pd.factorize(named)
        names = list(distinct)
    if not features:
        checks.count("the number of arms", arms.max(initial=0) + 1, most=MAX_ARMS)
        return Arms(arms, names, None, [])

    values = pd.DataFrame({name: _feature(tables, name) for name in features})
    if column is None:
        arms = values.groupby(list(values), sort=False).ngroup().to_numpy()
    first = np.unique(arms, return_index=True)[1]
    checks.count("the number of arms", len(first), least=0, most=MAX_ARMS)
    own = values.iloc[first]
    if column is None:  # by value, so that 0,70 and 0.7 give one name
        spelt = own.map(lambda cell: cell if isinstance(cell, str) else f"{cell:.15g}")
        names = [", ".join(row) for row in spelt.to_numpy()]
    else:
        differs = (values.to_numpy() != own.to_numpy()[arms]).any(axis=1)
        reason = "names an arm whose earlier rows have other features"
        refuse(named, pd.Series(differs, named.index), reason)
    texts = [f"{name} ({x.nunique()} values)" for name, x in own.items() if x.dtype != float]
    notes = [f"text features, one-hot: {', '.join(texts)}"] if texts else []
    return Arms(arms, names, _design(own), notes)


def _feature(tables: Sequence[Table], name: str) -> pd.Series:
    """Each table is read in its own decimal convention."""
    if is_numeric(name, *tables):
        return pd.concat([table.numbers(name) for table in tables], ignore_index=True)
    return labels(name, *tables).reset_index(drop=True)


def _design(values: pd.DataFrame) -> np.ndarray:
    """An intercept, the numeric features, and a column for all but one level of each text one."""
    columns = [np.ones((len(values), 1))]
    for name, cells in values.items():
        if cells.dtype == float:
            columns.append(cells.to_numpy()[:, None])
            continue
        codes, levels = pd.factorize(cells)
        if len(levels) > MAX_FEATURES:
            raise InputError(
                f"column {name!r} is text with {len(levels):,} values; the limit is {MAX_FEATURES}"
            )
        units = levels.str.extract(_AMOUNT).drop_duplicates()
        if len(levels) > 2 and len(units) == 1 and units.notna().all(axis=None):
            warnings.warn(
                f"column {name!r} has values such as {levels[0]!r}, so it is one-hot text; "
                "if they are amounts, remove the unit",
                stacklevel=1,
            )
        columns.append(codes[:, None] == np.arange(1, len(levels))[None])
    checks.count("the number of features", sum(c.shape[1] for c in columns), most=MAX_FEATURES)
    return np.hstack(columns)
