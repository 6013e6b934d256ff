"""The commands' peak memory on large tables, against their size. docs/tables.md has the figures.

    python benchmarks/tables.py                              # CASES, at 20 MB and 200 MB
    python benchmarks/tables.py --megabytes 20 each:sweep    # any of SHAPES, and a command

It exits with 1 if a command fails, or takes over 8 times a table's size more than it does for
3,000 such rows. A Parquet file's size is that of the same rows as CSV. It needs Linux.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

LIMIT = 8
BY_ARM = {"arm": "arm", "reward": "y"}
COUNTS = {"successes": "won", "trials": "of"}


def among(words):
    return lambda rng, n: np.array(list(words))[rng.integers(len(words), size=n)].tolist()


def reals(rng, n):
    return list(map(repr, rng.normal(size=n).tolist()))


def seven_digits(rng, n):
    return list(map(str, rng.integers(10**6, 10**7, n).tolist()))


ARM, DIGIT, FEW, MANY = among("abcd"), among("0123456789"), among("0123"), among("56789")
SHORT = {"arm": ARM, "y": DIGIT}
# Each is a suffix, the columns and the options.
SHAPES = {
    "short": (".csv", SHORT, BY_ARM),
    "distinct": (".tsv", {"arm": ARM, "y": seven_digits}, BY_ARM),
    "reals": (".csv", {"arm": ARM, "y": reals}, BY_ARM),
    "wide": (".csv", SHORT | {f"unused{i}": seven_digits for i in range(50)}, BY_ARM),
    "features": (".csv", SHORT | {"x": FEW}, {"reward": "y", "features": "arm,x"}),
    "counts": (".csv", {"arm": ARM, "won": FEW, "of": MANY}, {"arm": "arm", **COUNTS}),
    "logistic": (".csv", {"x": DIGIT, "won": FEW, "of": MANY}, {"features": "x", **COUNTS}),
    "levels": (".csv", {"arm": ARM, "a": FEW, "b": MANY}, {"arm": "arm", "levels": "a=1,b=2"}),
    "where": (".csv", SHORT | {"g": among("pppppppq")}, BY_ARM | {"where": "g=p"}),
    "each": (".csv", SHORT | {"g": among("pq")}, BY_ARM | {"each": "g"}),
    "parquet": (".parquet", SHORT, BY_ARM),
}
CASES = [
    f"{shape}:{command}"
    for shape in ("short", "distinct", "reals", "features", "parquet")
    for command in ("run", "next")
]


def write_table(stem, shape, size=None):
    """Of so many bytes as text, or else of 3,000 rows."""
    suffix, columns, _ = SHAPES[shape]
    separator, rng = "\t" if suffix == ".tsv" else ",", np.random.default_rng(0)
    text = stem.with_suffix(".csv" if suffix == ".parquet" else suffix)
    with text.open("w") as file:
        print(*columns, sep=separator, file=file)
        while file.tell() < (size or 1000):
            rows = 3000 if size is None else 100_000 // len(columns)
            cells = zip(*(draw(rng, rows) for draw in columns.values()), strict=True)
            print("\n".join(map(separator.join, cells)), file=file)
    if suffix == ".parquet":  # in a child, since later ones would inherit this process's peak
        code = "from pyarrow import csv, parquet; import sys; _, a, b = sys.argv; "
        code += "parquet.write_table(csv.read_csv(a), b)"
        subprocess.run([sys.executable, "-c", code, text, stem.with_suffix(suffix)], check=True)
    return stem.with_suffix(suffix), text.stat().st_size


def arguments(command, table, options):
    flags = list(itertools.chain(*((f"--{name}", value) for name, value in options.items())))
    if command == "sweep":
        keys = {"problem": str(table), "algorithm": "uniform", "budget": 100, "runs": 8, **options}
        grid = table.with_suffix(".toml")
        grid.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items()))
        return ["sweep", grid, "--out", tempfile.mkdtemp(dir=table.parent), "--devices", "2"]
    brief = ["-a", "uniform", "--budget", "100", "--runs", "8", "--devices", "2"]
    return [command, table, *flags, *(brief if command == "run" else [])]


def measure(words):
    """A command's peak resident bytes and its CPU's seconds, or NaNs if it fails."""
    with tempfile.TemporaryFile("w+") as output:
        environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        command = [sys.executable, "-m", "bre_jax", *words]
        child = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            output.seek(0)
            print(output.read()[-500:], file=sys.stderr)
            return np.nan, np.nan
    return usage.ru_maxrss * 1024, usage.ru_utime + usage.ru_stime


def rows_of(shape, commands, megabytes, folder):
    options, (small, _) = SHAPES[shape][2], write_table(folder / "small", shape)
    tables = [write_table(folder / f"large{size}", shape, size * 10**6) for size in megabytes]
    for command in commands:
        program, _ = measure(arguments(command, small, options))
        cells, holds = [shape, command, f"{program / 1e6:,.0f}"], True
        for table, size in tables:
            peak, seconds = measure(arguments(command, table, options))
            cells += [f"{peak / 1e6:,.0f}", f"{(peak - program) / size:.1f}", f"{seconds:.0f}"]
            holds &= peak - program <= LIMIT * size
        print(f"| {' | '.join(cells)} |{'' if holds else ' MISSED'}", flush=True)
        yield holds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=CASES, metavar="SHAPE:COMMAND")
    parser.add_argument("--megabytes", type=int, action="append", help="repeatable (20 and 200)")
    options = parser.parse_args()
    megabytes, verdicts = options.megabytes or [20, 200], []
    headings = ["Table", "Command", "Program, MB"]
    for size in megabytes:
        headings += [f"Peak at {size} MB", "× size", "Seconds"]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    pairs = (case.split(":") for case in options.cases)
    for shape, group in itertools.groupby(pairs, key=lambda pair: pair[0]):
        with tempfile.TemporaryDirectory() as folder:
            verdicts += rows_of(shape, [pair[1] for pair in group], megabytes, Path(folder))
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
