"""What a person reads first: the step, the verdict, and where the time goes."""

import json
import os
import random
import re

import jax
import jax.numpy as jnp
import pytest

import mlir_prof
from decoder import Decoder
from harness import run_tool, shared_file


def write_chain(prof, ops):
    """`ops` has each one's scope and its time."""
    tensor = "tensor<4xf32>"
    lines = [
        f'%v{i + 1} = "vendor.op"(%v{i}) {{prof.given_us = {us:.1f}}} : ({tensor}) -> {tensor} '
        f'loc("{scope}")'
        for i, (scope, us) in enumerate(ops)
    ]
    body = "\n".join([*lines, f"return %v{len(ops)} : {tensor}"])
    return prof.write("chain.mlir", f"func.func @main(%v0: {tensor}) -> {tensor} {{\n{body}\n}}")


def export(module, flag, options=""):
    return run_tool("prof-opt", module, f"--prof-predict=device=h100 {options}", flag).stdout


def read_layers(module, options=""):
    text = export(module, f"--export-layer-costs=format=json {options}")
    return {row.pop("layer"): row for row in json.loads(text)["layers"]}


def read_step(module, options):
    flag = f"--prof-predict=device=h100 format=json file=- {options}"
    return json.loads(run_tool("prof-opt", module, flag, "-o", os.devnull).stdout)


@pytest.mark.parametrize(
    ("scope", "layer", "part"),
    [
        ("jit(step)/jvp(mlp)/dot_general", "mlp", "forward_us"),
        ("jit(step)/transpose(jvp(gpt/mlp))/dot_general", "gpt/mlp", "backward_us"),
        (
            "jit(f)/jvp(gpt)/while/body/closed_call/attn/BTNH,BSNH->BNTS/dot_general",
            "gpt/attn",
            "forward_us",
        ),
        ("jit(f)/transpose(jvp(a))/checkpoint/rematted_computation/b/mul", "a/b", "recompute_us"),
        ("jit(f)/jvp(head)/jit(log_softmax)/exp", "head", "forward_us"),
        ("jit(f)/jvp(jit(encode))/encoder->decoder/add", "encode/encoder->decoder", "forward_us"),
        ("jit(f)/jvp(a)/cond/branch_1_fun/b/add", "a/b", "forward_us"),
        ("backward/recompute/model/norm/mul", "model/norm", "recompute_us"),
        ("gradient_tape/model/dense/MatMul", "model/dense", "backward_us"),
    ],
)
def test_a_layer_is_what_its_user_named(prof, scope, layer, part):
    assert read_layers(write_chain(prof, [(scope, 7)]))[layer][part] == 7


@pytest.mark.parametrize("seed", range(3))
def test_layers_add_up_however_they_are_merged(prof, seed):
    draw = random.Random(seed)
    names = "block1", "block2", "block10", "mlp", "jvp(a)", "transpose(jvp(a))", "while", "f(", ")"
    ops = [
        ("/".join([*draw.choices(names, k=draw.randrange(5)), "op"]), draw.randrange(1, 100))
        for _ in range(200)
    ]
    module = write_chain(prof, ops)
    for options in "", "depth=1", "merge-repeats=false":
        layers = read_layers(module, options).values()
        assert sum(row["time_us"] for row in layers) == sum(us for _, us in ops)


def test_repeats_are_summed_unless_asked(prof):
    module = write_chain(prof, [(f"h.{i}/mlp/op", i + 1) for i in range(3)])
    assert {name: row["time_us"] for name, row in read_layers(module).items()} == {"h.*/mlp": 6}
    assert list(read_layers(module, "merge-repeats=false")) == ["h.2/mlp", "h.1/mlp", "h.0/mlp"]


def test_layers_sum_through_scan_and_checkpoint():
    @jax.checkpoint
    def block(x, weights):
        with jax.named_scope("mix"):
            x = jnp.tanh(jnp.einsum("bi,ij->bj", x, weights[0]))
        with jax.named_scope("project"):
            return jnp.tanh(x @ weights[1]), None

    def loss(weights, x):
        return jax.lax.scan(block, x, weights)[0].sum()

    square = jax.ShapeDtypeStruct((4096, 4096), "bfloat16")
    stacked = (jax.ShapeDtypeStruct((6, 4096, 4096), "bfloat16"),) * 2
    result = mlir_prof.measure(jax.grad(loss), stacked, square, device="h100")
    layers = result.layers()
    layers = layers if isinstance(layers, list) else layers.to_dict("records")
    assert {row["layer"] for row in layers[:2]} == {"mix", "project"}
    # Each has one matmul forward, the same again, and two backward.
    for row in layers[:2]:
        assert row["time_us"] == pytest.approx(result.total_us / 2, rel=0.15)
        assert row["recompute_us"] == pytest.approx(row["forward_us"], rel=0.2)
        assert row["backward_us"] == pytest.approx(2 * row["forward_us"], rel=0.2)
    text = str(result)
    leads = [line.split(":")[0] for line in text.splitlines()[:5]]
    assert leads == ["Step", "Likely range", "MFU", "Peak memory", "Verdict"]
    assert not re.search("->|jvp|checkpoint|prof-trace", text)


def test_equal_kernels_are_one_row():
    def step(x, weights):
        for number, weight in enumerate(weights):
            with jax.named_scope(f"layer{number}"):
                x = x @ weight
        return x

    square = jax.ShapeDtypeStruct((4096, 4096), "bfloat16")
    text = str(mlir_prof.measure(step, square, [square] * 40, device="h100"))
    (row,) = [line.split() for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert (row[0], row[2], row[-1]) == ("100.0%", "40", "layer*")


def test_not_fitting_comes_before_communication():
    module = shared_file("models/gpt_data_parallel_8.mlir")
    assert read_step(module, "cluster=dgx-h100")["advice"][0]["topic"] == "communication"
    small = "cluster=dgx-h100 device-memory-gib=0.25"
    topics = [each["topic"] for each in read_step(module, small)["advice"]]
    assert topics[:2] == ["memory", "communication"]
    for flag in "--export-op-costs", "--export-step-breakdown":
        text = export(module, flag, small)
        assert "It does not fit: it needs" in text
        assert "prof-trace" not in text


def test_a_missing_cluster_is_the_verdict():
    first = read_step(shared_file("models/gpt_data_parallel_8.mlir"), "")["advice"][0]
    assert (first["topic"], first["time_us"]) == ("unknown", None)
    assert "Name a cluster" in first["change"]


def test_a_bubble_is_not_communication(prof):
    module = prof.write("decoder.mlir", Decoder(layers=4).export())
    step = read_step(module, "cluster=dgx-h100 pipeline-stages=4 microbatches=1")
    parts = step["parts_us"]
    assert sum(parts.values()) == pytest.approx(step["step_time_us"])
    # With one microbatch, the other stages' work is the bubble.
    others = sorted(rank["compute_us"] for rank in step["ranks"])[:-1]
    assert parts["bubble"] > 0.7 * sum(others)
    assert parts["communication"] <= step["communication_us"]
    assert step["advice"][0]["topic"] == "bubble"


@pytest.mark.parametrize("stages", [1, 4])
def test_a_long_steps_parts_are_those_of_a_short_one(stages):
    module = shared_file("models/gpt2_train.mlir")
    options = f"cluster=dgx-h100 framework=megatron pipeline-stages={stages} microbatches="
    short, long = (read_step(module, options + count) for count in ("64", "2048"))
    assert long["parts_us"]["compute"] == pytest.approx(long["compute_us"])
    assert short["advice"][0]["topic"] == long["advice"][0]["topic"] == "launch"
    text = export(module, "--export-step-breakdown=format=json", options + "2048")
    most = max(row["device_compute_ms"] for row in json.loads(text)["steps"])
    assert 1e3 * most == pytest.approx(long["compute_us"], rel=1e-3)


def test_a_saved_result_keeps_its_steps_options(tmp_path):
    options = {"pipeline_stages": 2, "microbatches": 4, "schedule": "interleaved"}
    options |= {"device_memory_gib": 50.5, "slow_ranks": ["1:1.25"], "launch_us": 2}
    module = shared_file("models/gpt2_train.mlir")
    result = mlir_prof.measure(module, device="h100", cluster="dgx-h100", **options)
    assert result.step["pipeline"]["microbatches"] == 4
    result.save(tmp_path / "saved.mlir")
    assert mlir_prof.Result.load(tmp_path / "saved.mlir").step == result.step
    # As if another release had predicted it.
    text = (tmp_path / "saved.mlir").read_text()
    (tmp_path / "old.mlir").write_text(re.sub(r"(prof.step_time_us = )\S+", r"\g<1>1.5", text))
    mlir_prof.Result.load(tmp_path / "old.mlir").save(tmp_path / "again.mlir")
    assert "prof.step_time_us = 1.500000e+00" in (tmp_path / "again.mlir").read_text()


def test_phases_count_every_microbatch():
    result = mlir_prof.measure(shared_file("models/gpt2_train.mlir"), device="h100", microbatches=4)
    phases = result.phase_breakdown()["per_step_ms"]
    assert 1e3 * sum(phases.values()) == pytest.approx(result.step["compute_us"], rel=1e-3)


def test_roles_where_a_loop_accumulates_gradients():
    def step(weight, moment, batches):
        def add(total, batch):
            return total + jax.grad(lambda own: jnp.tanh(batch @ own).sum())(weight), None

        gradient = jax.lax.scan(add, jnp.zeros_like(weight), batches.reshape(4, -1, 512))[0]
        moment = 0.9 * moment + gradient
        return weight - moment, moment

    matrix, batches = (jax.ShapeDtypeStruct((rows, 512), "float32") for rows in (512, 65536))
    jitted = jax.jit(step, donate_argnums=(0, 1))
    result = mlir_prof.measure(jitted, matrix, matrix, batches, device="h100")
    roles = result.step["peak_memory"]["bytes_by_role"]
    for role in "parameters", "optimizer_state", "gradients":
        assert roles[role] == pytest.approx(4 * 512**2, rel=1e-4)
    assert roles["inputs"] == 4 * 65536 * 512


def test_a_pipelines_sends_are_not_its_bubble():
    options = "cluster=dgx-h100 pipeline-stages=2 microbatches=512"
    step = read_step(shared_file("models/mlp_train.mlir"), options)
    assert step["parts_us"]["communication"] == pytest.approx(step["exposed_communication_us"])
    assert "the costliest is send" in step["advice"][0]["finding"]


def test_the_update_counts_once_among_many_microbatches():
    module = shared_file("models/gpt_data_parallel_8.mlir")
    one, many = (
        {
            each["topic"]: each
            for each in read_step(module, f"cluster=dgx-h100 microbatches={count}")["advice"]
        }
        for count in (1, 64)
    )
    assert "optimizer" in one["small_ops"]["finding"]
    assert "optimizer" not in many["small_ops"]["finding"]
    assert many["small_ops"]["time_us"] < 48 * one["small_ops"]["time_us"]


def test_only_an_unpartitioned_module_is_told_to_be_partitioned():
    for name, expected in ("gpt_sharded_2x4", True), ("gpt_sharded_2x4.partitioned", False):
        advice = read_step(shared_file(f"models/{name}.mlir"), "cluster=dgx-h100")["advice"]
        assert (advice[0]["topic"] == "unpartitioned") == expected


def test_a_call_of_fused_attention_is_no_small_op():
    module = shared_file("hlo/llama3_8b_bf16_activation_offloading_1x8.hlo.gz")
    verdict, table = export(module, "--export-op-costs", "cluster=dgx-h100").split("Total:")
    assert "@te_fused_attn_backward_ffi" in table
    assert "te_fused_attn" not in verdict


def test_plans_are_compared_on_one_page(tmp_path):
    square = jax.ShapeDtypeStruct((4096, 4096), "bfloat16")
    results = {
        name: mlir_prof.measure(jnp.dot, square, square, device=name) for name in ("a100", "h100")
    }
    mlir_prof.compare(results, tmp_path / "plans.html")
    found = re.search(r'application/json">(.*?)</script>', (tmp_path / "plans.html").read_text())
    steps = {
        each["name"]: each["estimate"]["step_time_us"] for each in json.loads(found[1])["plans"]
    }
    assert steps == pytest.approx({name: own.step_time_us for name, own in results.items()})
