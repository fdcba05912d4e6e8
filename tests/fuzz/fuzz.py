"""Replays a fuzzer's seeds, or with --minutes searches from them."""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.fuzz.seeds import MOST_BYTES, SEEDS


def write_seeds(name: str, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    with np.errstate(all="ignore"):
        seeds = {seed for seed in SEEDS[name]() if len(seed) <= MOST_BYTES}
    for seed in seeds:
        (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    return sorted(folder.iterdir())


def replay(fuzzer: Path, name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        seeds = write_seeds(name, Path(folder))
        if not seeds:
            sys.exit("there are no seeds")
        subprocess.run([fuzzer, *seeds], check=True)


def search(fuzzer: Path, name: str, minutes: float, flags: list[str]) -> None:
    folder = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), "fuzzing", name)
    write_seeds(name, folder / "corpus")
    limits = [f"-max_total_time={minutes * 60:.0f}", f"-max_len={MOST_BYTES}", "-timeout=60"]
    # Leaks are reported at the end. Interned dimensions would set off a scan after most inputs.
    flags = ["-detect_leaks=0", "-mutate_depth=2", *flags]
    command = [str(fuzzer), *limits, "-print_final_stats=1", *flags, "corpus"]
    sys.exit(subprocess.run(command, cwd=folder, check=False).returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("fuzzer", type=Path)
    parser.add_argument("seeds", choices=SEEDS)
    parser.add_argument("--minutes", type=float, help="needs --config=asan")
    arguments, libfuzzer_flags = parser.parse_known_args()
    fuzzer = arguments.fuzzer.absolute()
    if arguments.minutes:
        search(fuzzer, arguments.seeds, arguments.minutes, libfuzzer_flags)
    else:
        replay(fuzzer, arguments.seeds)


if __name__ == "__main__":
    main()
