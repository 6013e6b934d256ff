"""The cost of a variational pull: beside plain NumPy on one core, and as the pulls add up.

    python benchmarks/variational.py
    python benchmarks/variational.py --share 0.1    # a first look

The work is BRE-G with `posterior=vi` on logistic rewards. Half of NumPy's runs come before ours and
half after, so that a machine whose speed drifts treats both sides alike.
"""

import argparse
import math
import os
import platform
import time

if hasattr(os, "sched_setaffinity"):  # before JAX and BLAS start their threads
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import numpy as np
from measure import HEADINGS, Timing, row, time_runs
from scipy.special import expit

import bre_jax as bre
from bre_jax.posteriors.fitted import MAX_STEPS, SETTLED
from bre_jax.problems.builtin import subset

DELTA = 0.05
RUNS, NUMPY_RUNS = 10_000, 200
BUDGETS, BUDGET_RUNS = (1000, 10_000, 100_000), 184  # enough to fill a core's lanes

ARMS = subset(n=4, arms=15)
FEATURES = np.asarray(ARMS.model.features)
THETA = 2 * np.linalg.lstsq(FEATURES, ARMS.environment.means)[0]  # as long as the prior's draws

DRAWS = math.ceil(2 * math.log(2 / DELTA) / DELTA**2)
BATCHES = 64, 512, DRAWS - 1 - 64 - 512  # most rounds end early, so the first batch is small
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(bre.Variational().nodes)
WEIGHTS = WEIGHTS / WEIGHTS.sum()
IDENTITY = np.eye(len(THETA))


def refit(centre, axes, counts, sums):
    """The library's natural-gradient steps for θ = centre + z @ axes, under the prior N(0, I)."""
    for step in range(MAX_STEPS):
        root = axes @ FEATURES.T
        deviation = np.sqrt((root * root).sum(axis=0))
        chance = expit(FEATURES @ centre + NODES[:, None] * deviation)
        slope = root @ (sums - counts * (WEIGHTS @ chance)) - axes @ centre
        precision = (root * (counts * (WEIGHTS @ (chance - chance**2)))) @ root.T + axes @ axes.T
        shrink = np.linalg.inv(np.linalg.cholesky(precision))
        newton = shrink @ slope
        shift = newton @ shrink
        reach = np.abs(shift @ root)[counts > 0].max(initial=0)
        if reach > SETTLED:
            shift *= math.log1p(reach) / reach
        rate = 1 if step < 4 else 0.5 if step < 64 else 0.25
        centre = centre + rate * shift @ axes
        axes = axes + rate * (shrink @ axes - axes)
        if max(reach, np.abs(shrink - IDENTITY).max(), np.abs(newton).max()) <= SETTLED:
            break
    return centre, axes


def challenger(rng, mean, root, leader):
    for size in BATCHES:
        winners = (mean + rng.standard_normal((size, len(root))) @ root).argmax(axis=1)
        if (winner := winners[(winners != leader).argmax()]) != leader:
            return winner
    return None


def numpy_run(rng):
    """One run's pulls and answer."""
    centre, axes, truth = np.zeros_like(THETA), IDENTITY, expit(FEATURES @ THETA)
    counts, sums = np.zeros((2, len(FEATURES)))
    while True:
        mean, root = FEATURES @ centre, axes @ FEATURES.T
        leader = (mean + rng.standard_normal(len(root)) @ root).argmax()
        if (rival := challenger(rng, mean, root, leader)) is None:
            return int(counts.sum()), leader
        chance = expit(mean)
        fisher = chance - chance**2
        covariance = (fisher[leader] * root[:, leader] - fisher[rival] * root[:, rival]) @ root
        arm = (covariance**2 / (1 / fisher + (root * root).sum(axis=0))).argmax()
        counts[arm] += 1
        sums[arm] += rng.random() < truth[arm]
        centre, axes = refit(centre, axes, counts, sums)


def time_numpy(rng, runs):
    began = time.perf_counter()
    return [numpy_run(rng) for _ in range(runs)], time.perf_counter() - began


def compare(problem, share):
    rng, half = np.random.default_rng(0), max(1, round(share * NUMPY_RUNS / 2))
    first, early = time_numpy(rng, half)
    algorithm = bre.bre_g(DELTA, posterior="vi")
    ours = time_runs(problem, algorithm, max(2, int(share * RUNS)), devices=1)
    second, late = time_numpy(rng, half)
    pulls, answers = np.transpose(first + second)
    theirs = Timing(pulls, answers != (FEATURES @ THETA).argmax(), 0, 1, early + late, 0)

    print(f"\n{HEADINGS}  vs NumPy")
    for name, timing in {"NumPy": theirs, "bre-g:posterior=vi": ours}.items():
        print(f"{row(name, timing)}{timing.speed / theirs.speed:9.1f}x")
    error = math.sqrt(sum(t.pulls.var(ddof=1) / len(t.pulls) for t in (ours, theirs)))
    distance = abs(ours.pulls.mean() - theirs.pulls.mean()) / error
    print(f"The mean pulls differ by {distance:.1f} standard errors", flush=True)


def grow(problem, share):
    print(f"\n{HEADINGS}  ns a pull")
    for budget in BUDGETS:
        runs = BUDGET_RUNS * max(1, int(share * BUDGETS[-1] / budget / 4))
        timing = time_runs(problem, bre.bre_g(posterior="vi", budget=budget), runs, devices=1)
        print(f"{row(f'a budget of {budget:,}', timing)}{1e9 / timing.speed:11.0f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--share", type=float, default=1, help="of the usual numbers of runs")
    options = parser.parse_args()
    pinned = "one core" if hasattr(os, "sched_setaffinity") else "NOT pinned to one core"
    print(f"{platform.machine()}, {pinned}; bre_jax on {jax.local_devices()[0].device_kind}")
    print(f"jax {jax.__version__}, numpy {np.__version__}")
    problem = bre.linear_problem(FEATURES, THETA, family="logistic", prior=(0.0, 1.0))
    compare(problem, options.share)
    grow(problem, options.share)


if __name__ == "__main__":
    main()
