"""JAX's settings for the command. A library must not change these, but a program may."""

import contextlib
import gc
import os
from pathlib import Path

import jax

from bre_jax import checks
from bre_jax.errors import InputError

_MAX_CPU_DEVICES = 1024
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def configure(devices: int | None, users_code: bool) -> None:
    """Call this before JAX starts. What the user has set in the environment stands."""
    gc.set_threshold(100_000)  # tracing makes many objects and little garbage
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if devices is not None:
        checks.count("--devices", devices, most=_MAX_CPU_DEVICES)
    forced = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not forced and "JAX_NUM_CPU_DEVICES" not in os.environ:
        # One CPU device uses one core. The setting is refused once JAX has started.
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", devices or _cores())
    if users_code:
        # A batched jnp.linalg call waits on XLA's thread pool from inside it, and hangs once
        # every thread does so. Spare threads prevent that, at some cost in speed.
        os.environ.setdefault("PJRT_NPROC", str(4 * max(devices or 1, _cores())))
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bre-jax"
        jax.config.update("jax_compilation_cache_dir", str(cache))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def join(coordinator: str | None, processes: int | None, index: int | None, detect: bool) -> None:
    """Joins a `jax.distributed` job. With `detect`, JAX finds out whatever is not given."""
    if not detect and None in (coordinator, processes, index):
        raise InputError(
            "give all of --coordinator, --processes and --process-id, or --distributed"
        )
    host, _, port = (coordinator or "").rpartition(":")
    if coordinator is not None and not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise InputError(f"--coordinator is written HOST:PORT, not {coordinator!r}")
    if processes is not None:
        checks.count("--processes", processes)
        checks.count("--process-id", index or 0, least=0, most=processes - 1)
    # A sweep has no collectives, so it need not open Gloo's sockets.
    jax.config.update("jax_cpu_collectives_implementation", None)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            index,
            cluster_detection_method=None if detect else "deactivate",
            # By default it listens on every interface, even for a job on one machine.
            coordinator_bind_address=coordinator if host in _LOOPBACK else None,
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"could not join a distributed job: {error} Outside Slurm, MPI and TPU pods, give "
            "--coordinator, --processes and --process-id"
        ) from None


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
