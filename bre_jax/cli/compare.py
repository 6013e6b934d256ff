"""How many pulls does each algorithm need to reach the same measured error?"""

import argparse
import json

from bre_jax.base import interrupts
from bre_jax.cli.console import (
    add_plot,
    add_simulation,
    check_plot,
    load_simulation,
    save_plot,
    tell,
    tell_notes,
)
from bre_jax.io.options import SIMULATION, given

_HELP = {
    "budget": "fixed budgets of up to N pulls, in place of thresholds",
    "runs": "runs at each setting (100 over --error)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_simulation(parser, _HELP)
    parser.add_argument("--error", type=float, default=0.01, help="the rate to reach (0.01)")
    add_plot(parser, "the measured error against the pulls")


def execute(options: argparse.Namespace) -> None:
    from bre_jax.simulation.comparison import compare
    from bre_jax.simulation.hints import hinting

    problems, algorithms = load_simulation(options)
    check_plot(options, len(problems))
    tell_notes(problems)
    settings = given(vars(options), SIMULATION)
    with interrupts.hearing(), hinting(tell):
        try:
            found = [compare(each, algorithms, options.error, **settings) for each in problems]
        finally:
            interrupts.check()  # `simulate` raises the same error for both signals
    if options.json:
        print(json.dumps([row for each in found for row in each.summary()], indent=2))
    else:
        print("\n\n".join(map(repr, found)))
    if options.plot is not None:
        from bre_jax.plots.comparison import draw

        save_plot(draw(found), options.plot)
