"""The processes of a `jax.distributed` job. They share nothing but the folder and an end."""

import contextlib
import itertools
import time
from collections.abc import Iterator
from typing import Any

import jax

from bre_jax.sweeps.shards import Shard

_sweeps = itertools.count()  # all processes make the same calls, so they count alike


def own_shard() -> Shard:
    return Shard(jax.process_index(), jax.process_count())


@contextlib.contextmanager
def ending_together() -> Iterator[None]:
    """A process that succeeds waits for the others.

    JAX would wait too, at exit, but after five minutes it gives up and ends them all.
    """
    if jax.process_count() == 1:
        yield
        return
    # JAX's public barriers are collectives, which time out and do not hear Ctrl-C.
    from jax._src.distributed import global_state

    client: Any = global_state.client
    ended = f"bre_jax/sweep{next(_sweeps)}/"
    try:
        yield
    finally:
        client.key_value_set(f"{ended}{jax.process_index()}", "ended")
    while len(client.key_value_dir_get(ended)) < jax.process_count():
        time.sleep(1)
