"""Records a few training steps with JAX's profiler."""

import importlib
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax

from ..programs import Json
from ..workloads import RECORDED_STEPS
from .jax_common import make_up, require_gpu


def measure() -> Iterator[Json]:
    require_gpu()
    function, specs = importlib.import_module("zoo").gpt(layers=2)
    lowered = jax.jit(function).lower(*specs)
    step = partial(lowered.compile(), *jax.tree.map(partial(make_up, scale=0.02), specs))
    jax.block_until_ready([step() for _ in range(3)])
    folder = Path(tempfile.mkdtemp())
    module = folder / "step.mlir"
    module.write_text(lowered.as_text(debug_info=True))
    with jax.profiler.trace(folder):
        start = time.perf_counter()
        for number in range(RECORDED_STEPS):
            with jax.profiler.StepTraceAnnotation("train", step_num=number):
                jax.block_until_ready(step())
        seconds = time.perf_counter() - start
    for ending in ("xplane.pb", "trace.json.gz"):
        trace = next(folder.rglob(f"*.{ending}"))
        row = {"trace": str(trace), "module": str(module), "steps_ms": seconds * 1e3}
        yield {"name": f"JAX {jax.__version__}, {ending}", **row}
