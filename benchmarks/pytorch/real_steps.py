"""Runs the models on a GPU, without prof: `python -m pytorch.real_steps OUTPUT [NAME...]`."""

import gc
import itertools
import json
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch

from .models import ON_GPU, ON_HOST, TRACED, Case, Step, set_up

CASES = ON_GPU | ON_HOST | TRACED


def time_steps(step: Step, device: str, seconds: float, rounds: int = 5) -> list[float]:
    """In microseconds: each round's mean, of steps that are queued back to back."""
    wait = torch.get_device_module(device).synchronize

    def run(count: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(count):
            step()
        wait()
        return (time.perf_counter() - start) / count

    count = max(round(seconds / rounds / run(1)), 1 if device == "cpu" else 3)
    return [1e6 * run(count) for _ in range(rounds)]


def _start(case: Case) -> Step:
    gc.collect()
    torch.cuda.empty_cache()
    step = set_up(case, "cuda")
    for _ in range(3):
        step()
    return step


def _measure(name: str) -> dict[str, Any]:
    step = _start(CASES[name])
    torch.cuda.reset_peak_memory_stats()
    step()
    peak = torch.cuda.max_memory_allocated()
    times = time_steps(step, "cuda", 0.5 if name in ON_HOST else 1.5)
    return {"step_us": statistics.median(times), "rounds_us": times, "peak_bytes": peak}


def _profile(name: str) -> dict[str, Any]:
    """One step's kernels, by the outermost of the ATen ops that have kernels of their own."""
    step = _start(CASES[name])
    with torch.profiler.profile() as profile:
        step()
        torch.cuda.synchronize()
    times: dict[str, float] = defaultdict(float)
    work = []
    for event in profile.events():
        times[event.name] += sum(kernel.duration for kernel in event.kernels)
        if event.device_type == torch.autograd.DeviceType.CUDA and not event.is_user_annotation:
            work.append((event.time_range.start, event.time_range.end))
    work.sort()
    gaps = [start - end for (_, end), (start, _) in itertools.pairwise(work)]
    return {
        "kernel_us": sum(end - start for start, end in work),
        "launches": len(work),
        "median_gap_us": statistics.median(gaps),
        "us_by_op": {op: round(us, 1) for op, us in times.items() if us},
    }


def main() -> None:
    output, names = Path(sys.argv[1]), sys.argv[2:] or list(CASES)
    rows: dict[str, Any] = defaultdict(dict)
    setup = {"device": torch.cuda.get_device_name(), "torch": torch.__version__}
    # A profiler slows the launches that come after it.
    for run, own in (
        (_measure, names),
        (_profile, [each for each in names if each not in ON_HOST]),
    ):
        for name in own:
            try:
                rows[name] |= run(name)
            except Exception as error:
                print(name, "failed:", repr(error)[:300], file=sys.stderr)
            output.write_text(json.dumps(setup | {"steps": rows}, indent=1))


if __name__ == "__main__":
    main()
