"""Which cells outside the grid were made from other inputs than their names now stand for."""

import functools
import json
import warnings
from collections.abc import Mapping
from typing import Any

from bre_jax.errors import InputError
from bre_jax.io.files import TABLE_SUFFIXES
from bre_jax.io.options import GOAL, TABLE, TARGET, given
from bre_jax.io.specs import file_suffix, users_module
from bre_jax.sweeps.cells import inside, load_problems, load_with_digest
from bre_jax.sweeps.fingerprint import cell_id
from bre_jax.sweeps.grid import Grid, Point

_GONE = "gone"  # the digest of what can no longer be loaded with a cell's options


def compare_inputs(entries: Mapping[str, Any], grid: Grid) -> tuple[set[str], set[str]]:
    """The cells whose inputs have surely changed, and those whose inputs surely have not.

    Only the files and modules that the grid names are opened, never those of the manifest alone.
    """
    problems, changed, same = {spec for spec, _ in grid.problems}, set[str](), set[str]()

    @functools.cache
    def data_by_group(spec: str, options: str) -> dict[str, str]:
        try:
            loaded = load_problems(Point(spec, "", json.loads(options)))
        except InputError:
            return {}
        return {problem.about.group: digest for problem, digest in loaded}

    @functools.cache
    def code_of(spec: str, options: str) -> str:
        try:
            return load_with_digest(Point("", spec, json.loads(options)))[1]
        except InputError:
            return _GONE

    with inside(grid.folder), warnings.catch_warnings(action="ignore"):
        for name, entry in entries.items():
            labels, options = entry["labels"], entry["options"]
            data, code = _builtin(labels["problem"]), _builtin(labels["algorithm"])
            if data is None and labels["problem"] in problems:
                own = json.dumps(given(options, TARGET | TABLE))
                data = data_by_group(labels["problem"], own).get(labels["group"], _GONE)
            if code is None and labels["algorithm"] in grid.algorithms:
                code = code_of(labels["algorithm"], json.dumps(given(options, GOAL)))
            stored = entry["inputs"] or (None, None)
            best: Any = [
                old if new is None else new for old, new in zip(stored, (data, code), strict=True)
            ]
            if None in best:
                continue
            if cell_id(labels, best[0], best[1], entry["stream_version"]) != name:
                changed.add(name)
            elif None not in (data, code):
                same.add(name)
    return changed, same


def _builtin(spec: str) -> str | None:
    """The digest of a built-in name, or None for a user's file or code."""
    return None if users_module(spec) or file_suffix(spec) in (".toml", *TABLE_SUFFIXES) else ""
