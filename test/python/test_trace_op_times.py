"""`--import-trace` puts the times of built traces on a module's ops."""

import json

import jax
import jax.numpy as jnp
import pytest

from harness import run_tool
from trace_builder import ALL_REDUCE, Kineto, XProf, ask, to_us

CHAIN = """
func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = stablehlo.tanh %a : tensor<8xf32> loc("jit(f)/a/tanh")
  %1 = stablehlo.exponential %0 : tensor<8xf32> loc("jit(f)/b/exp")
  %2 = stablehlo.sine %1 : tensor<8xf32> loc("jit(f)/c/sin")
  return %2 : tensor<8xf32>
}"""
CALLS = """
func.func private @layer(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = stablehlo.tanh %a : tensor<8xf32> loc("tanh")
  return %0 : tensor<8xf32>
}
func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = call @layer(%a) : (tensor<8xf32>) -> tensor<8xf32> loc("jit(f)/jvp(a)/jit(layer)")
  %1 = call @layer(%0) : (tensor<8xf32>) -> tensor<8xf32> loc("jit(f)/optimizer/jit(layer)")
  return %1 : tensor<8xf32>
}"""
COLLECTIVE = """
func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = "stablehlo.all_reduce"(%a) ({
  ^bb0(%x: tensor<f32>, %y: tensor<f32>):
    %s = stablehlo.add %x, %y : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>}
     : (tensor<8xf32>) -> tensor<8xf32> loc("sync")
  return %0 : tensor<8xf32>
}"""


def make_trace(*steps):
    """Each step lists its kernels' paths, starts and ends."""
    trace = XProf()
    for number, kernels in enumerate(steps):
        base = 1000 * number
        trace.step(number, base, base + 1000)
        for path, start, end, *name in kernels:
            label = name[0] if name else path.rsplit("/")[-1]
            trace.kernel(label, base + start, base + end, name=f"jit(f)/{path}")
    return trace


@pytest.fixture
def annotate(prof):
    """Returns the pass's result, with `ops` as the export gives them and `times` of the traced."""

    def run(module, *traces, before=(), after=()):
        files = [str(trace.save(prof.folder / f"{i}.json")) for i, trace in enumerate(traces)]
        flags = *before, f"--import-trace=files={','.join(files)}", *after
        source = prof.write("module.mlir", module)
        export = "--export-op-costs=format=json", "-o", prof.annotated
        result = run_tool("prof-opt", source, *flags, *export)
        result.ops = json.loads(result.stdout)["ops"]
        result.sources = [op["source"] for op in result.ops]
        result.times = {
            op["scope"].removeprefix("jit(f)/"): op["run_time_us"]
            for op in result.ops
            if op["source"] == "traced"
        }
        return result

    return run


def test_an_op_takes_the_median_from_first_start_to_last_end(annotate):
    steps = [[("a/tanh", 10, 20, "pack"), ("a/tanh", 25, end, "main")] for end in (40, 900, 30)]
    result = annotate(CHAIN, make_trace(*steps))
    assert result.times == {"a/tanh": 30}
    assert result.sources == ["traced", "unknown", "unknown"]


def test_other_ops_in_a_gap_are_not_counted_twice(annotate):
    step = [("a/tanh", 0, 10, "pack"), ("b/exp", 10, 100), ("a/tanh", 100, 105, "main")]
    assert annotate(CHAIN, make_trace(step)).times == {"a/tanh": 15, "b/exp": 90}


def test_a_step_may_run_the_module_twice(annotate):
    step = [("a/tanh", 0, 10), ("b/exp", 10, 30), ("a/tanh", 500, 510), ("b/exp", 510, 530)]
    assert annotate(CHAIN, make_trace(step, step)).times == {"a/tanh": 10, "b/exp": 20}


def test_an_op_in_a_loop_gets_the_time_of_one_trip(annotate):
    def f(x):
        return jax.lax.fori_loop(0, 3, lambda _, y: jnp.tanh(y), x)

    module = jax.jit(f).lower(jnp.ones(8)).as_text(debug_info=True)
    path = "while/body/closed_call/tanh"
    step = [(path, start, start + 10) for start in (0, 100, 200)]
    (op,) = (op for op in annotate(module, make_trace(step)).ops if op["source"] == "traced")
    assert (op["op"], op["run_time_us"], op["executions"]) == ("stablehlo.tanh", 10, 3)


def test_each_call_path_has_its_own_time_and_phase(annotate, prof):
    first, second = "jvp(a)/jit(layer)/tanh", "optimizer/jit(layer)/tanh"
    result = annotate(CALLS, make_trace([(first, 0, 10), (second, 10, 40)]))
    assert result.times == {first: 10, second: 30}
    flag = "--export-phase-breakdown=from=predicted format=json"
    report = json.loads(run_tool("prof-opt", prof.annotated, flag).stdout)
    assert to_us(report["phases"]) == {"forward": 10, "optimizer": 30}


def test_an_ambiguous_name_stays_unmatched_and_the_share_is_said(annotate):
    module = CHAIN.replace("stablehlo.exponential", "stablehlo.tanh").replace("b/exp", "a/tanh")
    step = [("a/tanh", 0, 10), ("a/tanh", 10, 30), ("c/sin", 30, 75), ("d/cos", 75, 100)]
    result = annotate(module, make_trace(step))
    assert result.times == {"c/sin": 45}
    assert "matched 45.0%" in result.stderr
    assert "30.0% of the device time is left unmatched as ambiguous" in result.stderr


def test_a_module_without_locations_says_how_to_export_them(annotate):
    module = jax.jit(jnp.tanh).lower(jnp.ones(8)).as_text()
    result = annotate(module, make_trace([("tanh", 0, 10)]))
    assert result.times == {}
    assert "debug_info" in result.stderr


def test_a_flagged_step_gives_no_times(annotate):
    trace = make_trace([("a/tanh", 100, 900)], [("a/tanh", 0, 10)])
    trace.lane("Stream #13(Compute)", "earlier", -50, 100, correlation_id=999)
    assert annotate(CHAIN, trace).times == {"a/tanh": 10}


def test_a_collective_takes_the_least_over_ranks(annotate):
    ranks = [
        Kineto(rank, 2).step(0, 100).annotation("sync", 1, 9).kernel(ALL_REDUCE, start, 90, 5)
        for rank, start in enumerate([10, 70])
    ]
    assert annotate(COLLECTIVE, *ranks).times == {"sync": 20}


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("fusion", ["none", "default"])
def test_given_beats_traced_beats_measured_in_either_order(annotate, prof, order, fusion):
    module = CHAIN.replace("tanh %a", "tanh %a {prof.given_us = 7.0}")
    trace = make_trace([("a/tanh", 0, 10), ("b/exp", 10, 30)])
    result = annotate(module, trace, **{order: [prof.measure_flag(fusion=fusion)]})
    assert result.sources == ["given", "traced", "measured"]
    assert [op["run_time_us"] for op in result.ops[:2]] == [7, 20]
    assert "no real machine" in result.stderr


def test_a_second_import_replaces_the_first(annotate, prof):
    annotate(CHAIN, make_trace([("a/tanh", 0, 10), ("b/exp", 10, 30)]))
    result = annotate(prof.annotated.read_text(), make_trace([("b/exp", 0, 5)]))
    assert result.times == {"b/exp": 5}


def test_stripping_undoes_an_import(annotate, prof):
    annotate(CHAIN, make_trace([("a/tanh", 0, 10)]))
    assert "prof.traces" in prof.annotated.read_text()
    stripped = run_tool("prof-opt", prof.annotated, "--strip-op-cost").stdout
    assert stripped == run_tool("prof-opt", prof.folder / "module.mlir").stdout


def test_a_saved_module_remembers_its_traces_and_options(prof, monkeypatch):
    trace = Kineto().annotation("iteration", 0, 100).kernel("gemm", 10, 50, launch=5)
    monkeypatch.chdir(trace.save(prof.folder / "job/trace.json").parent)
    flag = "--import-trace=files=trace.json step-marker=iteration"
    run_tool("prof-opt", prof.write("module.mlir", CHAIN), flag, "-o", prof.annotated)
    monkeypatch.chdir(prof.folder)
    result = run_tool("prof-opt", prof.annotated, "--export-step-breakdown=format=json")
    (step,) = json.loads(result.stdout)["steps"]
    assert (step["name"], step["step_ms"], step["device_compute_ms"]) == ("iteration", 0.1, 0.04)


@pytest.mark.parametrize(
    ("name", "dims", "element", "kernel", "expected"),
    [
        ("mm", [[2, 3], [3, 5]], "c10::Half", "gemm", ["f16", 1, 2, 5, 3]),
        ("addmm", [[5], [2, 3], [3, 5], [], []], "float", "sgemm", ["f32", 1, 2, 5, 3]),
        ("bmm", [[7, 2, 3], [7, 3, 5]], "float", "xmma_gemm_tf32f32", ["tf32", 7, 2, 5, 3]),
    ],
)
def test_a_matmuls_time_is_that_of_its_kernels(prof, name, dims, element, kernel, expected):
    shapes = {"Input Dims": dims, "Input type": [element] * len(dims)}
    trace = Kineto().step(0, 100).op(f"aten::{name}", 0, 10, args=shapes)
    trace.kernel(kernel, 20, 50, launch=2).kernel("splitKreduce", 60, 64, launch=4)
    (product,) = ask("ops", trace.save(prof.folder / "trace.json"))["products"]
    assert [product[key] for key in ("type", "batch", "m", "n", "k")] == expected
    assert product["run_time_us"] == 34
