"""Lints the given files and folders, or the whole tree."""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tools.linters import clang_tidy
from tools.linters.workspace import (
    ROOT,
    cache_directory,
    changed_since,
    installed,
    run,
    source_files,
)


def lint_program(name: str) -> Path:
    return installed("lint") / "bin" / name


def npm_program(name: str) -> Path:
    """Also links the packages into the root, where tsc, ESLint and editors look for them."""
    link, packages = ROOT / "node_modules", installed("npm") / "node_modules"
    if link.is_symlink() and link.readlink() != packages:
        link.unlink()
    if not link.exists():
        link.symlink_to(packages)
    return packages / ".bin" / name


def clang_format(files: list[Path], fix: bool) -> bool:
    return run("clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *files)


def buildifier(files: list[Path], fix: bool) -> bool:
    if fix:
        run("buildifier", "--lint=fix", *files)
    return run("buildifier", "--mode=check", "--lint=warn", *files)


def eslint(files: list[Path], fix: bool) -> bool:
    return run(npm_program("eslint"), "--max-warnings=0", *(["--fix"] if fix else []), *files)


def tsc(files: list[Path], _fix: bool) -> bool:
    def project_of(file: Path) -> Path:
        return next(folder for folder in file.parents if (ROOT / folder / "tsconfig.json").exists())

    projects = sorted({project_of(file) for file in files})
    results = [run(npm_program("tsc"), "--strict", "--noEmit", "-p", each) for each in projects]
    return all(results)


def ruff(files: list[Path], fix: bool) -> bool:
    program = lint_program("ruff")
    checked = run(program, "check", "--no-cache", *(["--fix"] if fix else []), *files)
    return run(program, "format", "--no-cache", *([] if fix else ["--diff"]), *files) and checked


def mypy(files: list[Path], _fix: bool) -> bool:
    annotated = [file for file in files if not file.stem.endswith("_test")]
    return not annotated or run(
        lint_program("mypy"),
        f"--python-executable={installed('sdk')}/bin/python3",
        f"--cache-dir={cache_directory('mypy')}",
        *annotated,
    )


def shellcheck(files: list[Path], _fix: bool) -> bool:
    return run(lint_program("shellcheck"), "--external-sources", *files)


def actionlint(files: list[Path], _fix: bool) -> bool:
    return run(lint_program("actionlint"), f"-shellcheck={lint_program('shellcheck')}", *files)


def matching(*patterns: str) -> Callable[[Path], bool]:
    return lambda file: any(file.match(pattern) for pattern in patterns)


def is_shell_script(file: Path) -> bool:
    if file.suffix:
        return file.suffix in (".sh", ".bash")
    first_line = (ROOT / file).read_bytes().partition(b"\n")[0]
    return first_line.startswith(b"#!") and first_line.endswith(b"sh")


is_c_or_cxx = matching("*.c", "*.cc", "*.h")

# Each linter's name, the files that it takes, and how to run it. The quickest come first.
LINTERS: dict[str, tuple[Callable[[Path], bool], Callable[[list[Path], bool], bool]]] = {
    "buildifier": (matching("*.bazel", "*.bzl", "*.BUILD", "BUILD", "WORKSPACE"), buildifier),
    "ruff": (matching("*.py"), ruff),
    "shellcheck": (is_shell_script, shellcheck),
    "actionlint": (matching(".github/workflows/*.yml"), actionlint),
    "clang-format": (is_c_or_cxx, clang_format),
    "tsc": (matching("*.ts", "*.mts"), tsc),
    "eslint": (matching("*.ts", "*.mts", "*.js", "*.mjs"), eslint),
    "mypy": (matching("*.py"), mypy),
    "clang-tidy": (is_c_or_cxx, clang_tidy.check),
}


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="tools/lint", description=__doc__, epilog=f"linters: {', '.join(LINTERS)}"
    )
    parser.add_argument("--fix", action="store_true", help="mend what the linters can")
    parser.add_argument(
        "--since", metavar="COMMIT", help="give clang-tidy only what the changes since this affect"
    )
    parser.add_argument("names", nargs="*", metavar="LINTER|PATH", help="default: all of each")
    arguments = parser.parse_intermixed_args()

    linters = [name for name in arguments.names if name in LINTERS] or list(LINTERS)
    paths = [Path(name).resolve() for name in arguments.names if name not in LINTERS] or [ROOT]
    tree = source_files()
    files: set[Path] = set()
    for path in paths:
        found = {file for file in tree if (ROOT / file).is_relative_to(path)}
        if not found:
            parser.error(f"{path} is neither a linter nor a source file or folder")
        files |= found

    changed = changed_since(arguments.since) if arguments.since else None
    if arguments.since and changed is None:
        print(f"{arguments.since} is not a commit of this clone, so clang-tidy gets every file")

    failed = False
    for name in linters:
        takes, check = LINTERS[name]
        selected = sorted(filter(takes, files))
        if name == "clang-tidy" and changed is not None:
            selected = clang_tidy.affected(selected, changed)
        if selected:
            start = time.monotonic()
            passed = check(selected, arguments.fix)
            failed |= not passed
            verdict, seconds = "ok" if passed else "FAILED", time.monotonic() - start
            print(f"{name}: {verdict} ({len(selected)} files, {seconds:.0f} s)", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
