"""What presets share: their names, and the choice of a stopping rule."""

import warnings
from collections.abc import Callable
from typing import Any

from bre_jax.algorithms.dueling import Dueling
from bre_jax.algorithms.stopping.named import clash, stopping_rule
from bre_jax.algorithms.stopping.rule import StoppingRule

Preset = Callable[..., Dueling]

ALGORITHMS: dict[str, Callable[..., Any]] = {}


def named(name: str, doc: str, preset: Preset) -> Preset:
    preset.__name__ = preset.__qualname__ = name.replace("-", "_")
    preset.__doc__ = doc
    ALGORITHMS[name] = preset
    return preset


def common_fields(name: str, delta: Any, epsilon: Any, budget: Any, batch: Any) -> dict[str, Any]:
    """The fields that every preset sets."""
    return {"name": name, "delta": delta, "epsilon": epsilon, "budget": budget, "batch": batch}


def judge(
    stop: Any, usual: str | None, threshold: Any, budget: Any, *at_hand: StoppingRule
) -> StoppingRule | None:
    """The rule that `stop` asks for, with its `threshold`. A budget may replace the `usual` one.

    One of the kind that it names that is `at_hand` goes before a new one.
    """
    is_usual = stop is None or stop == usual
    if budget is not None and (threshold not in (None, "proven") or not is_usual):
        raise clash("threshold" if is_usual else "stop")
    if stop is None and usual is None:
        return None
    rule = stopping_rule(usual if stop is None else stop, *at_hand)
    rule = rule if threshold is None else rule.with_threshold(threshold)
    return rule.replace(chosen_by="preset") if is_usual else rule


def warn_unused(name: str, why: str, **options: Any) -> None:
    """For options that contradict nothing, but would have no effect."""
    if given := [option for option, value in options.items() if value is not None]:
        warnings.warn(f"{name} makes no use of {' or '.join(given)}: {why}", stacklevel=3)
