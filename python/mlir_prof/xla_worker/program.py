"""Compiles a module, and runs it under XLA's profiler."""

import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.backend import get_compile_options
from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context
from jaxlib.xla_client import DeviceList

from ..xla.shardings import find_main
from .device import get_available_bytes
from .inputs import get_dtype, make_up
from .standalone import make_standalone

# Short steps repeat for this long, so that the clocks are up and the median is steady.
WARM_UP_SECONDS = 0.2
SAMPLE_SECONDS = 0.5
MAX_SAMPLES = 200
# A recording is taken again, for this long, while its steps are unlike those without the profiler.
TOLERANCE = 0.02
RETRY_SECONDS = 2
# Kernels in a CUDA graph do not name their ops.
OPTIONS: dict[str, Any] = {"xla_enable_command_buffers_during_profiling": False}


class Recording(NamedTuple):
    # How far the profiled steps are from the others, on the host's clock.
    deviation: float
    walls: list[float]
    trace: bytes


def get_typical(times: Sequence[float]) -> float:
    """The mean of the middle half, as for the kernels' times."""
    trimmed = (len(times) + 1) // 4
    return statistics.fmean(sorted(times)[trimmed : len(times) - trimmed])


class Program:
    def __init__(self, text: str, arguments: Sequence[dict[str, Any]], seed: int) -> None:
        # Otherwise 64-bit arguments would be narrowed.
        jax.config.update("jax_enable_x64", True)
        self._device = jax.local_devices()[0]
        self._seed = seed
        with make_ir_context() as context:
            context.allow_unregistered_dialects = True
            shapes = [argument["shape"] for argument in arguments]
            module = make_standalone(ir.Module.parse(text), shapes, np.random.default_rng(seed))
            types = find_main(module).type.inputs
            self._arguments = [
                (tensor.shape, get_dtype(tensor.element_type), argument["fill"])
                for tensor, argument in zip(map(ir.RankedTensorType, types), arguments, strict=True)
            ]
            self._executable = self._device.client.compile_and_load(
                module.operation.get_asm(enable_debug_info=True),
                DeviceList((self._device,)),
                get_compile_options(1, 1, env_options_overrides=OPTIONS),
            )
        self._check_memory()
        self._inputs = [self._make_input(number) for number in range(len(arguments))]

    def _check_memory(self) -> None:
        sizes = self._executable.get_compiled_memory_stats()
        needed = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes
        needed += sizes.output_size_in_bytes - sizes.alias_size_in_bytes
        if needed > (available := get_available_bytes(self._device)):
            raise MemoryError(
                f"the step needs {needed / 2**30:.1f} GiB, and {available / 2**30:.1f} GiB are free"
            )

    def _make_input(self, number: int) -> jax.Array:
        values = make_up(*self._arguments[number], np.random.default_rng([self._seed, number]))
        # A copy, since XLA cannot take a donated buffer that NumPy owns.
        array: jax.Array = jax.device_put(values, self._device).copy()
        return array.block_until_ready()

    def _step(self, number: int, progress: Callable[[], None]) -> float:
        """Returns the microseconds on the host's clock."""
        with jax.profiler.StepTraceAnnotation("step", step_num=number):
            start = time.perf_counter()
            outputs = self._executable.execute(self._inputs)
            for output in outputs[:1]:
                output.block_until_ready()
            seconds = time.perf_counter() - start
        # A step uses up the arguments that were donated.
        for position, array in enumerate(self._inputs):
            if array.is_deleted():
                self._inputs[position] = self._make_input(position)
        progress()
        return seconds * 1e6

    def _record(self, samples: int, progress: Callable[[], None]) -> Recording:
        # Half before and half after, so that a drifting machine treats both alike.
        walls = [self._step(0, progress) for _ in range(samples // 2)]
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder, profiler_options=options):
                profiled = [self._step(number, progress) for number in range(samples)]
            trace = next(Path(folder).rglob("*.xplane.pb")).read_bytes()
        walls += [self._step(0, progress) for _ in range(samples - len(walls))]
        return Recording(abs(get_typical(profiled) / get_typical(walls) - 1), walls, trace)

    def profile(self, samples: int, progress: Callable[[], None]) -> tuple[dict[str, Any], bytes]:
        """Returns the step's timing without the profiler, and an XPlane of further steps."""
        end = time.monotonic() + WARM_UP_SECONDS
        last_us = self._step(0, progress)
        while time.monotonic() < end:
            last_us = self._step(0, progress)
        samples = max(samples, min(MAX_SAMPLES, int(SAMPLE_SECONDS * 1e6 / last_us)))
        end = time.monotonic() + RETRY_SECONDS
        best = self._record(samples, progress)
        while best.deviation > TOLERANCE and time.monotonic() < end:
            best = min(best, self._record(samples, progress))
        typical = get_typical(best.walls)
        timing = {
            "medianUs": typical,
            "spread": float(np.subtract(*np.percentile(best.walls, [75, 25]))) / typical,
            "samples": len(best.walls),
            "noisy": False,
            "timer": "host",
            "busyUs": 0,
            "launchUs": 0,
            "throttled": False,
            "kernelNames": [],
        }
        return timing, best.trace
