"""A faster `vmap` for a CPU. It changes the speed and nothing else.

XLA makes a kernel for each small array of a tick, and each loops over five or six arms. Here the
tick is unrolled into operations on single numbers, which are grouped into a few large kernels that
keep their numbers in registers and vectorise across the lanes.
"""
