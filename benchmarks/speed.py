"""Useful pulls a second of BRE-G beside a scalar numba baseline, in float64 on one core.

    python benchmarks/speed.py
    python benchmarks/speed.py --share 0.1    # a first look; idle lanes then count against bre_jax

Half of the baseline's runs come before ours and half after, so that a machine whose speed drifts
treats both sides alike.
"""

import argparse
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import baseline
import jax
import numba
import numpy as np
import pandas as pd
from measure import DATA, HEADINGS, TABLES, Timing, row, time_runs

import bre_jax as bre


class Work(NamedTuple):
    problem: str
    delta: float
    runs: dict[str, int]  # of each of our algorithms
    scalar_runs: int
    scalar: Callable  # the baseline, given the problem and δ


def linear(problem, delta):
    means, flat = problem.environment.means / problem.model.noise, problem.model.prior is None
    return baseline.linear_bre_g(problem.model.features, means, delta, flat)


def independent(problem, delta):
    rewards = baseline.gaussian_rewards(problem.environment.means)
    return baseline.independent_bre_g(problem.model.arms, rewards, delta)


def votes(problem, delta):
    levels = TABLES[Path(problem.about.name).name]["levels"]
    counts = pd.read_csv(problem.about.name)[list(levels)].to_numpy()
    rewards = baseline.vote_rewards(counts, np.array(list(levels.values())) / problem.model.noise)
    return baseline.independent_bre_g(problem.model.arms, rewards, delta, flat=True)


LITERAL = "bre-g:sampler=literal"
WORK = {
    "bre-synthetic1": Work("synthetic1:n=5", 0.05, {"bre-g": 10_000, LITERAL: 100}, 200, linear),
    "bre-synthetic2": Work(
        "synthetic2:n=5,rho=0.5", 0.01, {"bre-g": 10_000, LITERAL: 200}, 200, independent
    ),
    "crossed-barrel": Work("crossed_barrel.csv", 0.05, {"bre-g": 10_000}, 400, linear),
    "captions": Work("captions_509.csv", 0.05, {"bre-g": 10_000}, 200, votes),
}


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def compare(work, data, share):
    is_table = work.problem in TABLES
    if is_table and not (data / work.problem).is_file():
        print(f"\n{work.problem} is not in {data}; give its folder with --data")
        return
    spec = data / work.problem if is_table else work.problem
    problem, rng = bre.load_problem(spec, **TABLES.get(work.problem, {})), np.random.default_rng(0)
    scalar, half = work.scalar(problem, work.delta), max(1, round(share * work.scalar_runs / 2))
    _, compiling = timed(scalar, rng, 0)

    first, early = timed(scalar, rng, half)
    ours = {
        name: time_runs(
            problem,
            bre.load_algorithm(name, delta=work.delta),
            max(1, int(share * runs)),
            devices=1,
        )
        for name, runs in work.runs.items()
    }
    second, late = timed(scalar, rng, half)
    pulls, answers = np.concatenate([first, second], axis=1)
    wrong = answers != problem.environment.means.argmax()
    theirs = Timing(pulls, wrong, 0, 1, early + late, compiling)

    print(f"\n{work.problem}, delta {work.delta}\n{HEADINGS}  vs numba")
    for name, timing in {"numba, as printed": theirs, **ours}.items():
        print(f"{row(name, timing)}{timing.speed / theirs.speed:9.2f}x", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--share", type=float, default=1, help="of the usual numbers of runs")
    parser.add_argument("--only", choices=WORK, action="append")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of the real tables")
    options = parser.parse_args()
    pinned = "one core" if hasattr(os, "sched_setaffinity") else "NOT pinned to one core"
    print(f"{platform.machine()}, {pinned}; bre_jax on {jax.local_devices()[0].device_kind}")
    print(f"jax {jax.__version__}, numba {numba.__version__}")
    for name in options.only or WORK:
        compare(WORK[name], options.data, options.share)


if __name__ == "__main__":
    main()
