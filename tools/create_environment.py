"""Creates a conda-forge environment on a machine that has no micromamba.

Usage: create_environment.py PREFIX PACKAGE_CACHE NAME=VERSION=BUILD...
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def create(prefix: Path, package_cache: Path, specs: list[str]) -> None:
    print(f"Looking up {len(specs)} packages", flush=True)
    records = await rattler.solve(
        ["conda-forge"],
        ["{} =={} {}".format(*spec.split("=")) for spec in specs],
        gateway=rattler.Gateway(cache_dir=package_cache / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) // 10**6
    print(f"Downloading and unpacking {megabytes} MB", flush=True)
    await rattler.install(records, prefix, cache_dir=package_cache, execute_link_scripts=True)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # Rattler's worker threads may still be running, and must not meet a finalised interpreter.
    os._exit(0)
