"""A real experiment from the table of its observations so far."""

import re
import warnings
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bre_jax import checks
from bre_jax.algorithms.adviser import MAX_ARMS
from bre_jax.arrays import members, sums
from bre_jax.errors import InputError
from bre_jax.io import drift
from bre_jax.io.arms import Arms, arms_of
from bre_jax.io.blocks import Layout
from bre_jax.io.empty_cells import is_blank
from bre_jax.io.files import TABLE_SUFFIXES, blaming
from bre_jax.io.matched import listed_items
from bre_jax.io.numbers import Numbers
from bre_jax.io.options import TABLE
from bre_jax.io.reading import read_table
from bre_jax.io.table_options import TableOptions, blaming_group, doubts_of, matches, table_groups
from bre_jax.io.tables import Table, labels
from bre_jax.live.experiment import Experiment
from bre_jax.problems.problem import About
from bre_jax.problems.spreads import is_binary, is_each

_GOAL = ("k", "delta", "epsilon", "seed")


class _Outcomes(NamedTuple):
    told: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # some rows' rewards and `times`
    is_seen: np.ndarray  # whether a row has any reward
    pending: Numbers  # each row's pulls under way
    is_binary: bool = False  # of a column of rewards


def load_experiment(table: str | Path, candidates: str | Path | None = None, **options: Any) -> Any:
    """The `Experiment` that `bre-jax next TABLE` would ask. With `each`, a list of them.

    Args:
        table: the observations so far. A row with an empty reward is a pull under way.
        candidates: a table of more arms, with the columns that name or describe them.
        options: the command's options for tables, and `k`, `delta`, `epsilon`, `seed` and `items`.
    """
    for name in options:
        checks.choice("option", name, [*TABLE, *_GOAL, "items"])
    items = options.pop("items", None)
    if items is not None and options.get("item") is None:
        raise InputError("--items needs --item COL, the column that names them")
    goal = {name: options.pop(name) for name in _GOAL if name in options}
    Experiment(MAX_ARMS, **goal)  # a bad goal is not the table's fault
    with blaming(str(table)):
        if is_each(options.get("noise")):  # as it is here by default
            del options["noise"]
        meaning = TableOptions.of(Path(table), **options)
        groups = table_groups(_table_path(table), meaning, is_live=True)
    offered = None if candidates is None else _candidates(candidates, meaning)
    experiments = []
    for group, rows in groups.items():
        with blaming(str(table)), blaming_group(group, meaning):
            more = [] if offered is None else [_of_group(offered, meaning.each, group, groups)]
            about = About(str(table), group)
            experiments.append(_experiment(rows, more, meaning, goal | {"items": items}, about))
    return experiments if meaning.each is not None else experiments[0]


def _table_path(name: str | Path) -> Path:
    if Path(name).suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"a table's name must end in {', '.join(TABLE_SUFFIXES)}")
    return Path(name)


def _candidates(name: str | Path, options: TableOptions) -> Table:
    """Their rows are labelled with the file's name, for messages."""
    columns = [*filter(None, [options.arm]), *options.features]
    if not columns:
        raise InputError("--candidates needs --arm or --features, to say what they are")
    with blaming(str(name)):
        table = read_table(
            _table_path(name), columns, options.columns, Layout(no_header=options.no_header)
        )
        for column in columns:
            table.text(column)
        for column, value in options.where.items():
            table = table.where(matches(table, column, value)) if table.has(column) else table
    return table.with_lines(lambda row: f"{table.line(row)} of {name}")


def _of_group(table: Table, column: str | None, group: str, groups: Collection[str]) -> Table:
    if column is None or not table.has(column):
        return table
    own = labels(column, table)
    names = own.names()
    if strangers := [label for label in names if label not in groups]:
        raise InputError(f"the candidates' group {strangers[0]!r} has no observations")
    return table.where(np.array([label == group for label in names], bool)[own.of_rows])


def _experiment(
    table: Table, more: list[Table], options: TableOptions, goal: dict[str, Any], about: About
) -> Experiment:
    arms = arms_of([table, *more], options.arm, options.features, options.categorical)
    rows, outcomes = arms.of_rows[: len(table)], _outcomes(table, options)
    features, notes = None if options.truth == "measured" else arms.features, list(arms.notes)
    family = "gaussian" if options.trials is None else "bernoulli"
    is_open = options.reward is not None and options.noise is None and options.range is None
    if is_open and outcomes.is_binary:
        family = "bernoulli"
        notes.append("every reward is 0 or 1, so they count as failures and successes")
    names = arms.names or [str(arm) for arm in range(arms.size)]
    if len(names) < 2:
        raise InputError(
            f"a choice takes two arms, but the rows kept have {len(names)}; see --candidates"
        )
    rewarding = {name: getattr(options, name) for name in ("noise", "range", "minimize")}
    kind = "item" if options.item else "block" if options.block else None
    matched = kind and labels(getattr(options, kind), table)
    if matched and kind == "item":
        goal = goal | {"items": _items(goal["items"], options, matched.names(), notes)}
    experiment = Experiment(
        names, family, features=features, blocks=kind == "block", **rewarding, **goal
    )
    experiment._doubts = tuple(doubts_of(table, options, arms))
    if options.trials is not None and kind is None and not experiment._doubts:
        counted = table.where(outcomes.is_seen).successes(*options.outcomes)
        experiment._doubts += (*drift.doubts(*counted, rows[outcomes.is_seen], names),)
    _warn_of_footnotes(table, arms, outcomes.is_seen)
    labelled = np.array(matched.names() if matched else [], object)
    done, pending = 0.0, sums(rows, arms.size, outcomes.pending.__getitem__)
    for name, places, begun in zip(names, members(rows, arms.size), pending, strict=True):
        if not len(places):
            continue
        rewards, times = outcomes.told(places)
        if kind and matched:
            own, waits = labelled[matched.of_rows[places]], outcomes.pending[places]
            experiment.tell(name, rewards, times, **{kind: own.repeat(len(rewards) // len(own))})
            for label, pulls in zip(own[waits > 0], waits[waits > 0], strict=True):
                experiment.begin(name, pulls, **{kind: label})
        else:
            experiment.tell(name, rewards, times)
            experiment.begin(name, begun)
        done += times.sum()
        del rewards, times  # before the next arm's are made

    seen = f"{len(names):,} arms, {done:,.0f} pulls done, {pending.sum():,.0f} under way"
    experiment.about = about._replace(notes=(seen, *notes))
    return experiment


def _items(spec: Any, options: TableOptions, seen: list[str], notes: list[str]) -> Any:
    """As `Experiment` takes them."""
    if spec is not None:
        return listed_items(spec, str(options.item), seen)
    notes.append(
        f"the {len(seen):,} items count as a sample of endlessly many; if only those of a "
        "finite list matter, give --items"
    )
    return True


def _warn_of_footnotes(table: Table, arms: Arms, is_seen: np.ndarray) -> None:
    """A note under the table looks just like a new arm's first pull, still under way."""
    if not is_seen.any() or is_seen[-1]:
        return
    after = len(table) - int(is_seen[::-1].argmax())
    is_only_row = sums(arms.of_rows, arms.size, lambda _: 1.0) == 1
    rows = after + np.flatnonzero(is_only_row[arms.of_rows[after : len(table)]])
    for row, text in zip(rows.tolist(), table.alone.cells(rows), strict=True):
        if not re.fullmatch(r"([-+]?[\d., ]+)?", text):
            warnings.warn(
                f"row {table.line(row)} holds only {text!r:.60}, which counts as a new "
                "arm with a pull under way; if it is a note, remove it",
                stacklevel=1,
            )


def _outcomes(table: Table, options: TableOptions) -> _Outcomes:
    is_done = ~is_blank(table, options.results)
    done, pending = table.where(is_done), Numbers(np.array([1.0, 0]), is_done.view(np.uint8))
    if options.reward is not None:
        parsed, reason = done.parse(options.reward), "is no number; a pull under way is left empty"
        done.text(options.reward).refuse(np.isnan(parsed.values)[parsed.codes], reason)
        # A pull under way is told as a reward seen no times, which must still keep to the range.
        unseen = np.clip(0.0, *options.range or (0, 0))
        rewards = options.rewards(done, parsed).spread(is_done, unseen)

        def told_rewards(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return rewards[rows], is_done[rows].astype(float)

        return _Outcomes(told_rewards, is_done, pending, is_binary(parsed.values))
    if options.trials is None:
        worth, seen = options.worth, [done.counts(level) for level in options.levels]
    else:
        worth, seen = np.array([1.0, 0]), list(done.successes(*options.outcomes))
        is_begun = ~is_done & ~table.text(options.trials).is_empty()
        if is_begun.any():
            begun = table.where(is_begun).counts(options.trials).spread(is_begun[~is_done], 1)
            pending = begun.spread(~is_done, 0)
    seen = [column.spread(is_done, 0) for column in seen]

    def counts(rows: np.ndarray | slice) -> np.ndarray:
        times = np.empty((len(is_done[rows]), len(seen)))
        for place, column in enumerate(seen):
            times[:, place] = column[rows]
        if options.trials is not None:  # the failures
            times[:, 1] -= times[:, 0]
        return times

    def told(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.tile(worth, len(rows)), counts(rows).ravel()

    return _Outcomes(told, table.mark(lambda rows: counts(rows).any(axis=1)), pending)
