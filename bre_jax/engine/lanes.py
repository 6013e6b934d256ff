"""Many runs side by side on every device: the compiled half of the engine.

Between calls, every array has a row for each run under way, and each device owns an equal stretch
of the rows. For a block of pages it puts some of them on its lanes. No device talks to another.
"""

import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from bre_jax import checks
from bre_jax.engine.lanewise import lanewise
from bre_jax.engine.run import Outcome, Run, Simulator, Status
from bre_jax.numerics import SHORT, tree_where

EMPTY = -1  # the run number of an unused row

_CPU_CACHE_BYTES = 2**20  # for one core's lanes
_CPU_LANES = 248  # not 256: rows a power of two apart evict each other from the cache
_ACCELERATOR_BYTES = 2**28
_ACCELERATOR_LANES = 2**16
_MAX_BYTES = 2**32  # for one device's lanes, however many are asked for


class Lanes:
    """The runs under way. `numbers` says which run each row holds, as (devices, rows)."""

    def __init__(self, simulator: Simulator, key: Array, devices: Sequence[Any], rows: int) -> None:
        self.numbers = np.full((len(devices), rows), EMPTY, np.int32)
        self.compile_seconds = 0.0
        self._mesh = Mesh(np.array(devices), ("lanes",))
        self._shared = jax.device_put((simulator, key), NamedSharding(self._mesh, PartitionSpec()))
        self._programs: dict[Any, Any] = {}
        self._runs = jax.tree.map(self._blank, jax.eval_shape(_first_run, simulator, key))

    def exchange(self, numbers: np.ndarray) -> Outcome:
        """Gives the rows these runs, and returns the outcomes of those that they held."""
        arguments = self.numbers.ravel(), numbers.ravel(), self._runs
        self._runs, outcomes = self._call(_exchange, (), arguments)
        self.numbers = numbers
        return jax.device_get(outcomes)

    def advance(self, pages: int, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Turns pages on the `chosen` rows of each device. Returns all rows' status and pulls."""
        arguments = self.numbers.ravel(), chosen.astype(np.int32).ravel(), self._runs
        self._runs = self._call(_advance, (np.int32(pages),), arguments)
        status, pulls = jax.device_get((self._runs.status, self._runs.pulls))
        return status.reshape(self.numbers.shape), pulls.reshape(self.numbers.shape)

    def _call(self, function: Callable[..., Any], scalars: tuple, laned: tuple) -> Any:
        shared = (*self._shared, *scalars)
        variant = function, len(laned[1])
        if variant not in self._programs:
            began = time.perf_counter()
            lowered = _on_devices(function, self._mesh).lower(shared, *laned)
            self._programs[variant] = lowered.compile()
            self.compile_seconds += time.perf_counter() - began
        return self._programs[variant](shared, *laned)

    def _blank(self, like: jax.ShapeDtypeStruct) -> Array:
        shape = (self.numbers.size, *like.shape)
        zeros = np.zeros if isinstance(like.dtype, np.dtype) else jnp.zeros  # NumPy has no keys
        return jax.device_put(zeros(shape, like.dtype), NamedSharding(self._mesh, _LANED))


def lanes_per_device(simulator: Simulator, key: Array, platform: str, wanted: int | None) -> int:
    """As many lanes as stay in a CPU's cache or suit an accelerator, unless some are `wanted`."""
    run = jax.eval_shape(_first_run, simulator, key)
    page = jax.eval_shape(_first_page, simulator, key)
    cover = jax.eval_shape(_half_spaces, simulator, key)
    # A page's temporaries are a few times the state and the noise, and some for each half-space.
    working = 4 * _bytes(run) + 2 * _bytes(page) + 32 * cover.size
    memory = working + 8 * _bytes(run)
    if wanted is None and platform == "cpu":
        fitting = min(_CPU_CACHE_BYTES // working, _CPU_LANES)
        wanted = max(1, fitting if fitting < 8 else fitting // 8 * 8)
    elif wanted is None:
        wanted = max(1, min(_ACCELERATOR_BYTES // memory, _ACCELERATOR_LANES))
    if wanted * memory > _MAX_BYTES:
        raise checks.InputError(
            f"{wanted:,} lanes a device need about {wanted * memory / 2**30:,.0f} GiB, and the "
            f"limit is {_MAX_BYTES // 2**30}; use fewer lanes, fewer arms or a smaller k"
        )
    return wanted


_LANED = PartitionSpec("lanes")


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _first_run(simulator: Simulator, key: Array) -> Run:
    return simulator.start(simulator.case(key))


def _first_page(simulator: Simulator, key: Array) -> Any:
    return simulator.noise(simulator.case(key), jnp.int32(0))


def _half_spaces(simulator: Simulator, key: Array) -> Array:
    problem = simulator.problem(simulator.case(key))
    target, means = problem.target, problem.environment.means
    if target.is_trivial(len(means)):
        return means
    return target.cover(target.best(means), means, jnp.zeros_like(means[0]), tight=True).valid


def _cases(simulator: Simulator, key: Array, numbers: Array) -> Any:
    return jax.vmap(lambda n: simulator.case(jax.random.fold_in(key, n)))(numbers)


def _exchange(shared: Any, old: Array, new: Array, runs: Run) -> tuple[Run, Outcome]:
    simulator, key = shared
    cases = _cases(simulator, key, jnp.stack([old, new], axis=1).ravel())
    ending, starting = (jax.tree.map(lambda x, i=i: x[i::2], cases) for i in range(2))
    fresh = jax.vmap(simulator.start)(starting)
    fresh = fresh._replace(status=jnp.where(new == EMPTY, Status.STOPPED.value, fresh.status))
    keep = (old == new) & (new != EMPTY)
    return jax.vmap(tree_where)(keep, runs, fresh), jax.vmap(simulator.outcome)(ending, runs)


def _advance(shared: Any, numbers: Array, chosen: Array, runs: Run, *, platform: str) -> Run:
    simulator, key, pages = shared
    numbers, active = jax.tree.map(lambda x: x[chosen], (numbers, runs))
    cases = _cases(simulator, key, numbers)

    if platform == "cpu" and runs.arm_pulls.shape[1] <= SHORT:
        axis, turn = -1, functools.partial(simulator.turn_page, lift=lanewise)
    else:  # long rows of arms vectorise as they are
        axis, turn = 0, jax.vmap(simulator.turn_page)
    cases, active = jax.tree.map(lambda x: jnp.moveaxis(x, 0, axis), (cases, active))
    _, active = lax.while_loop(
        lambda loop: (loop[0] < pages) & (loop[1].status == Status.RUNNING.value).any(),
        lambda loop: (loop[0] + 1, turn(cases, loop[1])),
        (jnp.int32(0), active),
    )
    active = jax.tree.map(lambda x: jnp.moveaxis(x, axis, 0), active)
    return jax.tree.map(lambda x, y: x.at[chosen].set(y), runs, active)


@functools.cache
def _on_devices(function: Callable[..., Any], mesh: Mesh) -> Any:
    platform = mesh.devices.flat[0].platform
    if function is _advance:
        function = functools.partial(function, platform=platform)
    specs = (PartitionSpec(), _LANED, _LANED, _LANED)
    mapped = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=_LANED, check_vma=False)
    return jax.jit(mapped, compiler_options=_cpu_options() if platform == "cpu" else None)


@functools.cache
def _cpu_options() -> dict[str, str]:
    """Keeps XLA from handing sums to YNNPACK, which makes a tick twice as slow."""
    options = {"xla_cpu_experimental_ynn_fusion_type": ""}
    try:
        jax.jit(lambda: (), compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:  # the option is experimental, and not in every release
        return {}
    return options
