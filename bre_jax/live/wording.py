"""Writes the summary of an `Advice` as the plain text that `bre-jax next` prints."""

import math
from collections.abc import Sequence
from typing import Any

from bre_jax.base.text import aligned, plain, title
from bre_jax.problems.assumptions import NEARLY_GAUSSIAN, NEARLY_GAUSSIAN_DIFFERENCES

_SHOWN_ARMS, _SHOWN_ITEMS = 20, 10

_ESTIMATED = {NEARLY_GAUSSIAN.phrase, NEARLY_GAUSSIAN_DIFFERENCES.phrase}
_GUARANTEES = {
    "frequentist": "A stop is wrong in under {delta:g} of experiments, however often you look "
    "(proven).",
    "measured": "A stop was wrong in under {delta:g} of the experiments that the manual "
    "simulates, with a look after every {step} (measured, not proven).",
    "none": "These figures may be wrong, as the rewards contradict that {unmet[0]}.",
}
_TIED = "The best arms tie, or nearly so, and may never stop; --epsilon allows a tie."
_ON_THE_LINE = "An arm is on the line, or nearly so, and may stay undecided; see --epsilon."
_QUESTIONS = {  # what the answer is, and what "ahead by" is measured from
    "above": ("over {:g}", "the level"),
    "within": ("within {:g} of the best", "the best estimate's arm"),
    "control": ("better than {}", "the control"),
}
_MODELS = {
    "untested": "The features' model has never been put to the test. That takes rewards of more "
    "arms than it has unknowns, and repeated ones unless you give --noise.",
    "set aside": "The features' model fits poorly, so each arm is judged by its own rewards.",
}


def format_advice(summary: dict[str, Any]) -> str:
    """Formats the dict that `Advice.summary` returns."""
    goal = [f"{name} {summary[name]:g}" for name in ("delta", "epsilon")]
    goal += ["smaller is better"] * summary["minimize"]
    lines = [title(summary, goal), _verdict(summary)]
    is_seen = all(arm["pulls"] > 1 for arm in summary["arms"])
    is_seen &= not (summary["matched_by"] and summary["waiting_for"])
    if more := summary["more_pulls"]:
        pending = ", counting those under way" * any(arm["pending"] for arm in summary["arms"])
        pulls = f"{more:,} more pull{'s' * (more > 1)}"
        lines.append(f"If the estimates hold, about {pulls} will do{pending}.")
    elif more is None and is_seen and summary["model"] != "in doubt":
        lines.append(_ON_THE_LINE if summary["question"] else _TIED)
    if summary["question"]:
        lines.append(f"{_asked(summary)}{' so far' * (not summary['stop'])}: ")
        lines[-1] += plain("; ".join(map(str, summary["recommend"]))) or "none"
    elif summary["recommend"]:
        names = plain("; ".join(map(str, summary["recommend"])))
        lines.append(f"best{'' if summary['stop'] else ' so far'}: {names}")
    if (chance := summary["probability_good"]) is not None and not summary["doubts"]:
        shown = f"{'over ' * (chance >= 0.999)}{min(chance, 0.999):.1%}"
        caution = ", which is no ground to stop" * (not summary["stop"])
        lines[-1] += f" (probability that it is good: {shown}{caution})"
    if summary["undecided"]:
        lines.append(f"undecided: {_some(summary['undecided'], _SHOWN_ARMS)}")
    return "\n".join([*lines, "", *_table(summary), *_next_scores(summary), "", *_promise(summary)])


def _asked(summary: dict[str, Any]) -> str:
    ((option, value),) = summary["question"].items()
    return plain(_QUESTIONS[option][0].format(value))


def _some(names: Sequence[object], most: int) -> str:
    more = f"; and {len(names) - most:,} more" * (len(names) > most)
    return plain("; ".join(map(str, names[:most]))) + more


def _verdict(summary: dict[str, Any]) -> str:
    if summary["doubts"]:
        return "GO ON: the table may not mean what it was taken to; see the warning."
    if summary["is_certain"]:
        return "STOP: no score that is still missing could change the answer."
    if summary["guarantee"] == "none" and summary["model"] == "in doubt":
        return "GO ON: the model fits poorly; see the warning."
    if summary["model"] == "in doubt":
        return "GO ON: the rewards cast doubt on the features' model, so the next pulls test it."
    if waiting := list(map(str, summary["waiting_for"])):
        pulls = {str(arm["arm"]): arm["pulls"] for arm in summary["arms"]}
        why = " Rewards that are mostly one value may hide rare large ones; see --range."
        if summary["matched_by"] == "block":
            why += " With one reward of each arm in a block, use --item."
        if summary["matched_by"] and not _ESTIMATED & {*summary["assumes"]}:
            whom = "control" if summary["question"] else "leader"
            why = f" Too few finished {summary['matched_by']}s are shared with the {whom}."
        why *= any(pulls[name] > 1 for name in waiting)
        return f"GO ON: too little is known of {_some(waiting, 5)}.{why}"
    evidence, threshold = summary["evidence"], summary["threshold"]
    if evidence > threshold and not summary["stop"] and summary["model"] == "untested":
        return "GO ON: the evidence is enough if the features' model holds; the next pulls test it."
    verdict = "STOP" if summary["stop"] else "GO ON"
    verdict += ", with no guarantee" * (summary["guarantee"] == "none" and summary["stop"])
    shown = format(evidence, ",.0f" if 100 < evidence < 1e9 else ".3g")
    return f"{verdict}: the evidence is {shown}, and {threshold:.3g} is enough."


def _table(summary: dict[str, Any]) -> list[str]:
    arms, allocation, leads = shown_arms(summary), summary["allocation"], summary["lead"]
    leads, relation = (
        (summary["excess"], "ahead by") if summary["question"] else (leads, "behind by")
    )
    heading = "if you go on" if summary["stop"] else "next pulls"
    is_pooled, has_items = summary["matched_by"] is None, summary["matched_by"] == "item"
    figures = _figures([arm["interval"] for arm in arms] if is_pooled else list(leads.values()))

    def between(ends: list[float] | None) -> str:
        return " to ".join(format(x, figures) for x in ends or []) or "-"

    rows = [
        {
            "arm": plain(str(arm["arm"])),
            "items" if has_items else "pulls": f"{arm['pulls']:,}",
            **({"under way": f"{arm['pending']:,}"} if any(a["pending"] for a in arms) else {}),
            "estimate": "-" if arm["estimate"] is None else format(arm["estimate"], figures),
            **({"95% interval": between(arm["interval"])} if is_pooled else {}),
            **({relation: between(leads.get(arm["arm"]))} if any(leads.values()) else {}),
            heading: f"{allocation[arm['arm']]:,}",
        }
        for arm in arms
    ]
    lines = aligned(rows)
    if rest := len(summary["arms"]) - len(arms):
        lines.append(f"The other {rest:,} arms get no pulls; --json lists them.")
    if not is_pooled:
        shared = f"{summary['matched_by']}s"
        whose = "control" if summary["question"] else "leader"
        lines.append(
            f"An estimate is the {whose}'s mean less its lead on the {shared} that both have."
        )
    elif any(leads.values()):
        origin = "".join(f"is against {_QUESTIONS[x][1]}. It " for x in summary["question"] or ())
        lines.append(
            f'"{relation}" {origin}allows for repeated looks, which the 95% intervals do not.'
        )
        if summary["stop"] and len(summary["arms"]) > 2:
            lines[-1] += " It is more cautious than the stop."
    return lines


def _next_scores(summary: dict[str, Any]) -> list[str]:
    """The lines that say which arms to score next, item by item."""
    arms: dict[str, list[str]] = {}
    for cell in summary["cells"]:
        arms.setdefault(str(cell["item"]), []).append(str(cell["arm"]))
    lines = [
        f"score item {plain(item)}: {plain('; '.join(names))}"
        for item, names in list(arms.items())[:_SHOWN_ITEMS]
    ]
    more = [f"and {len(arms) - len(lines):,} more items; --json lists them."]
    return ["", *lines, *more * (len(arms) > len(lines))] if lines else []


def _promise(summary: dict[str, Any]) -> list[str]:
    lines = [
        _GUARANTEES[summary["guarantee"]].format(step=summary["matched_by"] or "pull", **summary)
    ]
    if summary["guarantee"] != "none":
        lines.append(f"That assumes: {'; '.join(summary['assumes'])}.")
    if summary["model"] in _MODELS:
        lines.append(_MODELS[summary["model"]])
    if summary["stop"] and summary["matched_by"] and _ESTIMATED & {*summary["assumes"]}:
        lines.append(
            "Rare large differences, unseen so far, could overturn this stop. If rewards have "
            "limits, --range rules that out."
        )
    if unseen := summary["overturned_by"]:
        share = (
            f"{unseen['rate']:.0%}" if unseen["rate"] > 0.1 else f"1 in {1 / unseen['rate']:,.0f}"
        )
        lines.append(
            f"An unseen reward could overturn this stop: if {share} of "
            f"{plain(str(unseen['arm']))}'s rewards were {unseen['reward']:,.6g} or more, its "
            "pulls may have missed them all. If rewards have limits, --range rules that out."
        )
    return lines


def shown_arms(summary: dict[str, Any], most: int | None = None) -> list[dict[str, Any]]:
    """Chooses the arms to show, and returns them in their own order.

    The leaders and any control are chosen first, then the arms to pull, and then as many runners-up
    as there is room for.
    """
    leaders, allocation = set(summary["recommend"]), summary["allocation"]
    leaders |= {value for x, value in (summary["question"] or {}).items() if x == "control"}
    top = next((arm["estimate"] or 0 for arm in summary["arms"] if arm["arm"] in leaders), 0)

    def rank(arm: dict[str, Any]) -> tuple[bool, int, float]:
        distance = math.inf if arm["estimate"] is None else abs(arm["estimate"] - top)
        return arm["arm"] not in leaders, -allocation[arm["arm"]], distance

    needed = sum(name in leaders or pulls > 0 for name, pulls in allocation.items())
    kept = sorted(summary["arms"], key=rank)[: most or max(needed, _SHOWN_ARMS)]
    names = {arm["arm"] for arm in kept}
    return [arm for arm in summary["arms"] if arm["arm"] in names]


def _figures(intervals: Sequence[list[float] | None]) -> str:
    """A format spec with as many decimals as the narrowest interval needs."""
    widths = [high - low for low, high in (ends or (0, 0) for ends in intervals) if high > low]
    decimals = 2 - math.floor(math.log10(min(widths))) if widths else None
    return ".6g" if decimals is None or not -9 < decimals < 9 else f",.{max(decimals, 0)}f"
