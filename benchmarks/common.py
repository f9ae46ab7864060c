"""Where the benchmarks find things, and how they run programs and print tables."""

import csv
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(os.environ.get("PROF_BIN", ROOT / "build/bin")).resolve()
SHARED_DATA = ROOT.parent / "shared/data"
# Linux counts a parent's peak memory in its child's, so a small process starts what is measured.
_TIMER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Run(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def measure(*command: object, environment: Mapping[str, str] = os.environ) -> Run:
    """A word that starts with `prof-` is a program of the build. A failure ends the benchmark."""
    words = [str(BIN / word if word.startswith("prof-") else word) for word in map(str, command)]
    with tempfile.NamedTemporaryFile("w+") as usage:
        timer = sys.executable, "-I", "-S", "-c", _TIMER, usage.name
        done = subprocess.run(
            [*timer, *words], capture_output=True, text=True, env=environment, check=False
        )
        if done.returncode != 0:
            sys.exit(f"error: `{shlex.join(words)}` ended with {done.returncode}:\n{done.stderr}")
        seconds, peak_kib = usage.read().split()
        return Run(float(seconds), int(peak_kib) * 1024, done.stdout)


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
