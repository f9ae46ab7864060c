"""`device=xla`: XLA's own kernels, put on the ops that they came from."""

import json
import re
import sys

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

from harness import ROOT, run_tool, shared_file
from mlir_prof.workers.host import read_cgroup_limits
from trace_builder import XProf

MATRIX = jax.ShapeDtypeStruct((256, 256), jnp.float32)
# Which of them depends on how much the profiler slowed this run.
TIMED = {"measured", "interpolated"}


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
    matmuls = find(costs, "dot_general")
    assert sorted((row["scope"].split("/")[1], row["executions"]) for row in matmuls) == [
        ("a", 1),
        ("b", 1),
        ("loop", 5),
    ]
    assert {row["source"] for row in matmuls} <= TIMED
    assert len({name for row in matmuls for name in row["kernel_names"]}) >= 3
    roots = {row["kernel"] for row in costs["ops"] if row["source"] in TIMED}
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
    assert costs["unattributed_us"] > 0
    assert costs["total_us"] == pytest.approx(costs["unattributed_us"] + costs["dispatch_us"])
    assert "kernels of no op" in run_tool("prof-opt", prof.annotated, "--export-op-costs").stdout


REPLAYING_WORKER = """
import pathlib, runpy, sys
from mlir_prof.xla_worker.program import Program
profile, trace = Program.profile, pathlib.Path(sys.argv[1]).read_bytes()
wall = {"medianUs": float(sys.argv[2])}
del sys.argv[1:]
Program.profile = lambda *arguments: (profile(*arguments)[0] | wall, trace)
runpy.run_module("mlir_prof.xla_worker", run_name="__main__")
"""


@pytest.fixture
def replay(prof, monkeypatch):
    """Takes each step's kernels as names and times. Returns the costs, and each name's time."""

    def run(steps, wall_us):
        trace = XProf()
        for number, kernels in enumerate(steps):
            trace.step(number, start := 3000 * number, start + 3000)
            for name, time in kernels:
                trace.kernel(
                    name, start := start + 1, start := start + time, hlo_module="prof_step"
                )
        files = prof.write("worker.py", REPLAYING_WORKER), prof.write("steps.json", trace.text())
        monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
        worker = " ".join(map(str, (sys.executable, *files, wall_us)))
        costs = prof.measure(write(prof, jnp.tanh, MATRIX), device="xla", worker=worker)
        fields = re.search(r"unattributed_us = \{(.*?)\}", prof.annotated.read_text())[1]
        return costs, {name: float(time) for name, time in re.findall(r"(\w+) = (\S+)", fields)}

    return run


def test_times_add_up_to_a_typical_step(replay):
    # Each usual step has another slow kernel, so the kernels' medians add up to only 30.
    steps = [(900, 900, 900), (40, 10, 10), (10, 10, 10), (10, 40, 10), (10, 10, 40)]
    costs, _ = replay([zip("abc", times, strict=True) for times in steps], wall_us=61)
    assert (costs["total_us"], costs["dispatch_us"]) == (pytest.approx(60), 0)


@pytest.mark.parametrize(
    ("launches", "wall_us", "large_us", "small_us", "dispatch_us"),
    [
        (100, 1300, 1000, 200, 100),
        # The profiler has added 1.5 us to each kernel.
        (100, 1048.5, 998.5, 50, 0),
        # Two kernels' overhead is not 501 us: the machine ran at half its speed.
        (1, 501, 500, 1, 0),
    ],
)
def test_the_total_is_the_step_without_the_profiler(
    replay, launches, wall_us, large_us, small_us, dispatch_us
):
    costs, kernels = replay([[("large", 1000), *[("small", 2)] * launches]] * 4, wall_us)
    assert kernels == pytest.approx({"large": large_us, "small": small_us}, rel=1e-3)
    assert (costs["total_us"], costs["dispatch_us"]) == pytest.approx((wall_us, dispatch_us))
    assert costs["profiled_us"] == pytest.approx(1000 + 2 * launches)


def test_a_jobs_memory_limit_is_its_own_control_groups(tmp_path):
    files = {
        "proc/self/cgroup": "0::/slurm/job_7/step_0\n",
        "sys/fs/cgroup/slurm/job_7/memory.max": "4096\n",
        "sys/fs/cgroup/slurm/job_7/step_0/memory.max": "max\n",
        "sys/fs/cgroup/slurm/job_8/memory.max": "1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(read_cgroup_limits(tmp_path)) == [4096]


def test_ops_that_prof_cannot_run_and_branches_not_taken(prof):
    def step(x, flag):
        return lax.cond(flag, lambda: jnp.fft.fft(x).real, lambda: x @ x)

    costs = prof.measure(write(prof, step, MATRIX, jax.ShapeDtypeStruct((), bool)), device="xla")
    assert find(costs, "fft")[0]["source"] in TIMED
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
    assert {find(costs, op)[0]["source"] for op in ("dot_general", "tanh")} <= TIMED


def test_dynamic_sizes_elided_weights_and_given_times(prof):
    text = """func.func @predict(%x: tensor<?x256xbf16>) -> tensor<?x256xbf16> {
      %w = stablehlo.constant dense_resource<__elided__> : tensor<256x256xbf16>
      %0 = stablehlo.dot %x, %w : (tensor<?x256xbf16>, tensor<256x256xbf16>) -> tensor<?x256xbf16>
      %1 = stablehlo.tanh %0 {prof.given_us = 7.0} : tensor<?x256xbf16>
      return %1 : tensor<?x256xbf16>
    }"""
    costs = prof.measure(prof.write("step.mlir", text), device="xla", batch_size=32)
    (dot,) = find(costs, "dot")
    assert (dot["source"] in TIMED, dot["flops"]) == (True, 2 * 32 * 256**2)
    assert find(costs, "tanh")[0]["run_time_us"] == 7


@pytest.mark.parametrize(
    "name",
    [
        "models/mlp_train",
        "third-party-models/stablehlo_jax_mlp_fsdp_gspmd",
        "models/gpt_sharded_2x4.partitioned",
    ],
)
def test_every_matmul_of_a_shared_model_has_a_kernel(prof, name):
    costs = prof.measure(shared_file(f"{name}.mlir"), device="xla", run_iters=2)
    matmuls = [row for row in costs["ops"] if "dot" in row["op"] and row["executions"]]
    assert matmuls
    assert {row["source"] for row in matmuls} <= TIMED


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
