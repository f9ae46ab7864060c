"""Takes a module from the middle of a compilation, which need then not finish."""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
POLL_SECONDS = 0.02


def watch(compile_module: Callable[[], Any], read: Callable[[], T | None]) -> T:
    """Returns what `read` gives, as soon as that is something."""
    errors = []

    def run() -> None:
        try:
            compile_module()
        except Exception as error:
            errors.append(str(error))

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    while True:
        thread.join(POLL_SECONDS)
        is_over = not thread.is_alive()
        if (found := read()) is not None:
            return found
        if is_over:
            raise RuntimeError(errors[0] if errors else "XLA did not dump the module")


def read_module(folder: Path, pattern: str) -> str | None:
    """None until all of it is written."""
    for dump in folder.glob(pattern):
        # The entry computation comes last.
        if re.search(r"^ENTRY .*^}$", hlo := dump.read_text(), re.MULTILINE | re.DOTALL):
            return hlo
    return None


def read_schedule(folder: Path) -> tuple[str, int] | None:
    """The scheduled module, and the device's bytes that `memory_analysis()` would add up to."""
    # The report is written after both.
    for report in folder.glob("*_after_optimizations-memory-usage-report.txt"):
        stem = str(report).removesuffix("-memory-usage-report.txt")
        allocations = re.findall(
            r"^allocation \d+: size (\d+)(.*)",
            Path(f"{stem}-buffer-assignment.txt").read_text(),
            re.MULTILINE,
        )
        return Path(f"{stem}.txt").read_text(), sum(
            int(size)
            for size, traits in allocations
            if re.search("parameter|live-out|temp", traits) and not re.search(r"color 5\b", traits)
        )
    return None
