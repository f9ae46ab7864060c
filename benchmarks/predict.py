"""Measures predictions and their speed, and prints Markdown tables.

Needs the build (`PROF_BIN`, default `build/bin`), the `shared` folder beside the checkout, MPI, and
an idle machine with two cores.
"""

import argparse
import csv
import itertools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from common import SHARED_DATA, measure, print_cells
from parallel_steps import MPI_ENVIRONMENT, Variant

VARIANTS = (
    Variant("data", 512, 512),
    Variant("tensor", 512, 512),
    Variant("single", 512, 512),
    Variant("data", 64, 768),
    Variant("tensor", 64, 768),
    Variant("data", 512, 512, remat=True),
    Variant("tensor", 1024, 256, remat=True),
    Variant("data", 2048, 256),
    Variant("tensor", 256, 1024),
    Variant("single", 128, 256),
)


def run(*command: str | Path) -> str:
    """One thread, as each rank has."""
    return measure(*command, environment=MPI_ENVIRONMENT | {"OMP_NUM_THREADS": "1"}).output


def write_function(
    path: Path,
    arguments: Sequence[str],
    ops: Sequence[str],
    results: dict[str, str],
    ranks: int = 1,
) -> None:
    types = ", ".join(results.values())
    path.write_text(
        f"module attributes {{mhlo.num_partitions = {ranks} : i32}} {{\n"
        f"func.func @main({', '.join(arguments)}) -> ({types}) {{\n"
        + "\n".join(ops)
        + f"\nreturn {', '.join(results)} : {types}\n}}}}\n"
    )


def predict_matmuls(folder: Path, rows: list[dict[str, str]]) -> list[float]:
    """Imports the shapes of sizes 256, 1024 and 4096. Returns the others' relative errors."""
    known = [row for row in rows if {row[size] for size in "mnk"} <= {"256", "1024", "4096"}]
    others = [row for row in rows if row not in known]
    # These tables' f32 matmuls ran at the default precision.
    operands = {"lhs_type": "tf32", "rhs_type": "tf32"} if rows[0]["lhs_type"] == "f32" else {}
    lines = [list(rows[0]), *(list((row | operands).values()) for row in known)]
    (folder / "table.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    database = Path(tempfile.mkdtemp(dir=folder)) / "costs.db"
    run("prof-db", "import", folder / "table.csv", "--db", database, "--device", "table")
    arguments, ops, results = [], [], {}
    for i, row in enumerate(others):
        a, b, c = (
            f"tensor<{row['batch']}x{row[first]}x{row[second]}x{row[role + '_type']}>"
            for first, second, role in (("m", "k", "lhs"), ("k", "n", "rhs"), ("m", "n", "result"))
        )
        arguments += [f"%a{i}: {a}", f"%b{i}: {b}"]
        ops.append(
            f"%{i} = stablehlo.dot_general %a{i}, %b{i}, batching_dims = [0] x [0],"
            f" contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : ({a}, {b}) -> {c}"
        )
        results[f"%{i}"] = c
    write_function(folder / "matmuls.mlir", arguments, ops, results)
    flags = (
        f"--measure-op-cost=device=table execute=never db={database}",
        "--export-op-costs=format=json",
    )
    predicted = json.loads(run("prof-opt", folder / "matmuls.mlir", *flags))["ops"]
    return [
        abs(op["run_time_us"] / float(row["time_us"]) - 1)
        for op, row in zip(predicted, others, strict=True)
    ]


def print_matmuls(folder: Path, tables: Sequence[Path]) -> None:
    print("| Table | Types | Shapes predicted | Mean error | Worst |\n|---|---|---|---|---|")
    for table in tables:
        groups: dict[str, list[dict[str, str]]] = {}
        for row in csv.DictReader(table.read_text().splitlines()):
            groups.setdefault(f"{row['lhs_type']}, {row['rhs_type']}", []).append(row)
        for types, rows in groups.items():
            errors = predict_matmuls(folder, rows)
            print_cells(
                table.name,
                types,
                len(errors),
                f"{statistics.mean(errors):.1%}",
                f"{max(errors):.0%}",
            )


def take_turn(folder: Path, module: Path, variant: Variant) -> tuple[Any, Any]:
    """Returns a prediction from fresh kernel times, and a real run."""
    flags = (
        f"--measure-op-cost=device=cpu ceilings=false refresh=true db={folder / 'steps.db'}",
        f"--fit-comm-cost=sweeps={folder / 'sweep.jsonl'}",
        "--estimate-step=file=- format=json",
    )
    launcher = () if variant.plan == "single" else ("mpirun", "-n", "2")
    predicted = run("prof-opt", module, *flags)
    real = run(*launcher, "prof-run", module, "--device", "cpu", "--time", "--run-iters", "12")
    return json.loads(predicted), json.loads(real)


def print_steps(folder: Path, rounds: int) -> None:
    jax.config.update("jax_num_cpu_devices", 2)
    run(
        "mpirun",
        "-n",
        "2",
        "prof-comm",
        "sweep",
        "--backend",
        "mpi",
        "--collectives",
        "all_reduce",
        "--max-bytes",
        "16M",
        "-o",
        folder / "sweep.jsonl",
    )
    modules = {variant: folder / f"{i}.mlir" for i, variant in enumerate(VARIANTS)}
    for variant, module in modules.items():
        module.write_text(jax.jit(variant.make_step()).lower(*variant.make_arguments()).as_text())
    turns: dict[Variant, list[tuple[Any, Any]]] = {variant: [] for variant in VARIANTS}
    for _, variant in itertools.product(range(rounds), VARIANTS):
        turns[variant].append(take_turn(folder, modules[variant], variant))
    print("| Plan | Batch | Width | Real ms | Noise | Time error | Memory error |")
    print("|---" * 7 + "|")
    times = []
    for variant, own in turns.items():
        reals = [real["median_us"] for _, real in own]
        real, predicted = (
            statistics.median(reals),
            statistics.median(p["step_time_us"] for p, _ in own),
        )
        memory = own[0][0]["peak_memory_bytes"] / own[0][1]["buffer_bytes"]
        times.append((real, predicted))
        print_cells(
            variant.plan + ", remat" * variant.remat,
            variant.batch,
            variant.width,
            f"{real / 1e3:.1f}",
            f"{(max(reals) - min(reals)) / real:.0%}",
            f"{predicted / real - 1:+.1%}",
            f"{memory - 1:+.1%}",
        )
    pairs = [(a, b) for a, b in itertools.combinations(sorted(times), 2) if b[0] > 1.1 * a[0]]
    print(
        f"\nIn order: {sum(a[1] < b[1] for a, b in pairs)} of the {len(pairs)} pairs over 10% apart"
    )


def write_chain(path: Path, layers: int, ranks: int) -> None:
    """Five ops a layer, with an all-reduce after every 200th."""
    t, ops = "tensor<64x64xf32>", []
    reduction = (
        "({ ^bb0(%a: tensor<f32>, %b: tensor<f32>): %c = stablehlo.add %a, %b : tensor<f32>"
        " stablehlo.return %c : tensor<f32> }) {use_global_device_ids, replica_groups ="
        f" dense<[{list(range(ranks))}]> : tensor<1x{ranks}xi64>}} : ({t}) -> {t}"
    )
    numbers = f"contracting_dims = [1] x [0] : ({t}, {t}) -> {t}"
    for i in range(layers):
        ops += [
            f"%p{i} = stablehlo.dot_general %x{i}, %w, {numbers}",
            f"%q{i} = stablehlo.add %p{i}, %w : {t}",
            f"%r{i} = stablehlo.tanh %q{i} : {t}",
            f"%s{i} = stablehlo.multiply %r{i}, %q{i} : {t}",
            f"%x{i + 1} = stablehlo.add %s{i}, %x{i} : {t}"
            if i % 200
            else f'%x{i + 1} = "stablehlo.all_reduce"(%s{i}) {reduction}',
        ]
    write_function(path, [f"%x0: {t}", f"%w: {t}"], ops, {f"%x{layers}": t}, ranks)


def time_opt(*arguments: str | Path) -> float:
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        run("prof-opt", *arguments, "-o", os.devnull)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def print_speed(folder: Path) -> None:
    cluster, module = folder / "cluster.json", folder / "chain.mlir"
    run("prof-comm", "fit", *(SHARED_DATA / "nccl").glob("h100_five_*"), "-o", cluster)
    print("| Figure | Result |\n|---|---|")
    for name, rate in json.loads(run("prof-benchmark-queries", cluster)).items():
        print(f"| Queries a second: {name} | {rate / 1e6:.1f} million |")
    flags = (
        f"--measure-op-cost=device=cpu db={folder / 'chain.db'}",
        f"--fit-comm-cost=cluster={cluster}",
        "--estimate-step=allow-mixed=true",
    )
    for ranks in (8, 4096):
        write_chain(module, 20_000, ranks)
        if ranks == 8:
            run("prof-opt", module, flags[0], "-o", os.devnull)
        plain, without, whole = (time_opt(module, *own) for own in ((), flags[::2], flags))
        for name, seconds in (("ops alone", without), ("with collectives", whole)):
            ratio = f"{seconds / plain:.1f} times parsing and printing ({seconds:.2f} s)"
            print_cells(f"100,000 ops, {ranks} ranks, {name}", ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("matmuls", "steps", "speed"))
    parser.add_argument("--table", type=Path, action="append", default=[], help="another GPU's")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        if options.only in (None, "matmuls"):
            print_matmuls(Path(name), [SHARED_DATA / "gemm/h100.csv", *options.table])
        if options.only in (None, "steps"):
            print_steps(Path(name), options.rounds)
        if options.only in (None, "speed"):
            print_speed(Path(name))


if __name__ == "__main__":
    main()
