"""Finds samples among the events of PyTorch's profiler."""

import re
import statistics
from collections.abc import Iterable, Sequence

from ...programs import Json
from .timing import get_spread

GATE_KERNEL = "spin_kernel"
FLUSH_KERNEL = "bitwise_not"
LEAST_SAMPLES = 3


def list_work(events: Iterable[Json], device: str) -> list[Json]:
    """Kernels, copies and memsets in order. On the CPU, the outermost ATen ops stand in."""
    timed = (event for event in events if "dur" in event)
    ordered = sorted(timed, key=lambda event: (event["ts"], -event["dur"]))
    if device == "cuda":
        return [
            each for each in ordered if each.get("cat") in ("kernel", "gpu_memset", "gpu_memcpy")
        ]
    work: list[Json] = []
    for event in ordered:
        is_nested = work and event["ts"] < work[-1]["ts"] + work[-1]["dur"]
        if event["name"].startswith(("aten::", GATE_KERNEL)) and not is_nested:
            work.append(event)
    return work


def split_at_gates(work: Iterable[Json]) -> list[list[Json]]:
    """Leaves out what lies before the first gate or after the last, which may be incomplete."""
    groups: list[list[Json]] = [[]]
    for event in work:
        if GATE_KERNEL in event["name"]:
            groups.append([])
        else:
            groups[-1].append(event)
    return groups[1:-1]


def keep_complete(samples: Sequence[list[Json]], least: int) -> list[list[Json]]:
    """Those with the usual count of launches. Another count means that a record was lost."""
    usual = statistics.mode([len(sample) for sample in samples] or [0])
    complete = [sample for sample in samples if usual and len(sample) == usual]
    if len(complete) < least:
        raise RuntimeError(f"the profiler recorded only {len(complete)} complete samples")
    return complete


def get_span_us(sample: Sequence[Json]) -> float:
    return float(max(event["ts"] - sample[0]["ts"] + event["dur"] for event in sample))


def _get_busy_us(sample: Sequence[Json]) -> float:
    return float(sum(event["dur"] for event in sample))


def summarize_op(groups: Sequence[list[Json]]) -> Json:
    """The groups repeat a flush, a cold call and a warm call."""
    flushes = [i for i, group in enumerate(groups) if any(FLUSH_KERNEL in e["name"] for e in group)]
    # A lost gate or flush changes the length of its round.
    ends = [*flushes[1:], len(groups)]
    starts = [start for start, end in zip(flushes, ends, strict=False) if end - start == 3]
    cold, warm = (keep_complete([groups[i + n] for i in starts], LEAST_SAMPLES) for n in (1, 2))
    longest = max(warm[0], key=lambda event: event["dur"])["name"]
    return {
        "cold_us": statistics.median(map(_get_busy_us, cold)),
        "warm_us": statistics.median(map(_get_busy_us, warm)),
        "warm_span_us": statistics.median(map(get_span_us, warm)),
        "spread": get_spread([*map(_get_busy_us, warm)]),
        "launches": len(warm[0]),
        "kernel": re.sub(r"^void |(\w+|\(anonymous namespace\))::", "", longest)[:80],
    }
