"""Fused attention from each of its sources, against attention that JAX spells out."""

import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src.cudnn import fused_attention_stablehlo as cudnn

from gpu_check.comparison import relative_error
from harness import run_tool
from op_cases import with_gradients

BATCH, LENGTH, HEADS, KEY_HEADS, DEPTH = 2, 128, 4, 2, 16
LENGTHS = np.int32([128, 37])


@pytest.fixture(autouse=True)
def _any_gpu(monkeypatch):
    # JAX asks the local GPU and cuDNN what they support.
    monkeypatch.setattr(cudnn, "check_cudnn_version", lambda: 91900)
    monkeypatch.setattr(cudnn, "check_compute_capability", lambda _: True)
    monkeypatch.setattr(cudnn, "is_cuda_compute_capability_equal", lambda _: True, raising=False)


def draw(*shapes, dtype=jnp.bfloat16):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(dtype) for shape in shapes]


def draw_heads(queries=LENGTH, dtype=jnp.bfloat16):
    keys = BATCH, LENGTH, KEY_HEADS, DEPTH
    return draw((BATCH, queries, HEADS, DEPTH), keys, keys, dtype=dtype)


def export(function, *args):
    traced = jax.jit(function, keep_unused=True).trace(*args)
    return traced.lower(lowering_platforms=("cuda",)).as_text()


def check(prof, function, reference, *args):
    """The reference computes in f32."""
    wide = [each if each.dtype.kind in "ib" else each.astype("float32") for each in args]
    actual = prof.run(export(function, *args), args, jax.eval_shape(function, *args))
    expected = jax.tree.leaves(reference(*wide))
    errors = list(map(relative_error, jax.tree.leaves(actual), expected))
    assert len(errors) == len(expected)
    assert max(errors) < 1e-2


def attend(implementation, *args, **options):
    return jax.nn.dot_product_attention(*args, implementation=implementation, **options)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize(
    "options",
    [{}, {"is_causal": True}, {"is_causal": True, "local_window_size": (20, 0)}, {"scale": 0.1}],
    ids=str,
)
def test_cudnn_forward_and_backward(prof, dtype, options):
    ours, theirs = (with_gradients(partial(attend, way, **options)) for way in ("cudnn", "xla"))
    check(prof, ours, theirs, *draw_heads(dtype=dtype))


@pytest.mark.parametrize("shape", [(1, HEADS), (BATCH, HEADS)], ids=str)
def test_cudnn_with_a_bias(prof, shape):
    ours, theirs = (with_gradients(partial(attend, way)) for way in ("cudnn", "xla"))
    check(prof, ours, theirs, *draw_heads(), *draw((*shape, LENGTH, LENGTH)))


@pytest.mark.parametrize("is_causal", [False, True])
def test_cudnn_with_lengths(prof, is_causal):
    def function(way, q, k, v, lengths):
        given = {"query_seq_lengths": lengths, "key_value_seq_lengths": lengths}
        return with_gradients(partial(attend, way, is_causal=is_causal, **given))(q, k, v)

    check(prof, partial(function, "cudnn"), partial(function, "xla"), *draw_heads(), LENGTHS)


def decode(way, q, k, v, lengths):
    ones = np.ones(BATCH, "int32")
    return attend(way, q, k, v, query_seq_lengths=ones, key_value_seq_lengths=lengths)


def test_decoding_from_a_cache(prof):
    check(prof, partial(decode, "cudnn"), partial(decode, "xla"), *draw_heads(1), LENGTHS)


def test_decoding_from_pages(prof):
    def paged(q, k, v, lengths, pages):
        table, ones = pages[:, None, :, None], np.ones(BATCH, "int32")
        options = {"scale": DEPTH**-0.5, "mask_type": cudnn.MaskType.PADDING}
        return cudnn.paged_attention(q, k, v, ones, lengths, table, table, **options)

    def gathered(q, k, v, lengths, pages):
        k, v = (pool[pages].reshape(BATCH, LENGTH, KEY_HEADS, DEPTH) for pool in (k, v))
        return decode("xla", q, k, v, lengths)

    q, k, v = draw_heads(1)
    k, v = (each.reshape(8, 32, KEY_HEADS, DEPTH) for each in (k, v))
    check(prof, paged, gathered, q, k, v, LENGTHS, np.int32([[5, 0, 7, 2], [1, 6, 3, 4]]))


def call_engine(direction, results, *operands, **given):
    """With the operands and attributes that Transformer Engine 2 has."""
    config = {"qkv_layout": 9, "bias_type": 0, "window_size_left": -1, "window_size_right": -1}
    config |= {"scaling_factor": DEPTH**-0.5, "dropout_probability": 0.0} | given
    workspace = jax.ShapeDtypeStruct((48,), "uint8")
    call = jax.ffi.ffi_call(f"te_fused_attn_{direction}_ffi", [*results, workspace])
    return call(*operands, *[jnp.zeros(0, "float32")] * 6, **config)[:-1]


def engine(tensors, do, lengths, **config):
    starts = [jnp.concatenate([jnp.zeros(1, "int32"), each.cumsum()]) for each in lengths]
    empty = jnp.zeros(0, do.dtype)
    tensors = [*tensors, empty, empty][:3]
    stats = jax.ShapeDtypeStruct((BATCH, HEADS, do.shape[1], 1), "float32")
    results = do, stats, jax.ShapeDtypeStruct((2, 4), "uint32")
    seed = jnp.zeros(2, "uint32")
    o, stats, state = call_engine("forward", results, *tensors, empty, seed, *starts, **config)
    saved = stats, state, o, do, *starts
    gradients = call_engine("backward", [*tensors, empty], *tensors, empty, *saved, **config)
    return o, [each for each in gradients if each.size]


@pytest.mark.parametrize("stacks_keys", [False, True])
def test_transformer_engine(prof, stacks_keys):
    def pack(q, k, v):
        return [q, jnp.stack([k, v], 2)] if stacks_keys else [q, k, v]

    def ours(q, k, v, do, lengths):
        config = {"mask_type": 3, "window_size_left": 50, "window_size_right": 0}
        layout = 7 if stacks_keys else 9
        return engine(pack(q, k, v), do, [lengths] * 2, qkv_layout=layout, **config)

    def theirs(q, k, v, do, lengths):
        options = {"query_seq_lengths": lengths, "key_value_seq_lengths": lengths}
        options |= {"is_causal": True, "local_window_size": (50, 0)}
        o, pull_back = jax.vjp(partial(attend, "xla", **options), q, k, v)
        return o, pack(*pull_back(do))

    q, k, v = draw_heads()
    check(prof, ours, theirs, q, k, v, q[::-1], LENGTHS)


def test_the_last_tokens_against_a_cache(prof):
    def ours(q, k, v, do):
        return engine([q, k, v], do, [LENGTHS] * 2, mask_type=4)

    def theirs(q, k, v, do):
        mask = np.tri(5, LENGTH, LENGTH - 5, dtype=bool)
        o, pull_back = jax.vjp(partial(attend, "xla", mask=mask), q, k, v)
        return o, pull_back(do)

    q, k, v = draw_heads(5)
    check(prof, ours, theirs, q, k, v, q[::-1])


def count_fused(prof, function, *args):
    module = prof.write("composite.mlir", export(function, *args))
    return run_tool("prof-opt", module, "--convert-to-prof").stdout.count("prof.attention")


def heads_first(q, k, v, mask=None, *, scale):
    scores = jnp.einsum("bhqd,bhkd->bhqk", q, k) * scale
    return jax.nn.softmax(scores if mask is None else jnp.where(mask, scores, -1e4)) @ v


def test_composites(prof):
    causal = lax.composite(partial(attend, "xla"), name="jax.dot_product_attention")
    causal = partial(causal, is_causal=True)
    check(prof, causal, causal, *draw_heads())
    assert count_fused(prof, causal, *draw_heads()) == 1

    masked = partial(lax.composite(heads_first, name="odml.sdpa"), scale=0.125)
    args = *draw(*[(BATCH, HEADS, 24, DEPTH)] * 3), np.tri(24, k=3, dtype=bool)
    check(prof, masked, masked, *args)
    assert count_fused(prof, masked, *args) == 1
    costs = prof.measure(prof.folder / "composite.mlir", device="h100")
    sources = [op["source"] for op in costs["ops"] if "dot" in op["op"] or "exp" in op["op"]]
    assert sources == ["fused", "fused", "modelled"]


@pytest.mark.parametrize(
    "body",
    [
        partial(attend, "xla", is_causal=True),
        partial(attend, "xla", scale=0.5),
        lambda q, k, v: jnp.tanh(attend("xla", q, k, v)),
    ],
    ids=["mask", "scale", "more"],
)
def test_a_composite_that_does_more_than_it_says_stays_spelled_out(prof, body):
    composite = lax.composite(lambda q, k, v: body(q, k, v), name="my.attention")
    assert count_fused(prof, composite, *draw_heads()) == 0


def estimate(prof, function, *shapes, edit=lambda text: text, **options):
    args = (
        jax.ShapeDtypeStruct(each, "int32" if len(each) == 1 else "bfloat16") for each in shapes
    )
    module = prof.write("attention.mlir", edit(export(function, *args)))
    return prof.measure(module, **{"device": "h100"} | options)


def get_calls(costs):
    return [row for row in costs["ops"] if row["op"] == "stablehlo.custom_call"]


def test_only_what_the_mask_keeps_is_work(prof):
    shapes = [(1, 8192, 8, 128)] * 3

    def cost(**options):
        return get_calls(estimate(prof, partial(attend, "cudnn", **options), *shapes))[0]

    full, causal = cost(), cost(is_causal=True)
    window = cost(is_causal=True, local_window_size=(1023, 0))
    pairs = 8192**2, 8192 * 8193 // 2, 1024 * 1025 // 2 + 7168 * 1024
    assert [op["flops"] for op in (full, causal, window)] == [8 * 512 * count for count in pairs]
    assert 0.45 < causal["run_time_us"] / full["run_time_us"] < 0.65
    # A quarter of the work, but tiles at both edges of the window are partly masked.
    assert 0.23 < window["run_time_us"] / causal["run_time_us"] < 0.5


def test_lengths_are_full_unless_they_are_given(prof):
    shapes = (BATCH, 1, 32, 128), *[(BATCH, 65536, 8, 128)] * 2, (BATCH,)
    costs = estimate(prof, partial(decode, "cudnn"), *shapes)
    assert "sequences of full length are assumed" in costs["notes"][0]

    def give(text):
        return text.replace(
            "{api_version", "{prof.sequence_lengths = array<i64: 8192>, api_version"
        )

    given = estimate(prof, partial(decode, "cudnn"), *shapes, edit=give)
    (full,), (short,) = get_calls(costs), get_calls(given)
    assert (given["notes"], 8 * short["flops"]) == ([], full["flops"])
    assert short["run_time_us"] < full["run_time_us"] / 4


def test_spelled_out_attention_says_what_fusing_would_save(prof):
    shapes = (4, 2048, 16, 64), *[(4, 2048, 4, 64)] * 2
    spelled, fused = (
        estimate(prof, with_gradients(partial(attend, way)), *shapes) for way in ("xla", "cudnn")
    )
    (note,) = spelled["notes"]
    saved_ms = float(note.split("would save an estimated ")[1].split()[0])
    assert saved_ms * 1e3 == pytest.approx(spelled["total_us"] - fused["total_us"], rel=0.1)
    assert fused["notes"] == []


def test_a_cpu_measures_it(prof):
    shapes = (BATCH, LENGTH, HEADS, DEPTH), *[(BATCH, LENGTH, KEY_HEADS, DEPTH)] * 2
    function = with_gradients(partial(attend, "cudnn", is_causal=True))
    whole = estimate(prof, function, *shapes, device="cpu")
    sliced = estimate(
        prof, function, *shapes, device="cpu", memory_budget=0.05, db=prof.folder / "b"
    )
    assert [op["source"] for op in get_calls(whole)] == ["measured"] * 2
    assert [op["source"] for op in get_calls(sliced)] == ["interpolated"] * 2


def test_it_becomes_two_library_calls(prof):
    jobs = prof.folder / "jobs"
    shapes = (BATCH, LENGTH, HEADS, DEPTH), *[(BATCH, LENGTH, KEY_HEADS, DEPTH)] * 2
    function = with_gradients(partial(attend, "cudnn", is_causal=True))
    costs = estimate(prof, function, *shapes, device="cuda", job_file=jobs)
    pairs = BATCH * HEADS * LENGTH * (LENGTH + 1) // 2
    assert [row["flops"] for row in get_calls(costs)] == [n * pairs * DEPTH for n in (4, 10)]

    entries = [json.loads(line)["attempts"][0] for line in jobs.read_text().splitlines()[1:]]
    stages = [stage for entry in entries for stage in entry["job"]["kernels"][0]["stages"]]
    forward, backward = (stage["attention"] for stage in stages if "attention" in stage)
    assert (forward["causal"], forward["backward"], backward["backward"]) == (True, False, True)
    dk = next(tensor for tensor in backward["tensors"] if tensor["role"] == "dk")
    assert dk["sizes"] == [BATCH, KEY_HEADS, LENGTH, DEPTH]
    assert dk["strides"] == [LENGTH * KEY_HEADS * DEPTH, DEPTH, KEY_HEADS * DEPTH, 1]
    # The transposes around the calls only undo their declared layouts.
    assert {row["source"] for row in costs["ops"] if "transpose" in row["op"]} <= {"free"}


def test_packed_sequences_are_unknown(prof):
    def packed(q, k, v):
        return engine([q, k, v], q, [LENGTHS] * 2, mask_type=3, qkv_layout=14)

    costs = estimate(prof, packed, *[(BATCH, LENGTH, HEADS, DEPTH)] * 3)
    assert "several sequences packed" in get_calls(costs)[0]["reason"]
