"""Sets predictions from a description against what real GPUs recorded."""

import functools
import gzip
import json

import mlir_prof
from common import SHARED_DATA, print_cells, print_titles

from .models import TRACED, set_up

# How many forward passes a trace has, if more than one.
PASSES = {"owlv2": 5}


def read_kernel_us(name: str) -> float:
    path = SHARED_DATA / f"traces/kineto_h100_{name}_shapes.json.gz"
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    total = sum(each["dur"] for each in events if each.get("cat") == "kernel")
    return float(total / PASSES.get(name, 1))


def benchmark_traces() -> None:
    print_titles("Trace", "Its kernels", "Predicted", "Error", "Target")
    for name, case in TRACED.items():
        result = mlir_prof.measure_torch(
            functools.partial(set_up, case, "cuda"), device="h100", strict=True
        )
        ours, theirs = result.total_us, read_kernel_us(name)
        print_cells(
            name,
            f"{theirs / 1e3:.3f} ms",
            f"{ours / 1e3:.3f} ms",
            f"{ours / theirs - 1:+.1%}",
            "±10%",
        )
