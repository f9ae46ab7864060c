"""Times an op's kernels with a cold cache and with a warm one."""

import time
from pathlib import Path

from ...programs import Json
from ..case import Case
from ..op_cases import count_flops
from .timing import time_calls
from .torch_device import describe, flush_cache, get_wait, hold, profile
from .torch_ops import prepare
from .torch_trace import summarize_op

__all__ = ["describe", "record"]

SAMPLES = 7
LEAST_GATE_SECONDS = 3e-4


def record(case: Case, device: str, folder: Path) -> list[Json]:
    call, wait = prepare(case, device), get_wait(device)
    # The first calls load the kernels, choose algorithms and make an optimizer's state.
    flush_cache(device)
    time_calls(call, wait, 2)
    queued, ended = time_calls(call, wait, 1)
    # Until the host, slowed by the profiler, has queued all of the call's kernels.
    gate = LEAST_GATE_SECONDS + 3 * queued
    with profile(device) as groups:
        for _ in range(SAMPLES):
            hold(device, 1e-5)
            flush_cache(device)
            for _ in ("cold", "warm"):
                hold(device, gate)
                call()
            wait()
            # Resting for half of the time keeps the GPU under its power cap.
            time.sleep(2 * ended)
    return [{"flops": count_flops(case), **summarize_op(groups)}]
