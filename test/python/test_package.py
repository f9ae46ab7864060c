"""The Python package, with JAX. Other frameworks are in test_frameworks.py."""

import json
import re
import subprocess
import sys
import tomllib
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mlir_prof
from harness import BIN, ROOT, run_tool, shared_file
from mlir_prof.result import take_step_options

S = jax.ShapeDtypeStruct
WEIGHTS, INPUTS = S((64, 32), jnp.float32), S((16, 64), jnp.float32)
PRODUCT_FLOPS = 2 * 16 * 64 * 32


def layer(weights, inputs):
    with jax.named_scope("dense"):
        return jnp.tanh(inputs @ weights)


def step(weights, inputs):
    gradient = jax.grad(lambda weights: layer(weights, inputs).sum())(weights)
    with jax.named_scope("optimizer"):
        return weights - gradient


def estimate(model, *args, **options):
    return mlir_prof.measure(model, *args, device="h100", **options)


def list_products(result):
    return [
        (row["scope"], row["flops"])
        for row in result.rows
        if "dot" in row["op"] and row["executions"]
    ]


@pytest.mark.filterwarnings("ignore:.*unknown cost")
def test_layers(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    scopes = {"a/x/f": 1, "a/x/g": 2, "a/y/f": 4, "jvp(b/c)/f": 16, "a/y/g": None, "alone": 8}
    lines = [
        f'%v{i + 1} = "vendor.op"(%v{i}) {{{f"prof.given_us = {us}.0" if us else ""}}}'
        f' : (tensor<4xf32>) -> tensor<4xf32> loc("{scope}")'
        for i, (scope, us) in enumerate(scopes.items())
    ]
    head = "func.func @main(%v0: tensor<4xf32>) -> tensor<4xf32> {"
    result = estimate("\n".join([head, *lines, "return %v6 : tensor<4xf32>}"]))
    expected = [("b/c", 16, 0), ("alone", 8, 0), ("a/y", 4, 1), ("a/x", 3, 0)]
    assert [tuple(row.values())[:3] for row in result.layers()] == expected
    outer = [("b", 16, 0), ("alone", 8, 0), ("a", 7, 1)]
    assert [tuple(row.values())[:3] for row in result.layers(1)] == outer


def test_result_of_a_function(tmp_path):
    result = mlir_prof.measure(step, WEIGHTS, INPUTS, device="cpu", ceilings=False)
    assert list_products(result) == [
        ("jit(step)/jvp(dense)/dot_general", PRODUCT_FLOPS),
        ("jit(step)/transpose(jvp(dense))/dot_general", PRODUCT_FLOPS),
    ]
    assert len(result.ops) == len(result.rows)
    assert "test_package.py" in next(
        row["loc"] for row in result.rows if row["source"] == "measured"
    )
    assert result.total_us == pytest.approx(sum(row["run_time_us"] for row in result.rows))
    assert result.step_time_us == pytest.approx(result.total_us)
    assert result.step_breakdown()["steps"][0]["step_ms"] == pytest.approx(
        result.total_us / 1e3, abs=1e-4
    )
    assert result.phase_breakdown()["phases"]["backward"] > 0
    assert result.peak_memory_bytes >= 4 * (2 * 64 * 32 + 16 * 64)
    assert str(result).startswith("Step: ")

    folder = tmp_path / "it's a, föl der"
    folder.mkdir()
    result.save(folder / "step.mlir")
    assert mlir_prof.Result.load(folder / "step.mlir").rows == result.rows
    assert result.graph(folder / "step.png").startswith("digraph")
    assert (folder / "step.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in result.graph(color="heat")._repr_svg_()
    assert result.report(folder / "report.html").html == (folder / "report.html").read_text()
    assert result._repr_html_().startswith("<iframe")


def test_a_description_decides_what_jax_lowers_for(tmp_path):
    figures = json.loads((ROOT / "share/prof/devices/l4.json").read_text())
    args = jnp.ones((8, 4)), jnp.ones((2, 4, 4)), jnp.array([4, 4])
    for kind in "cpu", "cuda":
        (device := tmp_path / "mine.json").write_text(json.dumps(figures | {"kind": kind}))
        with warnings.catch_warnings(action="ignore"):
            result = mlir_prof.measure(jax.lax.ragged_dot, *args, device=device)
        assert ("chlo.ragged_dot" in result.module) == (kind == "cuda")


def test_step_options_reach_the_views(tmp_path):
    result = estimate(step, WEIGHTS, INPUTS)
    slow = result.with_step(launch_us=100)
    assert slow.step_time_us > 200 > result.step_time_us
    slow.timeline(path := tmp_path / "step.json")
    for breakdown in (slow.step_breakdown(), mlir_prof.Trace(path).step_breakdown()):
        assert breakdown["steps"][0]["step_ms"] == pytest.approx(slow.step_time_us / 1e3, abs=1e-4)


def test_measure_passes_on_each_option_that_only_the_step_has():
    def list_options(name):
        text = run_tool("prof-opt", f"--help={name}").stdout
        return {each.replace("-", "_") for each in re.findall(r"(?m)^ {4}--([\w-]+)", text)}

    every, measuring = list_options("estimate-step"), list_options("measure-op-cost")
    of_the_report = {"file", "format", "quiet", "trace"}
    assert take_step_options(dict.fromkeys(every)).keys() == every - measuring - of_the_report


def test_every_form_of_a_jax_model(tmp_path):
    jitted = jax.jit(layer)
    lowered = jitted.lower(WEIGHTS, INPUTS)
    exported = jax.export.export(jitted)(WEIGHTS, INPUTS)
    (text := tmp_path / "layer.mlir").write_text(lowered.as_text(debug_info=True))
    (wide := tmp_path / "utf16.mlir").write_text(text.read_text(), encoding="utf-16")
    (artifact := tmp_path / "layer.bin").write_bytes(exported.serialize())
    forms = lowered, exported, exported.serialize(), exported.mlir_module_serialized, artifact
    for model in (*forms, text, str(text), text.read_text(), text.read_bytes(), wide):
        assert list_products(estimate(model)) == [("jit(layer)/dense/dot_general", PRODUCT_FLOPS)]
    result = estimate(jitted, np.zeros((64, 32), "f"), kwargs={"inputs": INPUTS})
    assert list_products(result)[0][1] == PRODUCT_FLOPS


def test_symbolic_sizes_are_bound():
    inputs = S(jax.export.symbolic_shape("batch, 64"), jnp.float32)
    exported = jax.export.export(jax.jit(layer), platforms=("cpu", "cuda"))(WEIGHTS, inputs)
    data = exported.serialize()
    for result in (estimate(data, WEIGHTS, INPUTS), estimate(data, batch_size=16)):
        assert [flops for _, flops in list_products(result)] == [PRODUCT_FLOPS]
        assert not result.lower_bound
    with pytest.raises(mlir_prof.ExportError, match=r"float32\[batch,64\]"):
        estimate(data)
    text = """func.func @main(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
      %0 = stablehlo.add %x, %x : tensor<?x8xf32>
      return %0 : tensor<?x8xf32>
    }"""
    assert estimate(text, np.zeros((5, 8))).rows[0]["flops"] == 40


def test_a_model_need_not_fit_in_memory():
    weights, inputs = S((2**20, 2**20), jnp.bfloat16), S((8, 2**20), jnp.bfloat16)
    with pytest.warns(mlir_prof.ProfWarning, match="GiB"):
        assert estimate(layer, weights, inputs).peak_memory_bytes > 2**41


def test_captured_weights_are_not_printed():
    weights = np.random.default_rng(0).standard_normal((1024, 1024), np.float32)
    result = estimate(lambda inputs: inputs @ weights, S((4, 1024), jnp.float32))
    assert len(result.module) < 20_000
    assert result.total_us > 0


def test_a_step_that_does_not_fit_warns_at_the_caller():
    result = estimate(jnp.tanh, S((8192, 8192), jnp.float32)).with_step(device_memory_gib=0.1)
    with pytest.warns(mlir_prof.ProfWarning, match="exceeds device memory") as caught:
        assert result.step["fits"] is False
    assert [each.filename for each in caught] == [__file__]


def test_unknown_ops_warn_at_the_caller():
    with pytest.warns(mlir_prof.ProfWarning, match="lower bound") as caught:
        result = estimate(jnp.conj, S((64,), jnp.complex64))
    assert caught[0].filename == __file__
    assert result.lower_bound
    assert "at least" in repr(result)


@pytest.mark.parametrize(
    ("model", "args", "options", "message"),
    [
        ("func.func @main( {", (), {}, "1:1.: error: expected"),
        ("absent.onnx", (), {}, "No such file.*absent.onnx"),
        (42, (), {}, "int is no model"),
        (b"\0\1\2", (), {}, "is not MLIR, ONNX"),
        (layer, (INPUTS, INPUTS), {}, "jax export failed: dot_general requires"),
        (layer, (WEIGHTS, INPUTS), {"train": True}, "for PyTorch modules"),
        (layer, (WEIGHTS, INPUTS), {"fusoin": "none"}, "no such option fusoin"),
        (layer, (WEIGHTS, INPUTS), {"cluster": "absent.json"}, "cluster file 'absent.json'"),
    ],
)
def test_errors_carry_the_diagnostic(model, args, options, message):
    with pytest.raises(mlir_prof.ProfError, match=message) as error:
        estimate(model, *args, **options)
    assert error.value.diagnostic == str(error.value)


def test_frameworks_are_optional():
    code = """
import sys
sys.modules.update(dict.fromkeys(["jax", "numpy", "onnx", "pandas"]))
import mlir_prof
text = "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> { return %x : tensor<8xf32> }"
assert mlir_prof.measure(text, device="h100").ops == []
mlir_prof.measure(b"\\x08\\x09")
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "python", capture_output=True, text=True
    )
    assert done.stderr.endswith("this model needs onnx: pip install 'mlir-prof[onnx]'\n")


def test_cluster_gives_the_logs_own_time(tmp_path):
    log = shared_file("nccl/superbench_a100x8_all_reduce.log")
    *_, last = (
        line.split() for line in log.read_text().splitlines() if "float" in line and "sum" in line
    )
    mlir_prof.Cluster.fit(log).save(path := tmp_path / "cluster.json")
    answer = mlir_prof.Cluster.load(path).query("all_reduce", int(last[0]))
    assert answer["time_us"] == float(last[-8])
    assert json.loads(path.read_text())["ranks_per_host"] == 8


def test_recorded_times_reach_a_result(tmp_path):
    jitted, args = jax.jit(step), (jnp.ones((64, 32)), jnp.ones((16, 64)))
    jitted(*args).block_until_ready()
    with jax.profiler.trace(tmp_path / "trace"):
        for number in range(3):
            with jax.profiler.StepTraceAnnotation("step", step_num=number):
                jitted(*args).block_until_ready()
    trace = mlir_prof.Trace(tmp_path / "trace")
    assert len(trace.step_breakdown()["steps"]) == 3
    assert trace.phase_breakdown()["total_ms"] > 0
    assert "<html" in trace.report().html
    result = mlir_prof.Result(mlir_prof.export(jitted, *args)).with_trace(trace)
    assert "traced" in {row["source"] for row in result.rows}


def test_the_wheel_has_the_programs_of_the_build():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    built = {path.name for path in BIN.glob("prof-*")}
    assert set(project["scripts"]) - built <= {"prof-worker-cuda", "prof-worker-opencl"}


def test_notes_are_warnings(monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.warns(mlir_prof.ProfWarning, match="using the CPU, as"):
        mlir_prof.measure(jnp.tanh, S((8,), jnp.float32), ceilings=False, db=tmp_path / "costs.db")
