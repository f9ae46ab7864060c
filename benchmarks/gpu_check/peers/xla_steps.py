"""Sets `runtime="xla"` against jitted steps, with measured kernels and with a description."""

import json
from collections.abc import Iterator

import jax

import mlir_prof
from mlir_prof.programs import run_program

from ..programs import Json
from ..tables.models.jax_step import Step, build, make_inputs
from ..tables.recorders.timing import time_steps
from ..tables.step_cases import list_jax_steps
from .jax_common import require_gpu


def _time_step(step: Step, device: str) -> float:
    jitted = jax.jit(step.function, donate_argnums=0)
    state, constants = make_inputs(step)

    def call() -> None:
        nonlocal state
        state, _ = jitted(state, constants)

    return float(time_steps(call, lambda: jax.block_until_ready(state), device)["step_ms"])


def _predict(step: Step, device: str) -> mlir_prof.Result:
    jitted = jax.jit(step.function, donate_argnums=0)
    return mlir_prof.measure(jitted, step.state, step.constants, runtime="xla", device=device)


def compare(device: str, description: str) -> Iterator[Json]:
    """`device` is "cuda", or "cpu" to try this at tiny sizes."""
    for case in list_jax_steps(on_cpu=device == "cpu"):
        step, name = build(case, device), case.file_stem
        try:
            # This process keeps the memory that the real step takes, so that comes last.
            results = _predict(step, device), _predict(step, description)
        except mlir_prof.ProfError as error:
            yield {"name": name, "error": str(error)}
            continue
        measured, described = (each.step_time_us / 1e3 for each in results)
        row = {"name": name, "measured_ms": measured, "described_ms": described}
        yield row | {"real_ms": _time_step(step, device)}


def measure() -> Iterator[Json]:
    require_gpu()
    description = run_program("prof-db", "describe", "--", jax.devices()[0].device_kind)
    yield from compare("cuda", json.loads(description)["name"])
