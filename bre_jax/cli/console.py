"""Messages for people. They go to standard error, which leaves standard output to results."""

import sys

from bre_jax.simulation.table import plain


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)
