"""The tests spend most of their time in XLA, on programs that then run for milliseconds."""

import os
from unittest import mock

import jax

from bre_jax.compiling.options import UNSAFE_PASS
from bre_jax.engine.cpu import fusion

# XLA aborts on a flag that it does not know, and later releases have only the newer emitters.
_HAS_OLD_EMITTERS = jax.__version_info__ < (0, 11)


def compile_cheaply():
    """Lowers XLA's effort in this process, but for the CPU's kernels. Call it before JAX starts.

    Level 0 would be cheaper still, but it rounds in another way than users' programs do.
    """
    flags = [os.environ.get("XLA_FLAGS", ""), "--xla_backend_optimization_level=1"]
    flags += ["--xla_cpu_parallel_codegen_split_count=1"]
    fusion.COMPILER_OPTIONS["xla_backend_optimization_level"] = 3
    if _HAS_OLD_EMITTERS:
        flags += [
            "--xla_cpu_use_fusion_emitters=false",
            f'--xla_disable_hlo_passes="{UNSAFE_PASS}"',
        ]
        fusion.COMPILER_OPTIONS["xla_cpu_use_fusion_emitters"] = True
    # XLA reads its flags once. The commands that tests launch must not inherit them.
    with mock.patch.dict(os.environ, XLA_FLAGS=" ".join(flags)):
        jax.jit(lambda: 0)()
