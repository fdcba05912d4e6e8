"""Runs a program with a folder as its whole file system, and no environment. Needs no root.

Usage: empty_root.py ROOT PROGRAM [ARGUMENT...]
"""

import ctypes
import os
import sys
from pathlib import Path

UNAVAILABLE = 125
_CLONE_NEWNS, _CLONE_NEWUSER = 0x20000, 0x10000000
_MS_BIND, _MS_REC = 0x1000, 0x4000


def main(root: Path, command: list[str]) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    user, group = os.getuid(), os.getgid()
    (root / "proc").mkdir(exist_ok=True)
    try:
        if libc.unshare(_CLONE_NEWUSER | _CLONE_NEWNS) != 0:
            raise OSError(ctypes.get_errno(), "cannot make a user namespace")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        if libc.mount(b"/proc", bytes(root / "proc"), None, _MS_BIND | _MS_REC, None) != 0:
            raise OSError(ctypes.get_errno(), "cannot mount /proc")
        os.chroot(root)
    except OSError as error:
        print(error, file=sys.stderr)
        sys.exit(UNAVAILABLE)
    os.chdir("/")
    os.execve(command[0], command, {})


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
