"""Records an eager PyTorch step: its time, its kernels and its memory."""

from pathlib import Path

import torch

# An optimizer would import it, for seconds, in the time that this process has the GPU.
import torch._dynamo

from ...programs import Json
from ..case import Case
from ..models.torch_step import build
from .timing import PROFILED_STEPS, save_kernels, time_steps
from .torch_device import describe, get_wait, hold, measure_memory, profile
from .torch_trace import keep_complete

__all__ = ["describe", "record"]


def record(case: Case, device: str, folder: Path) -> list[Json]:
    torch.manual_seed(0)
    model, step = build(case, device)
    row = {"parameters": sum(parameter.numel() for parameter in model.parameters())}
    row |= time_steps(step, get_wait(device), device) | measure_memory(step, device)
    if not step().isfinite().all():
        raise RuntimeError("the step's result is not finite, which changes the GPU's power")
    # Last, since launches stay slower once a profiler has run.
    with profile(device) as groups:
        for _ in range(PROFILED_STEPS):
            hold(device, 1e-5)
            step()
    steps = keep_complete(groups, 1)
    launches = (("", event["name"], event["dur"]) for each in steps for event in each)
    return [row | save_kernels(launches, len(steps), folder / f"{case.file_stem}.csv")]
