"""A sweep's figures as a LaTeX table."""

from collections.abc import Sequence
from typing import Any

from bre_jax.simulation.table import notes, rows
from bre_jax.sweeps.selection import worth_showing
from bre_jax.text import plain, spell

_FIGURES = ("runs", "mean pulls", "sd", "errors (95% interval)", "cut off", "failed", "guarantee")
_ESCAPES = str.maketrans(
    {
        **{special: "\\" + special for special in "&%$#_{}"},
        # After the \\ that ends a row, these would be taken for its arguments.
        **{special: "{" + special + "}" for special in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def latex_table(cells: Sequence[dict[str, Any]]) -> str:
    labels = [*(label for label in worth_showing(cells) if label != "algorithm"), "algorithm"]
    figures = rows(cells)
    headings = [name for name in _FIGURES if name in figures[0]]
    body = [
        [_text(spell(cell[label])) for label in labels[:-1]]
        + [_text(row["algorithm"])]
        + [_figure(row[name]) for name in headings]
        for cell, row in zip(cells, figures, strict=True)
    ]
    width = len(labels) + len(headings)
    lines = [
        rf"\begin{{tabular}}{{{'l' * len(labels)}{'r' * len(headings)}}}",
        r"\hline",
        _line([_text(name) for name in labels + headings]),
        r"\hline",
        *map(_line, body),
        r"\hline",
        *(_line([rf"\multicolumn{{{width}}}{{l}}{{{_figure(note)}}}"]) for note in notes(cells)),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _text(text: str) -> str:
    return plain(text).translate(_ESCAPES)


def _figure(text: str) -> str:
    return _text(text).replace(r"\textgreater{}=", r"$\geq$")


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
