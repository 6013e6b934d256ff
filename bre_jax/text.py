"""Text for a terminal."""

from typing import Any


def plain(text: str) -> str:
    """Users' text with its control characters spelt out, so that a terminal only shows it."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def spell(value: Any) -> str:
    """An option's value for people."""
    return "none" if value in (None, "") else f"{value:g}" if type(value) is float else str(value)


def aligned(rows: list[dict[str, str]]) -> list[str]:
    """Lines of a table: the headings, then the rows."""
    grid = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return [
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])])
        for line in grid
    ]
