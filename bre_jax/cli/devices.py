"""JAX's settings for the command. A library must not change these, but a program may."""

import contextlib
import os
from pathlib import Path

import jax

from bre_jax import checks

_MAX_CPU_DEVICES = 1024


def configure(devices: int | None, users_code: bool) -> None:
    """Call this before JAX starts. What the user has set in the environment stands."""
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


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
