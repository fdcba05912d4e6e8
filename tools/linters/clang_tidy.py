"""Runs clang-tidy in parallel, on the files that changed since they last passed."""

import functools
import hashlib
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.linters.workspace import ROOT, cache_directory, installed, run

CXX_FLAGS = ["-xc++", "-std=c++20", "-DNDEBUG", "-DONNX_ML=1", "-DONNX_NAMESPACE=onnx"]
FREESTANDING_TARGETS = {"_wasm": "wasm32", "_arm": "aarch64-none-elf"}


def compiler_flags(source: Path) -> list[str]:
    if source.suffix != ".c":
        return ["-I.", *CXX_FLAGS]
    flags = ["-I.", "-std=c11"]
    for suffix, target in FREESTANDING_TARGETS.items():
        if source.stem.endswith(suffix):
            flags += [f"--target={target}", "-ffreestanding"]
    return flags


@functools.cache
def read(source: Path) -> bytes:
    return (ROOT / source).read_bytes()


def with_includes(source: Path) -> list[Path]:
    """`source` and the files of this tree that it includes, directly or not."""
    found = [source]
    for file in found:
        for name in re.findall(r'#\s*include "([^"]+)"', read(file).decode()):
            for header in (file.parent / name, Path(name)):
                if header not in found and (ROOT / header).is_file():
                    found.append(header)
    return found


def check_file(source: Path, fix: bool) -> bool:
    sdk = installed("sdk")
    flags = compiler_flags(source)
    digest = hashlib.sha256(repr([sdk.name, source, flags]).encode())
    for file in [Path(".clang-tidy"), *with_includes(source)]:
        digest.update(hashlib.sha256(read(file)).digest())
    passed = cache_directory("clang-tidy") / digest.hexdigest()
    if passed.exists():
        return True
    options = ["--quiet", "--config-file=.clang-tidy", *(["--fix"] if fix else [])]
    sdk_flags = [f"-isystem{sdk}/include", f"--sysroot={sdk}/x86_64-conda-linux-gnu/sysroot"]
    if not run("clang-tidy", *options, source, "--", *flags, *sdk_flags):
        return False
    passed.touch()
    return True


def check(files: list[Path], fix: bool) -> bool:
    sources = [file for file in files if file.suffix != ".h"]
    # A header is checked as a part of the sources that include it.
    included = {header for source in sources for header in with_includes(source)}
    sources += [file for file in files if file not in included]
    # Two runs must not fix the same header at once.
    with ThreadPoolExecutor(1 if fix else len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(lambda source: check_file(source, fix), sources)))
