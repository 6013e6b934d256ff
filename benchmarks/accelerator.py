"""Checks and times everything on the default device, beside this machine's CPU.

    python benchmarks/accelerator.py

It needs only JAX, NumPy and SciPy, and exits with 1 if a check fails. To end within ten minutes on
any device, it gives each long timing only the runs that a short probe says will fit.
"""

import argparse
import itertools
import os
import sys
import time

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(min(len(os.sched_getaffinity(0)), 64)))

import jax
import jax.numpy as jnp
import numpy as np
from measure import HEADINGS, row, time_runs

import bre_jax as bre
from bre_jax.algorithms.presets import ALGORITHMS

RUNS = 100_000
# The mean pulls on synthetic1:n=5, and the aim for an H100 in pulls a second.
LONG = {"lingape": (650_000, 1e9), "bre-g": (70_000, 3e8)}


def check(name, passed, detail):
    print(f"{'ok  ' if passed else 'FAIL'} {name}: {detail}", flush=True)
    return passed


def check_algorithms(device, cpu, dtype):
    """Each algorithm on the device, against other seeds on the CPU in float64."""
    problem = bre.load_problem("synthetic1:angle=0.3")
    for name, preset in ALGORITHMS.items():
        ours = time_runs(problem, preset(), 4000, devices=[device], dtype=dtype)
        theirs = time_runs(problem, preset(), 4000, seed=1, devices=cpu[:1], dtype="float64")
        error = np.sqrt((ours.pulls.var() + theirs.pulls.var()) / 4000)
        z = (ours.pulls.mean() - theirs.pulls.mean()) / error
        detail = (
            f"{ours.pulls.mean():,.1f} pulls, {z:+.1f} standard errors from the CPU's; "
            f"{ours.wrong.mean():.2%} wrong, {ours.cut_off} cut off"
        )
        passed = abs(z) < 4 and ours.wrong.mean() < 0.05 and not ours.cut_off
        yield check(f"{name} in {dtype}", passed, detail)


def check_lanes(device):
    problem = bre.load_problem("synthetic1:angle=0.3")
    wide, narrow = (
        time_runs(problem, bre.bre_g(), 4000, devices=[device], lanes=lanes) for lanes in (None, 99)
    )
    differing = (wide.pulls != narrow.pulls).sum()
    return check("the lanes change no run", not differing, f"{differing} of 4,000 differ")


def check_float32():
    """Steps far below the mean's last digit must add up, which a compiler could undo."""
    posterior = bre.initial_posterior(bre.gaussian_problem(jnp.zeros(2)).model)
    posterior = posterior.update(0, 1000.0).update(0, 1000.0 * 2**24, 2**24)
    posterior = jax.lax.fori_loop(0, 2**15, lambda _, p: p.update(0, 1001.0), posterior)
    pulls = 1 + 2**24 + 2**15
    mean = float(posterior.mean[0]) + float(posterior.remainders["mean"][0])
    error = abs(mean - 1000 - 2**15 / pulls) * pulls**0.5
    return check("float32 sums", error < 0.01, f"the mean is off by {error:.1e} deviations")


def time_long(name, devices, dtype, lanes, seconds):
    """Probes each number of lanes with runs that are cut off, then makes whole runs at the best."""
    problem, algorithm = bre.load_problem("synthetic1:n=5"), bre.load_algorithm(name)
    label, speeds = f"{name}, {devices[0].platform}, {dtype}", {}
    options = {"devices": devices, "dtype": dtype}
    for count in lanes:
        probe = time_runs(problem, algorithm, 4 * count, max_pulls=2000, lanes=count, **options)
        speeds[count] = probe.speed
        print(row(f"  probe, {count:,} lanes", probe), flush=True)
    best = max(speeds, key=speeds.get)
    runs = int(np.clip(seconds * speeds[best] / LONG[name][0], 1, RUNS))
    timing = time_runs(problem, algorithm, runs, lanes=best, **options)
    print(f"{row(label, timing)}  {timing.speed / LONG[name][1]:.1%} of the aim", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=70, help="for each long timing")
    seconds, began = parser.parse_args().seconds, time.perf_counter()
    device, cpu = jax.local_devices()[0], jax.local_devices(backend="cpu")
    print(f"{device.device_kind} beside {len(cpu)} CPU cores; jax {jax.__version__}")
    dtype = "float32" if device.platform == "tpu" else "float64"

    passed = [*check_algorithms(device, cpu, "float32"), check_float32()]
    if dtype == "float64":
        passed += [*itertools.islice(check_algorithms(device, cpu, dtype), 1), check_lanes(device)]
    print(HEADINGS)
    for name in LONG:
        if device.platform != "cpu":
            time_long(name, [device], dtype, [2**15, 2**17], seconds)
        time_long(name, cpu, "float64", [200 * len(cpu)], seconds / 5)
    print(f"{sum(passed)} of {len(passed)} checks passed in {time.perf_counter() - began:.0f} s")
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
