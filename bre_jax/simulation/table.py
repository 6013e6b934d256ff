"""Summaries of one problem as plain text. No pull count appears without errors and cut-offs."""

from collections.abc import Sequence
from typing import Any

_SHOWN_ARMS = 10


def format_results(summaries: Sequence[dict[str, Any]]) -> str:
    """A table with a row for each of these `Results.summary()` dicts."""
    first = summaries[0]
    settings = [
        f"{name} {first[name]:g}" for name in ("delta", "epsilon") if _same(summaries, name)
    ]
    title = ", ".join(filter(None, [first["problem"], first["group"], *settings]))
    rows = [_row(summary) for summary in summaries]
    if not any(summary["failed"] for summary in summaries):
        rows = [{name: cell for name, cell in row.items() if name != "failed"} for row in rows]

    lines = [plain(title), *_best(first), "", *_aligned(rows)]
    if any(summary["cut_off"] or summary["failed"] for summary in summaries):
        lines.append(">= marks lower limits: some runs were cut off or failed.")
    if any(summary["partial"] for summary in summaries):
        lines.append("PARTIAL: interrupted. Finished runs are the short ones, so pulls read low.")
    return "\n".join(lines)


def plain(text: str) -> str:
    """Users' text with its control characters spelt out, so that a terminal only shows it."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _same(summaries: Sequence[dict[str, Any]], name: str) -> bool:
    return len({summary[name] for summary in summaries}) == 1


def _best(summary: dict[str, Any]) -> list[str]:
    best, names = summary["best"], summary["arm_names"]
    if best is None:
        return []
    shown = [f"{arm} ({plain(names[arm])})" if names else str(arm) for arm in best[:_SHOWN_ARMS]]
    more = ", ..." if len(best) > _SHOWN_ARMS else ""
    return [f"best {'arm' if len(best) == 1 else 'arms'}: {', '.join(shown)}{more}"]


def _row(summary: dict[str, Any]) -> dict[str, str]:
    runs, (low, high) = summary["runs"], summary["error_interval"]
    limit = ">=" if summary["cut_off"] or summary["failed"] else ""

    def figure(name: str, style: str, prefix: str = "") -> str:
        return "-" if summary[name] is None else prefix + format(summary[name], style)

    return {
        "algorithm": plain(summary["algorithm"]),
        "runs": figure("runs", ","),
        "mean pulls": figure("mean_pulls", ",.1f", limit),
        "sd": figure("sd_pulls", ",.0f"),
        "median": figure("median_pulls", ",.0f", limit),
        "errors (95% interval)": (
            f"{summary['errors'] / runs:.2%} ({100 * low:.2f}-{high:.2%})" if runs else "-"
        ),
        "cut off": figure("cut_off", ","),
        "failed": figure("failed", ","),
        "regret": figure("mean_regret", ".2g"),
        "guarantee": summary["guarantee"],
        "seconds": figure("seconds", ".1f"),
    }


def _aligned(rows: list[dict[str, str]]) -> list[str]:
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return [
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in grid
    ]
