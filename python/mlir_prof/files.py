"""Writes files so that nothing a user has is lost, as the programs do."""

import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path

from .errors import ProfError
from .programs import PathLike

Inputs = frozenset[Path]

# How the files start that hold measurements.
MEASUREMENTS = {
    "a database": rb"\ASQLite format 3",
    "a file of prof's measurements": rb'\A\{[^\n]*"format":"prof-(costs|results|sweep)"',
    "a log of nccl-tests": rb'# nThread |"nccl_version"',
}


def resolve_inputs(paths: Iterable[PathLike]) -> Inputs:
    """A folder stands for the traces that are in it now."""
    files = set()
    for path in (Path(path).resolve() for path in paths):
        inside = path.rglob("*") if path.is_dir() else ()
        files |= {
            path,
            *(each.resolve() for each in inside if each.suffix in (".json", ".gz", ".pb")),
        }
    return frozenset(files)


def require_replaceable(path: PathLike, inputs: Inputs) -> None:
    target = Path(path).resolve()
    if not target.is_file():
        return
    with target.open("rb") as file:
        start = file.read(1 << 16)
    kinds = [kind for kind, pattern in MEASUREMENTS.items() if re.search(pattern, start)]
    if kinds or target in inputs:
        raise ProfError(
            f"cannot write '{os.fspath(path)}': it is {kinds[0] if kinds else 'an input'}, and"
            " would be overwritten; choose another name"
        )


def _leads_to_standard_stream(path: Path) -> bool:
    streams = [Path("/dev/stdout"), Path("/dev/stderr")]
    return any(stream.exists() and path.samefile(stream) for stream in streams)


def save_text(path: PathLike, text: str, inputs: Inputs = frozenset()) -> None:
    """Replaces the file whole, or raises and leaves it as it was."""
    given = Path(path)
    if given.exists() and (not given.is_file() or _leads_to_standard_stream(given)):
        sys.stdout.flush()
        with given.open("a", encoding="utf-8") as stream:
            stream.write(text)
        return
    require_replaceable(path, inputs)
    target = given.resolve()
    draft = target.with_name(f"{target.name}.tmp{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
