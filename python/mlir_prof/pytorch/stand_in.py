"""Loads the stand-in CUDA runtime, and reads what PyTorch has asked of it."""

import ctypes
from enum import IntEnum

from ..gpus import Gpu

LOG_CAPACITY = 1 << 16


class Action(IntEnum):
    RECORD, WAIT, SYNC_EVENT, SYNC_STREAM, SYNC_ALL, LAUNCH = range(6)


class _Gpu(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char * 256), ("figures", ctypes.c_int64 * 6))


class _Log(ctypes.Structure):
    _fields_ = (("size", ctypes.c_int64), ("entries", ctypes.c_size_t * 3 * LOG_CAPACITY))


class StandIn:
    """It must be loaded before PyTorch is, to take the real runtime's place."""

    def __init__(self, path: str, gpu: Gpu, count: int) -> None:
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        shown = _Gpu.in_dll(library, "profGpu")
        shown.name = gpu.model.encode()[:255]
        version = divmod(gpu.compute_capability, 10)
        shown.figures[:] = gpu.memory_bytes, gpu.cache_bytes, *version, gpu.multiprocessors, count
        self.log = _Log.in_dll(library, "profLog")

    def take_log(self) -> list[list[int]]:
        """Each action since the last call, with its stream and its event."""
        entries = [list(entry) for entry in self.log.entries[: self.log.size]]
        self.log.size = 0
        return entries
