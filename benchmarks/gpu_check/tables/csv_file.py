"""A CSV file that only grows, and is whole after each addition."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..processes import CheckError
from ..programs import Json


def _round(cell: object) -> object:
    return float(f"{cell:.5g}") if isinstance(cell, float) else cell


class CsvFile:
    def __init__(self, path: Path, columns: Sequence[str]) -> None:
        self.path, self.columns = path, list(columns)

    def read(self) -> list[dict[str, str]]:
        if not self.path.exists():
            return []
        with self.path.open(newline="", encoding="utf-8") as file:
            reader = csv.DictReader(file)
            if reader.fieldnames != self.columns:
                raise CheckError(f"{self.path} has other columns; move it, or use --tables")
            return list(reader)

    def append(self, rows: Iterable[Json]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, self.columns, lineterminator="\n")
        if not self.path.exists():
            writer.writeheader()
        writer.writerows({name: _round(cell) for name, cell in row.items()} for row in rows)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8") as file:
            file.write(text.getvalue())
