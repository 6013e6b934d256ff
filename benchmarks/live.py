"""The errors and pulls of `bre-jax next`'s rule, with a look after every pull.

    python benchmarks/live.py            # through `simulate`, which runs the experiments together
    python benchmarks/live.py --driven   # one `Experiment` at a time, as a user would

It exits with 1 if an error rate reaches δ, or an estimated σ costs over 1.5 times a known one's.
"""

import argparse
import sys

import numpy as np
from scipy import stats

import bre_jax as bre

DELTA, WATCHED = 0.05, 20_000
# Means and deviations. Where these differ, the gap is 0.3 times their root mean square.
CASES = {
    "Gap 0.3σ": ([0.3, 0], [1, 1]),
    "σ = 1 for the best, 3 for the other": ([0.3 * 5**0.5, 0], [1, 3]),
    "σ = 3 for the best, 1 for the other": ([0.3 * 5**0.5, 0], [3, 1]),
    "Equal arms": ([0, 0], [1, 1]),
}


def simulated(means, noise, is_known, runs):
    """Each experiment's pulls, whether it stopped, and the arm that led."""
    problem = bre.gaussian_problem(np.add(means, [1e-9, 0]), noise)  # an exact tie gets a warning
    advice = bre.load_algorithm("next", delta=DELTA, noise="known" if is_known else "estimated")
    results = bre.simulate(problem, advice, runs, max_pulls=WATCHED)
    return results.pulls, results.status == "stopped", results.answer[:, 0]


def driven(means, noise, is_known, runs):
    random, rows = np.random.default_rng(0), []
    for seed in range(runs):
        experiment = bre.Experiment(2, noise=noise if is_known else None, delta=DELTA, seed=seed)
        pulls = 0
        while not (advice := experiment.ask()).stop and pulls < WATCHED:
            (arm,) = advice.allocation
            experiment.tell(arm, random.normal(means[arm], noise[arm]))
            pulls += 1
        rows.append((pulls, advice.stop, *advice.recommend))
    return map(np.array, zip(*rows, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--driven", action="store_true", help="drive those with σ estimated")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--only", type=int, nargs="+", choices=range(len(CASES)), help="rows")
    options, missed = parser.parse_args(), False
    print("| Arms | σ | Mean pulls | Over a known σ's | Wrong stops | Not stopped |")
    print("|---" * 6 + "|")
    for row in options.only or range(len(CASES)):
        name, (means, noise) = list(CASES.items())[row]
        is_tie, known = means[0] == means[1], None
        for is_known in [False] if is_tie else [True, False]:
            make = driven if options.driven and not is_known else simulated
            pulls, stopped, leaders = make(means, noise, is_known, options.runs)
            wrong, known = stopped & (is_tie | (leaders != 0)), known or pulls.mean()
            mean, ratio = f"{pulls.mean():,.0f} ± {stats.sem(pulls):.0f}", pulls.mean() / known
            cells = [name, "known" if is_known else "estimated", mean]
            cells += ["" if is_tie or is_known else f"{ratio:.2f}", wrong.sum(), (~stopped).sum()]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
            missed |= wrong.mean() >= DELTA or ratio > 1.5
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
