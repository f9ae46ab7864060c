"""Calls OpenCL and CLBlast with nothing of prof's between, and times them by the host's clock."""

import ctypes
import ctypes.util
import statistics
import time
from collections.abc import Callable
from ctypes import byref, c_double, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np

from gpu_check.workloads import STORAGE, Gemm

ALL_DEVICES, READ_WRITE, COPY_HOST_POINTER = 0xFFFFFFFF, 1, 32
ROW_MAJOR, AS_IT_IS, TRANSPOSED = 101, 111, 112


def _check(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"OpenCL or CLBlast returned {status}")


class Device:
    def __init__(self, number: int) -> None:
        """`number` counts through every platform's devices, as prof does."""
        self._cl, self._blas = (
            ctypes.CDLL(ctypes.util.find_library(name)) for name in ("OpenCL", "clblast")
        )
        platforms, count = (c_void_p * 64)(), c_uint()
        _check(self._cl.clGetPlatformIDs(len(platforms), platforms, byref(count)))
        devices: list[c_void_p] = []
        for platform in map(c_void_p, platforms[: count.value]):
            own, count = (c_void_p * 64)(), c_uint()
            self._cl.clGetDeviceIDs(platform, c_uint64(ALL_DEVICES), len(own), own, byref(count))
            devices += map(c_void_p, own[: count.value])
        device = devices[number]
        self._context = self._create("Context", None, 1, byref(device), None, None)
        self._queue = self._create("CommandQueue", self._context, device, c_uint64(0))

    def _create(self, kind: str, *arguments: object) -> c_void_p:
        function, status = getattr(self._cl, f"clCreate{kind}"), c_int()
        function.restype = c_void_p
        handle = c_void_p(function(*arguments, byref(status)))
        _check(status.value)
        return handle

    def _make_buffer(self, count: int, dtype: str) -> c_void_p:
        values = np.resize(np.random.default_rng(0).uniform(-1, 1, 4099).astype(dtype), count)
        flags = c_uint64(READ_WRITE | COPY_HOST_POINTER)
        data = c_void_p(values.ctypes.data)
        return self._create("Buffer", self._context, flags, c_size_t(values.nbytes), data)

    def _time(self, enqueue: Callable[[], int], buffers: list[c_void_p]) -> float:
        """The median in microseconds, after a call that compiles. Frees the buffers."""
        samples = []
        for _ in range(6):
            start = time.perf_counter()
            _check(enqueue())
            _check(self._cl.clFinish(self._queue))
            samples.append(time.perf_counter() - start)
        for buffer in buffers:
            _check(self._cl.clReleaseMemObject(buffer))
        return 1e6 * statistics.median(samples[1:])

    def time_copy(self, size: int) -> float:
        buffers = [self._make_buffer(size // 4, "float32") for _ in range(2)]
        region = map(c_size_t, (0, 0, size))
        arguments = self._queue, *buffers, *region, 0, None, None
        return self._time(lambda: self._cl.clEnqueueCopyBuffer(*arguments), buffers)

    def time_gemm(self, call: Gemm) -> float:
        scalar, letter = (c_double, "D") if call.type == "f64" else (c_float, "S")
        shapes = [*(shape[-2:] for shape in call.shapes), (call.m, call.n)]
        buffers, operands = [], []
        for rows, columns in shapes:
            buffers.append(self._make_buffer(call.batch * rows * columns, STORAGE[call.type]))
            layout = 0, columns, *[rows * columns] * (call.batch > 1)
            operands.append((buffers[-1], *map(c_size_t, layout)))
        lhs, rhs = call.layout.split(",")
        arguments = (
            ROW_MAJOR,
            AS_IT_IS if lhs == "mk" else TRANSPOSED,
            AS_IT_IS if rhs == "kn" else TRANSPOSED,
            *map(c_size_t, (call.m, call.n, call.k)),
            *(scalar(1), *operands[0], *operands[1], scalar(0), *operands[2]),
            *[c_size_t(call.batch)] * (call.batch > 1),
            *(byref(self._queue), None),
        )
        function = getattr(self._blas, f"CLBlast{letter}gemm{'StridedBatched' * (call.batch > 1)}")
        return self._time(lambda: function(*arguments), buffers)
