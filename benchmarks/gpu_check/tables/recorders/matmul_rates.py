"""Runs one matmul without a pause, and follows its rate as the GPU reaches its power cap."""

import time
from pathlib import Path

from ...programs import Json
from ..case import Case
from ..op_cases import count_flops
from .timing import time_calls
from .torch_device import describe, get_wait, read_sensors
from .torch_ops import prepare

__all__ = ["describe", "record"]

WINDOWS = 15


def record(case: Case, device: str, folder: Path) -> list[Json]:
    call, wait, flops = prepare(case, device), get_wait(device), count_flops(case)
    assert flops
    time_calls(call, wait, 1)
    _, seconds = time_calls(call, wait, 3)
    rows, start = [], time.perf_counter()
    for _ in range(WINDOWS):
        count = max(1, round(case.sizes["ms"] / 1e3 / WINDOWS / seconds))
        opened = time.perf_counter()
        for _ in range(count):
            call()
        # While the GPU still works through its queue.
        sensors = read_sensors(device)
        wait()
        closed = time.perf_counter()
        seconds = (closed - opened) / count
        rows.append({"elapsed_s": closed - start, "tflops": flops / seconds / 1e12, **sensors})
    return rows
