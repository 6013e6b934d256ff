"""What presets share: their names, and the choice of a stopping rule."""

from collections.abc import Callable
from typing import Any

from bre_jax import checks
from bre_jax.algorithms.credible import Credible
from bre_jax.algorithms.duel import Duel
from bre_jax.algorithms.dueling import Dueling
from bre_jax.algorithms.gap import Gap
from bre_jax.algorithms.glrt import Glrt
from bre_jax.algorithms.resample import Resample
from bre_jax.bounds.thresholds import THRESHOLDS
from bre_jax.errors import InputError

Preset = Callable[..., Dueling]

ALGORITHMS: dict[str, Callable[..., Any]] = {}
STOPS = ("resample", "posterior", "gap", "glrt")


def named(name: str, doc: str, preset: Preset) -> Preset:
    preset.__name__ = preset.__qualname__ = name.replace("-", "_")
    preset.__doc__ = doc
    ALGORITHMS[name] = preset
    return preset


def common_fields(name: str, delta: Any, epsilon: Any, budget: Any, batch: int) -> dict[str, Any]:
    """The fields that every preset sets."""
    return {"name": name, "delta": delta, "epsilon": epsilon, "budget": budget, "batch": batch}


def judge(
    stop: str, threshold: str | None, resample: Resample | None = None, gap: Gap | None = None
) -> Duel:
    """The duel that `stop` names, which is `resample` or `gap` itself if that is given."""
    checks.choice("stop", stop, STOPS)
    if stop in ("gap", "glrt"):
        gap = gap or Gap(width_for(threshold))
        return gap if stop == "gap" else Glrt(gap)
    if threshold is not None:
        raise InputError("threshold applies only to stop=gap and stop=glrt")
    return Credible() if stop == "posterior" else resample or Resample()


def width_for(threshold: str | None) -> str:
    checks.choice("threshold", threshold or "proven", THRESHOLDS)
    return "heuristic" if threshold == "heuristic" else "determinant"
