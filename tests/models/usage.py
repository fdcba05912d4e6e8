"""Runs a command, then prints its seconds of CPU time and peak bytes of memory.

Linux counts a parent's peak as its child's, so the parent must be a process this small.
"""

import resource
import subprocess
import sys


def main() -> int:
    status = subprocess.call(sys.argv[2:], stdout=subprocess.DEVNULL, timeout=float(sys.argv[1]))
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
    return status


if __name__ == "__main__":
    sys.exit(main())
