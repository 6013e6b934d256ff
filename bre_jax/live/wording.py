"""Advice as plain text."""

import math
from collections.abc import Sequence
from typing import Any

from bre_jax.text import aligned, plain, title

_SHOWN_ARMS = 20

_GUARANTEES = {
    "frequentist": "A stop is wrong in under {delta:g} of experiments, however often you look "
    "(proven).",
    "measured": "A stop was wrong in under {delta:g} of simulated experiments, with a look after "
    "every pull (measured, not proven).",
    "none": "The model fits poorly, so these figures may be wrong, and no evidence is enough.",
}


def format_advice(summary: dict[str, Any]) -> str:
    """From `Advice.summary()`."""
    goal = [f"{name} {summary[name]:g}" for name in ("delta", "epsilon")]
    evidence = (
        f"the evidence is {summary['evidence']:.3g}, and {summary['threshold']:.3g} is enough"
    )
    lines = [title(summary, goal), f"{'STOP' if summary['stop'] else 'GO ON'}: {evidence}."]
    if summary["guarantee"] == "none":
        lines[-1] = "GO ON: the model fits poorly; see the warning."
    elif waiting := list(map(str, summary["waiting_for"])):
        more = f"; and {len(waiting) - 5:,} more" * (len(waiting) > 5)
        lines[-1] = f"GO ON: too little is known of {plain('; '.join(waiting[:5]))}{more}."
    if summary["recommend"]:
        names = plain("; ".join(map(str, summary["recommend"])))
        chance = min(summary["probability_good"], 0.999)
        lines.append(
            f"best{'' if summary['stop'] else ' so far'}: {names} "
            f"(probability that it is good: {'over ' * (chance == 0.999)}{chance:.1%})"
        )
    arms, allocation = shown_arms(summary), summary["allocation"]
    heading = "if you go on" if summary["stop"] else "next pulls"
    figures = _figures(arms)
    rows = [
        {
            "arm": plain(str(arm["arm"])),
            "pulls": f"{arm['pulls']:,}",
            **({"under way": f"{arm['pending']:,}"} if any(a["pending"] for a in arms) else {}),
            "estimate": "-" if arm["estimate"] is None else format(arm["estimate"], figures),
            "95% interval": " to ".join(format(x, figures) for x in arm["interval"] or []) or "-",
            heading: f"{allocation[arm['arm']]:,}",
        }
        for arm in arms
    ]
    lines += ["", *aligned(rows)]
    if rest := len(summary["arms"]) - len(arms):
        lines.append(f"The other {rest:,} arms get no pulls; --json lists them.")
    lines += ["", _GUARANTEES[summary["guarantee"]].format(**summary)]
    if summary["guarantee"] != "none":
        lines.append(f"That assumes: {'; '.join(summary['assumes'])}.")
    return "\n".join(lines)


def shown_arms(summary: dict[str, Any], most: int | None = None) -> list[dict[str, Any]]:
    """In order: the leaders, those to pull, and as many runners-up as there is room for."""
    leaders, allocation = set(summary["recommend"]), summary["allocation"]
    top = next((arm["estimate"] for arm in summary["arms"] if arm["arm"] in leaders), 0)

    def rank(arm: dict[str, Any]) -> tuple[bool, int, float]:
        distance = math.inf if arm["estimate"] is None else abs(arm["estimate"] - top)
        return arm["arm"] not in leaders, -allocation[arm["arm"]], distance

    needed = sum(name in leaders or pulls > 0 for name, pulls in allocation.items())
    kept = sorted(summary["arms"], key=rank)[: most or max(needed, _SHOWN_ARMS)]
    names = {arm["arm"] for arm in kept}
    return [arm for arm in summary["arms"] if arm["arm"] in names]


def _figures(arms: Sequence[dict[str, Any]]) -> str:
    """A format with the digits that the narrowest interval needs."""
    widths = [high - low for low, high in (arm["interval"] or (0, 0) for arm in arms) if high > low]
    decimals = 2 - math.floor(math.log10(min(widths))) if widths else None
    return ".6g" if decimals is None or not -9 < decimals < 9 else f",.{max(decimals, 0)}f"
