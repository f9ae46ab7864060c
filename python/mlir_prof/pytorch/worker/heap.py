"""Sets a call's page faults apart from its own time.

glibc gives freed memory back to Linux, or keeps it, by all that a process has done before. Left to
that, a call that is repeated can fault on every page that it allocates, which no step does.
"""

import ctypes
import resource
import statistics
import time
from collections.abc import Callable

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# From this size, glibc maps a block anew in any job, so those faults are the call's own.
_ALWAYS_MAPPED_BYTES = 32 << 20


def observe(run: Callable[[], object]) -> tuple[float, int]:
    """Its microseconds, and its page faults."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    start = time.perf_counter()
    run()
    time_us = 1e6 * (time.perf_counter() - start)
    return time_us, resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


class KeptHeap:
    """Has this process keep the memory that it frees, until `release`."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._libc.mallopt(_M_MMAP_THRESHOLD, _ALWAYS_MAPPED_BYTES)
        self._libc.mallopt(_M_TRIM_THRESHOLD, -1)
        self._faults_us: list[float] = []

    def release(self) -> None:
        self._libc.malloc_trim(ctypes.c_size_t(0))

    def _renew_block(self) -> None:
        torch.ones(_ALWAYS_MAPPED_BYTES // 4, dtype=torch.uint8)
        self.release()

    def time_fault_us(self) -> float:
        """What it takes to fault on a page, and to give it back.

        On a virtual machine that is several times as long for a while, so each answer adds to the
        samples of those before it.
        """
        self.release()
        for _ in range(1 if self._faults_us else 9):
            time_us, faults = observe(self._renew_block)
            self._faults_us.append(time_us / faults if faults else 0)
        return statistics.median(self._faults_us)
