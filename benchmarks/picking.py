"""What `pick` itself costs for each call, after its start: python benchmarks/picking.py

The arms tie, so every run spends its budget. Each score is logged. The function takes no time, and
the command is `echo`. A figure is the CPU time of pick's process, and in brackets the time on the
clock, which includes the command's own.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import markdown

import bre_jax as bre
from bre_jax.picking.command import Command

CALLS, START, LIMIT_MS = 1000, 50, 5.0
ITEMS = {"none": None, "seeds": True, "2,000": 2000}


def milliseconds(arms, items, jobs, by_command):
    random, times = np.random.default_rng(0), []
    command = Command("echo {arm}", timeout=60)

    def evaluate(arm, item=None):
        times.append((time.process_time(), time.perf_counter()))
        reward = random.random()
        return command(reward, None) if by_command else reward

    with tempfile.TemporaryDirectory() as folder:
        options = {"items": items, "jobs": jobs, "budget": CALLS, "out": Path(folder, "log.csv")}
        bre.pick(evaluate, arms, range=(0, 1), delta=1e-6, progress=False, **options)
    command.close()
    assert len(times) == CALLS
    return 1000 * np.diff(times[START:], axis=0).mean(axis=0)


def rows():
    for arms in 5, 100, 1000:
        for name, items in ITEMS.items():
            found = {
                f"{kind}, {jobs} job{'s' * (jobs > 1)}": milliseconds(arms, items, jobs, by_command)
                for kind, by_command in (("Function", False), ("Command", True))
                for jobs in (1, 8)
            }
            cells = {heading: f"{own:.1f} ({clock:.1f})" for heading, (own, clock) in found.items()}
            holds = all(own < LIMIT_MS for own, _ in found.values())
            yield {"Arms": f"{arms:,}", "Items": name, **cells}, holds


if __name__ == "__main__":
    start = time.perf_counter()
    for _ in range(500):
        subprocess.run(["echo", "1"], stdout=subprocess.DEVNULL, check=True)
    print(f"Milliseconds a call. `echo` alone takes {2 * (time.perf_counter() - start):.1f}.")
    sys.exit(not markdown(rows()))
