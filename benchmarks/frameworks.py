"""Sets `device=xla` against jitted JAX, on the CPU.

Needs the build, the `shared` folder beside the checkout, and an idle machine.
"""

import argparse
import os
import statistics
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from common import ROOT
from cpu import start_peer
from whole_runs import STEP_MODELS, print_header, print_row

sys.path.append(str(ROOT / "python"))
import mlir_prof

TURN_SECONDS = 2


def print_error(
    figure: str, model: str, ours: Sequence[float], theirs: Sequence[float], target: float
) -> None:
    """Each of our turns is set against the peer's on either side of it."""
    errors = [each / statistics.mean(theirs[i : i + 2]) - 1 for i, each in enumerate(ours)]
    error = statistics.median(errors)
    detail = f"{statistics.median(theirs) * 1e3:.1f} ms; {min(errors):+.0%} to {max(errors):+.0%}"
    print_row(
        figure, model, f"{error:+.1%}", f"±{target:.0%}", abs(error) <= target, detail, theirs
    )


def benchmark_xla(model: str, rounds: int, folder: Path) -> None:
    ours, on_ops, of_wall = [], [], []
    with start_peer(model, folder) as peer:
        samples = max(5, min(50, round(TURN_SECONDS / peer.first_step_seconds)))
        theirs = [peer.time_steps(samples)]
        for _ in range(rounds):
            costs = mlir_prof.measure(peer.module, device="xla", run_iters=min(samples, 8)).costs
            ours.append(costs["total_us"] / 1e6)
            on_ops.append(1 - costs["unattributed_us"] / (costs["total_us"] - costs["dispatch_us"]))
            of_wall.append(costs["profiled_us"] / costs["wall_us"])
            theirs.append(peer.time_steps(samples))
    print_error("`xla` total against the jitted step", model, ours, theirs, 0.05)
    error = statistics.median(of_wall) - 1
    figure = "Profiled kernels against the worker's own step"
    print_row(figure, model, f"{error:+.1%}", "±5%", abs(error) <= 0.05)
    print_row("Share on ops", model, f"{min(on_ops):.1%}", "≥ 98%", min(on_ops) >= 0.98)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=STEP_MODELS)
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side (default: 3)")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mlir_prof.ProfWarning)
    print_header()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"PROF_DB": f"{folder}/costs.db", "JAX_PLATFORMS": "cpu"}
        for model in options.model or STEP_MODELS:
            benchmark_xla(model, options.rounds, Path(folder))


if __name__ == "__main__":
    main()
