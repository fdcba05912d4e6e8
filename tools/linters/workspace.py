"""The source tree and the pinned programs that lint it."""

import functools
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@functools.cache
def installed(part: str) -> Path:
    """The directory of a part of the toolchain, which is installed if need be."""
    return Path(subprocess.check_output([ROOT / "tools/install", part], text=True).strip())


def cache_directory(linter: str) -> Path:
    directory = installed("sdk").parent / "lint-cache" / linter
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def _git_files(command: str, *options: str) -> set[Path]:
    listing = subprocess.check_output(["git", command, "-z", *options], cwd=ROOT, text=True)
    return {Path(name) for name in listing.split("\0") if (ROOT / name).is_file()}


def source_files() -> list[Path]:
    """Every file that git tracks or would add, relative to the root."""
    return sorted(_git_files("ls-files", "--cached", "--others", "--exclude-standard"))


def changed_since(commit: str) -> set[Path] | None:
    """The files that differ from `commit`'s or are new. None if there is no such commit."""
    try:
        changed = _git_files("diff", "--name-only", "--no-renames", commit, "--")
    except subprocess.CalledProcessError:
        return None
    return changed | _git_files("ls-files", "--others", "--exclude-standard")


def run(*command: str | Path) -> bool:
    """Runs a program in the root, and prints its output in one piece if it fails."""
    path = os.pathsep.join([str(installed("sdk") / "bin"), os.environ["PATH"]])
    result = subprocess.run(
        command,
        cwd=ROOT,
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        sys.stdout.write(result.stdout)
        sys.stdout.flush()
    return result.returncode == 0
