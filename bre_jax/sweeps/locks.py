"""Who is writing a sweep. The locks are the system's, so they end with their process."""

import contextlib
import fcntl
import json
import os
import platform
import secrets
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from bre_jax.sweeps.shards import Shard


class Claim(NamedTuple):
    """The work that a live writer has taken on."""

    writer: str
    shard: Shard
    cells: set[str]


@contextlib.contextmanager
def turn(folder: Path) -> Iterator[list[Claim]]:
    """Waits until no one else is changing the manifest or the claims, and yields the live ones."""
    with (folder / "turn").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield list(_live_claims(folder))


@contextlib.contextmanager
def claim(folder: Path, shard: Shard, cells: Collection[str]) -> Iterator[None]:
    """Enter this during a turn."""
    with (folder / f"{secrets.token_hex(8)}.claim").open("x") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump([f"process {os.getpid()} on {platform.node()}", shard, list(cells)], file)
        file.flush()
        os.fsync(file.fileno())
        yield


def _live_claims(folder: Path) -> Iterator[Claim]:
    for path in folder.glob("*.claim"):
        with path.open("r+") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                writer, shard, cells = json.load(file)
                yield Claim(writer, Shard(*shard), set(cells))
                continue
        path.unlink()
