"""Times calls on the host's clock, and sums up a step's kernels, for either framework."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ...programs import Json
from ...report import shorten
from ..csv_file import CsvFile

WARM_UP_STEPS = 3
ROUNDS = 5
# A round is long enough that waiting for its last step adds little.
ROUND_SECONDS = {"cuda": 0.2, "cpu": 0.002}
PROFILED_STEPS = 3


def get_spread(samples: Sequence[float]) -> float:
    """The interquartile range over the median."""
    low, median, high = statistics.quantiles(samples, n=4, method="inclusive")
    return round((high - low) / median, 4)


def time_calls(
    call: Callable[[], object], wait: Callable[[], object], count: int
) -> tuple[float, float]:
    """Seconds for each of `count` calls, until the host has queued all, and until all have run."""
    wait()
    start = time.perf_counter()
    for _ in range(count):
        call()
    queued = time.perf_counter()
    wait()
    return (queued - start) / count, (time.perf_counter() - start) / count


def time_steps(step: Callable[[], object], wait: Callable[[], object], device: str) -> Json:
    time_calls(step, wait, WARM_UP_STEPS)
    queued, ended = zip(*(time_calls(step, wait, 1) for _ in range(3)), strict=True)
    count = max(2, round(ROUND_SECONDS[device] / min(ended)))
    rounds = [time_calls(step, wait, count)[1] for _ in range(ROUNDS)]
    return {
        "step_ms": statistics.median(rounds) * 1e3,
        "spread": get_spread(rounds),
        "host_ms": statistics.median(queued) * 1e3,
    }


def save_kernels(launches: Iterable[tuple[str, str, float]], steps: int, path: Path) -> Json:
    """Writes a row for each kernel of a mean step, and returns that step's totals.

    A launch is its op, its kernel's name and its microseconds.
    """
    times: dict[tuple[str, str], list[float]] = defaultdict(list)
    for op, kernel, us in launches:
        times[op, shorten(kernel, 240)].append(us)
    if not times:
        raise RuntimeError("the profiler recorded no kernel")
    rows: list[Json] = [
        {"op": op, "kernel": kernel, "launches": len(each) / steps, "total_us": sum(each) / steps}
        for (op, kernel), each in times.items()
    ]
    rows.sort(key=lambda row: -row["total_us"])
    # Left by a run that failed after this point.
    path.unlink(missing_ok=True)
    CsvFile(path, list(rows[0])).append(rows)
    return {
        "kernel_ms": sum(row["total_us"] for row in rows) / 1e3,
        "launches": round(sum(row["launches"] for row in rows)),
    }
