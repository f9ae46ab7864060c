"""Shows how time and memory grow when an input is ten times as large.

Needs the build (`PROF_BIN`, default `build/bin`) and an idle machine. Traces are in traces.py.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from common import ROOT, measure, print_cells, print_titles

TENSOR = "tensor<64x64xf32>"
ROUNDS = 3


def write_module(ops: int) -> Iterator[str]:
    yield f"func.func @main(%x0: {TENSOR}, %w: {TENSOR}) -> {TENSOR} {{"
    for i in range(ops // 4):
        place = f'loc("block_{i // 10}/layer_{i}")'
        yield f"%p{i} = stablehlo.dot %x{i}, %w : ({TENSOR}, {TENSOR}) -> {TENSOR} {place}"
        yield f"%q{i} = stablehlo.tanh %p{i} : {TENSOR} {place}"
        yield f"%r{i} = stablehlo.multiply %q{i}, %p{i} : {TENSOR} {place}"
        yield f"%x{i + 1} = stablehlo.add %r{i}, %x{i} : {TENSOR} {place}"
    yield f"return %x{ops // 4} : {TENSOR}}}"


def write_donated(count: int) -> Iterator[str]:
    """An optimizer's update of that many parameters."""
    donor = "{jax.buffer_donor = true}"
    arguments = ", ".join(f"%p{i}: {TENSOR} {donor}" for i in range(count))
    types = ", ".join([TENSOR] * count)
    yield f"func.func @main({arguments}) -> ({types}) {{"
    yield from (f"%q{i} = stablehlo.tanh %p{i} : {TENSOR}" for i in range(count))
    yield f"return {', '.join(f'%q{i}' for i in range(count))} : {types}}}"


def write_functions(count: int) -> Iterator[str]:
    """A chain of calls, whose entry has to be found since none is named main."""
    signature = f"({TENSOR}) -> {TENSOR}"
    for i in range(count):
        yield f"func.func @layer{i}(%x: {TENSOR}) -> {TENSOR} {{"
        yield f"%y = stablehlo.tanh %x : {TENSOR}\nreturn %y : {TENSOR}}}"
    yield f"func.func @step(%x0: {TENSOR}) -> {TENSOR} {{"
    yield from (f"%x{i + 1} = call @layer{i}(%x{i}) : {signature}" for i in range(count))
    yield f"return %x{count} : {TENSOR}}}"


def write_log(runs: int) -> Iterator[str]:
    for run in range(runs):
        yield "# Collective test starting: all_reduce_perf\n# nThread 1 nGpus 1\n# Using devices"
        for rank in range(2):
            yield f"#  Rank {rank} Group 0 Pid {rank} on a device {rank} [0x07] X"
        for size in (1 << power for power in range(10, 30)):
            us = (20 + size / 1e5) * (1 + run % 17 / 500)
            half = f"{us:.2f} {size / us / 1e3:.2f} {size / us / 1e3:.2f} 0"
            yield f"{size} {size // 4} float sum -1 {half} {half}"
        yield "# Out of bounds values : 0 OK\n# Avg bus bandwidth : 1"


def write_table(rows: int) -> Iterator[str]:
    yield "lhs_type,m,n,k,time_us"
    for row in range(rows):
        m, n, k = (64 * (1 + row // 50**place % 50) for place in range(3))
        yield f"bf16,{m},{n},{k},{3 + m * n * k / 3e8:.4f}"


def write_costs(records: int) -> Iterator[str]:
    yield json.dumps({"format": "prof-costs", "version": 1})
    device = {"device": "cpu-a", "kind": "cpu", "libraries": {}, "model": "A", "threads": 2}
    yield json.dumps({"environment": device})
    record = {"settings": "in-graph", "summary": "add", "time_us": 0.5, "spread": 0.01}
    record |= {"samples": 9, "noisy": False, "fraction": 1, "compute_type": ""}
    for index in range(records):
        yield json.dumps(record | {"kernel": f"{index:016x}", "flops": index, "bytes": 4})


COST = "prof-opt", "IN", "--measure-op-cost=device=h100", "-o", os.devnull
CLUSTER = ROOT / "examples/auto-parallel/fast.json"
STEP = *COST, f"--fit-comm-cost=cluster={CLUSTER}", "--estimate-step"
# The work, its usual size, the input of a size, and the command, with IN and OUT for its files.
CASES: list[tuple[str, int, Callable[[int], Iterator[str]], tuple[str, ...]]] = [
    ("Ops, costed and exported", 10_000, write_module, (*COST, "--export-op-costs=format=json")),
    ("Ops, simulated, with phases", 10_000, write_module, (*STEP, "--export-phase-breakdown")),
    ("Ops, as a report", 10_000, write_module, (*STEP, "--export-report")),
    ("Donated arguments, simulated", 2_000, write_donated, STEP),
    ("Functions, costed", 2_000, write_functions, COST),
    ("Runs of nccl-tests, fitted", 200, write_log, ("prof-comm", "fit", "IN", "-o", "OUT")),
    (
        "Rows of matmuls, imported",
        10_000,
        write_table,
        ("prof-db", "import", "IN", "--device", "h100", "--db", "OUT"),
    ),
    ("Stored times, exported", 10_000, write_costs, ("prof-db", "export", "IN")),
]


def measure_case(lines: Iterator[str], command: tuple[str, ...]) -> tuple[float, int]:
    """The least seconds and bytes of the rounds."""
    with tempfile.TemporaryDirectory() as folder:
        files = {word: Path(folder, word) for word in ("IN", "OUT")}
        with files["IN"].open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
        # Output that this process held would count in the next command's peak.
        quiet = "sh", "-c", 'exec "$@" >/dev/null', "sh"
        environment = os.environ | {"PROF_DB": f"{folder}/costs.db"}
        runs = []
        for _ in range(ROUNDS):
            files["OUT"].unlink(missing_ok=True)
            words = (files.get(word, word) for word in command)
            runs.append(measure(*quiet, *words, environment=environment))
    return min(run.seconds for run in runs), min(run.peak_bytes for run in runs)


def main() -> None:
    print_titles("Input", "Size", "Seconds", "MB", "Time at ten times", "Memory at ten times")
    for name, size, write, command in CASES:
        (seconds, peak), large = (measure_case(write(each), command) for each in (size, 10 * size))
        growth = f"{large[0] / seconds:.1f}", f"{large[1] / peak:.1f}"
        print_cells(name, f"{size:,}", f"{seconds:.2f}", f"{peak / 1e6:.0f}", *growth)


if __name__ == "__main__":
    main()
