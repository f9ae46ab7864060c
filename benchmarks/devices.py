"""Measures described devices, and prints Markdown tables.

Needs the build (`PROF_BIN`, default `build/bin`), the `shared` folder beside the checkout, and an
idle machine. `scorecard.py` has the built-in GPUs' errors.
"""

import argparse
import json
import os
import statistics
import tempfile
from pathlib import Path

from common import ROOT, SHARED_DATA, measure, print_cells, print_titles, run

STEPS = "mlp", "alexnet", "resnet50", "gpt2", "dpsgd"
TURNS = 5
CALIBRATION_SECONDS = 300


def get_total_us(step: str, options: str) -> float:
    module = SHARED_DATA / f"models/{step}_train.mlir"
    flags = f"--measure-op-cost={options}", "--export-op-costs=format=json"
    return float(json.loads(run("prof-opt", module, *flags))["total_us"])


def print_calibrated(folder: Path) -> None:
    """The peer is the same models with assumed constants, on the measured ceilings."""
    fitted, unfitted, empty = folder / "cpu.json", folder / "unfitted.json", folder / "empty.db"
    totals: dict[str, list[float]] = {step: [] for step in STEPS}
    # A shared host's speed drifts, so calibrating and measuring take turns.
    for _ in range(TURNS):
        flags = "--db", folder / "probes.db", "--seconds", CALIBRATION_SECONDS / TURNS, "-o", fitted
        run("prof-db", "calibrate", "--device", "cpu", *flags)
        options = f"device=cpu ceilings=false refresh=true db={folder / 'steps.db'}"
        for step, own in totals.items():
            own.append(get_total_us(step, options))
    unfitted.write_text(json.dumps(json.loads(fitted.read_text()) | {"models": {}}))
    empty.touch()

    print_titles("Step", "Measured ms", "Noise", "Calibrated error", "Unfitted error")
    for step, own in totals.items():
        real = statistics.median(own)
        errors = (
            get_total_us(step, f"device={device} db={empty}") / real - 1
            for device in (fitted, unfitted)
        )
        noise = (max(own) - min(own)) / real
        print_cells(step, f"{real / 1e3:.1f}", f"{noise:.0%}", *(f"{each:+.1%}" for each in errors))


def print_speed() -> None:
    print_titles("Figure", "Result")
    for kind, time_us in json.loads(run("prof-benchmark-estimates")).items():
        print_cells(f"An estimate of a new {kind}", f"{time_us:.1f} µs")
    command = "prof-opt", ROOT / "examples/transformer_block.mlir", "-o", os.devnull
    plain, costed = (
        statistics.median(measure(*command, *flags).seconds for _ in range(15))
        for flags in ((), ("--measure-op-cost=device=h100",))
    )
    extra = f"{1e3 * (costed - plain):.0f} ms more than its {1e3 * plain:.0f} ms"
    print_cells("A transformer block on `h100`, against parsing and printing", extra)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("calibrated", "speed"))
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as name:
        os.environ["PROF_DB"] = f"{name}/costs.db"
        if only != "calibrated":
            print_speed()
        if only != "speed":
            print_calibrated(Path(name))


if __name__ == "__main__":
    main()
