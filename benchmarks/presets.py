"""Pulls a second of every preset beside its family's scalar baseline, in float64 on one core.

    python benchmarks/presets.py
    python benchmarks/presets.py --only 'koolen-*@eb-tc' --only 'tree-3x3@*' --json rows.json

Every preset runs on Gaussian and on Bernoulli arms, and those made for them on the linear, top-K
and tree problems, at δ = 0.05. Compilation is left out on both sides, and half of a baseline's runs
come before ours and half after. It exits with 1 if a ratio is under its target.

The column "Baseline" names the preset whose rules the baseline follows. Where that is the row's
own, the mean pulls should agree. Elsewhere, as for `next` beside EB-TC, only pulls/s compare.
"""

import argparse
import functools
import json
import os
import platform
import sys
import time
from fnmatch import fnmatchcase
from pathlib import Path

if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.environ.setdefault("BRE_JAX_CPU_KERNELS", "1")

import jax
import numba
import numpy as np
from baseline_parts import Case
from families import BASELINES, FAMILY_AND_LEAD, VECTORISED, baselines_for
from measure import BUDGETED, Timing, markdown, time_runs

import bre_jax as bre
from bre_jax.algorithms.presets import ALGORITHMS
from bre_jax.base.errors import InputError
from bre_jax.simulation.plan import make_plan
from bre_jax.simulation.stream import Stream

ENOUGH_RUNS = 2_000  # with fewer, lanes that idle at the end take much of the time
LONGEST = 5  # times --seconds, which a row may take to reach them
PILOT_SECONDS = 0.3


def linear(features, theta):
    return Case(features @ theta, features=features, theta=theta)


def unit_vectors(arms, d):
    vectors = np.random.RandomState(0).standard_normal((arms, d))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


KOOLEN, FIFTY, LEVELS = np.arange(5) / 10, unit_vectors(50, 10), np.arange(1, 11)
SYNTHETIC = np.vstack([np.eye(5), [np.cos(0.2), np.sin(0.2), 0, 0, 0]])
TREE = np.array([0.45, 0.5, 0.55, 0.35, 0.4, 0.6, 0.3, 0.47, 0.52])
BUILT_IN = {
    "koolen-gaussian": "koolen-gaussian",
    "koolen-bernoulli": "koolen-bernoulli",
    "linear": "synthetic1:n=5,angle=0.2",
    "tree-3x3": "tree-3x3",
}
# Each problem as the baselines see it, and its presets.
PROBLEMS = {
    "koolen-gaussian": (Case(KOOLEN / 0.5), " ".join(ALGORITHMS)),
    "koolen-bernoulli": (Case(KOOLEN, True), " ".join(ALGORITHMS)),
    "linear": (
        linear(SYNTHETIC, 2 * np.eye(5)[0]),
        "bre-g bre-r bre-a lingape bayesgap bayesgap-b bayesgap-f xy-static rage track-and-stop "
        "lingifa xy-adaptive od-linbai lingame fws",
    ),
    "top-3-of-20": (
        Case(np.arange(20) / 4, k=3),
        "bre-g blucb eb-tc lucb ugape racing lingape-1 lingape-2 track-and-stop",
    ),
    "tree-3x3": (
        Case(TREE, True, replies=3),
        "bre-g m-lucb lucb-mcts ugape-mcts find-top-winner track-and-stop",
    ),
    "rare-rates": (Case(np.array([0.02, 0.024]), True), "eb-tc"),
    "linear-50x10": (linear(FIFTY, 0.7 * FIFTY[0]), "lingape"),
    "bernoulli-55": (
        Case(np.repeat(0.75 * 3 ** (-LEVELS / 10), LEVELS), True, budget=3_000),
        "successive-rejects",
    ),
}
# Against these baselines. Against any other scalar one it is 1.
TARGETS = {
    "koolen-bernoulli@eb-tc, plain": 1.5,
    "rare-rates@eb-tc, plain": 1.5,
    "linear-50x10@lingape": 1.5,
}
# Roughly, to choose the runs of rows that have no baseline to go by.
MEAN_PULLS = {"linear": 3_000, "top-3-of-20": 4_000, "tree-3x3": 8_000}


def our_problem(name):
    case = PROBLEMS[name][0]
    if name in BUILT_IN:
        return bre.load_problem(BUILT_IN[name])
    if case.features is not None:
        bound = np.linalg.norm(case.theta)
        return bre.linear_problem(case.features, case.theta, prior=(0.0, 1.0), norm_bound=bound)
    make = bre.bernoulli_problem if case.is_bernoulli else bre.gaussian_problem
    return make(case.means, k=case.k)


@functools.cache
def compiled(name, baseline):
    simulate = BASELINES[baseline](PROBLEMS[name][0])
    simulate(np.random.default_rng(0), 1)
    return simulate


def time_baseline(simulate, rng, seconds):
    """(pulls, answers, seconds) of lots of runs, which grow until the time is used."""
    lots, runs, made, spent = [], 1, 0, 0.0
    while runs:
        began = time.perf_counter()
        lots.append((*simulate(rng, runs), time.perf_counter() - began))
        made, spent = made + runs, spent + lots[-1][2]
        runs = int(np.clip((seconds - spent) * made / spent, 0, 4 * made))
    return lots


def joined(lots, case):
    pulls, answers, seconds = zip(*lots, strict=True)
    return Timing(
        np.concatenate(pulls), np.concatenate(answers) != case.best, 0, 1, sum(seconds), 0
    )


def runs_for(plan, likely_pulls, seconds):
    """From the first moments of an endless simulation. `likely_pulls` stands in if few runs end."""
    stream, ended, pulls = Stream([plan], [[range(plan.facts["requested"])]]), 0, 0
    for news in stream:
        ended += sum(len(part.runs) for part in news.ended)
        pulls += sum(int(part.outcomes.pulls.sum()) for part in news.ended)
        if stream.seconds[0] > PILOT_SECONDS:
            break
    lanes = np.count_nonzero(news.pulls_under_way)  # the other runs are waiting for one
    pulls += int(news.pulls_under_way.sum())
    mean = pulls / (ended + lanes / 2)
    rate = pulls / stream.seconds[0] / (mean if ended > lanes else max(mean, likely_pulls))
    return int(max(rate * seconds, min(ENOUGH_RUNS, LONGEST * rate * seconds), lanes))


def figures(timing):
    runs = len(timing.pulls)
    return {
        "runs": runs,
        "mean_pulls": float(timing.pulls.mean()),
        "standard_error": float(timing.pulls.std() / max(runs - 1, 1) ** 0.5),
        "errors": float(timing.wrong.mean()),
        "cut_off": timing.cut_off,
        "busy": timing.busy,
        "seconds": float(timing.seconds),
        "pulls_per_second": float(timing.speed),
    }


def measured(name, preset, seconds, runs):
    """A record for each of the preset's baselines, or one without any."""
    case, problem, rng = PROBLEMS[name][0], our_problem(name), np.random.default_rng(0)
    record = {"problem": name, "preset": preset, "family": FAMILY_AND_LEAD[preset][0]}
    goal = {"budget": case.budget} if preset in BUDGETED else {"delta": case.delta}
    algorithm = bre.load_algorithm(preset, **goal)
    try:
        endless = make_plan(problem, algorithm, 10**8, devices=1)
    except InputError as refusal:
        return [record | {"refused": str(refusal)}]

    scalars = {baseline: compiled(name, baseline) for baseline in baselines_for(preset, case)}
    lots = {baseline: time_baseline(run, rng, seconds / 2) for baseline, run in scalars.items()}
    guesses = [joined(own, case).pulls.mean() for own in lots.values()] or [MEAN_PULLS[name]]
    runs = runs or runs_for(endless, goal.get("budget", guesses[0]), seconds)
    ours = time_runs(problem, algorithm, runs, devices=1)
    record |= {"ours": figures(ours)}
    records = []
    for baseline, run in scalars.items():
        theirs = joined(lots[baseline] + time_baseline(run, rng, seconds / 2), case)
        target = None if baseline.endswith(VECTORISED) else TARGETS.get(f"{name}@{baseline}", 1)
        compared = {"ratio": float(ours.speed / theirs.speed), "target": target}
        records.append(record | {"baseline": baseline, "theirs": figures(theirs)} | compared)
    return records or [record]


def side(own):
    return [
        f"{own['runs']:,}",
        f"{own['mean_pulls']:,.0f} ± {own['standard_error']:,.0f}",
        f"{own['errors']:.2%}",
        f"{own['cut_off']:,}",
        f"{own['pulls_per_second']:,.0f}",
    ]


def table_row(record):
    """Its cells, and whether it meets its target."""
    headings, target = ["Runs", "Mean pulls", "Errors", "Cut off", "Pulls/s"], record.get("target")
    theirs = side(record["theirs"]) if "theirs" in record else [""] * len(headings)
    cells = {key.capitalize(): record[key] for key in ("problem", "preset", "family")}
    cells |= zip(headings, side(record["ours"]), strict=True)
    cells |= {"Busy": f"{record['ours']['busy']:.0%}", "Baseline": record.get("baseline", "none")}
    cells |= zip((f"Its {heading.lower()}" for heading in headings), theirs, strict=True)
    cells |= {
        "Ratio": f"{record['ratio']:.3g}" if "ratio" in record else "",
        "Target": target or "",
    }
    return cells, target is None or record["ratio"] >= target


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--only",
        action="append",
        metavar="PROBLEM@PRESET",
        help=f"a pattern; the problems are {', '.join(PROBLEMS)}",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="is rewritten after each row")
    parser.add_argument("--seconds", type=float, default=2, help="for each side of a row")
    parser.add_argument("--runs", type=int, help="of bre_jax, in place of what fills the time")
    options = parser.parse_args()
    if orphans := ALGORITHMS.keys() - FAMILY_AND_LEAD.keys():
        parser.error(f"families.py has no family for {', '.join(sorted(orphans))}")
    if options.seconds <= 0 or (options.runs is not None and options.runs < 1):
        parser.error("--seconds and --runs must be positive")
    rows = [f"{name}@{preset}" for name, (_, own) in PROBLEMS.items() for preset in own.split()]
    patterns = options.only or ["*"]
    for pattern in patterns:
        if not any(fnmatchcase(row, pattern) for row in rows):
            parser.error(f"no PROBLEM@PRESET matches {pattern}")
    rows = [row for row in rows if any(fnmatchcase(row, pattern) for pattern in patterns)]

    pinned = "one core" if hasattr(os, "sched_setaffinity") else "NOT pinned to one core"
    print(f"{platform.machine()}, {pinned}; bre_jax on {jax.local_devices()[0].device_kind}")
    print(f"jax {jax.__version__}, numba {numba.__version__}, numpy {np.__version__}")
    records = []

    def table():
        for row in rows:
            new = measured(*row.split("@"), options.seconds, options.runs)
            records.extend(new)
            if options.json:
                options.json.write_text(json.dumps(records, indent=1) + "\n")
            yield from (table_row(record) for record in new if "refused" not in record)

    holds = markdown(table())
    for record in records:
        if "refused" in record:
            print(f"\nSkipped {record['problem']}@{record['preset']}: {record['refused']}")
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
