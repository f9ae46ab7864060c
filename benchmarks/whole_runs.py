"""Sets a step's isolated kernels against its whole run, and prints rows that have targets."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from common import BIN, print_cells, print_titles, run

STEP_MODELS = ("mlp", "alexnet", "resnet50", "gpt2", "dpsgd")
MIN_ISOLATED_SECONDS = 30


def new_database(folder: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=folder)) / "costs.db"


def describe_noise(samples: Sequence[float]) -> str:
    """The range of the rounds over their median."""
    if len(samples) < 2:
        return "-"
    return f"{(max(samples) - min(samples)) / statistics.median(samples):.1%}"


def print_header() -> None:
    print_titles("Figure", "Model", "Result", "Target", "Verdict", "Detail", "Peer's noise")


def print_row(
    figure: str,
    model: str,
    result: str,
    target: str,
    met: bool,
    detail: str = "",
    peer_samples: Sequence[float] = (),
) -> None:
    verdict = "met" if met else "missed"
    print_cells(figure, model, result, target, verdict, detail, describe_noise(peer_samples))


def measure_afresh(module: Path, folder: Path, options: str) -> dict[str, Any]:
    """The exported costs, none of which came from an earlier run."""
    flag = f"--measure-op-cost=db={new_database(folder)} {options}"
    costs: dict[str, Any] = json.loads(
        run(BIN / "prof-opt", module, flag, "--export-op-costs=format=json")
    )
    if costs["unknown_ops"]:
        sys.exit(f"error: {costs['unknown_ops']} ops of {module.name} have no cost")
    return costs


def whole_program_seconds(module: Path, device: str, samples: int) -> float:
    flags = "--device", device, "--time", "--run-iters", str(samples)
    return float(json.loads(run(BIN / "prof-run", module, *flags))["median_us"]) / 1e6


def compare_isolated(
    model: str, module: Path, device: str, samples: int, turns: int, folder: Path
) -> float:
    """Prints the isolated total's error, and returns it."""
    # A shared host changes speed within seconds, so each total is set against the runs on either
    # side of it, and short models get more turns.
    totals: list[float] = []
    wholes, start = [whole_program_seconds(module, device, samples)], time.perf_counter()
    while len(totals) < turns or time.perf_counter() - start < MIN_ISOLATED_SECONDS:
        costs = measure_afresh(module, folder, f"device={device} ceilings=false")
        totals.append(costs["total_us"] / 1e6)
        wholes.append(whole_program_seconds(module, device, samples))
    ratios = [total / statistics.mean(wholes[i : i + 2]) for i, total in enumerate(totals)]
    error = statistics.median(ratios) - 1
    detail = f"{len(ratios)} turns, from {min(ratios) - 1:+.0%} to {max(ratios) - 1:+.0%}"
    detail += f", of {statistics.median(wholes):.3g} s"
    figure = "Isolated total against `prof-run --time`"
    print_row(figure, model, f"{error:+.1%}", "±10%", abs(error) <= 0.1, detail, wholes)
    return error
