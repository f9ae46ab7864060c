"""What every part of packing needs."""

import lzma
import os
import subprocess
from pathlib import Path

from common import BIN, ROOT, SHARED_DATA

from ..bundle import Bundle

PACKAGE = Path(__file__).resolve().parents[1]
SHARED_MODELS = SHARED_DATA / "models"
PROCESSES = 2
FOR_DATA = [{"id": lzma.FILTER_LZMA2, "preset": 3}]
# The first filter makes the targets of calls absolute, so that they repeat.
FOR_MACHINE_CODE = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 6}]


class PackError(Exception):
    pass


def run(*command: str | Path) -> str:
    """Returns what it printed."""
    folders = os.pathsep.join(map(str, (PACKAGE.parent, ROOT / "python")))
    paths = {"PYTHONPATH": folders, "PROF_BIN": str(BIN), "JAX_PLATFORMS": "cpu"}
    environment = os.environ | paths
    try:
        result = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise PackError(f"cannot start {command[0]}: {error.strerror}") from None
    if result.returncode != 0:
        output = (result.stdout + result.stderr).strip()[-2000:]
        raise PackError(f"{Path(command[0]).name} ended with status {result.returncode}: {output}")
    return result.stdout


class MemberWriter:
    """Writes a bundle's compressed files, and deletes those that an earlier packing left."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._written: set[Path] = set()

    def write(self, member: str, data: bytes, filters: list[dict[str, int]] = FOR_DATA) -> None:
        path = self.bundle.get_path(member)
        self._written.add(path)
        # Checking is many times quicker than compressing, and most of the bytes seldom change.
        try:
            if self.bundle.read(member) == data:
                return
        except (FileNotFoundError, lzma.LZMAError):
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(lzma.compress(data, filters=filters))

    def delete_unwritten(self, *folders: str) -> None:
        for folder in folders:
            for stale in set(self.bundle.folder.glob(f"{folder}/*.xz")) - self._written:
                stale.unlink()
