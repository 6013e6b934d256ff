"""Thousands of runs of one algorithm, on every local device."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, overload

import jax
import numpy as np

from bre_jax import checks
from bre_jax.algorithms.protocol import Algorithm
from bre_jax.engine.lanes import Lanes, lanes_per_device
from bre_jax.engine.run import DEFAULT_MAX_PULLS, Outcome, Simulator, Status, seed_key
from bre_jax.engine.schedule import RUNS_PER_LANE, Block, blocks
from bre_jax.problems.problem import About, Problem, as_source
from bre_jax.simulation.preflight import preflight
from bre_jax.simulation.progress import progress_bar
from bre_jax.simulation.results import Results

DTYPES = ("auto", "float32", "float64")
MAX_RESULT_BYTES = 2**33

ProblemLike = Problem | Callable[[jax.Array], Problem]


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during `simulate`. `results` holds the runs that had finished."""

    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results = results


@overload
def simulate(problem: ProblemLike, algorithm: Algorithm, *args: Any, **options: Any) -> Results: ...
@overload
def simulate(
    problem: Sequence[ProblemLike], algorithm: Algorithm, *args: Any, **options: Any
) -> list[Results]: ...
def simulate(
    problem: ProblemLike | Sequence[ProblemLike],
    algorithm: Algorithm,
    runs: int = 1000,
    seed: int = 0,
    *,
    max_pulls: int = DEFAULT_MAX_PULLS,
    dtype: Any = "auto",
    lanes: int | None = None,
    devices: int | Sequence[Any] | None = None,
    progress: bool | None = None,
) -> Results | list[Results]:
    """Runs an algorithm many times. A run's result depends only on `seed` and its number.

    Args:
        problem: a problem; a function from a key to a problem, called for each run; or a list of
            either, which gives a list of results.
        max_pulls: a run that wants more is cut off, and answers with what it has.
        dtype: "float64", "float32", or "auto", which is float64 except on a TPU.
        lanes: the runs at work at once, over all devices; by default what suits the device.
        devices: JAX devices, or how many to use; by default all local ones.
        progress: whether to draw a bar on standard error; by default if that is a terminal.
    """
    if isinstance(problem, Sequence) and not isinstance(problem, str):
        options: Any = {"dtype": dtype, "lanes": lanes, "devices": devices, "progress": progress}
        return [simulate(p, algorithm, runs, seed, max_pulls=max_pulls, **options) for p in problem]
    if not isinstance(algorithm, Algorithm):
        raise checks.InputError(f"expected an algorithm such as bre_g(), not {algorithm!r:.60}")
    source = as_source(problem)
    runs, max_pulls = checks.count("runs", runs), checks.count("max_pulls", max_pulls)
    chosen = local_devices(devices)
    dtype = _resolve_dtype(dtype, chosen[0].platform)

    began = time.perf_counter()
    with jax.enable_x64(dtype == "float64"), jax.default_matmul_precision("highest"):
        key = seed_key(seed)
        # Names are part of a pytree's structure, and a new name must not cost a compilation.
        nameless = source.replace(about=About())
        simulator = Simulator(nameless, algorithm.replace(name=""), np.int32(max_pulls))
        simulator = jax.tree.map(lambda leaf: _on_host(leaf, dtype), simulator)
        best, concerns = preflight(simulator, key)
        for concern in concerns:
            warnings.warn(concern, stacklevel=2)
        table = _empty_table(simulator, key, runs)

        wanted = None if lanes is None else checks.count("lanes", lanes)
        chosen = chosen[: min(runs, wanted or runs)]
        wanted = None if wanted is None else min(wanted, runs + len(chosen) - 1) // len(chosen)
        width = lanes_per_device(simulator, key, chosen[0].platform, wanted)
        share = -(-runs // len(chosen))
        pool = Lanes(simulator, key, chosen, min(RUNS_PER_LANE * width, share))
        name = algorithm.name or type(algorithm).__name__
        prepared = time.perf_counter()
        interrupted = _fill(table, blocks(pool, min(width, share), runs), name, progress)

    ended = table.status != Status.RUNNING
    rows = Outcome(*(column[ended] for column in table)) if interrupted else table
    results = Results(
        run=np.flatnonzero(ended),
        status=np.array([status.name.lower() for status in Status])[rows.status],
        pulls=rows.pulls.astype(np.int64),
        arm_pulls=rows.arm_pulls,
        answer=rows.answer,
        regret=rows.regret,
        correct=rows.correct,
        best=best,
        algorithm=name,
        guarantee=algorithm.guarantee,
        about=source.about,
        seed=int(seed),
        delta=float(algorithm.delta),
        epsilon=float(algorithm.epsilon),
        dtype=dtype,
        requested=runs,
        seconds=time.perf_counter() - prepared - pool.compile_seconds,
        compile_seconds=prepared - began + pool.compile_seconds,
    )
    if interrupted:
        raise Interrupted(results)
    return results


def local_devices(devices: int | Sequence[Any] | None = None) -> list[Any]:
    if isinstance(devices, Sequence):
        checks.count("the number of devices", len(devices))
        return list(devices)
    available = jax.local_devices()
    wanted = len(available) if devices is None else devices
    return available[: checks.count("devices", wanted, most=len(available))]


def _fill(table: Outcome, news: Iterator[Block], label: str, progress: bool | None) -> bool:
    """Writes each run into its row of the table. Returns whether Ctrl-C ended that early."""
    try:
        with progress_bar(label, len(table.status), progress) as report:
            for block in news:
                if block.outcomes is not None:
                    # Backwards, so that the status marks a row as done only once it is whole.
                    for column, rows in zip(table[::-1], block.outcomes[::-1], strict=True):
                        column[block.numbers] = rows
                report(block)
    except KeyboardInterrupt:
        return True
    return False


def _empty_table(simulator: Simulator, key: jax.Array, runs: int) -> Outcome:
    row = jax.eval_shape(_any_outcome, simulator, key)
    size = runs * sum(cell.size * cell.dtype.itemsize for cell in row)
    if size > MAX_RESULT_BYTES:
        raise checks.InputError(
            f"the results of {runs:,} runs would take {size / 2**30:,.0f} GiB, and the limit is "
            f"{MAX_RESULT_BYTES // 2**30}; ask for fewer runs"
        )
    return Outcome(*(np.zeros((runs, *cell.shape), cell.dtype) for cell in row))


def _any_outcome(simulator: Simulator, key: jax.Array) -> Outcome:
    case = simulator.case(key)
    return simulator.outcome(case, simulator.start(case))


def _resolve_dtype(dtype: Any, platform: str) -> str:
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    checks.choice("dtype", name, DTYPES)
    return name if name != "auto" else "float32" if platform == "tpu" else "float64"


def _on_host(leaf: Any, dtype: str) -> Any:
    """A NumPy array of a definite type, since a weak or a different one would recompile."""
    if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    array = np.asarray(leaf)
    return array.astype({"f": dtype, "i": "int32"}.get(array.dtype.kind, array.dtype))
