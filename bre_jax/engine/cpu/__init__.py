"""A faster `vmap` for a CPU. It changes the speed and nothing else.

XLA makes a kernel for each small array of a tick, and each loops over five or six arms. Here the
tick is unrolled into operations on single numbers (`cells`, `rules`, `unroll`), which are grouped (`graph`) into a
few large kernels (`fusion`) that keep their numbers in registers and vectorise across the lanes.
"""
