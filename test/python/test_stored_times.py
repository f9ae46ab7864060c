"""A stored time answers only for what it was taken for, and `measured` means measured."""

import contextlib
import os
import sqlite3
import subprocess
import sys

import pytest

from harness import BIN, run_tool
from modules import H100, costs, function, matmul, opt
from samples import make_trace
from small_kernels import write_module

HEADER = "lhs_type,m,n,k,time_us\n"


def matmul_module(element="bf16", result=None, extra=""):
    kind, out = (f"tensor<4096x4096x{each}>" for each in (element, result or element))
    op = (
        matmul("%0", "%a", "%a", kind)
        .replace(f"-> {kind}", f"-> {out}")
        .replace(" : ", f"{extra} : ")
    )
    return function(f"%a: {kind}", out, op, f"return %0 : {out}")


def import_table(prof, text, device="h100", status=0):
    table = prof.write("table.csv", text)
    return run_tool("prof-db", "import", table, "--device", device, status=status).stderr


def answer(module, flag=H100):
    (row,) = costs(module, flag)["ops"]
    return row["source"], row["run_time_us"]


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lhs_type,batch_size,m,n,k,time_us\nbf16,16,64,64,64,9", "column 'batch_size' is unknown"),
        ("lhs_type,m,m,n,k,time_us\nbf16,8,64,64,64,9", "column 'm' is there twice"),
        ("lhs_type,,m,n,k,time_us\nbf16,16,64,64,64,9", "column 2 holds '16'"),
        (HEADER + "bf16,8192,8192,8192,12.4", "takes at least 1111.2 us"),
        (HEADER + "bf16,1,32768,32768,100", "memory bandwidth"),
        (HEADER + "f32,4096,4096,4096,375", "write its operands' type as tf32"),
        (HEADER + 'bf16,64,64,64,"1,450"', "may be a decimal mark or group digits"),
        (HEADER + "bf16,64,64,64,1 450", "time_us is '1 450'"),
        (HEADER.replace(",", ";") + "bf16;64;64;64;1.450", "may be a decimal mark or group digits"),
        (HEADER.replace(",", ";") + "bf16;8192;8192;8192;1,450", "1.450 us is impossible"),
    ],
)
def test_a_doubtful_table_is_refused(prof, text, message):
    assert message in import_table(prof, text, status=1)
    assert not (prof.folder / "default.db").exists()


def test_no_device_is_that_fast(prof):
    assert "any device's" in import_table(prof, HEADER + "bf16,8192,8192,8192,1.45", "mine", 1)


@pytest.mark.parametrize(
    "text",
    [
        HEADER + '\n,,,,\n"","","","",""\nbf16,4096,4096,4096,500.25\n',
        HEADER.replace(",", ";") + "bf16;4096;4096;4096;500,25\n",
        f",{HEADER}0,bf16,4096,4096,4096,500.25\n",
    ],
    ids=["empty-rows", "decimal-comma", "pandas"],
)
def test_a_table_as_people_save_it(prof, text):
    import_table(prof, text)
    assert answer(matmul_module()) == ("measured", 500.25)


def test_a_table_s_types_mean_what_they_say(prof):
    import_table(prof, HEADER + "int8,4096,4096,4096,500\nfloat32,4096,4096,4096,2700")
    assert answer(matmul_module("i8", "i32")) == ("measured", 500)
    assert answer(matmul_module("f32", extra=", precision = [HIGHEST, HIGHEST]")) == (
        "measured",
        2700,
    )
    # TF32 runs at half of the rate of bf16, which takes 170 to 190 us.
    assert answer(matmul_module("f32")) == ("modelled", pytest.approx(360, abs=20))
    import_table(prof, HEADER + "tf32,4096,4096,4096,400")
    assert answer(matmul_module("f32")) == ("measured", 400)


def test_pruning_keeps_a_row_that_was_used(prof):
    import_table(prof, HEADER + "bf16,4096,4096,4096,500\nf16,64,64,64,5")
    execute(prof.folder / "default.db", "UPDATE costs SET last_used = last_used - 60 * 86400")
    answer(matmul_module())
    assert "removed 1 records" in run_tool("prof-db", "prune", "--unused-days", 30).stderr
    assert answer(matmul_module()) == ("measured", 500)


def test_only_the_default_database_may_be_missing(prof):
    assert "does not exist" in opt(matmul_module(), f"{H100} db={prof.db}", status=1).stderr
    opt(matmul_module(), H100, env={})
    opt(matmul_module(), H100)
    assert not list(prof.folder.iterdir())


def test_importing_a_trace_stores_nothing_unasked(prof):
    flag = f"--import-trace=files={prof.write('trace.json', make_trace())}"
    opt(matmul_module(), flag)
    assert not (prof.folder / "default.db").exists()
    assert "stored 1 matmuls" in opt(matmul_module(), f"{flag} db={prof.db}").stderr


def timed(report):
    return [row for row in report["ops"] if row["samples"]]


def test_a_noisy_record_is_timed_again(prof):
    module = write_module(prof)
    prof.measure(module)
    execute(prof.db, "UPDATE costs SET time_us = 9e9, noisy = 1")
    assert prof.measure(module)["total_us"] < 9e9


NOISY_WORKER = """
import os, subprocess, sys
worker = subprocess.Popen([sys.argv[1]], stdout=subprocess.PIPE)
for line in worker.stdout:
    if b'"noisy"' in line:
        open(sys.argv[2], "a").write("timed\\n")
    os.write(1, line.replace(b'"noisy":false', b'"noisy":true'))
"""


def test_a_kernel_that_stays_noisy_rests(prof):
    module, log = write_module(prof), prof.folder / "timed"
    worker = f"{sys.executable} {prof.write('worker.py', NOISY_WORKER)} {BIN}/prof-worker-cpu {log}"

    def times_anything():
        log.unlink(missing_ok=True)
        assert all(row["noisy"] for row in timed(prof.measure(module, worker=worker)))
        return log.exists()

    assert [times_anything() for _ in range(3)] == [True, True, False]
    execute(prof.db, "UPDATE stayed_noisy SET at = at - 3601")
    assert times_anything()


def test_another_cache_state_is_not_measured(prof):
    module = write_module(prof)
    prof.measure(module, cache="warm")
    assert {
        row["source"] for row in timed(prof.measure(module, cache="warm", execute="never"))
    } == {"measured"}
    for row in timed(prof.measure(module, cache="cold", execute="never")):
        assert row["source"] == "interpolated"
        assert "cache=h" in row["basis"]


def test_a_worker_s_command_is_asked_again(prof):
    module = write_module(prof)
    for threads in 2, 1:
        script = prof.write("worker.sh", f"OMP_NUM_THREADS={threads} exec {BIN}/prof-worker-cpu")
        assert prof.measure(module, worker=f"sh {script}")["device"].endswith(f"-{threads}t")


@pytest.mark.parametrize("variable", ["OMP_PROC_BIND=true", "OMP_THREAD_LIMIT=1"])
def test_a_threading_variable_makes_another_environment(prof, monkeypatch, variable):
    module, (name, value) = write_module(prof), variable.split("=")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with monkeypatch.context() as changed:
        changed.setenv(name, value)
        prof.measure(module)
    execute(prof.db, "UPDATE costs SET time_us = 9e9, noisy = 0")
    report = prof.measure(module)
    assert (report["total_us"] < 9e9, report["device"][-3:]) == (True, "-2t")


def test_binding_threads_does_not_lose_any(prof, monkeypatch):
    module = write_module(prof)
    plain = prof.measure(module)["device"]
    monkeypatch.setenv("OMP_PROC_BIND", "true")
    assert prof.measure(module)["device"] == plain


def run_jobs(prof, module, **options):
    jobs, results = prof.folder / "jobs", prof.folder / "results"
    run_tool("prof-opt", module, prof.measure_flag(job_file=jobs, **options))
    run_tool("prof-worker-cpu", "--jobs", jobs, "--results", results)
    return results


def test_a_refresh_through_a_job_file_replaces(prof):
    module = write_module(prof)
    run_tool("prof-db", "merge", run_jobs(prof, module), "--db", prof.db)
    execute(prof.db, "UPDATE costs SET time_us = 9e9, noisy = 0, samples = 999")
    run_tool("prof-db", "merge", run_jobs(prof, module, refresh="true"), "--db", prof.db)
    assert prof.measure(module, execute="never")["total_us"] < 9e9


def test_job_results_answer_for_the_host_that_ran_them(prof):
    module = write_module(prof)
    prof.measure(prof.write("other.mlir", matmul_module("f32").replace("4096", "32")))
    run_tool("prof-db", "merge", run_jobs(prof, module), "--db", prof.db)
    assert not prof.measure(module, execute="never", estimate="false")["lower_bound"]


@pytest.mark.parametrize("end", [b"", b"\0" * 100])
def test_what_cut_results_hold_is_used(prof, end):
    whole = run_jobs(prof, write_module(prof)).read_bytes()
    printed = run_tool("prof-db", "merge", prof.write("cut", whole[:-30] + end)).stderr
    assert "the last line is cut short" in printed
    assert f"merged {len(whole.splitlines()) - 2} records" in printed


def test_empty_results_are_refused_and_left_alone(prof):
    assert "is empty" in run_tool("prof-db", "merge", empty := prof.write("r", ""), status=1).stderr
    assert empty.read_bytes() == b""


def test_a_file_system_without_locks_is_named(prof):
    environment = os.environ | {"LD_PRELOAD": str(BIN.parent / "test/libNoLocks.so")}
    environment["ASAN_OPTIONS"] = environment.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    command = [BIN / "prof-db", "import", prof.write("t.csv", HEADER + "f16,8,8,8,5"), "--device=x"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, "file system has no locks" in done.stderr) == (1, True)


def test_an_outer_product_that_was_stored_still_answers(prof):
    """Release 0.1.0 ran it as a matmul, and its reader as a kernel of its own."""
    a, c = "tensor<64x1xf32>", "tensor<64x64xf32>"
    dot = f"%p = stablehlo.dot_general %a, %a, contracting_dims = [1] x [1] : ({a}, {a}) -> {c}"
    tanh = f"%t = stablehlo.tanh %p : {c}"

    def measure(arguments, ops, result, **options):
        text = f"func.func @main({arguments}) -> {c} {{\n{ops}\nreturn {result} : {c}\n}}"
        rows = prof.measure(prof.write("module.mlir", text), **options)["ops"]
        return [row["source"] for row in rows]

    measure(f"%a: {a}", dot, "%p")
    measure(f"%p: {c}", tanh, "%t")
    whole = f"%a: {a}", f"{dot}\n{tanh}", "%t"
    assert set(measure(*whole, execute="never", estimate="false")) <= {"measured", "interpolated"}
    assert measure(*whole) == ["fused", "measured"]
    assert measure(*whole, execute="never") == ["fused", "measured"]
