"""`runtime="xla"`: XLA's GPU compiler with no GPU, and its kernels timed on the CPU."""

import json
import os
import re
import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec as P

import mlir_prof
from harness import ROOT, run_tool, shared_file
from hlo_samples import FUNCTIONS
from mlir_prof import Plan, partitioning
from mlir_prof.exporters import Request
from mlir_prof.xla import compiling
from mlir_prof.xla.runtime import schedule

pytestmark = pytest.mark.skipif(not compiling.has_plugin(), reason="needs XLA's GPU plugin")

S = jax.ShapeDtypeStruct
ON_H100S = {"device": "h100", "cluster": "dgx-h100"}
FSDP = Plan({"data": 16}, (P("data"), P("data")), P("data"), donate_argnums=(0,), name="fsdp")
ARGS = [S((2048, 2048), jnp.bfloat16)] * 3, S((16 * 4096, 2048), jnp.bfloat16)


def step(weights, inputs):
    def compute_loss(weights):
        hidden = inputs
        for number, weight in enumerate(weights):
            with jax.named_scope(f"layer{number}"):
                hidden = jnp.tanh(hidden @ weight)
        return (hidden.astype(jnp.float32) ** 2).sum()

    return jax.tree.map(jnp.subtract, weights, jax.grad(compute_loss)(weights))


def on_xla(model, *args, **options):
    return mlir_prof.measure(model, *args, runtime="xla", **ON_H100S | options)


def list_rows(result, op):
    return [row for row in result.rows if row["op"].endswith(op)]


@pytest.fixture(scope="module")
def fsdp():
    return on_xla(step, *ARGS, plan=FSDP)


def test_costs_land_on_the_users_ops(fsdp):
    dots = list_rows(fsdp, "dot_general")
    # The first layer's input needs no gradient.
    assert sum(row["flops"] * row["executions"] for row in dots) == 8 * 2 * 4096 * 2048**2
    assert {re.search(r"layer\d", row["scope"])[0] for row in dots} == {
        "layer0",
        "layer1",
        "layer2",
    }
    assert all("test_xla_runtime.py" in row["loc"] for row in dots)
    assert list_rows(fsdp, "reduce_scatter")
    assert fsdp.step["unknown_ops"] == 0


def test_profs_own_runtime_agrees(fsdp):
    own = mlir_prof.measure(step, *ARGS, plan=FSDP, **ON_H100S)
    assert own.step_time_us == pytest.approx(fsdp.step_time_us, rel=0.15)


def use_profile(monkeypatch, path):
    flags = f"--xla_gpu_pgle_profile_file_or_directory_path={path}"
    flags += " --xla_gpu_pgle_accuracy_checker=PGLE_STRICTNESS_LEVEL_ERROR"
    monkeypatch.setenv("XLA_FLAGS", flags)


def test_xla_takes_the_profile(fsdp, tmp_path, monkeypatch):
    fsdp.xla_profile(path := tmp_path / "profile.pbtxt")
    use_profile(monkeypatch, path)
    assert on_xla(step, *ARGS, plan=FSDP).step_time_us <= fsdp.step_time_us
    path.write_text(path.read_text().replace('name: "gemm', 'name: "other'))
    with pytest.raises(mlir_prof.ProfError, match="missing instructions"):
        on_xla(step, *ARGS, plan=FSDP)


def test_the_profile_covers_branches_and_offloading(tmp_path, monkeypatch):
    offload = jax.checkpoint_policies.offload_dot_with_no_batch_dims("device", "pinned_host")
    layer = jax.checkpoint(lambda x, w: (jnp.tanh(x @ w), None), policy=offload)

    def run(weights, x, flag):
        x = jax.lax.cond(flag, jnp.sin, lambda x: x @ weights[0], x)
        return jax.grad(lambda own: jax.lax.scan(layer, x, own)[0].sum())(weights)

    args = S((4, 256, 256), jnp.float32), S((1024, 256), jnp.float32), S((), bool)
    before = on_xla(run, *args)
    assert list_rows(before, "to_host")
    before.xla_profile(path := tmp_path / "profile.pbtxt")
    use_profile(monkeypatch, path)
    assert on_xla(run, *args).total_us == pytest.approx(before.total_us)


def test_a_mesh_out_of_order():
    mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(4, 2).T, ("outer", "inner"))
    add = partial(jax.lax.psum, axis_name="inner")
    summed = jax.jit(jax.shard_map(add, mesh=mesh, in_specs=P("inner"), out_specs=P()))
    assert "[[0, 2, 4, 6], [1, 3, 5, 7]]" in on_xla(summed, ARGS[1]).module
    with pytest.raises(mlir_prof.ProfError, match="out of order"):
        mlir_prof.partition(summed, ARGS[1])


def test_converted_fp8_is_multiplied_as_it_was_converted():
    def multiply(a, b):
        return a.astype(jnp.bfloat16) @ b.astype(jnp.bfloat16).T

    result = on_xla(multiply, *[S((8192, 8192), jnp.float8_e4m3fn)] * 2)
    assert 2 * 8192**3 / result.total_us < 989.5e6


def test_a_split_matmul_has_a_name():
    def decode(x, up, down):
        return x @ up @ down

    result = on_xla(decode, S((1, 8192), jnp.bfloat16), *[S((8192, 8192), jnp.bfloat16)] * 2)
    assert all(row["scope"] for row in list_rows(result, "dot_general"))


def test_compiler_options_go_with_a_plan():
    jitted = jax.jit(step, compiler_options={"xla_gpu_enable_triton_gemm": False})
    assert "gemm_fusion" not in on_xla(jitted, *ARGS, plan=FSDP).module


def test_the_peak_is_that_of_memory_analysis():
    code = """
import jax, mlir_prof
from jax.experimental import topologies
from mlir_prof.gpus import find_gpu
from mlir_prof.xla.targets import describe_target

jax.devices()
target = describe_target(find_gpu("a100", {}, "xla"))
gpu = topologies.get_topology_desc("a", "cuda", target_config=target, topology="1x1x1").devices[0]
function = jax.grad(lambda w, x: jax.nn.logsumexp(jax.numpy.tanh(x @ w) @ w, 1).sum())
shapes, sharding = ((512, 512), (8192, 512)), jax.sharding.SingleDeviceSharding(gpu)
args = [jax.ShapeDtypeStruct(each, "float32", sharding=sharding) for each in shapes]
own = jax.jit(function).lower(*args).compile().memory_analysis()
args = [jax.ShapeDtypeStruct(each, "float32") for each in shapes]
step = mlir_prof.measure(function, *args, runtime="xla", device="a100").step
peak = own.argument_size_in_bytes + own.output_size_in_bytes + own.temp_size_in_bytes
print([peak, step["peak_memory_bytes"], sum(step["peak_memory"]["bytes_by_role"].values())])
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=ROOT / "python", env=environment
    )
    theirs, ours, explained = json.loads(printed)
    assert ours == theirs
    assert explained == pytest.approx(theirs, rel=0.03)


def dense(x, w):
    return jax.nn.relu(x.T @ w + w[0]), x @ x.T + 1


@pytest.mark.parametrize("name", ["strided", "sound", "dense"])
def test_library_calls_stand_for_the_right_ops(prof, monkeypatch, name):
    """Without its schedule, XLA's GPU program runs on prof's kernels."""
    function, *shapes = (FUNCTIONS | {"dense": (dense, (64, 96), (64, 128))})[name]
    rng = np.random.default_rng(0)
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_enable_triton_gemm=false")
    hlo = schedule(function, Request(tuple(args), {}, "h100"), {})
    assert re.search(r"__cudnn\$convBackward|BIAS_RELU", hlo)
    expected = jax.device_get(function(*args))
    actual = prof.run(hlo.replace("is_scheduled=true, ", ""), args, expected)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


def test_cudnn_attention_on_a_mesh():
    def attend(q, k, v):
        return jax.nn.dot_product_attention(q, k, v, implementation="cudnn")

    heads = [S((8, 1024, 4, 64), jnp.bfloat16)] * 3
    result = on_xla(attend, *heads, plan=Plan({"data": 8}, P("data")))
    (call,) = list_rows(result, "custom_call")
    assert (call["flops"], call["source"]) == (4 * 4 * 1024**2 * 64, "modelled")
    assert not list_rows(result, "all_gather")


def test_flags_and_the_description_reach_xla(monkeypatch):
    def multiply(a, b):
        return jnp.einsum("ik,jk->ij", a, b, preferred_element_type=jnp.bfloat16)

    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_enable_triton_gemm=false")
    matrices = [S((2048, 2048), jnp.float8_e4m3fn)] * 2
    newer, older = (on_xla(multiply, *matrices, device=each) for each in ("h100", "a100"))
    assert all("workspace_bytes" in each.module for each in (newer, older))
    # An A100 has no fp8, so XLA converts the operands first.
    assert [bool(list_rows(each, "convert")) for each in (newer, older)] == [False, True]


def test_weights_that_are_constants_are_in_the_peak():
    path = shared_file("third-party-models/stablehlo_jax_resnet50_elided.mlir")
    assert on_xla(path).peak_memory_bytes > 23_000_000 * 4


def test_a_step_past_what_jax_takes_by_default_says_so():
    # An argument and a result of 32 GiB each, or of 16.
    large, small = (on_xla(jnp.negative, S((rows, 1 << 20), jnp.float32)) for rows in (8192, 4096))
    assert "It fits, if XLA_PYTHON_CLIENT_MEM_FRACTION is above 0.81." in str(large)
    assert "It fits." in str(small)


def test_a_per_device_module_is_not_partitioned_again():
    result = on_xla(shared_file("models/gpt_sharded_2x4.partitioned.mlir"))
    dots = list_rows(result, "dot_general")
    assert sum(row["flops"] * row["executions"] for row in dots) == 15_250_489_344


def test_partition_gives_the_collectives_of_a_gpu():
    on_gpu, on_cpu = (
        mlir_prof.partition(step, *ARGS, plan=FSDP, device=each) for each in ("h100", "cpu")
    )
    assert [each.count("stablehlo.reduce_scatter") for each in (on_gpu, on_cpu)] == [3, 0]


def test_without_the_plugin(monkeypatch):
    for module in compiling, partitioning:
        monkeypatch.setattr(module, "has_plugin", lambda: False)
    with pytest.raises(mlir_prof.ProfError, match=r"mlir-prof\[xla\].*jax-cuda13-plugin"):
        on_xla(step, *ARGS)
    with pytest.warns(mlir_prof.ProfWarning, match="plugin is missing.*prof's own rewrites"):
        assert mlir_prof.rank(step, *ARGS, plans=[FSDP], **ON_H100S).best


@pytest.mark.parametrize("runtime", ["prof", "xla"])
def test_rank_says_why_a_plan_is_bad(runtime):
    whole = Plan({"data": 16}, (None, None), name="whole")
    ranking = mlir_prof.rank(step, *ARGS, plans=[whole, FSDP], runtime=runtime, **ON_H100S)
    assert [str(each.plan) for each in ranking] == ["fsdp", "whole"]
    assert "whole: each device holds the whole batch of 65536" in str(ranking)
    assert "whole: its devices repeat work: 16.0 times" in str(ranking)
    assert not any("batch" in reason for reason in ranking[0].reasons)


@pytest.mark.parametrize(
    ("shape", "spec"), [((256, 256, 2048), P("data")), ((8, 8192, 2048), P(None, "data"))]
)
def test_a_batch_that_is_split_is_not_blamed(shape, spec):
    plans = [Plan({"data": 8}, (None, spec))]
    ranking = mlir_prof.rank(step, ARGS[0], S(shape, jnp.bfloat16), plans=plans, **ON_H100S)
    assert "batch" not in str(ranking)


def test_the_plugin_is_silent_about_the_missing_driver(prof, monkeypatch):
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    flag = prof.measure_flag(device="xla")
    assert "plugin" not in run_tool("prof-opt", ROOT / "test/Inputs/step.mlir", flag).stderr


def test_a_callback_is_refused():
    with pytest.raises(mlir_prof.ExportError, match="calls back into Python"):
        on_xla(lambda x: jax.debug.print("{}", x), S((), jnp.float32))


@pytest.mark.filterwarnings("ignore:.*noisy")
def test_kernels_are_timed_alone_and_stored(prof):
    def run(**options):
        args = S((256, 128), jnp.float32), S((128, 64), jnp.float32)
        options |= {"runtime": "xla", "device": "cpu", "db": prof.db, "ceilings": False}
        return mlir_prof.measure(lambda x, w: jnp.tanh(jnp.exp(x) @ w), *args, **options)

    timed = run()
    kernels = [row for row in timed.rows if row["run_time_us"]]
    assert [row["source"] for row in kernels] == ["measured"] * 3
    assert run(execute="never").rows == timed.rows
