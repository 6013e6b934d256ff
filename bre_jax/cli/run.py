"""How many pulls does each algorithm need on a problem, and how often is it wrong?"""

import argparse
import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING

from bre_jax.base import interrupts
from bre_jax.base.errors import InputError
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

if TYPE_CHECKING:
    from bre_jax.simulation.results import Results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_simulation(parser)
    parser.add_argument("--out", type=Path, metavar="FILE", help="write a row for each run")
    add_plot(parser, "the stopping times and the arms' shares")


def execute(options: argparse.Namespace) -> None:
    from bre_jax.io.files import check_destination
    from bre_jax.io.output import describe_devices
    from bre_jax.simulation.hints import hinting
    from bre_jax.simulation.plan import make_plan
    from bre_jax.simulation.simulate import carry_out, check_size

    if options.out is not None:
        check_destination(options.out)
        if options.out.resolve() == Path(options.problem).resolve():
            raise InputError(f"--out {options.out} would overwrite the problem's own table")
    problems, algorithms = load_simulation(options)
    check_plot(options, len(problems))
    settings = given(vars(options), SIMULATION)
    # Plan every simulation first, so that an error in the last one wastes no finished work.
    plans = [make_plan(p, algorithm, **settings) for p in problems for algorithm in algorithms]
    check_size(plans)

    tell(f"devices: {describe_devices(plans[0].devices)}")
    tell_notes(problems)
    with interrupts.hearing():
        with hinting(tell):
            results, step = carry_out(plans), len(algorithms)
        by_problem = [results[i : i + step] for i in range(0, len(results), step)]
        _report(by_problem, options)
        if options.plot is not None:
            from bre_jax.plots.runs import draw

            save_plot(draw(by_problem), options.plot)
        interrupts.check()  # `carry_out` caught it, to keep the finished runs
    if any(each.partial for each in results):
        raise KeyboardInterrupt


def _report(by_problem: "list[list[Results]]", options: argparse.Namespace) -> None:
    from bre_jax.io.output import write_runs
    from bre_jax.simulation.table import format_results

    summaries = [[each.summary() for each in results] for results in by_problem]
    try:
        if options.json:
            print(json.dumps(list(itertools.chain(*summaries)), indent=2))
        else:
            print("\n\n".join(map(format_results, summaries)))
    finally:  # write the file even if standard output is a closed pipe
        if options.out is not None:
            write_runs(list(itertools.chain(*by_problem)), options.out)
