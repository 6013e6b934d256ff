"""What growing batches save and cost, in float64 on one core, with compilation left out.

    python benchmarks/batches.py
    python benchmarks/batches.py --share 0.1    # a first look

It exits with 1 if a figure misses its target.
"""

import argparse
import os
import sys
import time
from pathlib import Path

if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.environ.setdefault("BRE_JAX_CPU_KERNELS", "1")

import baseline
import numpy as np
from measure import DATA, TABLES, Timing, markdown, time_runs

import bre_jax as bre

GROWING = "1%"


def timed(problem, preset, runs, options, **fields):
    algorithm = bre.load_algorithm(preset, **fields)
    return time_runs(problem, algorithm, max(2, round(runs * options.share)), devices=1)


def line(work, code, timing, against=None, faster=None, more=None):
    """A row, and whether it is so much `faster` a run than another, with so few `more` pulls."""
    runs, mean = len(timing.pulls), timing.pulls.mean()
    cells = {
        "Work": work,
        "Code": code,
        "Runs": f"{runs:,}",
        "Mean pulls": f"{mean:,.0f} ± {timing.pulls.std(ddof=1) / runs**0.5:,.0f}",
        "Errors": f"{timing.wrong.mean():.2%}",
        "Cut off": timing.cut_off,
        "ms a run": f"{1e3 * timing.seconds / runs:,.2f}",
        "Speed": "",
        "Pulls": "",
    }
    if against is None:
        return cells, True
    speed = against[0].seconds / len(against[0].pulls) / (timing.seconds / runs)
    extra = mean / against[-1].pulls.mean() - 1
    cells |= {"Speed": f"{speed:,.3g}×", "Pulls": f"{extra:+.1%}"}
    return cells, speed >= (faster or 0) and (more is None or abs(extra) <= more)


def lingape(options):
    work, problem = "`synthetic1:n=5`", bre.load_problem("synthetic1:n=5")
    scalar = baseline.lingape(problem.model.features, 2 * np.eye(5)[0], 0.05)
    scalar(rng := np.random.default_rng(0), 0)

    def half():
        began = time.perf_counter()
        return *scalar(rng, max(1, round(300 * options.share))), time.perf_counter() - began

    first = half()
    single, growing = (timed(problem, "lingape", 10_000, options, batch=x) for x in (1, GROWING))
    pulls, answers, seconds = zip(first, half(), strict=True)
    numba = Timing(np.concatenate(pulls), np.concatenate(answers) != 0, 0, 1, sum(seconds), 0)
    yield line(work, "numba LinGapE", numba)
    yield line("", "`lingape`", single, [numba], faster=2)
    yield line("", f"`lingape:batch={GROWING}`", growing, [numba, single], faster=100, more=0.1)


def captions(options):
    if not (table := options.data / "captions_512.csv").is_file():
        print(f"{table} is missing; give its folder with --data", file=sys.stderr)
        return
    problem = bre.load_problem(table, **TABLES["captions_509.csv"])
    single = timed(problem, "bre-g", 64, options, epsilon=0.2)
    growing = timed(problem, "bre-g", 256, options, epsilon=0.2, batch=GROWING)
    yield line("4,399 captions, ε = 0.2", "`bre-g`", single)
    yield line("", f"`bre-g:batch={GROWING}`", growing, [single], faster=30, more=0.15)


def rare_rates(options):
    problem = bre.bernoulli_problem([0.02, 0.024])
    single = timed(problem, "next", 2_000, options)
    growing = timed(problem, "next", 10_000, options, batch=GROWING)
    yield line("Rates of 2% and 2.4%", "`next`", single)
    cells, _ = line("", f"`next:batch={GROWING}`", growing, [single])
    yield cells, growing.seconds / len(growing.pulls) < 1e-3


WORK = {"lingape": lingape, "captions": captions, "rare-rates": rare_rates}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--share", type=float, default=1, help="of the usual numbers of runs")
    parser.add_argument("--only", choices=WORK, action="append")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of the real tables")
    options = parser.parse_args()
    return 0 if markdown(row for name in options.only or WORK for row in WORK[name](options)) else 1


if __name__ == "__main__":
    sys.exit(main())
