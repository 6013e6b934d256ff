"""What the commands share. Messages go to standard error, which leaves the output to results."""

import argparse
import sys

from bre_jax.errors import InputError
from bre_jax.io.options import Options
from bre_jax.text import plain


class Terminated(KeyboardInterrupt):
    """SIGTERM, which is how a scheduler says Ctrl-C."""


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def add_options(parser: argparse.ArgumentParser, title: str, options: Options) -> None:
    group = parser.add_argument_group(title)
    for name, settings in options.items():
        group.add_argument("--" + name.replace("_", "-"), **settings)


def add_cell_option(parser: argparse.ArgumentParser) -> None:
    about = "only the cell whose id starts so, or those with this label; repeatable"
    parser.add_argument("--cell", action="append", metavar="ID|LABEL=VALUE", help=about)


def chosen_labels(options: argparse.Namespace) -> dict[str, str]:
    labels = {}
    for text in options.cell or []:
        label, value = text.split("=", 1) if "=" in text else ("cell", text)
        label = label.strip().replace("-", "_")
        if label in labels:
            raise InputError(f"--cell names {label} twice")
        labels[label] = value.strip()
    return labels
