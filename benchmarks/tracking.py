"""Track-and-Stop on one core beside the package best-arm, and how fresh our weights are.

    python benchmarks/tracking.py               # installs best-arm in a temporary environment
    python benchmarks/tracking.py --venv DIR    # uses that environment, or makes it and keeps it

best-arm needs scipy < 1.13, so it runs in a process of its own, which inherits our core. Both sides
use D-tracking and the heuristic threshold, and are timed by their process's CPU time. Half of its
runs come before ours and half after, so that a machine whose speed drifts treats both sides alike.
"""

import argparse
import inspect
import json
import os
import platform
import subprocess
import tempfile
import time
import venv
from pathlib import Path
from typing import NamedTuple

if hasattr(os, "sched_setaffinity"):  # before JAX starts its threads
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import jax
import numpy as np
from measure import HEADINGS, Timing, row, time_runs

import bre_jax as bre
from bre_jax.engine.run import PAGE, make_simulator

PEER = "best-arm==0.1.1"
DELTA, CAP = 0.05, 10**6
RUNS, WATCHED_RUNS = 10_000, 100
ALGORITHM = bre.track_and_stop(DELTA, threshold="heuristic")


class Work(NamedTuple):
    peer_runs: int
    target: int  # times the peer's speed


WORK = {"koolen-gaussian": Work(40, 100), "koolen-bernoulli": Work(12, 20)}


def peer(means, noise, delta, cap, seeds):
    """Its source is run in the peer's environment, so it can use nothing else of this file."""
    import json
    import time

    import best_arm
    import numpy as np
    from best_arm.algorithms.track_and_stop import DTracking, TrackAndStop
    from best_arm.stopping_conditions import ChernoffStoppingCondition
    from best_arm.utils import _compute_w_star, lower_bound

    class Capped(ChernoffStoppingCondition):
        checks = 0

        def should_stop(self, *arguments):
            self.checks += 1
            return super().should_stop(*arguments) or len(means) + self.checks > cap

    name, state = "normal", {"mu": means, "sigma": noise}
    if noise is None:
        name, state = "bernoulli", {"probs": means}
    env = best_arm.BaseEnvironment.from_dict({"env_name": name, "state": state})
    pulls, answers, began = [], [], time.process_time()
    for seed in seeds:
        np.random.seed(seed)  # noqa: NPY002 - it draws from the global generator
        answer, counts, *_ = TrackAndStop(
            env, delta, DTracking(len(means)), Capped("practice")
        ).run()
        pulls.append(int(counts.sum()))
        answers.append(answer)
    seconds = time.process_time() - began
    bound = {"time": lower_bound(means, env=env), "weights": list(_compute_w_star(means, env=env))}
    print(json.dumps({"pulls": pulls, "answers": answers, "seconds": seconds, **bound}))


def peer_python(folder):
    """Only an environment that is made here is installed into."""
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not folder.exists():
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        subprocess.run([python, "-I", "-m", "pip", "install", "-q", PEER], check=False)
    probe = f"import best_arm; assert best_arm.__version__ == {PEER.partition('==')[2]!r}"
    is_ready = python.exists() and not subprocess.run([python, "-I", "-c", probe]).returncode
    return python if is_ready else None


def run_peer(python, problem, seeds):
    noise = float(problem.model.noise) if problem.model.family == "gaussian" else None
    arguments = problem.environment.means.tolist(), noise, DELTA, CAP, seeds
    program = f"{inspect.getsource(peer)}\npeer{arguments!r}"
    return json.loads(subprocess.check_output([python, "-I", "-c", program]))


def run_ours(problem, runs):
    """The first pass compiles. The second is timed whole, with the host's work."""
    first = time_runs(problem, ALGORITHM, runs, max_pulls=CAP, devices=1)
    began = time.process_time()
    second = time_runs(problem, ALGORITHM, runs, max_pulls=CAP, devices=1)
    seconds = time.process_time() - began
    return second._replace(seconds=seconds, compile_seconds=first.compile_seconds)


def watch_weights(problem, pulls):
    """Replays the first timed runs: the empirical means before each pull, and the weights used."""
    simulator = make_simulator(problem, ALGORITHM, CAP)

    def seen(run):
        return run.state.known.record.means, run.state.rules.sampling.weights

    def replay(number):
        case = simulator.case(bre.run_key(0, number))
        end, pages = jax.lax.scan(
            lambda run, _: simulator.watch_page(case, run, seen),
            simulator.start(case),
            length=pulls.max() // PAGE + 1,
        )
        return end.pulls, *(page.reshape(-1, problem.model.arms) for page in pages)

    replayed, means, weights = jax.device_get(jax.jit(jax.vmap(replay))(np.arange(len(pulls))))
    assert (replayed == pulls).all(), "the replay differs from the timed runs"
    # A tick is seen after its pull, so its weights belong to the means of the tick before.
    run, done = np.nonzero(np.arange(pulls.max()) < pulls[:, None])
    run, done = run[done >= problem.model.arms], done[done >= problem.model.arms]
    return done, means[run, done - 1], weights[run, done]


def print_freshness(problem, pulls):
    def solve(means):
        return bre.lower_bound(
            problem.replace(environment=problem.environment.replace(means=means))
        )

    with jax.enable_x64(True):
        done, means, weights = watch_weights(problem, pulls)
        solved = jax.device_get(jax.lax.map(solve, means, batch_size=256))
    is_clear = np.isfinite(solved.characteristic_time)  # a tie for the lead has no w*
    print(
        f"\nLargest difference of an arm's weight from w*, at {is_clear.sum():,} pulls of "
        f"{len(pulls)} runs\n({(~is_clear).sum():,} more had a tie for the lead; w* is certified "
        f"to {solved.gap[is_clear].max():.0e})\n{'':34}{'median':>10}{'99%':>10}{'worst':>10}"
    )
    ours = np.abs(weights - solved.weights).max(axis=1)
    drift = np.abs(np.diff(solved.weights, axis=0)).max(axis=1)
    for name, distances in {
        "ours": ours[is_clear],
        "ours, after 100 pulls": ours[is_clear & (done >= 100)],
        "the exact w* of one pull earlier": drift[
            is_clear[1:] & is_clear[:-1] & (np.diff(done) == 1)
        ],
    }.items():
        print(f"{name:34}" + "".join(f"{x:10.1e}" for x in np.quantile(distances, [0.5, 0.99, 1])))


def compare(name, python, share):
    problem, work = bre.load_problem(name), WORK[name]
    half = max(1, round(share * work.peer_runs / 2))
    first = run_peer(python, problem, range(half))
    ours = run_ours(problem, max(1, int(share * RUNS)))
    second = run_peer(python, problem, range(half, 2 * half))
    pulls, answers = (np.array(first[key] + second[key]) for key in ["pulls", "answers"])
    wrong, seconds = (
        answers != problem.environment.means.argmax(),
        first["seconds"] + second["seconds"],
    )
    theirs = Timing(pulls, wrong, int((pulls >= CAP).sum()), 1, seconds, 0)

    print(f"\n{name}, delta {DELTA}\n{HEADINGS}  s.e. of mean")
    for side, timing in {"best-arm": theirs, "track-and-stop": ours}.items():
        print(f"{row(side, timing)}{timing.pulls.std(ddof=1) / len(timing.pulls) ** 0.5:14,.0f}")
    print(f"{ours.speed / theirs.speed:,.0f}x best-arm; the target is {work.target}x")
    bound = bre.lower_bound(problem)
    print(
        f"At the true means best-arm finds T* = {first['time']:.2f} for "
        f"{bound.characteristic_time:.2f}, and weights off by up to "
        f"{np.abs(first['weights'] - bound.weights).max():.3f}",
        flush=True,
    )
    print_freshness(problem, ours.pulls[:WATCHED_RUNS])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--venv", type=Path, metavar="DIR", help=f"an environment with {PEER}")
    parser.add_argument("--share", type=float, default=1, help="of the usual numbers of runs")
    parser.add_argument("--only", choices=WORK, action="append")
    options = parser.parse_args()
    pinned = "one core" if hasattr(os, "sched_setaffinity") else "NOT pinned to one core"
    print(f"{platform.machine()}, {pinned}; bre_jax on {jax.local_devices()[0].device_kind}")
    print(f"jax {jax.__version__}, {PEER}; seconds are CPU time, and compile s wall time")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.venv or Path(scratch, "venv")
        if not (python := peer_python(folder)):
            parser.error(f"{folder} is no virtual environment with {PEER}")
        for name in options.only or WORK:
            compare(name, python, options.share)


if __name__ == "__main__":
    main()
