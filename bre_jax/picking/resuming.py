"""The calls that a log holds, if it is the log of this experiment."""

import re
from typing import Any

from bre_jax.errors import InputError
from bre_jax.io.numbers import PLAIN
from bre_jax.picking.calls import Call, Failure
from bre_jax.picking.log import Row, spellings
from bre_jax.picking.tally import Tally

_NUMBER = re.compile(r"0|[1-9][0-9]{0,17}")


def logged_calls(rows: list[Row], tally: Tally) -> list[Call]:
    """A row with no reward is a call that was under way, so it is made again."""
    arms = spellings("arm", tally.arms)
    items = spellings("item", tally.items) if isinstance(tally.items, list) else tally.items
    calls, lines = [], dict[tuple[str, str], int]()
    for row in (row for row in rows if row.reward):
        try:
            if row.arm not in arms:
                raise Failure(f"has the arm {row.arm!r:.60}, which is not among these arms")
            call = Call(arms[row.arm], _item(row.item, items))
            if not PLAIN.fullmatch(row.reward):
                raise Failure(f"has the reward {row.reward!r:.60}, which is no number")
            call.reward = tally.checked(float(row.reward))
            if row.item and (first := lines.setdefault((row.arm, row.item), row.line)) != row.line:
                raise Failure(f"has the same arm and item as row {first}")
        except Failure as failure:
            raise InputError(
                f"row {row.line} {failure}; give the options that wrote this log, or name a new one"
            ) from None
        calls.append(call)
    return calls


def _item(text: str, items: Any) -> Any:
    if items is None:
        if text:
            raise Failure(f"has the item {text!r:.60}, but these calls take no item")
        return None
    if not text:
        raise Failure("has no item, but these calls take one")
    if isinstance(items, dict):
        if text in items:
            return items[text]
    elif _NUMBER.fullmatch(text) and (items is True or int(text) < items):
        return int(text)
    raise Failure(f"has the item {text!r:.60}, which is not among these items")
