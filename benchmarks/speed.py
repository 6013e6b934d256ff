"""Useful pulls a second of bre_jax beside a scalar numba baseline, in float64 on one core.

    python benchmarks/speed.py               # about 25 minutes
    python benchmarks/speed.py --runs 100    # a first look; idle lanes then count against bre_jax

Half of the baseline's runs come before ours and half after, so that a machine whose speed drifts
treats both sides alike.
"""

import argparse
import os
import platform
import time

if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import baseline
import jax
import numba
import numpy as np

import bre_jax as bre

THETA = 2 * np.eye(5)[0]
ROW = "{:26}{:>7}{:>12}{:>8}{:>9}{:>12}{:>10}{:>11}"

# The problem, δ, our algorithms, and the baseline given the problem and δ.
WORK = {
    "bre-synthetic1": (
        "synthetic1:n=5",
        0.05,
        ["bre-g", "bre-g:sampler=literal"],
        lambda problem, delta: baseline.linear_bre_g(problem.model.features, THETA, delta),
    ),
    "bre-synthetic2": (
        "synthetic2:n=5,rho=0.5",
        0.01,
        ["bre-g", "bre-g:sampler=literal"],
        lambda problem, delta: baseline.independent_bre_g(problem.environment.means, delta),
    ),
    "lingape": (
        "synthetic1:n=5",
        0.05,
        ["lingape"],
        lambda problem, delta: baseline.lingape(problem.model.features, THETA, delta),
    ),
}


def timed(function, *arguments):
    began = time.perf_counter()
    return function(*arguments), time.perf_counter() - began


def compare(spec, delta, algorithms, make_baseline, runs):
    problem, rng = bre.load_problem(spec), np.random.default_rng(0)
    scalar = make_baseline(problem, delta)
    _, compiling = timed(scalar, rng, 0)

    def ours(name):
        return bre.simulate(problem, bre.load_algorithm(name, delta=delta), runs, devices=1)

    first, early = timed(scalar, rng, runs // 2)
    results = [ours(name) for name in algorithms]
    second, late = timed(scalar, rng, runs - runs // 2)
    pulls, answers = np.concatenate([first, second], axis=1)
    their_speed = pulls.sum() / (early + late)

    def show(name, pulls, errors, cut_off, seconds, compiling):
        speed = pulls.sum() / seconds
        figures = f"{pulls.mean():,.0f}", f"{errors.mean():.1%}", cut_off, f"{speed:,.0f}"
        print(ROW.format(name, runs, *figures, f"{speed / their_speed:.2f}x", f"{compiling:.1f}"))

    print(f"\n{spec}, delta {delta}")
    headings = "runs", "mean pulls", "errors", "cut off", "pulls/s", "vs numba", "compile s"
    print(ROW.format("", *headings))
    show("numba, as printed", pulls, answers != results[0].best[0], 0, early + late, compiling)
    for r in results:
        cut_off = r.summary()["cut_off"]
        show(r.algorithm, r.pulls, ~r.correct, cut_off, r.seconds, r.compile_seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", choices=WORK, action="append")
    options = parser.parse_args()
    pinned = "one core" if hasattr(os, "sched_setaffinity") else "NOT pinned to one core"
    print(f"{platform.machine()}, {pinned}; bre_jax on {jax.local_devices()[0].device_kind}")
    print(f"jax {jax.__version__}, numba {numba.__version__}")
    for name in options.only or WORK:
        compare(*WORK[name], options.runs)


if __name__ == "__main__":
    main()
