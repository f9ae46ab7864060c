"""Times one kernel of a scheduled module, alone."""

import json
import math
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend import xla
from jax.extend.backend import get_compile_options
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters.mlir import make_ir_context
from jaxlib.xla_client import DeviceList

from ..workers.timings import LEAST_SAMPLES, Timing, summarize
from ..xla.modules import parse_hlo
from ..xla.shardings import find_main
from .device import get_available_bytes
from .inputs import get_dtype, make_up
from .program import OPTIONS

NAME = "prof_kernel"
# More than a GPU's L2 cache, and than the share of a CPU's that prof reckons with.
FLUSH_BYTES = {"gpu": 256 << 20, "cpu": 32 << 20}


def _make_stub(signature: str) -> ir.Module:
    """A program that XLA can neither simplify nor run."""
    module, types = ir.Module.create(), ir.FunctionType(ir.Type.parse(signature))
    with ir.InsertionPoint(module.body):
        block = ir.Block.create_at_start(func.FuncOp("main", types).regions[0], types.inputs)
    with ir.InsertionPoint(block):
        func.ReturnOp(stablehlo.CustomCallOp(types.results, list(block.arguments), NAME).results)
    return module


def make_module(call: dict[str, Any]) -> ir.Module:
    module = _make_stub(call["type"]) if "hlo" in call else ir.Module.parse(call["stablehlo"])
    module.operation.attributes["sym_name"] = ir.StringAttr.get(NAME)
    main, outputs = find_main(module), {operand: result for result, operand in call["aliases"]}
    main.arg_attrs = [
        ir.DictAttr.get(
            {"tf.aliasing_output": ir.Attribute.parse(f"{outputs[number]} : i32")}
            if number in outputs
            else {}
        )
        for number in range(len(main.type.inputs))
    ]
    return module


def make_hlo(call: dict[str, Any]) -> str:
    is_tuple = bool(re.search(r"-> \(", call["type"]))
    aliases = ", ".join(
        f"{{{result if is_tuple else ''}}}: ({operand}, {{}}, may-alias)"
        for result, operand in call["aliases"]
    )
    header = f"HloModule {NAME}" + f", input_output_alias={{ {aliases} }}" * bool(aliases)
    return header + "\n" + str(call["hlo"]).partition("\n")[2]


class KernelTimer:
    def __init__(self, device: Any) -> None:
        self._device = device
        self._replacement: bytes | None = None
        # JAX takes no HLO, but lets a pass replace the module just before it is scheduled. What
        # has been fused then stays as it is.
        # JAX 0.10 calls the platform "gpu" here, and later releases "cuda".
        is_cuda = device.platform == "gpu" and jax.__version_info__ >= (0, 11)
        xla.register_hlo_module_transformation(
            lambda _: self._replacement, name=NAME, platforms="cuda" if is_cuda else device.platform
        )
        self._other = jax.device_put(np.zeros(FLUSH_BYTES[device.platform] // 4, np.int32), device)
        self._flush = jax.jit(jax.numpy.invert, donate_argnums=0)
        self._touch = jax.jit(lambda each: (each != 0).any())

    @contextmanager
    def _replacing(self, call: dict[str, Any]) -> Iterator[None]:
        if "hlo" in call:
            self._replacement = parse_hlo(make_hlo(call)).as_serialized_hlo_module_proto()
        try:
            yield
        finally:
            self._replacement = None

    def _prepare(self, call: dict[str, Any], seed: int) -> tuple[Any, list[jax.Array]]:
        with make_ir_context(), ir.Location.unknown():
            module = make_module(call)
            types = find_main(module).type
            tensors = [
                (each.shape, get_dtype(each.element_type))
                for each in map(ir.RankedTensorType, [*types.inputs, *types.results])
            ]
            # A run's results are made while the last run's are still there.
            if 2 * sum(math.prod(s) * t.itemsize for s, t in tensors) > get_available_bytes(
                self._device
            ):
                raise MemoryError("its tensors do not fit in memory")
            with self._replacing(call):
                executable = self._device.client.compile_and_load(
                    module.operation.get_asm(),
                    DeviceList((self._device,)),
                    get_compile_options(1, 1, env_options_overrides=OPTIONS),
                )
            rng, inputs = np.random.default_rng(seed), []
            # Integers are most likely rows of the largest tensor. XLA clamps any that are not.
            rows = max((s for s, _ in tensors), key=math.prod, default=[]) or [1]
            for shape, dtype in tensors[: len(types.inputs)]:
                is_index = dtype.kind in "iu" and dtype.itemsize >= 4
                fill = {"kind": "index" if is_index else "positive", "limit": max(rows[0] - 1, 0)}
                values = make_up(shape, dtype, fill | {"scale": 1}, rng)
                inputs.append(jax.device_put(values, self._device).copy())
        return executable, inputs

    def _arrange_caches(self, inputs: list[jax.Array], states: str) -> None:
        if "c" not in states:
            return
        self._other = self._flush(self._other).block_until_ready()
        for array, state in zip(inputs, states, strict=False):
            if state != "c":
                self._touch(array).block_until_ready()

    def _read_runs(self, trace: Path) -> list[float]:
        """From the first of a run's kernels to the last, in microseconds."""
        spans: dict[Any, list[float]] = defaultdict(list)
        for plane in jax.profiler.ProfileData.from_file(str(trace)).planes:
            if plane.name.startswith("/device:") != (self._device.platform == "gpu"):
                continue
            for event in (event for line in plane.lines for event in line.events):
                if (stats := dict(event.stats)).get("hlo_module") == NAME:
                    spans[stats.get("run_id")] += event.start_ns, event.end_ns
        return [(max(each) - min(each)) / 1e3 for each in spans.values()]

    def time(self, request: dict[str, Any]) -> Timing:
        call = json.loads(request["text"])
        executable, inputs = self._prepare(call, request["seed"])
        # The letters are in the launch's order, which has the aliased operands first.
        order = [operand for _, operand in call["aliases"]]
        order += [number for number in range(len(inputs)) if number not in order]

        def run() -> float:
            self._arrange_caches([inputs[number] for number in order], request["cache"])
            start = time.perf_counter()
            outputs = jax.block_until_ready(executable.execute(inputs))
            for result, operand in call["aliases"]:
                inputs[operand] = outputs[result]
            return time.perf_counter() - start

        seconds = min(run(), run())
        samples = min(request["samples"], int(request["budgetSeconds"] / seconds))
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder, profiler_options=options):
                for _ in range(max(samples, LEAST_SAMPLES)):
                    run()
            times_us = self._read_runs(next(Path(folder).rglob("*.xplane.pb")))
        if len(times_us) < LEAST_SAMPLES:
            raise RuntimeError("the profiler has no record of its runs")
        return summarize(times_us, "cupti" if self._device.platform == "gpu" else "host")
