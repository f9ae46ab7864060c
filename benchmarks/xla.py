"""Sets `runtime="xla"` against XLA's own compiler, prof's own runtime and its own profile.

Needs the build, XLA's GPU plugin, the `shared` folder beside the checkout, and an idle machine.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from common import ROOT, SHARED_DATA, print_cells, print_titles
from gpu_check.tables.models.jax_step import Step, build_llama

sys.path.append(str(ROOT / "python"))
import mlir_prof
from mlir_prof.gpus import find_gpu
from mlir_prof.xla.internals import assume_gpu
from mlir_prof.xla.targets import describe_target, describe_topology

T = TypeVar("T")
GPUS, TURNS = 64, 3
LLAMA = {"layers": 32, "hidden": 4096, "heads": 32, "kv_heads": 8, "ffn": 14336}
LLAMA |= {"vocabulary": 128256, "batch": GPUS, "sequence": 8192, "recomputes": 1}
measure = partial(mlir_prof.measure, device="h100", cluster="dgx-h100")


def make_llama(is_scanned: bool) -> tuple[Step, mlir_prof.Plan]:
    step = build_llama(LLAMA, is_scanned, is_fused=True)

    def split(path: tuple[object, ...], leaf: jax.ShapeDtypeStruct) -> P:
        is_stacked = is_scanned and "layers" in jax.tree_util.keystr(path)
        return P(None, "data") if is_stacked else P("data") if leaf.shape else P()

    state = jax.tree.map_with_path(split, step.state)
    return step, mlir_prof.Plan({"data": GPUS}, (state, P("data")), (state, P()), (0,))


def compile_llama(is_scanned: bool) -> tuple[float, int]:
    """As a user would, without prof: the seconds that it takes, and `memory_analysis()`."""
    gpu = find_gpu("h100", {}, "xla")
    assert gpu
    jax.devices()
    topology = topologies.get_topology_desc(
        "h100", "cuda", target_config=describe_target(gpu), topology=describe_topology(GPUS, 8)
    )
    mesh = Mesh(np.array(topology.devices), ("data",))
    step, plan = make_llama(is_scanned)
    inputs, outputs = jax.tree.map(
        partial(NamedSharding, mesh), (plan.in_shardings, plan.out_shardings)
    )
    jitted = jax.jit(step.function, in_shardings=inputs, out_shardings=outputs, donate_argnums=0)
    with assume_gpu(lambda: gpu), jax.set_mesh(mesh):
        lowered = jitted.lower(step.state, step.constants)
        start = time.perf_counter()
        sizes = lowered.compile().memory_analysis()
    assert sizes
    peak = sizes.argument_size_in_bytes + sizes.temp_size_in_bytes
    peak += sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return time.perf_counter() - start, peak


def predict_llama(is_scanned: bool) -> tuple[float, Any]:
    step, plan = make_llama(is_scanned)
    start = time.perf_counter()
    found = measure(step.function, step.state, step.constants, plan=plan, runtime="xla").step
    return time.perf_counter() - start, found


def run_afresh(function: Callable[[bool], T], is_scanned: bool) -> T:
    """JAX remembers what it has traced and compiled."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, is_scanned).result()


def benchmark_llama() -> None:
    print_titles("Llama", "Predicting", "Compiling", "Ratio", "Step", "Compute", "Peak", "Tensors")
    for name, is_scanned in ("scanned", True), ("unrolled", False):
        turns = [
            (run_afresh(predict_llama, is_scanned), run_afresh(compile_llama, is_scanned))
            for _ in range(TURNS)
        ]
        ours = statistics.median(predicted[0] for predicted, _ in turns)
        theirs = statistics.median(compiled[0] for _, compiled in turns)
        (_, step), (_, peak) = turns[0]
        sizes = step["peak_memory_bytes"], step["peak_memory"]["tensor_bytes"]
        print_cells(
            name,
            f"{ours:.1f} s",
            f"{theirs:.1f} s",
            f"{ours / theirs:.2f}",
            *(f"{step[each] / 1e3:.0f} ms" for each in ("step_time_us", "compute_us")),
            *(f"{each / peak - 1:+.1%}" for each in sizes),
        )


def compare_runtimes(
    name: str, model: object, *args: object, plan: mlir_prof.Plan | None = None
) -> None:
    theirs = measure(model, *args, runtime="xla", plan=plan)
    is_sharded = name == "gpt_sharded_2x4"
    own = mlir_prof.partition(model, combine=True) if is_sharded else model
    ours = measure(own, *args, runtime="prof", plan=plan)
    with tempfile.TemporaryDirectory() as folder:
        theirs.xla_profile(profile := Path(folder, "profile.pbtxt"))
        flags = f"--xla_gpu_pgle_profile_file_or_directory_path={profile}"
        flags += " --xla_gpu_pgle_accuracy_checker=PGLE_STRICTNESS_LEVEL_ERROR"
        with mock.patch.dict(os.environ, XLA_FLAGS=flags):
            try:
                guided = measure(model, *args, runtime="xla", plan=plan)
                change = f"{guided.step_time_us / theirs.step_time_us - 1:+.1%}"
            except mlir_prof.ProfError as error:
                change = "refused: " + str(error).splitlines()[-1]
    error_text = f"{ours.step_time_us / theirs.step_time_us - 1:+.1%}"
    print_cells(name, f"{theirs.step_time_us / 1e3:.3f} ms", error_text, change)


def main() -> None:
    warnings.simplefilter("ignore", mlir_prof.ProfWarning)
    os.environ["JAX_PLATFORMS"] = "cpu"
    benchmark_llama()
    print_titles("Model", '`runtime="xla"`', '`runtime="prof"`', "With the exported profile")
    for name, is_scanned in ("Llama, scanned", True), ("Llama, unrolled", False):
        step, plan = make_llama(is_scanned)
        compare_runtimes(name, step.function, step.state, step.constants, plan=plan)
    for pattern in "models/*.mlir", "third-party-models/stablehlo_*.mlir":
        for path in sorted(SHARED_DATA.glob(pattern)):
            compare_runtimes(path.stem, path)


if __name__ == "__main__":
    main()
