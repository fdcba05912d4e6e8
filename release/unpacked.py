"""The release, as tests unpack it."""

import tarfile
from pathlib import Path

ARCHIVE = Path("kiln.tar.gz").absolute()
DIGITS = Path("examples/digits").absolute()


def unpack(folder: Path) -> Path:
    """Gives the release's top folder, which has a space in its path."""
    with tarfile.open(ARCHIVE, "r|gz") as archive:
        archive.extractall(folder / "my tools", filter="data")
    return folder / "my tools/kiln"
