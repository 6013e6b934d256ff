"""Redraws Figure 1 and Table 1 of the BRE paper (Li, Du and Zhu 2021).

    python benchmarks/paper.py                         # under 5 minutes on 2 cores
    python benchmarks/paper.py --full                  # more points, and the paper's cap of 1e8
    python benchmarks/paper.py --only c d --r6a FILE   # those panels, on Yahoo's log

Each core takes jobs in turn and stores their totals as JSON. The figure and the tables are drawn
from all that the folder holds. Compiling is most of the quick mode's time, so it keeps only
n = 2, 5, 10 and K = 1, 3; it also makes fewer runs, and cuts off Table 1's slow methods early.
"""

import argparse
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation
from scipy import stats

import bre_jax as bre
from bre_jax.engine.outcomes import Status
from bre_jax.problems.builtin import paper_subset, subset, synthetic1, synthetic2
from bre_jax.simulation.plan import make_plan
from bre_jax.simulation.results import clopper_pearson
from bre_jax.simulation.stream import Stream

# The paper's LinGapE counts match its loosest width. BayesGap takes its intervals from LinGapE.
METHODS = {name: name.lower() for name in ["BRE-G", "BRE-R", "BRE-A", "BLUCB"]} | {
    name: f"{name.lower()}:width=dimension"
    for name in ["LinGapE", "LinGapE-1", "LinGapE-2", "BayesGap-B", "BayesGap-F"]
}
BRES, SLOW = ["BRE-G", "BRE-R", "BRE-A"], ["BLUCB", "BayesGap-B", "BayesGap-F"]
PANELS = {"a": "n", "b": "ρ", "c": "K", "d": "K"}
RHOS = (0.1, 0.2, 0.3, 0.4, 0.5)
TABLE_N, CAP = 5, 10**8
SUBSET_SEED = 17  # the first with every gap over 0.05 for K = 1 to 5, T2's included
SLOW_RUNS = 10


class Mode(NamedTuple):
    ns: tuple[int, ...]
    ks: tuple[int, ...]
    long_runs: int  # on synthetic1
    runs: int
    slow_cap: int


QUICK = Mode((2, 5, 10), (1, 3), 48, 64, 10**6)
FULL = Mode(tuple(range(2, 11)), (1, 3, 5), 200, 200, CAP)


class Job(NamedTuple):
    """Problems of one shape, which are compiled once."""

    part: str
    method: str
    xs: tuple[float, ...]
    runs: int
    cap: int = CAP
    goal: str = "sum"

    @property
    def name(self):
        return f"{self.part}-{self.method}-{self.goal}-{self.xs[0]}"


def jobs_of(mode):
    """The longest first, so that no core is left with one at the end."""
    yield from (Job("table", method, (TABLE_N,), SLOW_RUNS, mode.slow_cap) for method in SLOW)
    for method in ["LinGapE", *BRES]:
        # LinGapE's runs are far longer than BRE's, and vary far less.
        runs = mode.long_runs // (4 if method == "LinGapE" else 1)
        yield from (Job("a", method, (n,), runs) for n in mode.ns[::-1])
    runs = mode.runs
    yield from (Job("b", method, RHOS, runs) for method in [*BRES, "LinGapE", *SLOW])
    for k in mode.ks[::-1]:
        for method in [*BRES, "LinGapE-1", "LinGapE-2", "BLUCB"]:
            yield Job("c", method, (k,), runs)
        for goal in ["exp", "noised"]:
            yield from (Job("d", method, (k,), runs, goal=goal) for method in ["BRE-G", "BRE-A"])


def subset_arms(files):
    """The name, features, θ* and seed of panels c and d. The log is read once for all goals."""
    seed = 0 if files else SUBSET_SEED
    problem = bre.r6a_problem(files, n=4, arms=15, seed=seed) if files else subset(seed=seed)
    features = np.asarray(problem.model.features)
    theta = np.linalg.lstsq(features, np.asarray(problem.environment.means))[0]
    return "Yahoo R6A" if files else f"subset:seed={seed}", features, theta, seed


def problem_of(job, x, arms):
    if job.part == "b":
        return "synthetic2", synthetic2(rho=x)
    if job.part in ("a", "table"):
        return "synthetic1", synthetic1(n=x)
    name, features, theta, seed = arms
    problem = paper_subset(features, theta, job.goal, seed)
    return name, problem.replace(target=problem.target.top(x))


def work(job, arms, folder):
    """Stores totals for each x."""
    began, algorithm = time.perf_counter(), bre.load_algorithm(METHODS[job.method])
    names, problems = zip(*(problem_of(job, x, arms) for x in job.xs), strict=True)
    plans = [make_plan(p, algorithm, job.runs, max_pulls=job.cap, devices=1) for p in problems]
    stream = Stream(plans, [[range(job.runs)]] * len(plans))
    ended = [each for news in stream for each in news.ended]
    rows = []
    for index, x in enumerate(job.xs):
        own = [each.outcomes for each in ended if each.plan == index]
        status, pulls, arm_pulls, *_, correct = map(np.concatenate, zip(*own, strict=True))
        label = job.method + {"sum": "", "exp": " T1", "noised": " T2"}[job.goal]
        point = {"part": job.part, "problem": names[index], "method": label, "x": x, "cap": job.cap}
        totals = {
            "runs": len(pulls),
            "errors": int((~correct).sum()),
            "cut_off": int((status == Status.CUT_OFF).sum()),
            "squares": float((pulls.astype(float) ** 2).sum()),
            "arm_pulls": arm_pulls.sum(axis=0, dtype=np.int64).tolist(),
        }
        rows.append(point | totals)
    (folder / f"{job.name}.json").write_text(json.dumps(rows))
    return f"{job.name}: {time.perf_counter() - began:.0f} s"


def pin(cores):
    if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
        os.sched_setaffinity(0, {cores.get()})


def run_all(jobs, arms, folder):
    context = multiprocessing.get_context("spawn")  # JAX does not survive a fork
    known = hasattr(os, "sched_getaffinity")
    cores, free = os.sched_getaffinity(0) if known else range(os.cpu_count()), context.Queue()
    for core in cores:
        free.put(core)
    pool = ProcessPoolExecutor(len(cores), context, pin, (free,))
    try:
        futures = [pool.submit(work, job, arms, folder) for job in jobs]
        for count, future in enumerate(as_completed(futures), 1):
            print(f"{count}/{len(jobs)} {future.result()}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)


def load(folder):
    """A row for each point, with the half-width of its mean's 95% interval."""
    points = pd.DataFrame([r for f in folder.glob("*.json") for r in json.loads(f.read_text())])
    points["pulls"] = points.arm_pulls.map(sum) / points.runs
    variance = (points.squares / points.runs - points.pulls**2).clip(lower=0) / (points.runs - 1)
    points["margin"] = stats.t.ppf(0.975, points.runs - 1) * variance**0.5
    order = points.method.map(lambda label: list(METHODS).index(label.split()[0]))
    return points.assign(order=order).sort_values(["order", "method", "x"])


def markdown(points, columns):
    """`columns` maps a point to its leading cells, by their headings."""
    rows = []
    for point in points.itertuples():
        low, high = clopper_pearson(point.errors, point.runs)
        figures = {
            "Runs": f"{point.runs:,}",
            "Mean pulls": f"{'≥ ' * bool(point.cut_off)}{point.pulls:,.0f} ± {point.margin:,.0f}",
            "Errors": f"{point.errors / point.runs:.1%} ({low:.1%} to {high:.1%})",
            "Cut off": f"{point.cut_off:,}" + f" at {point.cap:,}" * bool(point.cut_off),
        }
        rows.append({"Method": point.method, **columns(point), **figures})
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def tables(points):
    def by_arm(point):
        return {f"Arm {i}": f"{n / point.runs:,.0f}" for i, n in enumerate(point.arm_pulls)}

    yield "Means over all runs, with 95% intervals. A run that is cut off still answers."
    for part, axis in PANELS.items():
        if len(own := points[points.part == part]):
            yield f"## Figure 1{part}: {', '.join(own.problem.unique())}"
            yield markdown(own, lambda point, axis=axis: {axis: f"{point.x:g}"})
    if len(own := points[(points.problem == "synthetic1") & (points.x == TABLE_N)]):
        yield f"## Table 1: synthetic1:n={TABLE_N}"
        yield markdown(own, by_arm)


def draw(points, path):
    figure = Figure(figsize=(10, 8), layout="constrained")
    figure.suptitle("Mean pulls with 95% intervals. Legends: the worst error rate; runs cut off")
    for axes, (part, axis) in zip(figure.subplots(2, 2).flat, PANELS.items(), strict=True):
        own = points[points.part == part]
        if own.empty:
            axes.set_axis_off()
            continue
        for method, line in own.groupby("method", sort=False):
            worst, order = (line.errors / line.runs).max(), line.order.iloc[0]
            label = f"{method}: {worst:.1%}; {line.cut_off.sum()}"
            style = "osv^DPX<>"[order] + ("--" if method.endswith("T2") else "-")
            look = {"fmt": style, "color": f"C{order}", "markersize": 4, "capsize": 2}
            axes.errorbar(line.x, line.pulls, line.margin, label=label, **look)
        runs = " or ".join(f"{count:,}" for count in sorted(own.runs.unique()))
        title = f"({part}) {', '.join(own.problem.unique())}, {runs} runs a point"
        axes.set(title=title, xlabel=axis, ylabel="pulls", yscale="log", xticks=own.x.unique())
        axes.yaxis.set_minor_formatter(LogFormatterSciNotation(minor_thresholds=(1.5, 0.4)))
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=3, fontsize=8)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--full", action="store_true", help="a finer grid, and the paper's cap")
    parser.add_argument("--only", nargs="+", choices=[*PANELS, "table"], help="make these parts")
    parser.add_argument("--resume", action="store_true", help="skip the jobs that are stored")
    parser.add_argument("--r6a", nargs="+", type=Path, metavar="FILE", help="for panels c and d")
    parser.add_argument("--out", type=Path, default=Path("paper-results"), help="a folder")
    options = parser.parse_args()
    began, parts = time.perf_counter(), options.only or [*PANELS, "table"]
    folder = options.out / (("full" if options.full else "quick") + "-r6a" * bool(options.r6a))

    def is_wanted(job):
        in_table = "table" in parts and job.part == "a" and job.xs == (TABLE_N,)
        stored = options.resume and (folder / f"{job.name}.json").exists()
        return (job.part in parts or in_table) and not stored

    jobs = list(filter(is_wanted, jobs_of(FULL if options.full else QUICK)))
    try:
        arms = subset_arms(options.r6a) if any(job.part in ("c", "d") for job in jobs) else None
    except bre.InputError as error:
        parser.error(str(error))
    folder.mkdir(parents=True, exist_ok=True)
    run_all(jobs, arms, folder)
    points = load(folder)
    text = "\n\n".join(tables(points))
    (folder / "tables.md").write_text(text + "\n", "utf-8")
    draw(points, folder / "figure1.png")
    print(f"\n{text}\n\nSaved in {folder}, after {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()
