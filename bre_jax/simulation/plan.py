"""All that can be checked and decided of a simulation before it starts."""

import time
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from bre_jax.algorithms.matched.race import Race
from bre_jax.algorithms.protocol import Algorithm
from bre_jax.base import checks
from bre_jax.base.errors import InputError
from bre_jax.base.types import Answer, Flag
from bre_jax.bounds.lower import MAX_WORK, obstacle
from bre_jax.compiling import programs, room
from bre_jax.compiling.options import QUICKEST
from bre_jax.engine.cohort import Cohort, Setup
from bre_jax.engine.lanes import first_row, outcome
from bre_jax.engine.outcomes import Ending
from bre_jax.engine.run import DEFAULT_MAX_PULLS, ProblemLike, Simulator, make_simulator
from bre_jax.engine.sizing import device_memory, lanes_per_device
from bre_jax.numerics.precision import precision
from bre_jax.numerics.randomness import seed_words
from bre_jax.numerics.ties import beats
from bre_jax.problems.assumptions import holds_in, label
from bre_jax.problems.environments import ResampledRewards
from bre_jax.problems.problem import About, Problem, Source
from bre_jax.problems.sets import NO_ARM, in_order
from bre_jax.simulation.results import name_of
from bre_jax.simulation.versions import stream_version

DEFAULT_RUNS = 1000
DTYPES = ("auto", "float32", "float64")


class Plan(NamedTuple):
    """A simulation whose arguments have been checked, and which is ready to compile."""

    setup: Setup
    devices: tuple[jax.Device, ...]
    lanes: int | None  # on each device, if the user chose
    row: Ending  # the shapes of one run's outcome
    facts: dict[str, Any]  # the fields of `Results` that are known already
    version: int  # of the runs that it makes; see `versions`
    seconds: float  # spent on this plan, mostly in tracing


def make_plan(
    problem: ProblemLike,
    algorithm: Algorithm,
    runs: int = DEFAULT_RUNS,
    seed: int = 0,
    max_pulls: int = DEFAULT_MAX_PULLS,
    dtype: DTypeLike = "auto",
    lanes: int | None = None,
    devices: int | Sequence[jax.Device] | None = None,
) -> Plan:
    """Refuses what cannot work, and warns of what may not. The arguments are `simulate`'s."""
    began = time.perf_counter()
    room.make_room()
    source, algorithm, max_pulls = make_simulator(problem, algorithm, max_pulls)
    runs, chosen = checks.count("runs", runs), local_devices(devices)
    dtype = _resolve_dtype(dtype, chosen[0].platform)
    if np.ndim(algorithm.delta) or np.ndim(algorithm.epsilon):
        raise InputError("simulate takes one delta and one epsilon")
    if algorithm.delta < np.finfo(dtype).tiny:
        raise InputError(f"delta is too small for {dtype}")
    if lanes is not None:
        chosen = chosen[: checks.count("lanes", lanes)]
        lanes = int(lanes) // len(chosen)

    if dtype == "float32" and isinstance(source, Problem):
        source = source.replace(environment=source.environment.for_float32())
    # Names are part of a pytree's structure, and a new name must not cost a compilation.
    simulator = Simulator(source.replace(about=About()), algorithm.replace(name=""), max_pulls)
    simulator = jax.tree.map(lambda leaf: _on_host(leaf, dtype), simulator.specialised())
    setup = Setup(simulator, seed_words(seed))
    with precision(dtype):
        drawn = simulator.source.draw(jax.random.key(0))
        example = simulator.source.given(drawn)
        algorithm.check(example.task)
        cohort = Cohort.of([setup])
        row = programs.remembered("ending", cohort, lambda: _shapes_of_ending(cohort))
        fitting_lanes(cohort, chosen, lanes and min(lanes, runs))
        assumptions = algorithm.assumes(example.task)
        promise = label(
            algorithm.guarantee, assumptions, holds_in(example.replace(about=source.about), source)
        )
        version = stream_version(algorithm, example)
        best, tied = None, False
        if drawn is None or (isinstance(source, Problem) and source.model.shared_items):
            best, tied = programs.call(_best_and_tie, QUICKEST, None, example)

    about = source.about
    may_not_end = getattr(algorithm, "budget", None) is None and not isinstance(algorithm, Race)
    if tied and algorithm.epsilon == 0 and may_not_end:
        warnings.warn(
            f"{about.group or about.name or 'the problem'} has a tie for the best answer, and at "
            "epsilon 0 a run on a tie may never end; allow a tolerance with --epsilon "
            "(in Python, epsilon=)",
            stacklevel=3,
        )
    facts = {
        "best": None if best is None else tuple(arm for arm in best.tolist() if arm != NO_ARM),
        "noun": example.target.noun,
        "bounded": problem if _has_bound(source, algorithm) else None,
        "algorithm": name_of(algorithm),
        **promise._asdict(),
        "about": about,
        "seed": int(seed),
        "delta": algorithm.delta,
        "epsilon": algorithm.epsilon,
        "dtype": dtype,
        "requested": runs,
    }
    return Plan(setup, tuple(chosen), lanes, row, facts, version, time.perf_counter() - began)


def fitting_lanes(cohort: Cohort, devices: Sequence[jax.Device], wanted: int | None) -> int:
    """`lanes_per_device`, from the command's cache if it is there, which avoids tracing."""
    name = "lanes", tuple(devices), device_memory(devices), wanted
    return programs.remembered(name, cohort, lambda: lanes_per_device(cohort, devices, wanted))


def _shapes_of_ending(cohort: Cohort) -> Ending:
    return outcome.eval_shape(cohort.common, first_row.eval_shape(cohort.common, [], np.int32(0)))


def _has_bound(source: Source, algorithm: Algorithm) -> bool:
    """Whether a lower bound applies to these runs, and is quick to compute beside them."""
    if algorithm.epsilon > 0 or getattr(algorithm, "budget", None) is not None:
        return False
    if not isinstance(source, Problem) or isinstance(source.environment, ResampledRewards):
        return False
    return not obstacle(source, MAX_WORK / 10)


def local_devices(devices: int | Sequence[jax.Device] | None = None) -> list[jax.Device]:
    if isinstance(devices, Sequence):
        checks.count("the number of devices", len(devices))
        return list(devices)
    available = jax.local_devices()
    wanted = len(available) if devices is None else devices
    return available[: checks.count("devices", wanted, most=len(available))]


def _resolve_dtype(dtype: DTypeLike, platform: str) -> str:
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    checks.choice("dtype", name, DTYPES)
    return name if name != "auto" else "float32" if platform == "tpu" else "float64"


def _on_host(leaf: Any, dtype: str) -> Any:
    """The leaf as a NumPy array of a fixed dtype, since a weak or another dtype would recompile."""
    if isinstance(leaf, Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
        return leaf
    array = np.asarray(leaf)
    wanted = {"f": dtype, "i": "int32"}.get(array.dtype.kind, array.dtype)
    return array.astype(wanted, copy=array.flags.writeable)


def _best_and_tie(_: object, problem: Problem) -> tuple[Answer, Flag]:
    """The true best answer, and whether another answer ties with it."""
    target, values, model = problem.target, problem.values, problem.model
    leader = target.best(values)
    best = in_order(leader)
    if target.is_trivial(len(values)):
        return best, jnp.asarray(False)
    if not target.has_cover:
        _, theirs, ours = target.challenge(leader, values)
        return best, ~beats(ours, theirs, 0)
    cover = target.cover(leader, values, jnp.zeros_like(values[0]))
    value = target.value(leader, values)
    # If answers vary in size, their value is no guide to round-off, so the means set the scale.
    if target.sizes_vary:
        value = jnp.abs(values).max()
    tied = cover.valid & ~beats(value, value + cover.gains(values) - cover.margin, 0)
    features = model.features if model.is_plain else model.target_features
    if features is not None:  # an algorithm knows that arms with equal features are equal
        tied &= (cover.gains(features.T) != 0).any(axis=0)
    return best, tied.any()
