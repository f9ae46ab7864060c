"""Custom calls that JAX emits only for other platforms, or for symbolic shapes."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.cudnn import fused_attention_stablehlo as cudnn

from harness import run_tool

BATCH, LENGTH, HEADS, KEY_HEADS, FEATURES = 2, 256, 4, 2, 64


def test_windows_and_top_k_of_a_polymorphic_export(prof):
    def function(x):
        return lax.reduce_window(x, 0.0, lax.add, (1, 2), (1, 2), "SAME"), *lax.top_k(x, 3)

    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, n + 4"), jnp.float32)
    module = prof.write("model.mlir", jax.export.export(jax.jit(function))(shape).mlir_module())
    assert "dynamic_reduce_window" in module.read_text()
    x = np.random.default_rng(0).normal(size=(5, 9)).astype("float32")
    np.save(prof.folder / "0.npy", x)
    outputs = prof.folder / "outputs"
    flags = "--arg-shapes", "0:5x9", "--inputs", prof.folder, "--outputs", outputs
    run_tool("prof-run", module, *flags)
    for index, expected in enumerate(function(x)):
        np.testing.assert_allclose(np.load(outputs / f"{index}.npy"), expected, rtol=1e-6)


@pytest.fixture
def export_attention(prof, monkeypatch):
    # JAX asks the local GPU and cuDNN what they support.
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91900)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda _: True)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda _: True, raising=False)

    def export(**options):
        def loss(q, k, v):
            output = jax.nn.dot_product_attention(q, k, v, implementation="cudnn", **options)
            return output.astype("float32").sum()

        q, k = (
            jax.ShapeDtypeStruct((BATCH, LENGTH, heads, FEATURES), jnp.bfloat16)
            for heads in (HEADS, KEY_HEADS)
        )
        traced = jax.jit(jax.grad(loss, (0, 1, 2))).trace(q, k, k)
        return prof.write("attention.mlir", traced.lower(lowering_platforms=("cuda",)).as_text())

    return export


def get_calls(costs):
    return [row for row in costs["ops"] if row["op"] == "stablehlo.custom_call"]


def test_fused_attention_becomes_two_library_calls(prof, export_attention):
    jobs = prof.folder / "jobs"
    costs = prof.measure(export_attention(is_causal=True), device="cuda", job_file=jobs)
    pairs = BATCH * HEADS * LENGTH * (LENGTH + 1) // 2
    assert [row["flops"] for row in get_calls(costs)] == [n * pairs * FEATURES for n in (4, 10)]

    entries = [json.loads(line)["attempts"][0] for line in jobs.read_text().splitlines()[1:]]
    stages = [stage for entry in entries for stage in entry["job"]["kernels"][0]["stages"]]
    forward, backward = (stage["attention"] for stage in stages if "attention" in stage)
    assert (forward["causal"], forward["backward"], backward["backward"]) == (True, False, True)
    assert forward["scale"] == FEATURES**-0.5
    dk = next(tensor for tensor in backward["tensors"] if tensor["role"] == "dk")
    assert dk["sizes"] == [BATCH, KEY_HEADS, LENGTH, FEATURES]
    assert dk["strides"] == [LENGTH * KEY_HEADS * FEATURES, FEATURES, KEY_HEADS * FEATURES, 1]
    # The transposes around the calls only undo their declared layouts.
    assert {row["source"] for row in costs["ops"] if "transpose" in row["op"]} <= {"free"}


def test_attention_that_cannot_run_says_why(prof, export_attention):
    assert "none has it on this CPU" in get_calls(prof.measure(export_attention()))[0]["reason"]
    lengths = jnp.full(BATCH, 100)
    module = export_attention(query_seq_lengths=lengths, key_value_seq_lengths=lengths)
    assert "sequence lengths" in get_calls(prof.measure(module))[0]["reason"]
