"""How many pulls does each algorithm need on a problem, and how often is it wrong?"""

import argparse
import itertools
import json
from pathlib import Path
from typing import Any

from bre_jax.checks import InputError
from bre_jax.cli import devices
from bre_jax.cli.console import tell
from bre_jax.engine.run import DEFAULT_MAX_PULLS
from bre_jax.io.output import check_destination, write_runs
from bre_jax.io.specs import is_users_code, load_algorithm, load_problem, parse_value
from bre_jax.simulation.plan import DTYPES, make_plan
from bre_jax.simulation.results import Results
from bre_jax.simulation.simulate import carry_out, check_size
from bre_jax.simulation.table import format_results

# Each group's options go, if given, to the Python function of the same purpose.
_GOAL: dict[str, dict[str, Any]] = {
    "delta": {"type": float, "help": "the error rate to stay under (0.05)"},
    "epsilon": {"type": float, "help": "an answer this close to the best is correct (0)"},
    "budget": {"type": parse_value, "metavar": "N", "help": "make exactly N pulls instead"},
    "batch": {"type": parse_value, "metavar": "N", "help": "pulls between updates (1)"},
}
_TABLE: dict[str, dict[str, Any]] = {
    "reward": {"metavar": "COL", "help": "the outcome, in a table with a row per observation"},
    "features": {"metavar": "A,B,...", "help": "columns of a linear model; text ones are one-hot"},
    "arm": {"metavar": "COL", "help": "the column that names the arms"},
    "successes": {"metavar": "COL", "help": "the successes, in a table of counts"},
    "trials": {"metavar": "COL", "help": "the trials, in a table of counts"},
    "levels": {"metavar": "COL=VALUE,...", "help": "columns of votes, and what each is worth"},
    "where": {"metavar": "COL=VALUE", "action": "append", "help": "keep only these rows"},
    "each": {"metavar": "COL", "help": "make a problem of each group"},
    "truth": {"choices": ["fit", "measured"], "help": "what is simulated, given features (fit)"},
    "noise": {"type": float, "metavar": "SD", "help": "the learner's sigma (estimated)"},
    "minimize": {"action": "store_const", "const": True, "help": "smaller rewards are better"},
}
_SIMULATION: dict[str, dict[str, Any]] = {
    "runs": {"type": parse_value, "metavar": "N", "help": "runs of each algorithm (1000)"},
    "seed": {"type": parse_value, "metavar": "N", "help": "the seed of all runs (0)"},
    "max-pulls": {
        "type": parse_value,
        "metavar": "N",
        "help": f"cut a run off after N pulls ({DEFAULT_MAX_PULLS:,})",
    },
    "dtype": {"choices": DTYPES, "help": "auto is float64 except on a TPU"},
    "lanes": {"type": parse_value, "metavar": "N", "help": "runs under way at once"},
    "devices": {"type": int, "metavar": "N", "help": "devices or CPU cores to use (all)"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", help="a built-in name, a .toml file, a table or file.py:name")
    parser.add_argument(
        "-a", "--algorithm", action="append", help="a name or file.py:name; repeatable (bre-g)"
    )
    parser.add_argument("--k", type=parse_value, help="find the best K arms")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write a row for each run")
    for title, flags in {"goal": _GOAL, "tables": _TABLE, "simulation": _SIMULATION}.items():
        group = parser.add_argument_group(title)
        for name, settings in flags.items():
            group.add_argument(f"--{name}", **settings)


def execute(options: argparse.Namespace) -> None:
    specs = options.algorithm or ["bre-g"]
    devices.configure(options.devices, any(map(is_users_code, [options.problem, *specs])))
    if options.out is not None:
        check_destination(options.out)
        if options.out.resolve() == Path(options.problem).resolve():
            raise InputError(f"--out {options.out} would overwrite the problem's own table")
    goal = _given(options, _GOAL)
    algorithms = [load_algorithm(spec, **goal) for spec in specs]
    loaded = load_problem(options.problem, options.k, **_given(options, _TABLE))
    problems = loaded if isinstance(loaded, list) else [loaded]
    settings = _given(options, _SIMULATION)
    # Plan everything first, so that the last one's error costs no finished work.
    plans = [make_plan(p, algorithm, **settings) for p in problems for algorithm in algorithms]
    check_size(plans)

    tell(f"devices: {devices.describe(plans[0].devices)}")
    for problem in problems:
        for note in problem.about.notes:
            tell(f"{problem.about.group}: {note}" if options.each else note)
    results = carry_out(plans)
    _report([results[i : i + len(specs)] for i in range(0, len(results), len(specs))], options)
    if any(each.partial for each in results):
        raise KeyboardInterrupt


def _given(options: argparse.Namespace, flags: dict[str, Any]) -> dict[str, Any]:
    names = (flag.replace("-", "_") for flag in flags)
    return {name: vars(options)[name] for name in names if vars(options)[name] is not None}


def _report(by_problem: list[list[Results]], options: argparse.Namespace) -> None:
    summaries = [[each.summary() for each in results] for results in by_problem]
    try:
        if options.json:
            print(json.dumps(list(itertools.chain(*summaries)), indent=2))
        else:
            print("\n\n".join(map(format_results, summaries)))
    finally:  # a closed pipe must not cost the file
        if options.out is not None:
            write_runs(list(itertools.chain(*by_problem)), options.out)
