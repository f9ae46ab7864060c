"""Per-device programs, and the ranking of plans."""

import json
import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import mlir_prof
from harness import ROOT, shared_file, write_h100_table
from mlir_prof import Plan

S = jax.ShapeDtypeStruct
DATA = Plan({"data": 4}, (None, P("data")), donate_argnums=(0,), name="data")
TENSOR = Plan(
    {"model": 4}, ((P(None, "model"), P("model")), None), donate_argnums=(0,), name="tensor"
)


def forward(weights, inputs):
    with jax.named_scope("up"):
        hidden = jnp.tanh(inputs @ weights[0])
    with jax.named_scope("down"):
        return hidden @ weights[1]


def step(weights, inputs):
    gradients = jax.grad(lambda weights: (forward(weights, inputs) ** 2).sum())(weights)
    return jax.tree.map(jnp.subtract, weights, gradients)


def make_args(batch, width):
    weights = S((width, 4 * width), jnp.float32), S((4 * width, width), jnp.float32)
    return weights, S((batch, width), jnp.float32)


@pytest.fixture
def cluster():
    curve = {
        "collective": "all_reduce",
        "hosts": 1,
        "ranks_per_host": 4,
        "method": "made up",
        "points": [[1024, 10], [2**30, 20_000]],
    }
    fields = {
        "format": "prof-cluster",
        "version": 1,
        "kind": "gpu",
        "device": "made up",
        "ranks_per_host": 4,
    }
    return mlir_prof.Cluster(json.dumps(fields | {"curves": [curve]}))


def count_matmul_flops(result):
    return sum(row["flops"] * row["executions"] for row in result.rows if "dot" in row["op"])


@pytest.mark.filterwarnings("error::mlir_prof.ProfWarning")
@pytest.mark.parametrize("shardy", [True, False])
def test_sharded_function(cluster, shardy):
    mesh = jax.make_mesh((4,), ("model",), axis_types=(AxisType.Auto,))
    up = S((8, 32), jnp.float32, sharding=NamedSharding(mesh, P(None, "model")))
    down = S((32, 8), jnp.float32, sharding=NamedSharding(mesh, P("model")))
    jax.config.update("jax_use_shardy_partitioner", shardy)
    try:
        module = mlir_prof.partition(forward, (up, down), S((2, 8), jnp.float32))
    finally:
        jax.config.update("jax_use_shardy_partitioner", True)
    assert not re.search("sharding", module)
    result = mlir_prof.measure(module, device="h100", cluster=cluster)
    matmuls = [row for row in result.rows if "dot" in row["op"]]
    assert [row["flops"] for row in matmuls] == [2 * 2 * 8 * 8] * 2
    assert [row["scope"] for row in matmuls] == [
        f"jit(forward)/{name}/dot_general" for name in ("up", "down")
    ]
    assert all("test_partition.py" in row["loc"] for row in matmuls)
    assert [row["run_time_us"] for row in result.rows if "all_reduce" in row["op"]] == [10]


def test_shared_module_has_its_known_flops():
    module = mlir_prof.partition(shared_file("models/gpt_sharded_2x4.mlir"))
    assert count_matmul_flops(mlir_prof.measure(module, device="h100")) == 15_250_489_344


def test_all_reduces_combine_as_in_xla():
    """XLA's final program for this module has 9 on CPUs."""
    path = shared_file("models/gpt_sharded_2x4.mlir")
    modules = [
        mlir_prof.partition(path, device="cpu", combine=combine) for combine in (False, 2**30)
    ]
    assert [module.count('"stablehlo.all_reduce"') for module in modules] == [33, 9]


def test_example_ranks_gpt2(tmp_path):
    logs = [shared_file(f"nccl/h100_five_collectives_n{hosts}.log") for hosts in ("001", "010")]
    command = [sys.executable, ROOT / "examples/rank_gpt2_plans.py", write_h100_table(tmp_path)]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    text = subprocess.check_output([*command, *logs, "--layers", "4"], text=True, env=environment)
    tables = [re.findall(r"^(\w+): .*?  +([\d.]+)", each, re.M) for each in text.split("\n\n")[:2]]
    assert [len(rows) for rows in tables] == [4, 5]
    assert (tables[0][0][0], tables[0][-1][0]) == ("data", "tensor")
    assert "failed" not in text
    assert "at least" not in text


@pytest.mark.parametrize("name", ["jax_mlp_fsdp_gspmd", "jax_mlp_fsdp_tp_sdy"])
def test_manual_regions_keep_their_work(name):
    path = shared_file(f"third-party-models/stablehlo_{name}.mlir")
    before, after = (
        mlir_prof.measure(each, device="h100") for each in (path, mlir_prof.partition(path))
    )
    assert "= sdy.manual_computation" not in after.module
    assert count_matmul_flops(after) == count_matmul_flops(before) > 0


def test_any_state_of_the_callers_jax(tmp_path):
    code = """
import jax, mlir_prof
from jax.sharding import PartitionSpec as P
jax.numpy.zeros(1)
plan = mlir_prof.Plan({"data": 80}, P("data"))
for _ in range(2):
    rows = jax.ShapeDtypeStruct((160, 3), "float32")
    text = mlir_prof.partition(lambda x: x.sum(), rows, plan=plan)
    assert "tensor<2x3xf32>" in text and "all_reduce" in text
assert len(jax.devices()) == 3
"""
    state = {
        "XLA_FLAGS": f"--xla_force_host_platform_device_count=3 --xla_dump_to={tmp_path}",
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_PLATFORMS": "cpu",
    }
    subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "python", env=os.environ | state, check=True
    )


@pytest.mark.parametrize("spec", [P("y", "x"), P(None, ("x", "y"))])
def test_groups_keep_their_devices(spec):
    """Gathering along y, the minor axis, stays within a host, whichever dimension it splits."""
    x = jax.ShapeDtypeStruct((4096, 4096), jnp.float32)
    plan = Plan({"x": 4, "y": 8}, (spec,), P(None, "x"))
    result = mlir_prof.measure(jnp.tanh, x, plan=plan, device="h100", cluster="dgx-h100")
    expected = mlir_prof.Cluster.load("dgx-h100").query(
        "all_gather", 1 << 24, hosts=1, ranks_per_host=8
    )
    (gather,) = (each for each in result.rows if each["op"].endswith("all_gather"))
    assert gather["run_time_us"] == pytest.approx(expected["time_us"], rel=1e-3)


def test_donations_are_kept():
    kept = Plan(DATA.mesh, DATA.in_shardings)
    modules = (mlir_prof.partition(step, *make_args(4, 256), plan=plan) for plan in (DATA, kept))
    donated, copied = (mlir_prof.measure(each, device="h100").peak_memory_bytes for each in modules)
    assert donated < copied


@pytest.mark.parametrize(
    ("batch", "width", "order"), [(65536, 256, ["data", "tensor"]), (64, 4096, ["tensor", "data"])]
)
def test_the_plan_that_moves_less_wins(cluster, batch, width, order):
    ranking = mlir_prof.rank(
        step, *make_args(batch, width), plans=[DATA, TENSOR], cluster=cluster, device="h100"
    )
    assert [str(each.plan) for each in ranking] == order
    assert ranking.best is ranking[0]
    assert ranking[0].exposed_communication_us < ranking[1].exposed_communication_us
    assert str(ranking).splitlines()[1].startswith(order[0])


def test_a_plan_keeps_a_jitted_functions_donations(cluster):
    def find_peak(function, plan):
        args = make_args(64, 1024)
        options = {"plan": plan, "cluster": cluster, "device": "h100"}
        return mlir_prof.measure(function, *args, **options).peak_memory_bytes

    keeps = Plan(DATA.mesh, DATA.in_shardings)
    donating = jax.jit(step, donate_argnames="weights")
    assert find_peak(donating, keeps) == find_peak(step, DATA) < find_peak(step, keeps)


def test_a_plan_keeps_or_replaces_a_jitted_functions_shardings():
    def describe(function, plan):
        module = mlir_prof.partition(function, *make_args(64, 32), plan=plan, device="cpu")
        signature = re.search(r"@main\(.*", module)[0]
        return re.findall(r"tensor<\w+>", signature), re.findall(r"stablehlo.all_\w+", module)

    mesh = jax.make_mesh((4,), ("data",), (AxisType.Auto,))
    jitted = jax.jit(step, in_shardings=(None, NamedSharding(mesh, P("data"))))
    kept = describe(jitted, Plan(DATA.mesh))
    assert "tensor<16x32xf32>" in kept[0]
    assert kept == describe(step, DATA)
    assert describe(jitted, TENSOR) == describe(step, TENSOR)


@pytest.mark.parametrize("own", [(), 1])
def test_a_plan_passes_over_static_arguments(own):
    def repeat(count, weights, inputs):
        return step(weights, jnp.tile(inputs, (count, 1)))

    jitted = jax.jit(repeat, static_argnums=0, donate_argnums=() if own else 1)
    plan = Plan(DATA.mesh, DATA.in_shardings, donate_argnums=own)
    module = mlir_prof.partition(jitted, 2, *make_args(64, 32), plan=plan, device="cpu")
    signature = re.search(r"@main\(.*", module)[0]
    assert "tensor<16x32xf32>" in signature
    assert signature.count("buffer_donor") == 2


def test_a_plan_donates_its_first_argument_by_number():
    plan = Plan(DATA.mesh, DATA.in_shardings, donate_argnums=0)
    module = mlir_prof.partition(step, *make_args(64, 32), plan=plan, device="cpu")
    assert module.count("buffer_donor") == 2


def test_plans_on_one_mesh_can_be_told_apart(cluster):
    plans = [Plan({"data": 4}), Plan({"data": 4}, (None, P("data")))]
    options = {"plans": plans, "cluster": cluster, "device": "h100"}
    rows = str(mlir_prof.rank(step, *make_args(65536, 256), **options)).splitlines()
    assert [row[:17] for row in rows[1:4]] == [f"data=4 (plans[{n}])" for n in (1, 0, 0)]


@pytest.mark.filterwarnings("ignore::mlir_prof.ProfWarning")
def test_plans_that_fail_or_do_not_fit(cluster):
    uneven = Plan({"data": 3}, (None, P("data")))
    options = {"cluster": cluster, "device": "h100", "device_memory_gib": 0.5}
    ranking = mlir_prof.rank(step, *make_args(64, 4096), plans=[uneven, DATA, TENSOR], **options)
    assert [(str(each.plan), each.fits) for each in ranking] == [("tensor", True), ("data", False)]
    assert [plan for plan, _ in ranking.failures] == [uneven]
    assert "data=3 failed" in str(ranking)
    with pytest.raises(mlir_prof.ExportError, match="'data=3' does not fit"):
        mlir_prof.rank(step, *make_args(64, 4096), plans=[uneven], **options)
    with pytest.raises(mlir_prof.ProfError, match="cannot be partitioned"):
        mlir_prof.partition("module {")
