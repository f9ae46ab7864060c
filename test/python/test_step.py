"""What the simulated step does by default: rewrites, overlap, memory, its range and MFU."""

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import AbstractMesh
from jax.sharding import PartitionSpec as P

import mlir_prof
from decoder import Decoder
from stepping import cost, estimate, query, refuse

MIB = 1 << 20


def export(function, *shapes, devices=8, dtype=jnp.bfloat16):
    """Each device has operands of these shapes."""
    mesh = AbstractMesh((devices,), ("x",))
    sharded = jax.shard_map(function, mesh=mesh, in_specs=P("x"), out_specs=P("x"), check_vma=False)
    args = [jax.ShapeDtypeStruct((devices * own[0], *own[1:]), dtype) for own in shapes]
    return jax.jit(sharded).trace(*args).lower(lowering_platforms=("cpu",)).as_text()


def test_an_all_reduce_that_is_only_sliced_is_a_reduce_scatter(prof):
    def keep_own(x):
        return lax.dynamic_slice_in_dim(lax.psum(x, "x") / 8, lax.axis_index("x") * 1024, 1024)

    def get_time(collective):
        return pytest.approx(query("dgx-h100", collective, 128 * MIB)["time_us"], rel=1e-5)

    module = cost(prof, export(keep_own, (8192, 8192)))
    assert estimate(module)["communication_us"] == get_time("reduce_scatter")
    for options in "rewrite-collectives=false", "overlap=none":
        assert estimate(module, options)["communication_us"] == get_time("all_reduce")
    module = cost(prof, export(lambda x: (keep_own(x), lax.psum(x, "x")), (8192, 8192)))
    assert (
        estimate(module)["communication_us"] >= query("dgx-h100", "all_reduce", "128M")["time_us"]
    )


def test_small_collectives_are_combined_unless_they_depend_on_each_other(prof):
    def in_turn(x):
        for _ in range(40):
            x = jnp.tanh(lax.psum(x, "x"))
        return x

    apart = export(lambda *xs: [lax.psum(x, "x") for x in xs], *[(512,)] * 40)
    for text, expected in (
        (apart, query("dgx-h100", "all_reduce", 40 * 1024)["time_us"]),
        (export(in_turn, (512,)), 40 * query("dgx-h100", "all_reduce", 1024)["time_us"]),
    ):
        assert estimate(cost(prof, text))["communication_us"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("scan", [False, True])
def test_fsdp_is_prefetched_a_layer_or_two_ahead(prof, scan):
    model = Decoder(layers=12, batch=4, data=16, scan=scan)
    module = cost(prof, model.export())
    serial, hidden = estimate(module, "overlap=none"), estimate(module)
    assert hidden["exposed_communication_us"] < 0.05 * serial["communication_us"]
    layer_bytes = 2 * 12 * model.width**2
    assert hidden["peak_memory_bytes"] - serial["peak_memory_bytes"] <= 2 * layer_bytes
    # Compute is 18.9% slower for as long as a collective is beside it.
    beside = hidden["communication_us"] - hidden["exposed_communication_us"]
    slower = hidden["compute_us"] - serial["compute_us"]
    assert slower == pytest.approx(beside * 0.189 / 1.189, rel=0.05)


def test_latency_is_hidden_within_the_memory(prof):
    def forward(x, *weights):
        for weight in weights:
            x = x @ lax.all_gather(weight, "x", tiled=True)
        return x

    module = cost(prof, export(forward, (4096, 8192), *[(1024, 8192)] * 8))
    serial, roomy = estimate(module, "overlap=none"), estimate(module)
    limit = serial["peak_memory_bytes"] + MIB
    tight = estimate(module, f"device-memory-gib={limit / 2**30}")
    assert tight["fits"]
    assert tight["peak_memory_bytes"] <= limit < roomy["peak_memory_bytes"]
    assert roomy["step_time_us"] < 0.85 * tight["step_time_us"]


def test_a_step_that_nearly_fills_a_gpu_may_not_fit(prof):
    def describe(share):
        # An argument and a result, of an H100's 79.2 GiB.
        module = cost(prof, export(jnp.negative, (round(share * 79.19 * 256), 1 << 20)))
        return estimate(module), estimate(module, "device-memory-gib=79.19")["fits"]

    (roomy, _), (tight, fits_as_given), (full, _) = map(describe, (0.94, 0.97, 1.01))
    assert (roomy["fits"], tight["fits"], full["fits"]) == (True, None, False)
    assert tight["advice"][0]["finding"].startswith("It may not fit")
    assert fits_as_given


def test_latency_is_not_hidden_in_the_headroom(prof):
    def forward(ballast, x, *weights):
        for weight in weights:
            x = x @ lax.all_gather(weight, "x", tiled=True)
        return x, ballast[0, 0, None]

    def estimate_beside(mib, options=""):
        shapes = (mib, 1 << 19), (4096, 8192), *[(1024, 8192)] * 8
        return estimate(cost(prof, export(forward, *shapes)), options)

    serial = estimate_beside(1, "overlap=none")
    spare = 0.95 * serial["device_memory_bytes"] - serial["communicator_bytes"]
    step = estimate_beside(int(spare - serial["peak_memory_bytes"]) // MIB - 16)
    assert step["fits"]
    assert step["step_time_us"] > 1.1 * estimate_beside(1)["step_time_us"]


def test_stages_that_skip_their_idle_ticks_still_wait_for_each_other(prof):
    microbatches, stages = 4, 4

    def pipeline(x, w):
        def tick(number, y):
            turn = number - lax.axis_index("x")
            y = lax.cond((turn >= 0) & (turn < microbatches), lambda: y @ w, lambda: y)
            return lax.ppermute(y, "x", [(i, (i + 1) % stages) for i in range(stages)])

        return lax.fori_loop(0, microbatches + stages - 1, tick, x)

    shapes = (4096, 16384), (16384, 16384)
    one = estimate(cost(prof, export(jnp.matmul, *shapes)))["step_time_us"]
    step = estimate(cost(prof, export(pipeline, *shapes, devices=stages)))
    assert step["compute_us"] == pytest.approx((microbatches + stages - 1) * one, rel=0.05)


def test_a_slow_rank_and_a_slow_link(prof):
    module = cost(prof, export(lambda x: lax.psum(x @ x, "x"), (8192, 8192), devices=16))
    usual = estimate(module)
    slow = estimate(module, "slow-ranks=3:1.5,9:1.5")
    assert slow["step_time_us"] - usual["step_time_us"] == pytest.approx(usual["compute_us"] / 2)
    assert [(rank["rank"], rank["count"]) for rank in slow["ranks"]] == [(0, 14), (3, 2)]
    added = estimate(module, "slow-links=3:2")["step_time_us"] - usual["step_time_us"]
    assert added == pytest.approx(usual["communication_us"])
    assert "the last is 15" in refuse(module, "slow-ranks=16:2")
    assert "RANK:FACTOR" in refuse(module, "slow-ranks=3")


def test_mfu_the_range_and_the_sustained_rate():
    x = jax.ShapeDtypeStruct((8192, 8192), jnp.bfloat16)
    result = mlir_prof.measure(jnp.matmul, x, x, device="h100")
    assert result.mfu == pytest.approx(2 * 8192**3 / 989.5e6 / result.step_time_us)
    low, high = result.step_time_range_us
    assert low < result.total_us < result.step_time_us < high < 1.5 * low
    # 794 TFLOP/s in a benchmark, and with the H100's share of 0.86, 702 under load.
    assert result.step_time_us / result.total_us == pytest.approx(794 / 702, rel=0.02)
    assert result.peak_memory_bytes == 3 * 128 * MIB + 32 * MIB


def test_mfu_leaves_recomputation_out():
    def get_model_us(wrap):
        def loss(w, x):
            return jnp.sum(wrap(lambda y: jnp.tanh(y @ w))(x).astype(jnp.float32) ** 2)

        x = jax.ShapeDtypeStruct((4096, 4096), jnp.bfloat16)
        result = mlir_prof.measure(jax.grad(loss), x, x, device="h100")
        return result.mfu * result.step_time_us

    for wrap in (lambda function: function), jax.checkpoint:
        assert get_model_us(wrap) == pytest.approx(2 * 2 * 4096**3 / 989.5e6, rel=0.01)


@pytest.mark.parametrize(("scan", "locations"), [(False, True), (False, False), (True, True)])
def test_the_peak_is_explained(prof, scan, locations):
    model = Decoder(layers=4, scan=scan)
    step = estimate(cost(prof, model.export(locations)))
    roles = step["peak_memory"]["bytes_by_role"]
    count = (12 * model.layers * model.width + 2 * model.vocabulary) * model.width
    assert sum(roles.values()) == step["peak_memory_bytes"]
    assert roles["optimizer_state"] == 4 * count
    # The bf16 copies are parameters too.
    assert 4 * count <= roles["parameters"] <= 6 * count + MIB
    assert roles["inputs"] == 4 * model.length
    largest = step["peak_memory"]["largest"][0]
    assert largest["role"] == "activations"
    assert scan or not locations or "attention" in largest["scope"]
