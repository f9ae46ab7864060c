"""Where the benchmarks find things, and how they run programs and print tables."""

import csv
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("PROF_BIN", ROOT / "build/bin")).resolve()
SHARED_DATA = ROOT.parent / "shared/data"


class Run(NamedTuple):
    seconds: float
    # Linux counts the caller's own peak in this.
    peak_bytes: int
    output: str


def measure(*command: object, environment: Mapping[str, str] = os.environ) -> Run:
    """A word that starts with `prof-` is a program of the build. A failure ends the benchmark."""
    words = [str(BIN / word if word.startswith("prof-") else word) for word in map(str, command)]
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=log, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        log.seek(0)
        if process.returncode != 0:
            sys.exit(f"error: `{shlex.join(words)}` ended with {process.returncode}:\n{log.read()}")
        return Run(seconds, usage.ru_maxrss * 1024, output.read())


def run(*command: object) -> str:
    return measure(*command).output


def print_cells(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_titles(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def read_table(path: Path) -> tuple[list[str], list[dict[str, str]]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file, restkey="")
        try:
            columns, rows = list(reader.fieldnames or []), list(reader)
        except (UnicodeError, csv.Error) as error:
            sys.exit(f"error: {path} is not CSV in UTF-8: {error}")
    for number, row in enumerate(rows, 1):
        if "" not in columns and any(row.pop("", "")):
            sys.exit(f"error: row {number} of {path} has more cells than there are columns")
    return columns, rows


def write_table(path: Path, columns: Sequence[str], rows: Iterable[dict[str, str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns, restval="")
        writer.writeheader()
        writer.writerows(rows)
