"""Times a prepared call, with each of its buffers as warm as it is in the step."""

import re
import statistics
from typing import Any

import torch

from ...workers.timings import LEAST_SAMPLES, Timing, summarize
from .. import internals
from .calls import Prepared
from .heap import KeptHeap, observe

# No slower than any GPU's clock.
GATE_HZ = 2.5e9
# The most that a stream pauses between two kernels that are both queued.
LONGEST_GAP_US = 2


class Caches:
    """Pushes a call's buffers out of the device's caches, and brings the warm ones back."""

    def __init__(self, device: str, size: int) -> None:
        self._other = torch.zeros(size // 4, dtype=torch.int32, device=device)

    def arrange(self, call: Prepared, states: str) -> None:
        warm = [own for place, own in call.buffers.items() if states[place : place + 1] != "c"]
        if len(warm) == len(call.buffers):
            return
        self._other.bitwise_not_()
        # Of a long list of tensors, few can be warm.
        for memory in sorted(warm, key=torch.numel)[-4:]:
            if memory.numel():
                memory.view(torch.uint8).max()


class CpuTimer:
    """In memory that the process has already. What new memory would add is the `launchUs`."""

    def __init__(self) -> None:
        self._heap = KeptHeap()
        self._caches = Caches("cpu", 32 << 20)

    def time(self, call: Prepared, states: str, samples: int, budget_seconds: float) -> Timing:
        call.run()
        fault_us = self._heap.time_fault_us()
        self._heap.release()
        _, most_faults = observe(call.run)
        times_us: list[float] = []
        least_faults = most_faults
        while len(times_us) < LEAST_SAMPLES or (
            len(times_us) < samples and sum(times_us) < 1e6 * budget_seconds
        ):
            self._caches.arrange(call, states)
            time_us, faults = observe(call.run)
            # The heap grows for a few calls, until their aligned blocks fit in its holes.
            if least_faults - faults > most_faults / 4:
                times_us.clear()
            least_faults = min(least_faults, faults)
            times_us.append(time_us)
        return summarize(times_us, "host") | {"launchUs": (most_faults - least_faults) * fault_us}


class GpuTimer:
    """By CUPTI's records. A gate holds the stream while the host queues the call."""

    def __init__(self, device: str) -> None:
        self._caches = Caches(device, 2 * torch.cuda.get_device_properties(device).L2_cache_size)

    def _sample(
        self, call: Prepared, states: str, samples: int, gate: int
    ) -> list[list[tuple[int, int, str]]]:
        profile: Any = torch.autograd.profiler.profile
        with profile(use_cpu=False, use_device="cuda", use_kineto=True) as recorded:
            for _ in range(samples):
                self._caches.arrange(call, states)
                internals.hold_stream(gate)
                call.run()
                internals.hold_stream(1)
            torch.cuda.synchronize()
        groups: list[list[tuple[int, int, str]]] = [[]]
        for work in internals.list_device_work(recorded):
            if "spin_kernel" in work[2]:
                groups.append([])
            else:
                groups[-1].append(work)
        return groups[1::2] if len(groups) == 2 * samples + 1 else []

    def time(self, call: Prepared, states: str, samples: int, budget_seconds: float) -> Timing:
        # The first call loads kernels and chooses among them.
        call.run()
        torch.cuda.synchronize()
        host_us, _ = observe(call.run)
        torch.cuda.synchronize()
        gate = round((2 * min(host_us / 1e6, 0.01) + 1e-4) * GATE_HZ)
        # The profiler can lose records.
        groups = self._sample(call, states, samples, gate) or self._sample(
            call, states, samples, gate
        )
        if not groups:
            raise RuntimeError("the profiler lost its records; is another profiler running?")
        busy = [sum(end - start for start, end, _ in each) / 1e3 for each in groups]
        spans = [
            min((each[-1][1] - each[0][0]) / 1e3, own + LONGEST_GAP_US * (len(each) - 1))
            if each
            else 0
            for each, own in zip(groups, busy, strict=True)
        ]
        names = (
            re.sub(r"^void |(\w+|\(anonymous namespace\))::", "", name)[:80]
            for *_, name in groups[0]
        )
        return summarize(spans, "cupti") | {
            "busyUs": statistics.median(busy),
            "launchUs": host_us,
            "kernelNames": list(dict.fromkeys(names)),
        }
