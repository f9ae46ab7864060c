"""Records a jitted JAX step: its time, its kernels, its memory and its scheduled HLO."""

import gzip
import math
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np

from ...peers.jax_common import require_gpu
from ...programs import Json
from ..case import Case
from ..models.jax_step import build, make_inputs
from .driver import describe_driver
from .timing import PROFILED_STEPS, save_kernels, time_steps

# Kernels in a CUDA graph do not name their ops.
OPTIONS: Json = {"xla_enable_command_buffers_during_profiling": False}


def describe(device: str) -> Json:
    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
        return {"device": "cpu", "software": f"jax {jax.__version__}"}
    require_gpu()
    software = f"jax {jax.__version__}; {describe_driver()}"
    return {"device": jax.devices()[0].device_kind, "software": software}


def list_launches(trace: Path, device: str) -> Iterator[tuple[str, str, float]]:
    """Each one's HLO instruction, kernel and microseconds. On the CPU, thunks stand in."""
    for plane in jax.profiler.ProfileData.from_file(str(trace)).planes:
        for line in plane.lines:
            is_stream = plane.name.startswith("/device:GPU:") and line.name.startswith("Stream")
            for event in line.events if is_stream or device == "cpu" else ():
                op = str(dict(event.stats).get("hlo_op", ""))
                # A loop's or a call's thunk spans those of its body.
                if is_stream or (op and not op.startswith(("while", "call"))):
                    yield op, event.name, event.duration_ns / 1e3


def _get_peak_bytes() -> int:
    """Zero on the CPU, whose allocator keeps no statistics."""
    return int((jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0))


def _save(text: str | None, path: Path) -> None:
    assert text
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def record(case: Case, device: str, folder: Path) -> list[Json]:
    # The saved programs then name source files without their folders.
    jax.config.update("jax_hlo_source_file_canonicalization_regex", ".*/")
    step = build(case, device)
    start = time.perf_counter()
    lowered = jax.jit(step.function, donate_argnums=0).lower(step.state, step.constants)
    compiled = lowered.compile(OPTIONS)
    row: Json = {"compile_s": time.perf_counter() - start}
    _save(lowered.as_text(debug_info=True), folder / f"{case.file_stem}.mlir.gz")
    _save(compiled.as_text(), folder / f"{case.file_stem}.hlo.gz")
    row["parameters"] = sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(step.weights))
    if plan := compiled.memory_analysis():
        row["planned_bytes"] = plan.argument_size_in_bytes + plan.temp_size_in_bytes
        row["planned_bytes"] += plan.output_size_in_bytes - plan.alias_size_in_bytes

    state, constants = make_inputs(step)
    result, earlier_peak = None, _get_peak_bytes()

    def call() -> None:
        nonlocal state, result
        state, result = compiled(state, constants)

    def wait() -> None:
        jax.block_until_ready(result)

    # Steps that are queued ahead may hold their buffers, so the peak is that of a single one.
    call()
    wait()
    # It cannot be reset, and the autotuner's may be the higher.
    if (peak := _get_peak_bytes()) > earlier_peak:
        row["peak_bytes"] = peak
    row |= time_steps(call, wait, device)
    if not np.isfinite(np.asarray(result, np.float32)).all():
        raise RuntimeError("the step's result is not finite, which changes the GPU's power")

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as traces:
        with jax.profiler.trace(traces, profiler_options=options):
            for _ in range(PROFILED_STEPS):
                call()
                wait()
        launches = list_launches(next(Path(traces).rglob("*.xplane.pb")), device)
        return [row | save_kernels(launches, PROFILED_STEPS, folder / f"{case.file_stem}.csv")]
