"""What a release needs to know about programs and shared libraries."""

import re
import subprocess
from pathlib import Path

# What every system with glibc has.
GLIBC = {
    *("ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2"),
    *("libm.so.6", "libpthread.so.0", "librt.so.1"),
}


def _read(option: str, file: Path) -> str:
    return subprocess.check_output(["llvm-readelf", option, file], text=True)


def needed(file: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.*)\]", _read("--dynamic", file))


def search_path(file: Path) -> str:
    return "".join(re.findall(r"\(RPATH\).*\[(.*)\]", _read("--dynamic", file)))


def glibc_versions(file: Path) -> set[str]:
    """The versions of glibc's symbols that the file asks for, such as "2.17"."""
    return set(re.findall(r"Name: GLIBC_(\S+)", _read("--version-info", file)))


def libraries(program: Path) -> list[Path]:
    """All that the program loads, directly or not, other than glibc."""
    folders = search_path(program).replace("$ORIGIN", str(program.parent)).split(":")
    found = [program]
    seen = set(GLIBC)
    for file in found:
        for name in sorted(set(needed(file)) - seen):
            seen.add(name)
            paths = [path for folder in folders if (path := Path(folder, name)).exists()]
            if not paths:
                raise FileNotFoundError(f"{file.name} needs {name}, which no dependency declares")
            found.append(paths[0])
    return found[1:]


def stripped(file: Path) -> bytes:
    return subprocess.check_output(["llvm-strip", file, "-o", "-"])


def stripped_with_search_path(program: Path, path: str) -> bytes:
    """Overwrites the long path that Bazel gave the program, which saves a second link."""
    data, old, new = stripped(program), search_path(program).encode(), path.encode()
    if len(new) > len(old) or data.count(old) != 1:
        raise ValueError(f"cannot replace the search path of {program}")
    return data.replace(old, new.ljust(len(old), b"\0"))
