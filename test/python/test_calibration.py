"""`prof-db calibrate`, and the scorecard that checks what it writes."""

import csv
import json
import random
import subprocess
import sys

import pytest

from harness import ROOT, run_tool, shared_file
from test_estimates import matmuls

HEADER = "gpu,lhs_type,m,n,k,time_us\n"


def law(m, n, k):
    """A GPU at 40% of an H100's arithmetic and 60% of its memory's rate."""
    return 5 + max(2 * m * n * k / 400e6, 2 * (m * k + k * n + m * n) / 2e6)


def draw_shapes(count, seed):
    rng = random.Random(seed)
    return [tuple(128 * round(2 ** rng.uniform(2, 7)) for _ in "mnk") for _ in range(count)]


def write_table(prof, gpu="h100", count=300):
    rows = (f"{gpu},bf16,{m},{n},{k},{law(m, n, k):.4f}\n" for m, n, k in draw_shapes(count, 0))
    return prof.write("table.csv", HEADER + "".join(rows))


def calibrate(prof, *args, status=0):
    return run_tool("prof-db", "calibrate", *args, "-o", prof.folder / "mine.json", status=status)


def check_unseen_shapes(prof):
    shapes, empty = draw_shapes(50, 1), prof.write("empty.db", "")
    module = prof.write("m.mlir", matmuls(*shapes))
    ops = prof.measure(module, device=prof.folder / "mine.json", db=empty)["ops"]
    pairs = list(zip(ops, (law(*shape) for shape in shapes), strict=True))
    assert sum(abs(op["run_time_us"] / real - 1) for op, real in pairs) / len(pairs) < 0.05
    assert sum(op["low_us"] <= real <= op["high_us"] for op, real in pairs) >= 35


def test_a_table_s_law_is_learnt(prof):
    report = calibrate(prof, write_table(prof), "--base", "h100").stdout
    assert report.splitlines()[1].split()[:2] == ["matmul:bf16", "300"]
    check_unseen_shapes(prof)


def test_a_database_s_law_is_learnt(prof):
    table = write_table(prof).read_text().replace("gpu,", "").replace("h100,", "")
    run_tool(
        "prof-db", "import", prof.write("t.csv", table), "--device", "my-h100", "--db", prof.db
    )
    calibrate(prof, prof.db)
    check_unseen_shapes(prof)


def test_the_same_rows_give_the_same_file(prof):
    args = "calibrate", write_table(prof, count=40), "--base", "h100"
    assert run_tool("prof-db", *args).stdout == run_tool("prof-db", *args).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "h100,bf16,64,64,64,5\n", "too little to fit"),
        (HEADER + "a100,bf16,64,64,64,5\n", "it has a100, which --gpu chooses among"),
        (HEADER + "h100,bf16,8192,8192,8192,1.5\n", "table.csv:2"),
        (HEADER + "h100,bf16,64,64,64,soon\n", "'soon'"),
        (HEADER.replace("gpu", "layout"), "'layout'"),
        ("a,b\n1,2\n", "no table that prof knows"),
    ],
)
def test_a_bad_table_leaves_the_old_description(prof, text, message):
    old = prof.write("mine.json", "old")
    table = prof.write("table.csv", text)
    assert message in calibrate(prof, table, "--base", "h100", status=1).stderr
    assert old.read_text() == "old"


def test_a_table_needs_a_base(prof):
    assert "--base" in calibrate(prof, write_table(prof), status=1).stderr


def test_one_round_on_a_cpu_describes_it(prof):
    calibrate(prof, "--device", "cpu", "--seconds", "0", "--db", prof.db)
    device = prof.folder / "mine.json"
    kinds = {name.split(":")[0] for name in json.loads(device.read_text())["models"]}
    assert kinds >= {"matmul", "conv", "elementwise", "reduce", "norm", "grouped_matmul"}
    model, empty = ROOT / "examples/transformer_block.mlir", prof.write("empty.db", "")
    costs = prof.measure(model, device=device, db=empty)
    assert {op["source"] for op in costs["ops"]} == {"modelled", "fused", "free"}


def test_the_built_in_files_are_what_calibrate_writes(prof):
    built_in = json.loads((ROOT / "share/prof/devices/a100-pcie.json").read_text())
    base = prof.write("figures.json", json.dumps(built_in | {"models": {}}))
    calibrate(prof, shared_file("published/ops_f32.csv"), "--base", base)
    models = json.loads((prof.folder / "mine.json").read_text())["models"]
    assert {name: model["error"] for name, model in models.items()} == pytest.approx(
        {name: model["error"] for name, model in built_in["models"].items()}, rel=0.05
    )


@pytest.mark.parametrize(
    ("name", "column", "most"),
    [("gemm", "time_us", 0.06), ("attention", "fwd_us", 0.06), ("moe", "time_us", 0.15)],
)
def test_the_scorecard_fills_a_table_with_no_times(prof, name, column, most):
    with shared_file(f"published/{name}.csv").open() as file:
        rows = random.Random(0).sample(list(csv.DictReader(file)), 200)
    table, output = prof.folder / "in.csv", prof.folder / "out.csv"
    with table.open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows([*(row | {column: ""} for row in rows), rows[0] | {"gpu": "tpu"}])
    command = sys.executable, ROOT / "benchmarks/scorecard.py", "predict", table, "-o", output
    subprocess.run(command, check=True)
    *times, unknown = (row["predicted"] for row in csv.DictReader(output.read_text().splitlines()))
    errors = [
        abs(float(time) / float(row[column]) - 1) for time, row in zip(times, rows, strict=True)
    ]
    assert (unknown, sum(errors) / len(errors) < most) == ("", True)


def test_the_scorecard_fits_each_gpu_that_a_table_has(prof):
    header, *rows = shared_file("published/ops_f32.csv").read_text().splitlines()
    prof.write("ops_f32.csv", "\n".join([header, *random.Random(0).sample(rows, 450)]))
    options = "--tables", prof.folder, "--only", "ops_f32"
    command = sys.executable, ROOT / "benchmarks/scorecard.py", *options
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line.split()[1] for line in lines[2:]] == ["a100-40gb", "a100-pcie", "h100"]
