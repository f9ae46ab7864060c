"""Sets `auto_shard` against hand-written plans and against HiGHS, and times the sealed library.

Needs the build, XLA's GPU plugin, and an idle machine.
"""

import argparse
import json
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import jax
from jax.sharding import PartitionSpec as P

from common import ROOT, print_cells, print_titles
from gpu_check.tables.case import Case
from gpu_check.tables.models.jax_step import Step, build, build_llama
from integer_program import evaluate, solve_with_highs

sys.path.append(str(ROOT / "python"))
import mlir_prof
from mlir_prof.exporters import Request
from mlir_prof.programs import format_pass, run_program
from mlir_prof.xla.searched import lower_for_search

HARDWARE: dict[str, Any] = {"device": "h100", "cluster": "dgx-h100"}
GPUS = 64
# The models constrain their activations only on a mesh that has "data", as those by hand do.
MESH = {"x": 8, "y": 8}
LLAMA = {"layers": 32, "hidden": 4096, "heads": 32, "kv_heads": 8, "ffn": 14336}
LLAMA |= {"vocabulary": 128256, "batch": GPUS, "sequence": 8192, "recomputes": 1}
MIXTRAL = LLAMA | {"vocabulary": 32000, "sequence": 4096, "experts": 8, "top_k": 2, "pads": 1}
RESNET = {"side": 224, "width": 64, "classes": 1000, "batch": 64 * GPUS}
MODELS: dict[str, Callable[[], Step]] = {
    "llama": partial(build_llama, LLAMA, is_scanned=False, is_fused=True),
    "llama-scanned": partial(build_llama, LLAMA, is_scanned=True, is_fused=True),
    "llama-no-recompute": partial(
        build_llama, LLAMA | {"recomputes": 0}, is_scanned=False, is_fused=True
    ),
    "llama-batch-16": partial(build_llama, LLAMA | {"batch": 16}, is_scanned=True, is_fused=True),
    "mixtral": partial(build_llama, MIXTRAL, is_scanned=True, is_fused=True),
    "resnet50": partial(build, Case("resnet50", "nhwc", "train", "bf16", RESNET), "cuda"),
}


def list_plans(step: Step) -> Iterator[mlir_prof.Plan]:
    """Data parallelism, FSDP, and FSDP with Megatron's tensor parallelism."""

    def split(mesh: dict[str, int], path: tuple[object, ...], leaf: jax.ShapeDtypeStruct) -> P:
        name = jax.tree_util.keystr(path[-1:])
        dims: list[str | None] = [None] * leaf.ndim
        by_rows = any(each in name for each in ("output", "down", "embedding"))
        if "model" in mesh and not any(each in name for each in ("scale", "router", "count")):
            dims[-2 if by_rows else -1] = "model"
        # A stack of layers stays whole.
        free = (dim for dim in range(-min(leaf.ndim, 2), 0) if not dims[dim])
        if fitting := [dim for dim in free if leaf.shape[dim] % mesh["data"] == 0]:
            dims[fitting[-1 if "scale" in name else 0]] = "data"
        return P(*dims)

    batch = len(step.constants["labels"])
    if batch % GPUS == 0:
        yield mlir_prof.Plan({"data": GPUS}, (P(), P("data")), P(), (0,), "DP")
    for tensor in (1, 2, 4, 8) if "layers" in step.weights else (1,):
        mesh = {"data": GPUS // tensor} | ({"model": tensor} if tensor > 1 else {})
        state = jax.tree.map_with_path(partial(split, mesh), step.state)
        name = "FSDP" + f" × TP {tensor}" * (tensor > 1)  # noqa: RUF001
        if batch % mesh["data"] == 0:
            yield mlir_prof.Plan(mesh, (state, P("data")), (state, P()), (0,), name)


def describe(result: mlir_prof.Result) -> str:
    size = f"{result.peak_memory_bytes / 2**30:.1f} GiB{', too much' * (result.fits is False)}"
    return f"{result.step_time_us / 1e3:.1f} ms, {size}"


def compare_plans(names: list[str], runtime: str) -> None:
    print_titles("Model", "Chosen", "Its step", "Best by hand", "Its step", "The search's own step")
    for name in names:
        step = MODELS[name]()
        arguments = step.function, step.state, step.constants
        best = mlir_prof.auto_shard(
            *arguments, mesh=MESH, donate_argnums=0, runtime=runtime, **HARDWARE
        )
        ranking = mlir_prof.rank(*arguments, plans=list_plans(step), runtime=runtime, **HARDWARE)
        print(best, ranking, sep="\n", file=sys.stderr)
        rival = ranking.best or ranking[0]
        own = best.report
        print_cells(
            name,
            str(best).splitlines()[0].removeprefix("Plan:").strip(),
            describe(best.result),
            rival.plan,
            describe(rival.result),
            f"{own['step_time_us'] / 1e3:.1f} ms, {own['peak_memory_bytes'] / 2**30:.1f} GiB",
        )


def compare_solvers(names: list[str], folder: Path) -> None:
    """The whole pass, against HiGHS on only the program that gave its plan."""
    print_titles("Model", "Nodes", "--auto-shard", "HiGHS", "Above HiGHS's optimum")
    for name in names:
        step = MODELS[name]()
        request = Request((step.state, step.constants), {}, "h100")
        (module := folder / "module.mlir").write_text(
            lower_for_search(step.function, request, MESH, (0,))[0]
        )
        options = HARDWARE | {"mesh": "x:8,y:8", "quiet": True}
        start = time.perf_counter()
        run_program("prof-opt", module, format_pass("auto-shard", **options), "-o", folder / "out")
        ours = time.perf_counter() - start
        flag = format_pass("auto-shard", problem_file=folder / "problem.json", **options)
        run_program("prof-opt", module, flag, "-o", folder / "out")
        problem = json.loads((folder / "problem.json").read_text())
        start = time.perf_counter()
        optimum = solve_with_highs(problem)
        theirs = time.perf_counter() - start
        own = evaluate(problem, problem["choices"])[0]
        excess = f"{own / optimum - 1:.4%}" if optimum else "HiGHS ran out of time"
        print_cells(name, len(problem["nodes"]), f"{ours:.1f} s", f"{theirs:.1f} s", excess)


def time_queries() -> None:
    print_titles("Query from Python", "A second", "Past Python's own cache")
    model = mlir_prof.CostModel(ROOT / "examples/transformer_block.mlir", **HARDWARE)
    dot = next(each for each in model.ops if each.name.endswith("dot_general"))
    rows, whole = mlir_prof.Sharding({"x": 4}, "x"), mlir_prof.Sharding({"x": 4})
    queries: dict[str, Callable[[], object]] = {
        "op": partial(model.op_cost, dot),
        "sharded op": partial(model.op_cost, dot, [rows, whole], [rows]),
        "collective": partial(model.collective_cost, "all_reduce", 1 << 20, MESH, "y"),
        "reshard": partial(model.reshard_cost, "tensor<1024x1024xf32>", rows, whole),
    }
    for name, query in queries.items():
        rates = []
        for count, forgets in (200_000, False), (20_000, True):
            query()
            start = time.perf_counter()
            for _ in range(count):
                if forgets:
                    model._answers.clear()
                query()
            rates.append(f"{count / (time.perf_counter() - start):,.0f}")
        print_cells(name, *rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--only", choices=("plans", "solvers", "queries"))
    parser.add_argument("--runtime", choices=("xla", "prof"), default="xla")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mlir_prof.ProfWarning)
    if options.only in (None, "plans"):
        compare_plans(options.models, options.runtime)
    if options.only in (None, "solvers"):
        with tempfile.TemporaryDirectory() as folder:
            compare_solvers(options.models, Path(folder))
    if options.only in (None, "queries"):
        time_queries()


if __name__ == "__main__":
    main()
