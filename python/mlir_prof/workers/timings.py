"""From a kernel's samples to the protocol's `Timing`."""

import statistics
from typing import Any

Timing = dict[str, Any]
NOISY_SPREAD = 0.1
LEAST_SAMPLES = 3


def summarize(times_us: list[float], timer: str) -> Timing:
    low, median, high = statistics.quantiles(times_us * 2, n=4, method="inclusive")
    spread = (high - low) / median if median else 0
    return {
        "medianUs": median,
        "spread": spread,
        "samples": len(times_us),
        "noisy": spread > NOISY_SPREAD,
        "timer": timer,
        "busyUs": 0,
        "launchUs": 0,
        "throttled": False,
        "kernelNames": [],
    }
