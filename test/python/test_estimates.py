"""Answers without the device: tables of matmuls, stored kernels and datasheets."""

import json

import pytest

from harness import ROOT, run_tool, shared_file, write_h100_table

HEADER = "lhs_type,rhs_type,result_type,batch,m,n,k,time_us\n"


def matmuls(*shapes, element="bf16"):
    functions = []
    for number, (m, n, k) in enumerate(shapes):
        a, b, c = (f"tensor<{rows}x{cols}x{element}>" for rows, cols in ((m, k), (k, n), (m, n)))
        op = (
            f"%{number} = stablehlo.dot_general %a{number}, %b{number},"
            f" contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : ({a}, {b}) -> {c}"
        )
        functions.append((f"%a{number}: {a}, %b{number}: {b}", op, f"%{number}", c))
    arguments, ops, values, types = (", ".join(part) for part in zip(*functions, strict=True))
    body = ops.replace(", %", "\n%").replace("\n%b", ", %b")
    return f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {values} : {types}\n}}"


def import_table(prof, text, device="mine", status=0):
    table = prof.write("table.csv", text)
    return run_tool("prof-db", "import", table, "--db", prof.db, "--device", device, status=status)


def estimate(prof, module, device="mine", **options):
    options = {"execute": "never", "ceilings": "true"} | options
    return prof.measure(prof.write("module.mlir", module), device=device, **options)["ops"]


def law(m, n, k):
    return 4 + 2 * m * n * k / 3e8 + m * n / 2e6


def test_matmuls_follow_the_law_behind_a_table(prof):
    sizes = 256, 1024, 4096
    rows = (
        f"bf16,bf16,bf16,1,{m},{n},{k},{law(m, n, k)}\n"
        for m in sizes
        for n in sizes
        for k in sizes
    )
    import_table(prof, HEADER + "".join(rows))
    shapes = (1024, 256, 4096), (512, 2048, 768), (3000, 3000, 3000), (8192, 8192, 8192)
    ops = estimate(prof, matmuls(*shapes))
    assert [op["source"] for op in ops] == ["measured"] + ["interpolated"] * 3
    assert [op["run_time_us"] for op in ops] == pytest.approx([law(*s) for s in shapes], rel=0.05)
    assert estimate(prof, matmuls(shapes[1]), estimate="false")[0]["source"] == "unknown"
    # Nothing is known of this type, and the name has no datasheet.
    assert estimate(prof, matmuls(shapes[1], element="f64"))[0]["source"] == "unknown"


@pytest.mark.parametrize(
    "text",
    [
        b"\xef\xbb\xbf" + (HEADER + "tf32,tf32,f32,1,8,16,32,2.5\n").replace("\n", "\r\n").encode(),
        (HEADER + "tf32,tf32,f32,1,8,16,32,2.5\n").encode("utf-16"),
        b'My GPU\nM;N;K;LHS_Type;"Time_us"\n8;16;32;TF32;2,5\n;;;;\n',
    ],
)
def test_tables_as_people_save_them(prof, text):
    import_table(prof, text)
    (op,) = estimate(prof, matmuls((8, 16, 32), element="f32"))
    assert (op["run_time_us"], op["source"]) == (2.5, "measured")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("bf16,bf16,bf16,1,8,8,8,-1", ":3: time_us is '-1'"),
        ("bf16,bf16,bf16,1,8.5,8,8,1", ":3: m is '8.5'"),
        ("bf17,bf16,bf16,1,8,8,8,1", "'bf17' is not a type"),
        ("bf16,bf16,bf16,1,8,8", "6 cells, and the header 8"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_stored(prof, row, message):
    assert message in import_table(prof, HEADER + "f32,f32,f32,1,8,8,8,1\n" + row, status=1).stderr
    assert not prof.db.exists()


@pytest.mark.parametrize(
    ("device", "peak"), [("a100", 312), ("h100", 989.5), ("h200", 989.5), ("b200", 2250)]
)
def test_a_large_matmul_takes_a_little_longer_than_the_datasheet_allows(prof, device, peak):
    (op,) = estimate(prof, matmuls((8192, 8192, 8192)), device)
    assert op["source"] == "modelled"
    assert 0.6 < 2 * 8192**3 / peak / 1e6 / op["run_time_us"] < 0.95


def test_a_table_of_e5m2_alone_predicts_that_type(prof):
    rows = "".join(f"f8E5M2,f8E5M2,f8E5M2,1,{m},4096,4096,{m / 20}\n" for m in (1024, 2048, 8192))
    import_table(prof, HEADER + rows)
    (op,) = estimate(prof, matmuls((4096, 4096, 4096), element="f8E5M2"))
    assert op["run_time_us"] == pytest.approx(4096 / 20, rel=0.05)


def test_a_table_and_a_datasheet_cover_a_whole_model(prof):
    run_tool(
        "prof-db", "import", write_h100_table(prof.folder), "--db", prof.db, "--device", "h100"
    )
    costs = prof.measure(shared_file("models/gpt2_train.mlir"), device="h100", execute="never")
    assert costs["unknown_ops"] == 0
    timed = {
        (op["op"] == "stablehlo.dot_general", op["source"])
        for op in costs["ops"]
        if op["run_time_us"]
    }
    assert timed == {(True, "interpolated"), (False, "modelled")}


def test_a_kernel_between_two_measured_sizes_lies_between_their_times(prof):
    def tanh(size):
        t = f"tensor<{size}xf32>"
        return f"func.func @main(%x: {t}) -> {t} {{ %0 = stablehlo.tanh %x : {t} return %0 : {t} }}"

    low, high = (
        prof.measure(prof.write("m.mlir", tanh(size)))["total_us"] for size in (1 << 17, 1 << 21)
    )
    (op,) = estimate(prof, tanh(1 << 19), "cpu")
    assert op["source"] == "interpolated"
    # A launch is a larger share of the small one's time.
    assert 0.95 < op["run_time_us"] / (low * high) ** 0.5 < 1.01


def test_the_step_with_no_overlap_is_the_total(prof):
    for model in (
        ROOT / "examples/transformer_block.mlir",
        shared_file("models/gpt2_scan_remat_train.mlir"),
    ):
        total = prof.measure(model, device="h100")["total_us"]
        flag = "--estimate-step=overlap=none gap-us=0 file=- format=json"
        step = json.loads(run_tool("prof-opt", prof.annotated, flag).stdout)
        assert step["step_time_us"] == pytest.approx(total, rel=1e-9)
        assert sum(op["time_us"] for op in step["critical_path"]) == pytest.approx(
            step["critical_path_us"]
        )


def test_prediction_against_a_recording(prof):
    module = prof.write(
        "module.mlir",
        """func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
          %0 = stablehlo.tanh %x {prof.given_us = 10.0} : tensor<8xf32> loc("f/a/tanh")
          %1 = stablehlo.abs %0 {prof.given_us = 20.0} : tensor<8xf32> loc("f/b/abs")
          return %1 : tensor<8xf32>
        }""",
    )
    names = [("process_name", "/device:GPU:0"), ("thread_name", "Stream #1")]
    events = [{"ph": "M", "pid": 1, "tid": 1, "name": k, "args": {"name": v}} for k, v in names] + [
        {
            "ph": "X",
            "pid": 1,
            "tid": 1,
            "name": path[2],
            "ts": start,
            "dur": length,
            "args": {"name": path},
        }
        for path, start, length in (("f/a/tanh", 0, 11), ("f/b/abs", 11, 50))
    ]
    flag = f"--estimate-step=trace={prof.write('t.json', json.dumps(events))} file=- format=json"
    found = json.loads(run_tool("prof-opt", module, flag).stdout)["against_recording"]
    assert (found["step"]["predicted_ms"], found["step"]["recorded_ms"]) == (0.03, 0.061)
    assert [(row["name"], row["change_ms"]) for row in found["scopes"]] == [
        ("f/b", 0.03),
        ("f/a", 0.001),
    ]
