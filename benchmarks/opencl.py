"""Measures prof on an OpenCL device against that device's copy and CLBlast, and prints a table.

Needs the build (`PROF_BIN`, default `build/bin`), an idle machine, and for the training steps the
`shared` folder beside the checkout.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from common import BIN, SHARED_DATA
from direct_clblast import Device
from gpu_check.memory_bound import list_functions
from gpu_check.packing.export import lower, lower_call
from gpu_check.workloads import Gemm
from whole_runs import STEP_MODELS, compare_isolated, measure_afresh, print_header, print_row

FIGURES = ("bandwidth", "matmuls", "isolated")
ARRAY_BYTES = 256 << 20
# The others have several passes or much arithmetic, so a copy does not bound them on a CPU.
STREAMING = (
    "add",
    "add a row",
    "convert",
    "sum rows of 1024",
    "sum rows of 50257",
    "sum columns",
    "sum everything",
)
GEMMS = (
    Gemm("f32", 1024, 1024, 1024),
    Gemm("f32", 256, 3072, 768, "mk,nk"),
    Gemm("f32", 768, 768, 256, "km,kn"),
    Gemm("f32", 8, 4096, 4096),
    Gemm("f32", 128, 128, 64, "mk,nk", batch=24),
    Gemm("f64", 768, 768, 768),
)


def measure_text(text: str, folder: Path, options: str) -> tuple[float, int]:
    """Returns the microseconds and the bytes of its kernels."""
    (module := folder / "function.mlir").write_text(text)
    costs = measure_afresh(module, folder, f"ceilings=false {options}")
    return costs["total_us"], sum(row["bytes"] or 0 for row in costs["ops"] if row["run_time_us"])


def benchmark_bandwidth(peer: Device, device: str, rounds: int, folder: Path) -> None:
    for name, function, args in list_functions(ARRAY_BYTES):
        if name.removeprefix("f32 ") not in STREAMING:
            continue
        copies, rates = [], []
        for _ in range(rounds):
            copies.append(2 * ARRAY_BYTES / peer.time_copy(ARRAY_BYTES))
            us, size = measure_text(lower(function, args), folder, f"device={device} cache=cold")
            rates.append(size / us)
        rate, copy = statistics.median(rates), statistics.median(copies)
        detail = f"{rate / 1e3:.1f} GB/s / {copy / 1e3:.1f} GB/s"
        share = rate / copy
        print_row(
            "Bandwidth / a copy's", name, f"{share:.0%}", "≥ 60%", share >= 0.6, detail, copies
        )


def benchmark_matmuls(peer: Device, device: str, rounds: int, folder: Path) -> None:
    options = f"device={device} cache=warm time-budget=10"
    for call in GEMMS:
        text, theirs, ours = lower_call(call), [], []
        for _ in range(rounds):
            theirs.append(peer.time_gemm(call))
            ours.append(measure_text(text, folder, options)[0])
        generated, _ = measure_text(text, folder, f"{options} libraries=false")
        own, direct = statistics.median(ours), statistics.median(theirs)
        detail = f"{own / 1e3:.1f} ms / {direct / 1e3:.1f} ms; generated, {generated / 1e3:.1f} ms"
        ratio = own / direct
        figure = "Matmul / CLBlast called directly"
        print_row(
            figure, call.name, f"{ratio:.2f}", "0.9 to 1.1", abs(ratio - 1) <= 0.1, detail, theirs
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", type=int, default=0, help="as in `prof-worker-opencl --list` (default: 0)")
    add("--figure", action="append", choices=FIGURES, help="only this figure; may be repeated")
    add("--model", action="append", choices=STEP_MODELS, help="only this step; likewise")
    add("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="default: 3")
    options = parser.parse_args()
    if not (BIN / "prof-worker-opencl").exists():
        print("skipped: prof-worker-opencl is not built", file=sys.stderr)
        return
    os.environ["JAX_PLATFORMS"] = "cpu"
    figures, device = options.figure or FIGURES, f"opencl:{options.device}"

    print_header()
    with tempfile.TemporaryDirectory() as name:
        folder, peer = Path(name), Device(options.device)
        if "bandwidth" in figures:
            benchmark_bandwidth(peer, device, options.rounds, folder)
        if "matmuls" in figures:
            benchmark_matmuls(peer, device, options.rounds, folder)
        if "isolated" in figures and not SHARED_DATA.is_dir():
            print(f"skipped isolated: {SHARED_DATA} is absent", file=sys.stderr)
        elif "isolated" in figures:
            for model in options.model or STEP_MODELS:
                module = SHARED_DATA / f"models/{model}_train.mlir"
                compare_isolated(model, module, device, 2, options.rounds, folder)


if __name__ == "__main__":
    main()
