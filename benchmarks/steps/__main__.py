"""Predicts published steps from descriptions, and prints the errors. See docs/accuracy.md."""

import argparse
import os
import sys
import tempfile
import warnings
from pathlib import Path

import mlir_prof
from common import SHARED_DATA, read_table, write_table

from . import scores
from .table import predict_rows

SAMPLE_STRIDE = 12
ADDED = "predicted", "predicted_low", "predicted_high", "predicted_gib"


def add_predictions(table: Path, output: Path) -> None:
    columns, rows = read_table(table)
    for row, found in zip(rows, predict_rows(rows), strict=True):
        figures = (found.step_ms, found.low_ms, found.high_ms, found.peak_gib) if found else ()
        row.update(dict.fromkeys(ADDED, ""))
        row.update(zip(ADDED, (f"{each:.6g}" for each in figures), strict=False))
    write_table(output, [*(name for name in columns if name not in ADDED), *ADDED], rows)


def score(options: argparse.Namespace) -> None:
    rows = read_table(options.table)[1][:: SAMPLE_STRIDE if options.sample else 1]
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    found = predict_rows(rows, options.keep, nudges=True)
    own = [scores.Score(row, each) for row, each in zip(rows, found, strict=True) if each]
    scores.print_errors(own)
    scores.print_choices(own)
    if options.plot:
        scores.plot(own, options.plot)
    if len(own) < len(rows):
        sys.exit(f"error: {len(rows) - len(own)} rows have no prediction")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m steps", description=__doc__)
    add = parser.add_argument
    add("table", type=Path, nargs="?", default=SHARED_DATA / "published/steps.csv")
    add("-o", "--output", type=Path, help="write the table with predictions, and score nothing")
    add("--sample", action="store_true", help=f"take every {SAMPLE_STRIDE}th row")
    add("--plot", type=Path, metavar="FILE.svg")
    add("--keep", type=Path, metavar="DIR", help="keep the recordings there, and use them again")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mlir_prof.ProfWarning)
    # The user's own measurements would come first, so the database is an empty one.
    with tempfile.NamedTemporaryFile() as database:
        os.environ |= {"PROF_DB": database.name, "JAX_PLATFORMS": "cpu"}
        if options.output:
            add_predictions(options.table, options.output)
        elif options.table.exists():
            score(options)
        else:
            print(f"Skipped: it needs {options.table}.")


if __name__ == "__main__":
    main()
