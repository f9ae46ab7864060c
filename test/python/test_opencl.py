"""OpenCL as a target. The op tests run on it too, with `--device=opencl:0`."""

import json
import re
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import models
from gpu_check.comparison import relative_error
from harness import BIN, ROOT, device_flags, run_tool
from small_kernels import ALL_MEASURED, sources, times, write_module
from stepping import estimate
from test_gpu_kernels import SMALL_ALEXNET, every_kind_of_kernel, make_arrays

WORKER = BIN / "prof-worker-opencl"
DEVICE = "opencl:0"
# What AMD's, Intel's and Arm's GPUs report, and the least that prof takes.
LIKE_A_GPU = "gpu-units64-group256-local32-f64"
LEAST = "gpu-units2-group64-local16-f32"


def list_devices():
    if not WORKER.exists():
        return []
    return subprocess.run([WORKER, "--list"], capture_output=True, text=True).stdout.splitlines()


pytestmark = pytest.mark.skipif(not list_devices(), reason="needs an OpenCL device")


def shaped(architecture):
    return f"{DEVICE} --architecture {architecture}"


def write_function(prof, function, *args):
    return prof.write("function.mlir", jax.jit(function).lower(*args).as_text(debug_info=True))


def check_against_jax(prof, device, function, args, limit):
    prof.device = device
    actual, expected = prof.run_beside_jax(function, *args)
    pairs = zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True)
    errors = {jax.tree_util.keystr(path): relative_error(a, e) for (path, a), e in pairs}
    assert {name: error for name, error in errors.items() if error > limit} == {}


@pytest.mark.parametrize("architecture", [LIKE_A_GPU, LEAST])
def test_kernels_that_are_sized_for_a_gpu(prof, architecture):
    args = *make_arrays("float32", (131, 1027)), np.arange(50, dtype="int32") ** 2 % 61
    check_against_jax(prof, shaped(architecture), every_kind_of_kernel, args, 1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_sizes_that_leave_part_of_a_vector_over(prof, seed):
    def function(arrays):
        return [(x * x, x.sum(), x.sum(0), x.max(1), jax.nn.softmax(x)) for x in arrays]

    random = np.random.default_rng(seed)
    shapes = random.integers(2, 16, 2), (random.integers(2, 40), random.integers(1024, 3000))
    check_against_jax(prof, DEVICE, function, [make_arrays("float32", *shapes)], 1e-5)


@pytest.mark.parametrize("device", [DEVICE, shaped(LIKE_A_GPU), shaped(LEAST)])
def test_tiled_matmuls_and_convolutions(prof, device):
    def function(a, b, batched, deep, x, weights):
        def loss(x, weights):
            y = lax.conv_general_dilated(x, weights, (2, 1), "SAME", feature_group_count=2)
            return jnp.sum(y * y)

        products = a @ b, a.T @ a, b @ b.T, jnp.einsum("bij,bkj->bik", batched, batched)
        return products, deep @ deep.T, jax.value_and_grad(loss, (0, 1))(x, weights)

    shapes = (137, 130), (130, 67), (3, 37, 33), (35, 9001), (2, 6, 11, 9), (10, 3, 3, 2)
    prof.run_flags = ("--no-libraries",)
    check_against_jax(prof, device, function, make_arrays("float32", *shapes), 1e-5)


@pytest.mark.parametrize(
    ("build", "limit"),
    [
        pytest.param(partial(models.mlp, batch=33, widths=(50, 96, 10)), 1e-4, id="mlp"),
        pytest.param(SMALL_ALEXNET, 1e-8, id="alexnet"),
    ],
)
def test_gradient_step(prof, build, limit):
    with jax.enable_x64(build is SMALL_ALEXNET):
        step = build()
        check_against_jax(prof, DEVICE, step.function, step.args, limit)


def test_times_are_stored_and_need_no_device_again(prof, monkeypatch):
    module = write_module(prof, (1000, 4_000_000))
    costs = prof.measure(module, device=DEVICE, ceilings="true")
    small, large = costs["ops"]
    assert costs["device"].startswith("opencl-")
    assert sources(costs) == ["measured"] * 2
    assert 0 < 3 * small["run_time_us"] < large["run_time_us"]
    assert large["roofline_share"] > 0
    assert '"timer":"queue"' in run_tool("prof-db", "export", prof.db).stdout.replace(" ", "")
    monkeypatch.setenv("OCL_ICD_VENDORS", str(prof.folder))
    assert times(prof.measure(module, device=costs["device"], execute="never")) == times(costs)


def test_a_step_has_the_queues_gaps(prof):
    module, measured = write_module(prof, (1000, 2000, 3000)), prof.folder / "measured.mlir"
    flag = f"--measure-op-cost=device={DEVICE} db={prof.db}"
    run_tool("prof-opt", module, flag, "-o", measured)
    gap_us = float(re.search(r"gap_us = (\S+)", measured.read_text())[1])
    with_gaps, without = (estimate(measured, each)["step_time_us"] for each in ("", "gap-us=0"))
    assert gap_us > 0
    assert with_gaps - without == pytest.approx(3 * gap_us, rel=1e-3)


def test_a_time_covers_every_kernel_of_a_library_call(prof):
    # At this size CLBlast pads its operands, multiplies, and copies the result back.
    module = write_function(prof, jnp.matmul, *make_arrays("float32", (1001, 999), (999, 1003)))
    prof.measure(module, device=DEVICE, run_iters=2, time_budget=20)
    records = map(json.loads, run_tool("prof-db", "export", prof.db).stdout.splitlines())
    (record,) = (record for record in records if "kernel" in record)
    assert len(record["kernel_names"]) > 1
    assert any("gemm" in name.lower() for name in record["kernel_names"])


def test_a_type_that_the_device_lacks_is_named(prof):
    def function(a, b):
        return jnp.cumsum(a @ b, axis=1)

    def list_compute_types(dtype, architecture):
        with jax.enable_x64(True):
            module = write_function(prof, function, *make_arrays(dtype, (40, 30), (30, 20)))
        worker = device_flags(shaped(architecture))[-1]
        costs = prof.measure(module, device=DEVICE, worker=worker, run_iters=2)
        return [row["compute_type"] for row in costs["ops"] if row["source"] == "measured"]

    assert list_compute_types("bfloat16", LIKE_A_GPU) == ["f32", "f32"]
    assert list_compute_types("float64", LEAST) == ["f32", "f32"]
    assert not any(list_compute_types("float64", LIKE_A_GPU))


def test_a_large_kernel_is_timed_on_a_slice(prof):
    module = write_module(prof, (1 << 33,))
    (row,) = prof.measure(module, device=DEVICE, memory_budget=64, run_iters=2)["ops"]
    assert row["source"] == "interpolated"


def test_in_the_graph(prof):
    costs = prof.measure(write_module(prof), device=DEVICE, execute="in-graph")
    assert sources(costs) == ALL_MEASURED
    assert min(times(costs)) > 0


def write_jobs(prof, module, **options):
    jobs = prof.folder / "jobs"
    flag = prof.measure_flag(device="opencl", job_file=jobs, **options)
    run_tool("prof-opt", module, flag, "-o", "/dev/null")
    return jobs


def run_jobs(prof, jobs, *flags, status=0):
    results = prof.folder / "results"
    return run_tool(
        WORKER.name, "--jobs", jobs, "--results", results, *flags, status=status
    ), results


def test_a_job_file(prof):
    module = write_module(prof)
    ran, results = run_jobs(prof, write_jobs(prof, module))
    assert "note" not in ran.stderr
    run_tool("prof-db", "merge", results, "--db", prof.db)
    assert sources(prof.measure(module, device="opencl", execute="never")) == ALL_MEASURED


def test_jobs_for_another_family_are_refused(prof):
    own = list_devices()[0].split()[-1]
    other = "cpu" + own[3:] if own.startswith("gpu") else "gpu" + own[3:]
    ran, _ = run_jobs(prof, write_jobs(prof, write_module(prof), gpu_arch=other), status=1)
    assert f"write them again with gpu-arch={own}" in ran.stderr


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("nonsense;", "its OpenCL C does not build.*nonsense"),
        ("for (volatile int i = 1; i;) {}", "did not answer|hung|silent"),
    ],
    ids=["build", "hang"],
)
def test_a_bad_kernel_costs_only_itself(prof, statement, message):
    if "for" in statement and " gpu-" in list_devices()[0]:
        pytest.skip("an endless kernel can freeze a GPU's display")
    jobs = write_jobs(prof, write_module(prof))
    header, *entries = map(json.loads, jobs.read_text().splitlines())
    for attempt in entries[1]["attempts"]:
        (kernel,) = attempt["job"]["kernels"]
        kernel["code"], count = re.subn(r"(void prof_[^{]*\{)", rf"\1{statement}", kernel["code"])
        assert count
    jobs.write_text("".join(json.dumps(line) + "\n" for line in (header, *entries)))
    ran, results = run_jobs(prof, jobs, "--timeout", "10", status=1)
    outcomes = [json.loads(line)["result"] for line in results.read_text().splitlines()[1:]]
    assert [outcome["status"] == "ok" for outcome in outcomes] == [True, False, True, True]
    assert re.search(message, ran.stderr)


def test_no_platform_is_named(prof, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(prof.folder))
    assert "there is no OpenCL platform" in prof.measure_error(write_module(prof), device=DEVICE)


def test_a_wrong_index_lists_the_devices(prof):
    errors = prof.measure_error(write_module(prof), device="opencl:99")
    assert "there is no OpenCL device 99, only opencl:0" in errors


def test_it_is_compared_with_the_other_back_ends(prof):
    def step(x, w):
        return jax.grad(lambda w: jnp.tanh(x @ w).sum())(w)

    module = write_function(prof, step, *make_arrays("float32", (64, 48), (48, 40)))
    flag = f"--compare-backends=types=f32 run-iters=2 format=json db={prof.db}"
    rows = json.loads(run_tool("prof-opt", module, flag).stdout)["backends"]
    own = [row for row in rows if row["device"] == DEVICE]
    assert [row["libraries"] for row in own] == [True, False]
    assert all(row["forward_ms"] > 0 and row["backward_ms"] > 0 for row in own)


def test_only_the_target_and_the_registry_name_it():
    allowed = "lib/Targets/OpenCL/", "lib/Targets/Registry.cpp", "lib/Targets/Builtin.h"
    naming = [
        str(path.relative_to(ROOT))
        for folder in ("include", "lib", "python", "tools")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cpp", ".h", ".td", ".def", ".py")
        and "opencl" in path.read_text().lower()
    ]
    assert naming
    assert [name for name in naming if not name.startswith(allowed)] == []


@pytest.mark.slow
def test_calibration_describes_it(prof):
    description = prof.folder / "mine.json"
    flags = "--device", DEVICE, "--seconds", "0", "--db", prof.db, "-o", description
    run_tool("prof-db", "calibrate", *flags)
    assert json.loads(description.read_text())["kind"] == "opencl"
    model, empty = ROOT / "examples/transformer_block.mlir", prof.write("empty.db", "")
    costs = prof.measure(model, device=description, db=empty)
    assert {op["source"] for op in costs["ops"]} == {"modelled", "fused", "free"}


@pytest.mark.slow
def test_gpu_check_runs_it_beside_another_worker(tmp_path):
    flags = "--only", "opencl", "--cpu", "--worker", BIN / "prof-worker-cpu", "--bin", BIN
    command = ROOT / "scripts/gpu-check", *flags, "--python", sys.executable
    subprocess.run([*command, "--bundle", tmp_path / "bundle"], capture_output=True)
    checks = json.loads((tmp_path / "gpu-report.json").read_text())["opencl"]["checks"]
    assert len(checks) > 30
    # A time may miss its target on a busy machine.
    assert [check for check in checks if check["verdict"] not in ("passed", "missed")] == []
