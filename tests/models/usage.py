"""Runs a command, then prints its seconds and peak bytes of memory.

Linux counts a parent's peak as its child's, so the parent must be a process this small.
"""

import resource
import subprocess
import sys
import time


def main() -> int:
    start = time.perf_counter()
    status = subprocess.call(sys.argv[2:], stdout=subprocess.DEVNULL, timeout=float(sys.argv[1]))
    seconds = time.perf_counter() - start
    print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
    return status


if __name__ == "__main__":
    sys.exit(main())
