"""The results of many runs."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from bre_jax.problems.problem import About
from bre_jax.simulation.table import format_results

if TYPE_CHECKING:
    import pandas as pd

STATUSES = ("stopped", "cut_off", "failed")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Results:
    """One algorithm's runs on one problem. The arrays are NumPy's, with a row for each run.

    Attributes:
        run: the run's number.
        status: "stopped" (by its rule or budget), "cut_off" (at `max_pulls`) or "failed".
        pulls, arm_pulls: how many it made, in all and (runs, N) of each arm.
        answer: (runs, K) sorted arm numbers; -1 if the run failed.
        regret: how far the answer's true value falls short of the best; NaN if the run failed.
        correct: whether the answer is ε-good.
        best: the true best answer, or None if it changes from run to run.
        requested: the runs asked for. After an interrupt there are fewer rows than that.
        seconds, compile_seconds: wall time of the simulation, and of tracing and compiling.
    """

    run: np.ndarray
    status: np.ndarray
    pulls: np.ndarray
    arm_pulls: np.ndarray
    answer: np.ndarray
    regret: np.ndarray
    correct: np.ndarray
    best: tuple[int, ...] | None
    algorithm: str
    guarantee: str
    about: About
    seed: int
    delta: float
    epsilon: float
    dtype: str
    requested: int
    seconds: float
    compile_seconds: float

    @property
    def partial(self) -> bool:
        return len(self.run) < self.requested

    def summary(self) -> dict[str, Any]:
        """What `bre-jax run --json` prints. A figure that does not exist is None."""
        runs, errors = len(self.run), int((~self.correct).sum())
        regrets = self.regret[self.status != "failed"]
        return {
            "algorithm": self.algorithm,
            "problem": self.about.name,
            "group": self.about.group,
            "runs": runs,
            "partial": self.partial,
            "guarantee": self.guarantee,
            **{status: int((self.status == status).sum()) for status in STATUSES},
            "errors": errors,
            "error_interval": list(clopper_pearson(errors, runs)),
            "mean_regret": float(regrets.mean()) if len(regrets) else None,
            "mean_pulls": float(self.pulls.mean()) if runs else None,
            "sd_pulls": float(self.pulls.std(ddof=1)) if runs > 1 else None,
            "median_pulls": float(np.median(self.pulls)) if runs else None,
            "mean_arm_pulls": self.arm_pulls.mean(axis=0).tolist() if runs else None,
            "best": None if self.best is None else list(self.best),
            "arm_names": list(self.about.arm_names) or None,
            **self._settings(),
            "seconds": self.seconds,
            "compile_seconds": self.compile_seconds,
        }

    def to_frame(self) -> "pd.DataFrame":
        """A row for each run: what `bre-jax run --out` writes."""
        import pandas as pd

        answers = [" ".join(map(str, row)) if row[0] >= 0 else "" for row in self.answer.tolist()]
        return pd.DataFrame(
            {
                "algorithm": self.algorithm,
                "run": self.run,
                "status": self.status,
                "pulls": self.pulls,
                "answer": answers,
                "correct": self.correct,
                "regret": self.regret,
                "problem": self.about.name,
                "group": self.about.group,
                **self._settings(),
            }
        )

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("seed", "delta", "epsilon", "dtype")}

    def __repr__(self) -> str:
        return format_results([self.summary()])


def clopper_pearson(errors: int, runs: int) -> tuple[float, float]:
    """The exact 95% interval of a rate."""
    low = special.betaincinv(errors, runs - errors + 1, 0.025) if errors else 0
    high = special.betaincinv(errors + 1, runs - errors, 0.975) if errors < runs else 1
    return float(low), float(high)
