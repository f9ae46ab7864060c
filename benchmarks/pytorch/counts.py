"""Sets prof's FLOPs and peak against PyTorch's own counters, which watch the same step.

It runs this module under `prof-torch`, as `-m pytorch.counts NAME AUTOCAST CHECKPOINTS`.
"""

import itertools
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import mlir_prof
from common import print_cells, print_titles, run

from .models import EXPERTS, LLAMA_1B, Case, build, make_optimizer, make_step

CASES = {
    "Llama": Case("llama", 2, 1024, config=LLAMA_1B | {"num_hidden_layers": 4}),
    "Mixtral": Case("mixtral", 2, 1024, config=EXPERTS),
    "BERT": Case("bert", 16, 256),
    "ViT": Case("vit", 32, 224),
    "ResNet-50": Case("resnet50", 32, 224),
    "MobileNet": Case("mobilenet_v2", 32, 224),
}
_KINDS = "attention", "convolution", "mm"


def _sum_by_kind(flops: list[tuple[str, float]]) -> list[float]:
    return [sum(count for name, count in flops if kind in name) for kind in _KINDS]


def _watch(case: Case) -> None:
    from torch.distributed._tools.mem_tracker import MemTracker
    from torch.utils.flop_counter import FlopCounterMode

    model, batch = build(case, "cuda")
    optimizer = make_optimizer(case, model)
    step = make_step(case, "cuda", model, batch, optimizer)
    with FlopCounterMode(display=False, custom_mapping=_FORMULAS) as counter:
        step()
    tracker: Any = MemTracker()
    tracker.track_external(model, optimizer, *batch.values())
    with tracker:
        step()
    flops = [(str(op), count) for op, count in counter.get_flop_counts()["Global"].items()]
    peaks = tracker.get_tracker_snapshot("peak")
    peak = next(own["Total"] for device, own in peaks.items() if device.type == "cuda")
    print(json.dumps({"flops": _sum_by_kind(flops), "peak": peak}))
    while True:
        step()


def _count_grouped(left: Any, right: Any, *_: object, **__: object) -> int:
    return int(2 * left[-2] * left[-1] * right[-1])


def _count_gradients(*args: Any, out_shape: Any) -> int:
    """Each gradient is as much work as the convolution. PyTorch's forgets the weights' groups."""
    gradient, weight, wanted = args[0], args[2], args[10]
    return int(2 * gradient.numel() * weight.numel() // weight[0] * sum(wanted[:2]))


_FORMULAS: dict[Any, Any] = {
    torch.ops.aten._grouped_mm: _count_grouped,
    torch.ops.aten.convolution_backward: _count_gradients,
}


def benchmark(names: list[str]) -> None:
    print_titles("Model", "Autocast", "Checkpoints", "Attention", "Convolutions", "Matmuls", "Peak")
    for name, *flags in itertools.product(names or CASES, ("no", "yes"), ("no", "yes")):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "step.mlir")
            options = "--device", "h100", "--format", "json", "-o", path
            lines = run("prof-torch", *options, "-m", __spec__.name, name, *flags).split("\n")
            rows = mlir_prof.Result.load(path).rows
        theirs, ours = (json.loads(line) for line in lines if line.startswith("{"))
        flops = _sum_by_kind([(row["op"].rpartition(".")[2], row["flops"] or 0) for row in rows])
        if CASES[name].model in ("llama", "mixtral"):
            # The counter leaves the causal mask out.
            theirs["flops"][0] *= (CASES[name].length + 1) / (2 * CASES[name].length)
        ratios = (
            f"{a / b:.6f}" if a or b else "-" for a, b in zip(flops, theirs["flops"], strict=True)
        )
        print_cells(name, *flags, *ratios, f"{ours['peak_memory_bytes'] / theirs['peak'] - 1:+.2%}")


if __name__ == "__main__":
    _watch(
        replace(CASES[sys.argv[1]], autocast=sys.argv[2] == "yes", checkpoints=sys.argv[3] == "yes")
    )
