"""Sets predictions from a description against the kernels of public traces."""

import functools
import gzip
import json

import mlir_prof
from common import SHARED_DATA, print_cells, print_titles

from .models import RESNET_TRACED, TRACED, set_up

# Each trace's model, its device, and how many steps it has.
TRACES = {
    "kineto_h100_bert_small_shapes": (TRACED["bert_small"], "h100", 1),
    "kineto_h100_timesformer_shapes": (TRACED["timesformer"], "h100", 1),
    "kineto_h100_owlv2_shapes": (TRACED["owlv2"], "h100", 5),
    "kineto_a100_ddp2_nccl_args_rank0": (RESNET_TRACED, "a100-40gb", 3),
    "kineto2024_v100_ns_resolution": (RESNET_TRACED, "v100", 5),
}


def read_kernel_us(name: str) -> float:
    data = gzip.decompress((SHARED_DATA / f"traces/{name}.json.gz").read_bytes())
    kernels = (each for each in json.loads(data)["traceEvents"] if each.get("cat") == "kernel")
    return float(sum(each["dur"] for each in kernels if "nccl" not in each["name"]))


def benchmark_traces() -> None:
    print_titles("Model", "Device", "The trace's kernels", "Predicted", "Error")
    for name, (case, device, steps) in TRACES.items():
        setup = functools.partial(set_up, case, "cuda")
        ours = mlir_prof.measure_torch(setup, device=device, strict=True).total_us
        theirs = read_kernel_us(name) / steps
        times = (f"{each / 1e3:.3f} ms" for each in (theirs, ours))
        print_cells(case.model, device, *times, f"{ours / theirs - 1:+.1%}")
