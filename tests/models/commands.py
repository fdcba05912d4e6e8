"""Runs Kiln and other programs, and prints tables of what they did."""

import argparse
import subprocess
from collections.abc import Iterable
from pathlib import Path

from tests.models import cache

TIMEOUT_SECONDS = 1800


class CommandError(Exception):
    """A program that failed, with what it said."""


def run(*command: str | Path, quiet: bool = False) -> str:
    """Returns the command's output. With `quiet`, anything on stderr is a failure."""
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandError(str(error)) from None
    if result.returncode != 0 or (quiet and result.stderr):
        raise CommandError(f"{result.stderr.strip()}\n(exit status {result.returncode})".strip())
    return result.stdout


def _program(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"no file {text}; run: tools/bazel build //compiler:kiln")
    return Path(text).absolute()


def add_kiln_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--kiln",
        type=_program,
        default=str(cache.DEFAULT_KILN),
        metavar="PATH",
        help="the compiler (default: bazel-bin/compiler/kiln)",
    )
    parser.add_argument("--cpu", help="Kiln's --cpu for native code")


def target_options(target: str, cpu: str | None) -> list[str]:
    return ["--target", target, *(["--cpu", cpu] if cpu and target == "native" else [])]


def print_row(cells: Iterable[str]) -> None:
    """Prints a row of a Markdown table; a long message keeps only its first line."""
    texts = (cell.partition("\n")[0].replace("|", "\\|") for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(titles: list[str]) -> None:
    print_row(titles)
    print_row(["---"] * len(titles))
