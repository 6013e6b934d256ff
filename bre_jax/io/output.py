"""A row for each run, as CSV, TSV or Parquet."""

import os
from collections.abc import Sequence
from pathlib import Path

from bre_jax.checks import InputError
from bre_jax.io.specs import TABLE_SUFFIXES
from bre_jax.simulation.results import Results

FORMAT_VERSION = 1

_FORMULA = r"^(?=[=+\-@\t\r])(?![+-][\d.]+$)"  # what a spreadsheet would run and not show


def check_destination(path: Path) -> None:
    """Refuses, before any work is done, a file that could not be written."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"--out {path}: the name must end in {', '.join(TABLE_SUFFIXES)}")
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise InputError(f"--out {path}: cannot write a file there")


def write_runs(results: Sequence[Results], path: Path) -> None:
    """Writes the file whole or not at all."""
    import pandas as pd

    frames = [each.to_frame().assign(partial=each.partial) for each in results]
    frame = pd.concat(frames, ignore_index=True).assign(format_version=FORMAT_VERSION)
    draft, suffix = path.with_name(f".{path.name}.{os.getpid()}"), path.suffix.lower()
    try:
        if suffix == ".parquet":
            frame.to_parquet(draft, index=False)
        else:
            for column in ("algorithm", "problem", "group"):
                frame[column] = frame[column].astype(object).str.replace(_FORMULA, "'", regex=True)
            frame.to_csv(draft, index=False, sep="\t" if suffix == ".tsv" else ",")
        draft.replace(path)
    except OSError as error:
        raise InputError(f"--out {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
