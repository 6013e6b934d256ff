"""Reading TOML, and writing a file whole or not at all."""

import contextlib
import os
import secrets
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from bre_jax.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(str(error)) from None


@contextlib.contextmanager
def replacing(path: Path, drafts: Path | None = None) -> Iterator[BinaryIO]:
    """Yields a draft, by default beside `path`, that takes its place once it is on the disk."""
    draft = (drafts or path.parent) / f".{secrets.token_hex(8)}.draft"
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def writing(place: object, advice: str = "") -> Iterator[None]:
    """Turns a full disk or a missing permission into one message."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{place}: {error.strerror or error}{advice}") from None
