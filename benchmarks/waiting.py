"""How long a short command takes from start to end, with an empty cache and with a full one.

    python benchmarks/waiting.py [OTHER_CHECKOUT] [--repeats 3] [--only next]

Each figure is the median over new processes. With another checkout, such as a release, the two
take turns, and must print the same numbers.
"""

import argparse
import compileall
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parents[1]
FIVE = "-a bre-g -a eb-tc -a lucb -a ttts -a track-and-stop"
COMMANDS = {
    "run": f"run koolen-gaussian {FIVE} --runs 100",
    "compare": f"compare koolen-gaussian {FIVE} --runs 100 --error 0.1",
    "next": "next small.csv --arm arm --successes successes --trials trials --batch 100",
}
SMALL = "arm,successes,trials\nA,30,1000\nB,41,1000\nC,25,1000\n"
SHOWN = "mean_pulls", "errors", "pulls", "allocation", "more_pulls"


def timed(checkout, command, folder):
    """Wall and CPU seconds, and the numbers that it printed. The cache is in `folder`."""
    environment = {name: x for name, x in os.environ.items() if "COMPILATION_CACHE" not in name}
    environment |= {"PYTHONPATH": str(checkout.absolute()), "XDG_CACHE_HOME": folder}
    words = [sys.executable, "-m", "bre_jax", *command.split(), "--json"]
    before, began = cpu_seconds(), time.perf_counter()
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    wall, cpu = time.perf_counter() - began, cpu_seconds() - before
    if done.returncode:
        raise SystemExit(done.stderr)
    printed = json.loads(done.stdout)
    rows = printed if isinstance(printed, list) else [printed]
    return wall, cpu, [[row.get(name) for name in SHOWN] for row in rows]


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cold_and_warm(checkout, command):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "small.csv").write_text(SMALL)
        return {cache: timed(checkout, command, folder) for cache in ("cold", "warm")}


def row(name, cache, each_checkout):
    """Whether all agree on the numbers, and the table's row."""
    cells, walls = [f"`{name}`", cache], []
    for timings in each_checkout:
        wall, cpu = (statistics.median(timing[i] for timing in timings) for i in (0, 1))
        cells.append(f"{wall:.1f} ({cpu:.1f})")
        walls.append(wall)
    cells += [f"{walls[0] / other:.2f}" for other in walls[1:]]
    numbers = [timing[2] for timings in each_checkout for timing in timings]
    return all(each == numbers[0] for each in numbers), f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, nargs="?", help="another checkout's folder")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", choices=COMMANDS, action="append")
    options = parser.parse_args()
    checkouts = [HERE, *filter(None, [options.other])]
    for checkout in checkouts:  # as an installation does
        compileall.compile_dir(checkout / "bre_jax", quiet=1)
    headings = [
        "Command",
        "Cache",
        "Wall s (CPU s)",
        *["The other's", "Ratio"] * bool(options.other),
    ]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for name in options.only or COMMANDS:
        turns = [
            [cold_and_warm(checkout, COMMANDS[name]) for checkout in checkouts]
            for _ in range(options.repeats)
        ]
        for cache in "cold", "warm":
            found = [[each[cache] for each in own] for own in zip(*turns, strict=True)]
            agree, text = row(name, cache, found)
            print(text + " THE NUMBERS DIFFER" * (not agree), flush=True)


if __name__ == "__main__":
    main()
