"""What the commands share. Messages go to standard error, which leaves the output to results."""

import argparse
import sys

from bre_jax.io.options import Options
from bre_jax.text import plain


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def add_options(parser: argparse.ArgumentParser, title: str, options: Options) -> None:
    group = parser.add_argument_group(title)
    for name, settings in options.items():
        group.add_argument("--" + name.replace("_", "-"), **settings)
