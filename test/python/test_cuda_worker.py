"""The real CUDA worker, on the fake device of test/FakeCuda, whose times are known."""

import json
import subprocess
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from gpu_check.comparison import relative_error
from harness import BIN, ROOT, run_tool, shared_file

FAKE_DRIVER = BIN.parent / "test/FakeCuda/libcuda.so.1"
pytestmark = pytest.mark.skipif(not FAKE_DRIVER.exists(), reason="needs a build with CUDA")

MODULE = """
func.func @main(%a: tensor<32x48xf32>, %b: tensor<48x16xf32>, %x: tensor<33554432xf32>)
    -> (tensor<32x16xf32>, tensor<f32>, tensor<32x48xf32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
      : (tensor<32x48xf32>, tensor<48x16xf32>) -> tensor<32x16xf32>
  %1 = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [0]
      : (tensor<33554432xf32>, tensor<f32>) -> tensor<f32>
  %2 = stablehlo.tanh %a : tensor<32x48xf32>
  return %0, %1, %2 : tensor<32x16xf32>, tensor<f32>, tensor<32x48xf32>
}
"""
# Six blocks of 256 threads.
TANH_US = 2.006


@pytest.fixture
def module(prof):
    return prof.write("module.mlir", MODULE)


@pytest.fixture
def fault(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(FAKE_DRIVER))
    return partial(monkeypatch.setenv, "FAKE_CUDA_FAULT")


def measure(prof, module, **options):
    costs = prof.measure(module, **{"device": "cuda:0", "ceilings": "false"} | options)
    return {row["op"].removeprefix("stablehlo."): row for row in costs["ops"]}


def has_driver():
    return (
        subprocess.run([BIN / "prof-worker-cuda"], input=b"", capture_output=True).returncode == 0
    )


@pytest.mark.parametrize("execute", ["isolated", "in-graph"])
def test_times_come_from_the_records(prof, module, fault, execute):
    rows = measure(prof, module, execute=execute)
    assert rows["tanh"]["run_time_us"] == TANH_US
    assert (rows["tanh"]["timer"], rows["tanh"]["kernel_names"]) == ("cupti", ["prof_map_0"])
    # Neither the library's first guess nor the one that fails.
    assert rows["dot_general"]["kernel_names"] == ["tf32_gemm"]
    assert (rows["dot_general"]["run_time_us"], rows["dot_general"]["compute_type"]) == (10, "tf32")
    # Two kernels and the gap between them.
    assert rows["reduce"]["kernel_names"] == ["prof_reduce_0", "prof_reduce_parts_1"]
    assert 5 < rows["reduce"]["run_time_us"] < 7
    assert (rows["tanh"]["launch_us"] is not None) == (execute == "isolated")


def test_highest_precision_avoids_tf32(prof, fault):
    text = MODULE.replace("[1] x [0]", "[1] x [0], precision = [HIGHEST, HIGHEST]")
    row = measure(prof, prof.write("highest.mlir", text))["dot_general"]
    assert (row["kernel_names"], row["compute_type"]) == (["gemm"], None)


def test_ceilings_give_rooflines(prof, module, fault):
    row = measure(prof, module, ceilings="true")["reduce"]
    # The fake's copy reads and writes 2,000 bytes in a nanosecond.
    assert row["roofline_share"] == pytest.approx(2**27 / 2e6 / row["run_time_us"], rel=1e-3)
    assert "copy_bytes_per_s = 2.000000e+12" in prof.annotated.read_text()


def test_choosing_a_device(prof, module, fault):
    for device, name in [("auto", "cuda-fake-0"), ("cuda:1", "cuda-fake-1")]:
        assert prof.measure(module, device=device, ceilings="false")["device"] == name
    assert "no GPU cuda:2; the last is cuda:1" in prof.measure_error(module, device="cuda:2")
    assert "malformed" in prof.measure_error(module, device="cuda:first")
    stored = prof.measure(module, device="cuda-fake-1", execute="never")
    assert stored["unknown_ops"] == 0
    assert "cuda-fake-0, cuda-fake-1" in prof.measure_error(module, device="p100", execute="never")


def test_no_device(prof, module, fault):
    fault("no-device")
    assert "finds no GPU" in prof.measure_error(module, device="cuda:0")
    result = run_tool("prof-opt", module, prof.measure_flag(device="auto", ceilings="false"))
    assert "using the CPU, as the NVIDIA driver finds no GPU" in result.stderr
    assert 'kind = "cpu"' in result.stdout


def test_no_driver(prof, module):
    if has_driver():
        pytest.skip("this machine has a GPU")
    assert "no NVIDIA driver" in prof.measure_error(module, device="cuda:0")
    result = run_tool("prof-opt", module, prof.measure_flag(device="auto", ceilings="false"))
    assert "using the CPU, as there is no NVIDIA driver" in result.stderr


@pytest.mark.parametrize(("name", "reason"), [("sticky", "illegal memory"), ("hang", "hung")])
def test_a_fault_costs_one_kernel(prof, module, fault, name, reason):
    fault(name)
    rows = measure(prof, module, timeout=5)
    assert rows["reduce"]["run_time_us"] is None
    assert reason in rows["reduce"]["reason"]
    assert (rows["dot_general"]["run_time_us"], rows["tanh"]["run_time_us"]) == (10, TANH_US)


def test_out_of_memory_falls_back_to_a_slice(prof, module, fault):
    fault("small-memory")
    rows = measure(prof, module)
    assert (rows["reduce"]["source"], rows["tanh"]["source"]) == ("interpolated", "measured")


def test_dropped_records_never_shorten_a_time(prof, module, fault):
    whole = measure(prof, module)["reduce"]["run_time_us"]
    fault("drops-once")
    row = measure(prof, module, refresh="true")["reduce"]
    assert (row["run_time_us"], row["timer"]) == (whole, "cupti")
    fault("drops")
    rows = measure(prof, module, refresh="true")
    assert (rows["reduce"]["timer"], rows["tanh"]["timer"]) == ("events", "cupti")
    assert rows["reduce"]["run_time_us"] == pytest.approx(whole + 1)
    fault("none")
    assert measure(prof, module)["reduce"]["timer"] == "cupti"


def test_events_stand_in_when_cupti_is_taken(prof, module, fault):
    fault("cupti-taken")
    row = measure(prof, module)["tanh"]
    assert (row["timer"], row["run_time_us"]) == ("events", pytest.approx(TANH_US + 1))


def test_work_that_defeats_the_gate_is_flagged(prof, module, fault):
    fault("synchronizes")
    rows = measure(prof, module)
    assert (rows["reduce"]["noisy"], rows["tanh"]["noisy"]) == (True, False)


def test_the_capacity_is_not_what_happens_to_be_free(prof, module, fault):
    fault("shared")
    measure(prof, module, ceilings="true")
    assert f"memory_bytes = {8 << 30} " in prof.annotated.read_text()


@pytest.mark.parametrize(("precision", "is_fast"), [("default", True), ("highest", False)])
def test_fp8_accumulates_as_in_xla(prof, precision, is_fast):
    x = jax.ShapeDtypeStruct((64, 64), jnp.float8_e4m3fn)
    product = partial(lax.dot, precision=precision, preferred_element_type=jnp.bfloat16)
    path = prof.write("fp8.mlir", jax.jit(product).lower(x, x).as_text())
    flags = "--device", "cuda:0", "--gpu-arch", "sm_90", "--write-job", prof.folder / "job"
    run_tool("prof-run", path, *flags)
    job = json.loads((prof.folder / "job").read_bytes().split(b"\n")[0])["job"]
    (call,) = (s["gemm"] for kernel in job["kernels"] for s in kernel["stages"] if "gemm" in s)
    assert call.get("fastAccumulation", False) == is_fast


@pytest.mark.parametrize("execute", ["isolated", "in-graph"])
def test_a_refused_matmul_is_generated(prof, module, fault, execute):
    fault("refuses")
    row = measure(prof, module, execute=execute)["dot_general"]
    assert (row["source"], row["kernel_names"]) == ("modelled", ["prof_matmul_0"])
    assert "the library refused it" in row["basis"]


@pytest.mark.parametrize(
    ("name", "op", "field", "value"),
    [
        ("none", "dot_general", "kernel_names", ["tf32_gemm"]),
        ("sticky", "reduce", "source", "unknown"),
        ("refuses", "dot_general", "kernel_names", ["prof_matmul_0"]),
    ],
)
def test_job_files(prof, module, fault, name, op, field, value):
    jobs, results = prof.folder / "jobs", prof.folder / "results"
    assert measure(prof, module, job_file=jobs)["tanh"]["source"] == "unknown"
    fault(name)
    failures = int(name == "sticky")
    run_tool("prof-worker-cuda", "--jobs", jobs, "--results", results, status=failures)
    run_tool("prof-db", "merge", results, "--db", prof.db)
    rows = measure(prof, module, execute="never")
    assert (rows["tanh"]["run_time_us"], rows[op][field]) == (TANH_US, value)
    measure(prof, module, job_file=jobs)
    assert len(jobs.read_text().splitlines()) == 1 + failures


def test_job_files_bring_slices(prof, fault):
    jobs, results = prof.folder / "jobs", prof.folder / "results"
    module = prof.write("large.mlir", MODULE.replace("33554432", str(2**27)))
    measure(prof, module, job_file=jobs)
    fault("small-memory")
    run_tool("prof-worker-cuda", "--jobs", jobs, "--results", results)
    assert measure(prof, module, execute="never", db=results)["reduce"]["source"] == "interpolated"


def test_jobs_for_a_newer_gpu_are_refused(prof, module, fault):
    jobs = prof.folder / "jobs"
    measure(prof, module, job_file=jobs, gpu_arch="sm_100")
    arguments = "--jobs", jobs, "--results", prof.folder / "results"
    assert "gpu-arch=sm_90" in run_tool("prof-worker-cuda", *arguments, status=1).stderr


@pytest.mark.parametrize(
    ("lhs", "rhs", "result", "limit"),
    [
        ("float64", "float64", "float64", 1e-14),
        ("float32", "float32", "float32", 1e-6),
        ("float16", "float16", "float16", 1e-3),
        ("bfloat16", "bfloat16", "bfloat16", 8e-3),
        ("bfloat16", "bfloat16", "float32", 1e-6),
        ("float8_e4m3fn", "float8_e5m2", "float32", 1e-6),
        ("int8", "int8", "int32", 0),
    ],
)
def test_descriptors_replay_to_the_matmul(prof, fault, lhs, rhs, result, limit):
    # The fake runs no generated code, so these are the layouts that need no transposing.
    formulas = ["mk,nk->mn", "bmk,bnk->bmn", "mk,nk->nm", "mbk,nbk->mbn", "abmk,abnk->abmn"]
    if jnp.dtype(lhs).itemsize > 1:
        formulas += ["mk,kn->mn", "km,kn->mn", "km,nk->mn", "bkm,kbn->bnm"]
    sizes = {"a": 2, "b": 3, "m": 16, "n": 32, "k": 48}
    rng = np.random.default_rng(0)

    def draw(labels, dtype):
        return (rng.normal(size=[sizes[label] for label in labels]) * 9).astype(jnp.dtype(dtype))

    def multiply(formula, a, b):
        left, right, wanted = formula.replace("->", ",").split(",")
        batch = [label for label in left if label in right and label != "k"]
        numbers = [[[side.index(x) for x in xs] for side in (left, right)] for xs in ("k", batch)]
        product = lax.dot_general(a, b, tuple(map(tuple, numbers)), None, jnp.dtype(result))
        order = [*batch, "m", "n"]
        return product.transpose([order.index(label) for label in wanted])

    pairs = [
        (draw(f.split(",")[0], lhs), draw(f.split(",")[1].split("-")[0], rhs)) for f in formulas
    ]
    with jax.enable_x64(True):
        lowered = jax.jit(
            lambda pairs: [multiply(f, *pair) for f, pair in zip(formulas, pairs, strict=True)]
        ).lower(pairs)
    actual = prof.run(lowered.as_text(), pairs, lowered.out_info, device="cuda:0")
    for formula, pair, ours in zip(formulas, pairs, actual, strict=True):
        expected = np.einsum(formula, *(side.astype(np.float64) for side in pair))
        assert relative_error(ours, expected) <= limit, formula


def test_the_library_folds_in_a_bias_and_groups(prof, fault):
    def step(x, weights, experts, bias, sizes):
        return jax.nn.relu(x @ weights + bias), lax.ragged_dot(x, experts, sizes)

    rng = np.random.default_rng(0)
    shapes = (32, 48), (48, 16), (4, 48, 16), (16,)
    args = *(rng.normal(size=shape).astype("float32") for shape in shapes), np.int32([8, 8, 0, 11])
    text = jax.jit(step).trace(*args).lower(lowering_platforms=("cuda",)).as_text()
    expected = step(*args)
    # The fake runs no generated code, so only the library can have done this.
    for ours, theirs in zip(prof.run(text, args, expected, device="cuda:0"), expected, strict=True):
        assert relative_error(ours, theirs) < 1e-5


@pytest.mark.parametrize(
    "name",
    [
        "models/alexnet_train.mlir",
        "models/resnet50_train.mlir",
        "third-party-models/linalg_torchmlir_lenet_resources.mlir",
        "third-party-models/stablehlo_jax_resnet50_elided.mlir",
    ],
)
def test_every_convolution_has_a_cudnn_plan(prof, name):
    jobs = prof.folder / "jobs"
    measure(prof, shared_file(name), job_file=jobs, gpu_arch="sm_90")
    entries = [json.loads(line)["attempts"][0] for line in jobs.read_text().splitlines()[1:]]
    wanted = {e["label"]["kernel"] for e in entries if e["label"]["summary"].startswith("conv")}
    description = ROOT / "benchmarks/gpu_check/h100.json"
    lines = run_tool("prof-worker-cuda", "--jobs", jobs, "--plan", description).stdout.splitlines()
    planned = {plan["label"]["kernel"] for plan in map(json.loads, lines) if plan["engines"]}
    assert wanted
    assert planned == wanted
