"""The search for a sharding: its answers, and that XLA runs what it writes."""

import itertools
import json
import math
import re
from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import mlir_prof
from gpu_check.tables.case import Case
from gpu_check.tables.models.jax_step import build, build_llama, make_inputs
from harness import ROOT, run_tool
from integer_program import evaluate, solve_with_highs
from mlir_prof.auto_sharding import _make_sure
from mlir_prof.xla.compiling import has_plugin

FAST, SLOW = (ROOT / f"examples/auto-parallel/{name}.json" for name in ("fast", "slow"))
H100S = {"device": "h100", "cluster": "dgx-h100"}
MESH = {"x": 2, "y": 4}
TINY = {"layers": 2, "hidden": 64, "heads": 8, "kv_heads": 4, "ffn": 128, "vocabulary": 256}
TINY |= {"batch": 4, "sequence": 16}
LARGE = {"layers": 8, "hidden": 4096, "heads": 32, "kv_heads": 8, "ffn": 14336}
LARGE |= {"vocabulary": 32000, "batch": 8, "sequence": 4096}
EXPERTS = {"experts": 8, "top_k": 2, "pads": 1}


def shaped(*shape, dtype=jnp.bfloat16):
    return jax.ShapeDtypeStruct(shape, dtype)


def make_mesh(axes):
    return jax.make_mesh(tuple(axes.values()), tuple(axes), (AxisType.Auto,) * len(axes))


def train_mlp(weights, x):
    def find_loss(own):
        return (jax.nn.relu(x @ own[0]) @ own[1]).astype(jnp.float32).var()

    return jax.tree.map(lambda old, slope: old - slope, weights, jax.grad(find_loss)(weights))


def search_mlp(rows, width, function=train_mlp, **options):
    weights = shaped(width, 4 * width), shaped(4 * width, width)
    options = H100S | {"mesh": {"x": 8}, "donate_argnums": 0} | options
    return mlir_prof.auto_shard(function, weights, shaped(rows, width), **options)


def search_step(step, **options):
    arguments = step.function, step.state, step.constants
    return mlir_prof.auto_shard(*arguments, donate_argnums=0, **H100S | options)


def list_parallelisms(best, axis, pattern=""):
    layers = best.report["layers"]
    return {each["parallelism"][axis] for each in layers if re.search(pattern, each["name"])}


def assert_same_results(best, function, *args, tolerance=2e-3):
    expected = jax.jit(function)(*args)
    mesh = make_mesh(best.mesh)
    inputs, outputs = jax.tree.map(
        partial(NamedSharding, mesh), (best.in_shardings, best.out_shardings)
    )
    compiled = (
        jax.jit(best.function, in_shardings=inputs, out_shardings=outputs).lower(*args).compile()
    )
    for own, other in zip(*map(jax.tree.leaves, (compiled(*args), expected)), strict=True):
        np.testing.assert_allclose(own, other, atol=tolerance * np.abs(other).max() + 1e-12)
    return compiled.as_text()


@pytest.fixture
def slow_device(tmp_path):
    """So slow that even a tiny model gains from being split."""
    figures = json.loads((ROOT / "share/prof/devices/p4.json").read_text())
    figures["memory_gb_per_s"] = 0.01
    figures["tflop_per_s"] = dict.fromkeys(figures["tflop_per_s"], 1e-5)
    (path := tmp_path / "slow.json").write_text(json.dumps(figures | {"name": "slow"}))
    return path


def widen(tree):
    return jax.tree.map(lambda x: x.astype(jnp.float32) if x.dtype == jnp.bfloat16 else x, tree)


SMALL_STEPS = {
    "llama": partial(build_llama, TINY | {"recomputes": 1}, False, False),
    "scanned": partial(build_llama, TINY, True, False),
    "padded experts": partial(build_llama, TINY | EXPERTS, True, False),
    "resnet50": partial(
        build,
        Case("resnet50", "", "train", "bf16", {"side": 64, "width": 4, "classes": 16, "batch": 8}),
        "cpu",
    ),
}


@pytest.mark.parametrize("name", SMALL_STEPS)
def test_a_sharded_step_gives_the_same_results(name, slow_device):
    step = SMALL_STEPS[name]()

    def find_gradients(state, batch):
        state, loss = step.function(state, batch)
        return state["means"], loss

    args = widen(make_inputs(step))
    best = mlir_prof.auto_shard(find_gradients, *args, mesh=MESH, device=slow_device, cluster=FAST)
    assert not best.report["lower_bound"]
    text = assert_same_results(
        best, find_gradients, *args, tolerance=0.1 if "resnet" in name else 2e-3
    )
    assert "all-reduce" in text


def test_branches_constants_keys_and_unused_arguments(slow_device):
    table = np.arange(64 * 64, dtype=np.float32).reshape(64, 64)

    def run(x, _, flag, key):
        x = lax.cond(flag, lambda: jnp.tanh(x @ table / 1e5), lambda: x.T @ x)
        return lax.fori_loop(0, 3, lambda _, y: y @ x, x), jax.random.normal(key, x.shape) + x, 2.0

    args = jnp.ones((64, 64)), jnp.ones(3), jnp.array(True), jax.random.key(0)
    best = mlir_prof.auto_shard(run, *args, mesh=MESH, device=slow_device, cluster=FAST)
    assert "all-gather" in assert_same_results(best, run, *args)
    with pytest.raises(mlir_prof.ProfError, match="other shapes"):
        best.function(jnp.ones((8, 8)), *args[1:])


@pytest.mark.parametrize(("groups", "batch"), [(3, 4), (2, 8), (12, 2)])
def test_grouped_convolutions(slow_device, groups, batch):
    def find_loss(w, x):
        layouts = "NHWC", "HWIO", "NHWC"
        return (
            lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, layouts, groups) ** 2
        ).sum()

    rng, run = np.random.default_rng(0), jax.grad(find_loss, (0, 1))
    args = [rng.normal(size=x).astype("f") for x in ((3, 3, 12 // groups, 12), (batch, 8, 8, 12))]
    best = mlir_prof.auto_shard(run, *args, mesh=MESH, device=slow_device, cluster=FAST)
    assert "all-reduce" in assert_same_results(best, run, *args)


def test_an_initial_value_counts_once(slow_device):
    def run(x):
        return [lax.reduce(jnp.tanh(x), start, lax.add, (0,)) for start in (0.0, 5.0)]

    x = jnp.ones(4096)
    assert_same_results(
        mlir_prof.auto_shard(run, x, mesh=MESH, device=slow_device, cluster=FAST), run, x
    )


@pytest.mark.skipif(not has_plugin(), reason="needs XLA's GPU plugin")
def test_what_a_loop_accumulates_is_reduced_once():
    def find_loss(w, x):
        states = lax.scan(lambda h, y: (jnp.tanh(h @ w + y),) * 2, x[0], x)[1]
        return states.astype(jnp.float32).var()

    args = shaped(2048, 2048), shaped(64, 16384, 2048)
    best = mlir_prof.auto_shard(jax.grad(find_loss), *args, mesh={"x": 8}, **H100S)
    assert best.in_shardings[1] == P(None, "x", None)
    rows = [each for each in best.result.rows if re.search("all_|_scatter", each["op"])]
    assert {each["executions"] for each in rows} == {1}


@pytest.mark.parametrize("memory", [{}, {"device_memory_gib": 1.0}])
def test_it_finds_what_highs_finds(prof, memory):
    weights = shaped(4096, 16384), shaped(16384, 4096)
    text = mlir_prof.export(
        jax.jit(train_mlp, donate_argnums=0), weights, shaped(65536, 4096), device="h100"
    )
    options = H100S | memory | {"mesh": "x:2,y:4", "problem_file": prof.folder / "problem.json"}
    run_tool(
        "prof-opt",
        prof.write("m.mlir", text),
        mlir_prof.programs.format_pass("auto-shard", **options),
    )
    problem = json.loads(options["problem_file"].read_text())
    time_us, size = evaluate(problem, problem["choices"])
    assert size <= problem["budget_bytes"]
    assert time_us == pytest.approx(solve_with_highs(problem), rel=1e-6)


@pytest.mark.parametrize("rows", [8, 512, 1 << 17])
def test_it_finds_what_exhaustive_search_finds(prof, rows):
    args = shaped(rows, 4096), shaped(4096, 8192), shaped(8192, 1024)
    text = mlir_prof.export(lambda x, a, b: jnp.tanh(x @ a) @ b, *args, device="h100")
    path = prof.folder / "problem.json"
    flag = mlir_prof.programs.format_pass("auto-shard", mesh="x:8", problem_file=path, **H100S)
    run_tool("prof-opt", prof.write("m.mlir", text), flag)
    problem = json.loads(path.read_text())
    everything = itertools.product(*(range(len(each["bytes"])) for each in problem["nodes"]))
    least = min(evaluate(problem, each)[0] for each in everything)
    assert evaluate(problem, problem["choices"])[0] == pytest.approx(least)


def test_the_plan_follows_the_batch_the_network_and_the_memory():
    assert list_parallelisms(search_mlp(1 << 20, 1024), "x") <= {"data", "FSDP"}
    assert list_parallelisms(search_mlp(64, 8192), "x") <= {"tensor", "tensor + sequence"}
    alone = search_mlp(64, 1024, cluster=SLOW)
    assert alone.report["exposed_communication_us"] == 0
    assert list_parallelisms(alone, "x") == {"replicated"}
    gib = alone.report["peak_memory_bytes"] / 2**30 / 3
    tight = search_mlp(64, 1024, cluster=SLOW, device_memory_gib=gib)
    assert tight.report["peak_memory_bytes"] <= gib * 2**30
    assert tight.report["step_time_us"] > alone.report["step_time_us"]


def test_a_tight_plan_is_checked_after_partitioning():
    def search(gib, growth, least):
        if gib < least:
            raise mlir_prof.ProfError("no plan fits")
        peak = growth * gib * 2**30
        result = SimpleNamespace(fits=peak <= 2**30, peak_memory_bytes=peak)
        report = {"available_memory_bytes": 2**30, "peak_memory_bytes": gib * 2**30}
        report |= {"fits": None, "explanation": "Fits:   unknown"}
        return mlir_prof.ShardedModel("", report, lambda _: result, None)

    grows = partial(search, growth=1.25, least=0.5)
    checked = _make_sure(grows, grows(1))
    assert 0.78 < checked.report["peak_memory_bytes"] / 2**30 <= 0.8
    assert checked.report["fits"]
    assert "unknown" not in str(checked)
    stuck = partial(search, growth=1.25, least=0.9)
    with pytest.raises(mlir_prof.ProfError, match=r"0\.25 GiB too much"):
        _make_sure(stuck, stuck(1))


def test_when_nothing_fits_it_says_by_how_much():
    with pytest.raises(mlir_prof.ProfError, match="no plan fits") as error:
        search_mlp(64, 16384, device_memory_gib=0.25)
    # Two weights of 2 GiB, over eight devices.
    assert re.search(r"alone take 51\d(\.\d+)? MiB", str(error.value))
    assert int(re.search(r"at least (\d+) of these", str(error.value))[1]) > 16


@pytest.mark.parametrize(
    ("sizes", "pattern", "expected"),
    [
        ({}, "gate|down", {"FSDP"}),
        ({"batch": 1}, "gate", {"tensor + sequence"}),
        (EXPERTS | {"layers": 2, "sequence": 1024}, "gate|down", {"expert"}),
    ],
)
def test_the_known_parallelisms_come_out_of_the_search(sizes, pattern, expected):
    best = search_step(build_llama(LARGE | sizes, False, True), mesh={"x": 8})
    assert list_parallelisms(best, "x", pattern) == expected
    assert best.in_shardings[0] == best.out_shardings[0]
    assert "[*]['gate']" in str(best)


def test_the_users_shardings_are_kept():
    mesh = make_mesh(MESH)

    def run(x, w):
        y = lax.with_sharding_constraint(x @ w, P(None, "x"))
        return lax.with_sharding_constraint(y * 2, P(P.UNCONSTRAINED, "x")), jnp.tanh(y)

    w = jax.ShapeDtypeStruct(
        (4096, 4096), jnp.bfloat16, sharding=NamedSharding(mesh, P(("y", "x")))
    )
    best = mlir_prof.auto_shard(run, shaped(1 << 16, 4096), w, **H100S)
    assert best.in_shardings[1] == P(("y", "x"), None)
    assert '<@mesh, [{}, {"x"}]>' in best.sharded_module
    assert best.out_shardings[0] == P("y", "x")
    with pytest.raises(mlir_prof.ProfError, match="another mesh"):
        mlir_prof.auto_shard(run, shaped(8, 4096), w, mesh={"x": 8}, **H100S)


def test_a_manual_region_is_kept(slow_device):
    def run(x, w):
        add = jax.shard_map(
            partial(lax.psum, axis_name="y"), in_specs=P("x", "y"), out_specs=P("x")
        )
        return add(x @ w) @ w[:16]

    args = jnp.ones((32, 64)), jnp.ones((64, 64))
    best = mlir_prof.auto_shard(run, *args, mesh=MESH, device=slow_device, cluster=FAST)
    assert not best.report["lower_bound"]
    with jax.set_mesh(make_mesh(MESH)):
        assert_same_results(best, run, *args)


def test_meshes_are_tried_and_more_axes_are_solved_in_pairs():
    step = build_llama(LARGE | {"batch": 4}, True, True)
    best = search_step(step, devices=16)
    assert math.prod(best.mesh.values()) == 16
    step_us = best.report["step_time_us"]
    assert len({str(each["mesh"]) for each in best.report["runners_up"]}) > 1
    assert step_us <= search_step(step, mesh={"x": 16}).report["step_time_us"]
    assert search_step(step, mesh={"x": 2, "y": 2, "z": 4}).report["step_time_us"] < 1.1 * step_us


@pytest.mark.skipif(not has_plugin(), reason="needs XLA's GPU plugin")
def test_xla_partitions_as_the_search_expects():
    """cuDNN's attention is split too, with no callback into Python."""
    best = search_step(build_llama(LARGE | {"batch": 2, "layers": 2}, False, True), mesh=MESH)
    assert "CustomSPMDPartitioning" not in best.sharded_module
    assert not best.result.lower_bound
    assert best.result.step_time_us == pytest.approx(best.report["step_time_us"], rel=0.05)
    assert best.result.peak_memory_bytes == pytest.approx(best.report["peak_memory_bytes"], rel=0.1)
