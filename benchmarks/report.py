"""Measures how long the report of a 100,000-op module takes to open, and prints a Markdown table.

Needs the build (`PROF_BIN`, default `build/bin`), Chromium and an idle machine.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from common import run

OPS = 100_000
ROUNDS = 5
# The second frame starts once the first has been drawn.
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def make_module(scopes: Iterable[str]) -> str:
    """A chain of matmuls and additions, one for each scope."""
    tensor = "tensor<512x512xf32>"
    lines = [f"func.func @main(%v0: {tensor}, %w: {tensor}) -> {tensor} {{"]
    for index, scope in enumerate(scopes):
        op = (
            f"add %v{index}, %w : {tensor}"
            if index % 2
            else f"dot %v{index}, %w : ({tensor}, {tensor}) -> {tensor}"
        )
        name = "".join(f"\\{byte:02X}" for byte in scope.encode())
        lines.append(f'  %v{index + 1} = stablehlo.{op} loc("{name}"("model.py":{index + 1}:1))')
    return "\n".join([*lines, f"  return %v{len(lines) - 1} : {tensor}", "}"])


def export_report(ops: int, folder: Path) -> Path:
    module, report = folder / "large.mlir", folder / "large.html"
    module.write_text(make_module(f"layer_{i // 1000:03}/op_{i:06}" for i in range(ops)))
    (database := folder / "costs.db").touch()
    measure = f"--measure-op-cost=device=h100 db={database}"
    flags = measure, "--estimate-step", f"--export-report=file={report}"
    run("prof-opt", module, *flags, "-o", os.devnull)
    return report


def use_report(browser: Browser, report: Path) -> tuple[float, float, float]:
    """The seconds until it is drawn: after opening, after sorting, and after searching."""
    page = browser.new_page()
    start = time.perf_counter()
    page.goto(report.as_uri())
    page.evaluate(PAINTED)
    opened = time.perf_counter()
    page.evaluate(f"document.querySelector('#ops th:nth-child(2)').click(), {PAINTED}")
    ordered = time.perf_counter()
    page.evaluate(
        "const box = document.querySelector('#ops input'); box.value = 'op_05';"
        f"box.dispatchEvent(new Event('input')); {PAINTED}"
    )
    searched = time.perf_counter()
    page.close()
    return opened - start, ordered - opened, searched - ordered


def main() -> None:
    chromium = shutil.which("chromium") or sys.exit("error: needs the package chromium")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = export_report(OPS, Path(folder))
        megabytes = report.stat().st_size / 1e6
        browser = playwright.chromium.launch(executable_path=chromium)
        rounds = [use_report(browser, report) for _ in range(ROUNDS)]
    medians = " | ".join(f"{statistics.median(times):.2f} s" for times in zip(*rounds, strict=True))
    print("| Ops | File | Open | Sort | Search |\n|---|---|---|---|---|")
    print(f"| {OPS:,} | {megabytes:.1f} MB | {medians} |")


if __name__ == "__main__":
    main()
