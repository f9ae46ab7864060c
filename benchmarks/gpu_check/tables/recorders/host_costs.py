"""Times how long the host takes to issue an op, in a process that never starts a profiler."""

import statistics
from pathlib import Path

from ...programs import Json
from ..case import Case
from .timing import get_spread, time_calls
from .torch_device import describe, get_wait
from .torch_ops import prepare

__all__ = ["describe", "record"]

ROUNDS = 9
# So few that the driver's queue never fills, which would make the host wait for the GPU.
CALLS = 10


def record(case: Case, device: str, folder: Path) -> list[Json]:
    call, wait = prepare(case, device), get_wait(device)
    time_calls(call, wait, CALLS)
    rounds = [time_calls(call, wait, CALLS)[0] for _ in range(ROUNDS)]
    return [{"host_us": statistics.median(rounds) * 1e6, "spread": get_spread(rounds)}]
