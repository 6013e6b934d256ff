"""What the benchmarks share: the real tables, a timed simulation, and its row in a table."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bre_jax.engine.outcomes import Status
from bre_jax.simulation.plan import make_plan
from bre_jax.simulation.stream import Stream

os.environ.setdefault("BRE_JAX_CPU_KERNELS", "1")  # so that a short job has a long one's speed

DATA = Path(__file__).parents[2] / "shared" / "data"
BUDGETED = [
    "bayesgap",
    "successive-rejects",
    "paired-rejects",
    "paired-ladder",
    "sequential-halving",
    "ucb-e",
    "sar",
    "apt",
    "ocba",
    "knowledge-gradient",
    "od-linbai",
]
_VOTES = {"levels": {"unfunny": 1, "somewhat_funny": 2, "funny": 3}}
TABLES = {
    "crossed_barrel.csv": {"reward": "toughness", "features": "n,theta,r,t"},
    "captions_509.csv": _VOTES,
}

_ROW = "{:34}{:>8}{:>12}{:>8}{:>9}{:>7}{:>9}{:>11}{:>15}"
HEADINGS = _ROW.format(
    "", "runs", "mean pulls", "errors", "cut off", "busy", "seconds", "compile s", "pulls/s"
)


class Timing(NamedTuple):
    pulls: np.ndarray
    wrong: np.ndarray
    cut_off: int
    busy: float  # the share of the lanes' time that went to runs under way
    seconds: float
    compile_seconds: float

    @property
    def speed(self):
        return self.pulls.sum() / self.seconds


def time_runs(problem, algorithm, runs, **options):
    """The work of `simulate`, whose options it takes, with the runs in order."""
    stream = Stream([make_plan(problem, algorithm, runs, **options)], [[range(runs)]])
    pulls, wrong, cut_off = np.zeros(runs, np.int64), np.zeros(runs, bool), 0
    for news in stream:
        for _, numbers, outcomes in news.ended:
            pulls[numbers], wrong[numbers] = outcomes.pulls, ~outcomes.correct
            cut_off += int((outcomes.status != Status.STOPPED).sum())
    return Timing(pulls, wrong, cut_off, stream.busy, stream.seconds[0], stream.compile_seconds[0])


def row(name, timing):
    return _ROW.format(
        name,
        f"{len(timing.pulls):,}",
        f"{timing.pulls.mean():,.0f}",
        f"{timing.wrong.mean():.2%}",
        f"{timing.cut_off:,}",
        f"{timing.busy:.0%}",
        f"{timing.seconds:.1f}",
        f"{timing.compile_seconds:.1f}",
        f"{timing.speed:,.0f}",
    )


def counted(results):
    """A table's cells for the pulls, which never go without the errors and the cut-offs."""
    pulls, stopped = results.pulls, results.status == "stopped"
    error = pulls.std(ddof=1) / len(pulls) ** 0.5
    return {
        "Mean pulls": f"{pulls.mean():,.0f} ± {max(error, 1):,.0f}",
        "Wrong": (stopped & ~results.correct).sum(),
        "Cut off": (~stopped).sum(),
    }


def markdown(rows):
    """Prints each (cells, whether they meet their limit) as it comes, and says if all do."""
    verdicts = []
    for cells, holds in rows:
        if not verdicts:
            print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")
        print(f"| {' | '.join(map(str, cells.values()))} |{'' if holds else ' MISSED'}", flush=True)
        verdicts.append(holds)
    return all(verdicts)
