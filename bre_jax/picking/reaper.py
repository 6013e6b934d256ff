"""A process that outlives a killed `pick`, and ends the calls that it leaves behind.

Each line of its input is a process group that has started, or minus one that has ended. The input
ends when `pick` does, in whatever way.
"""

import contextlib
import os
import signal
import sys

if __name__ == "__main__":
    groups: set[int] = set()
    for number in map(int, sys.stdin):
        if number > 0:
            groups.add(number)
        else:
            groups.discard(-number)
    for group in groups:
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGKILL)
