"""Sets predicted steps side by side."""

import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from .programs import PathLike, run_program
from .result import Result
from .views import Page


def compare(
    results: Mapping[str, Result] | Iterable[tuple[str, Result]], path: PathLike | None = None
) -> Page:
    """One page with each named result's step, memory, verdict and layers."""
    named = list(results.items() if isinstance(results, Mapping) else results)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.mlir") for number in range(len(named))]
        for file, (_, result) in zip(files, named, strict=True):
            file.write_text(result._write_step(), encoding="utf-8")
        names = [f"--name={name or ' '}" for name, _ in named]
        html = run_program("prof-diff", *files, *names, "--format=html")
    page = Page(html, frozenset().union(*(own._inputs | own._loaded_from for _, own in named)))
    if path:
        page.save(path)
    return page
