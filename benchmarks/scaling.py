"""How the command grows with cores, runs and arms, and how soon it starts. It needs Linux.

Every figure comes from a process of its own, whose peak memory is the kernel's count.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from measure import DATA

SMALL = "synthetic2:n=5,rho=0.5"
CORES = sorted(os.sched_getaffinity(0))


class Finished(NamedTuple):
    out: str
    wall: float
    megabytes: float

    def total(self, key):
        return sum(cell[key] for cell in json.loads(self.out))

    @property
    def seconds(self):
        return self.total("seconds")

    def __str__(self):
        runs = self.total("runs")
        pulls = sum(cell["mean_pulls"] * cell["runs"] for cell in json.loads(self.out)) / runs
        return (
            f"{runs:,} runs of {pulls:,.0f} pulls, {self.total('errors') / runs:.2%} wrong, "
            f"{self.total('cut_off'):,} cut off; simulated in {self.seconds:.1f} s of "
            f"{self.wall:.1f}, {self.megabytes:,.0f} MB"
        )


def command(*arguments, cores=CORES):
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "bre_jax", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ) as process:
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Finished(out, time.perf_counter() - began, usage.ru_maxrss / 1024)


def run(*arguments, **where):
    finished = command("run", *arguments, "--json", **where)
    print(f"  run {' '.join(Path(str(x)).name for x in arguments)}\n    {finished}", flush=True)
    return finished


def start(_):
    print(f"  --help: {statistics.median(command('--help').wall for _ in range(5)):.2f} s")


def cores(_):
    for problem, runs in [("synthetic1:n=5", 10_000), ("synthetic1:n=5", 3000), (SMALL, 200_000)]:
        one, two = (run(problem, "--runs", runs, cores=CORES[:count]) for count in (1, 2))
        print(f"  two cores give {one.seconds / two.seconds:.2f}x one")


def runs(_):
    few, many = (run(SMALL, "--runs", count) for count in (100_000, 1_000_000))
    print(f"  10x the runs take {many.seconds / few.seconds:.1f}x the time")
    with tempfile.TemporaryDirectory() as folder:
        grid = Path(folder, "grid.toml")
        for count in (100_000, 1_000_000):
            grid.write_text(f'problems = ["{SMALL}"]\nruns = {count}\n')
            finished = command("sweep", grid, "--out", Path(folder, str(count)), "--json")
            print(f"  sweep\n    {finished}")


def arms(_):
    """Runs with no gap to find, cut off early: with a prior, nearly every tick is then a pull."""
    for problem in "synthetic2:rho=0.001,n={}", "random-linear:n=5,arms={}":
        for algorithm in "bre-g", "lingape":
            options = "-a", algorithm, "--runs", 32, "--max-pulls", 5000
            few, many = (run(problem.format(n), *options, cores=CORES[:1]) for n in (400, 4000))
            each = [x.seconds / x.total("mean_pulls") for x in (few, many)]
            print(f"  10x the arms take {each[1] / each[0]:.1f}x the time a pull")


def tables(data):
    votes = "unfunny=1,somewhat_funny=2,funny=3"
    run(data / "captions_512.csv", "--levels", votes, "--epsilon", 0.2, "--runs", 16)
    counts = "--successes", "clicks", "--trials", "impressions"
    run(data / "upworthy.csv", *counts, "--each", "test", "--epsilon", 0.002, "--runs", 16)


def main():
    parts = {part.__name__: part for part in (start, cores, runs, arms, tables)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder of the real tables")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        for name in options.only or parts:
            print(name)
            parts[name](options.data)


if __name__ == "__main__":
    main()
