"""Sets `device=xla` against jitted JAX, and `fusion=none` against eager PyTorch, on the CPU.

Needs the build, `requirements-frameworks.txt`, the `shared` folder beside the checkout, and an
idle machine.
"""

import argparse
import ctypes
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from common import ROOT
from cpu import STEP_MODELS, print_header, print_row, start_peer

sys.path.append(str(ROOT / "python"))
import mlir_prof

EAGER_MODELS = ("mlp", "resnet50", "bert")
FIGURES = ("xla", "eager", "eager-pooled")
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


def make_torch_model(name: str) -> tuple[Any, Any]:
    import torch

    if name == "resnet50":
        import torchvision

        return torchvision.models.resnet50(), torch.randn(4, 3, 224, 224)
    if name == "bert":
        import transformers

        return transformers.BertModel(transformers.BertConfig()), torch.randint(1000, (2, 128))
    layers = [each for _ in range(4) for each in (torch.nn.Linear(1024, 1024), torch.nn.ReLU())]
    return torch.nn.Sequential(*layers), torch.randn(256, 1024)


def time_calls(call: Callable[[], object]) -> float:
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < TURN_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def keep_freed_memory() -> None:
    """By default glibc gives large blocks back, and each layer's result takes page faults."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def benchmark_eager(name: str, rounds: int, is_pooled: bool) -> None:
    import torch

    if is_pooled:
        keep_freed_memory()

    model, inputs = make_torch_model(name)
    module = mlir_prof.export(model.eval(), inputs)
    call = torch.inference_mode()(lambda: model(inputs))
    ours, theirs = [], [time_calls(call)]
    for _ in range(rounds):
        options: dict[str, Any] = {"fusion": "none", "refresh": True, "ceilings": False}
        ours.append(mlir_prof.measure(module, device="cpu", strict=True, **options).total_us / 1e6)
        theirs.append(time_calls(call))
    figure = "`fusion=none` total against eager PyTorch" + ", memory pooled" * is_pooled
    print_error(figure, name, ours, theirs, 0.15)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", action="append", choices=FIGURES, help="may be repeated")
    parser.add_argument("--model", action="append", choices=sorted({*STEP_MODELS, *EAGER_MODELS}))
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side (default: 3)")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mlir_prof.ProfWarning)
    print_header()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"PROF_DB": f"{folder}/costs.db", "JAX_PLATFORMS": "cpu"}
        for figure in sorted(options.figure or FIGURES, key=FIGURES.index):
            for model in STEP_MODELS if figure == "xla" else EAGER_MODELS:
                if model not in (options.model or [model]):
                    continue
                if figure == "xla":
                    benchmark_xla(model, options.rounds, Path(folder))
                else:
                    benchmark_eager(model, options.rounds, figure == "eager-pooled")


if __name__ == "__main__":
    main()
