"""`device=xla`: XLA's own kernels, put on the ops that they came from."""

import json
import sys

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

from harness import ROOT, run_tool, shared_file
from trace_builder import XProf

MATRIX = jax.ShapeDtypeStruct((256, 256), jnp.float32)


@pytest.fixture(autouse=True)
def _this_python(monkeypatch):
    monkeypatch.setenv("PROF_PYTHON", sys.executable)


def write(prof, function, *args, **options):
    return prof.write(
        "step.mlir", jax.jit(function, **options).lower(*args).as_text(debug_info=True)
    )


def find(costs, op):
    return [row for row in costs["ops"] if row["op"] == f"stablehlo.{op}"]


def test_each_call_and_trip_gets_its_own_kernels(prof):
    layer = jax.jit(lambda x, w: jnp.tanh(x @ w) * 2)

    def step(x, w):
        for name in "ab":
            with jax.named_scope(name):
                x = layer(x, w)
        with jax.named_scope("loop"):
            return lax.scan(lambda x, _: (layer(x, w), None), x, length=5)[0]

    module = write(prof, step, MATRIX, MATRIX, donate_argnums=0)
    costs = prof.measure(module, device="xla")
    assert costs["device"].startswith("xla-cpu")
    assert costs["unknown_ops"] == 0
    products = find(costs, "dot_general")
    assert sorted((row["scope"].split("/")[1], row["executions"]) for row in products) == [
        ("a", 1),
        ("b", 1),
        ("loop", 5),
    ]
    assert {row["source"] for row in products} == {"measured"}
    assert len({name for row in products for name in row["kernel_names"]}) >= 3
    roots = {row["kernel"] for row in costs["ops"] if row["source"] == "measured"}
    assert all(row["source"] == "fused" and row["kernel"] in roots for row in find(costs, "tanh"))
    assert costs["wall_us"] > 0

    stripped = [
        run_tool("prof-opt", each, "--strip-op-cost", "--mlir-print-debuginfo=0").stdout
        for each in (module, prof.annotated)
    ]
    assert stripped[0] == stripped[1]
    step = json.loads(
        run_tool("prof-opt", prof.annotated, "--estimate-step=format=json file=-").stdout
    )
    assert step["step_time_us"] == pytest.approx(costs["total_us"])


def test_time_of_no_op_is_reported(prof):
    costs = prof.measure(write(prof, lambda x: (x, x), MATRIX), device="xla")
    assert costs["total_us"] == costs["unattributed_us"] > 0
    assert "kernels of no op" in run_tool("prof-opt", prof.annotated, "--export-op-costs").stdout


REPLAYING_WORKER = """
import pathlib, runpy, sys
from mlir_prof.xla_worker.program import Program
profile, trace = Program.profile, pathlib.Path(sys.argv[1]).read_bytes()
Program.profile = lambda *arguments: (profile(*arguments)[0], trace)
runpy.run_module("mlir_prof.xla_worker", run_name="__main__")
"""


def test_times_add_up_to_a_typical_step(prof, monkeypatch):
    # Each usual step has another slow kernel, so the kernels' medians add up to only 30.
    steps = [(900, 900, 900), (40, 10, 10), (10, 10, 10), (10, 40, 10), (10, 10, 40)]
    trace = XProf()
    for number, times in enumerate(steps):
        trace.step(number, 3000 * number, 3000 * (number + 1))
        for position, time in enumerate(times):
            start = 3000 * number + 1000 * position + 1
            trace.kernel(f"copy.{position}", start, start + time, hlo_module="prof_step")
    files = prof.write("worker.py", REPLAYING_WORKER), prof.write("steps.json", trace.text())
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    worker = " ".join(map(str, (sys.executable, *files)))
    costs = prof.measure(write(prof, jnp.tanh, MATRIX), device="xla", worker=worker)
    assert costs["unattributed_us"] == pytest.approx(60)


def test_ops_that_prof_cannot_run_and_branches_not_taken(prof):
    def step(x, flag):
        return lax.cond(flag, lambda: jnp.fft.fft(x).real, lambda: x @ x)

    costs = prof.measure(write(prof, step, MATRIX, jax.ShapeDtypeStruct((), bool)), device="xla")
    assert find(costs, "fft")[0]["source"] == "measured"
    assert "did not lead to it" in find(costs, "dot_general")[0]["reason"]
    assert costs["lower_bound"]


def test_collectives_are_not_run(prof):
    def step(x, w):
        return jnp.tanh(lax.psum(lax.all_gather(x, "data", tiled=True) @ w, "data"))

    mesh = jax.make_mesh((4,), ("data",), axis_types=(AxisType.Auto,))
    mapped = jax.shard_map(step, mesh=mesh, in_specs=(P("data"), P()), out_specs=P())
    costs = prof.measure(write(prof, mapped, MATRIX, MATRIX), device="xla")
    unknown = [row["op"] for row in costs["ops"] if row["source"] == "unknown"]
    assert unknown == ["stablehlo.all_gather", "stablehlo.all_reduce"]
    assert [find(costs, op)[0]["source"] for op in ("dot_general", "tanh")] == ["measured"] * 2


def test_dynamic_sizes_elided_weights_and_given_times(prof):
    text = """func.func @predict(%x: tensor<?x256xbf16>) -> tensor<?x256xbf16> {
      %w = stablehlo.constant dense_resource<__elided__> : tensor<256x256xbf16>
      %0 = stablehlo.dot %x, %w : (tensor<?x256xbf16>, tensor<256x256xbf16>) -> tensor<?x256xbf16>
      %1 = stablehlo.tanh %0 {prof.given_us = 7.0} : tensor<?x256xbf16>
      return %1 : tensor<?x256xbf16>
    }"""
    costs = prof.measure(prof.write("step.mlir", text), device="xla", batch_size=32)
    assert [(row["source"], row["flops"]) for row in find(costs, "dot")] == [
        ("measured", 2 * 32 * 256**2)
    ]
    assert find(costs, "tanh")[0]["run_time_us"] == 7


@pytest.mark.parametrize(
    "name",
    [
        "models/mlp_train",
        "third-party-models/stablehlo_jax_mlp_fsdp_gspmd",
        "models/gpt_sharded_2x4.partitioned",
    ],
)
def test_every_product_of_a_shared_model_has_a_kernel(prof, name):
    costs = prof.measure(shared_file(f"{name}.mlir"), device="xla", run_iters=2)
    products = [row for row in costs["ops"] if "dot" in row["op"] and row["executions"]]
    assert {row["source"] for row in products} == {"measured"}


def test_errors(prof, monkeypatch):
    module = write(prof, jnp.tanh, MATRIX)
    assert "fusion=none does not apply" in prof.measure_error(module, device="xla", fusion="none")
    arith = prof.write("arith.mlir", module.read_text().replace("stablehlo.tanh", "math.tanh"))
    assert "only StableHLO, and the module has math.tanh" in prof.measure_error(arith, device="xla")
    foreign = write(prof, jax.ffi.ffi_call("absent", MATRIX), MATRIX)
    assert "absent" in prof.measure_error(foreign, device="xla")
    huge = write(prof, jnp.tanh, jax.ShapeDtypeStruct((2**20, 2**20), jnp.float32))
    assert "the step needs 8192.0 GiB" in prof.measure_error(huge, device="xla")
    prof.write("jax.py", "raise ImportError('no JAX here')")
    monkeypatch.setenv("PYTHONPATH", str(prof.folder))
    assert "device=xla needs JAX" in prof.measure_error(huge, device="xla")
