"""Reading HLO text, against XLA's own parser, JAX's values and counts worked out by hand."""

import gzip
import json
import math
import random
import re

import jax
import numpy as np
import pytest
from jax.interpreters.mlir import make_ir_context

from harness import ROOT, run_tool, shared_file
from hlo_samples import FUNCTIONS, GATHER, loop, with_gradient
from mlir_prof.xla.modules import convert_hlo
from stepping import ON_H100S, estimate

SCHEDULED = (ROOT / "test/Inputs/scheduled.hlo").read_text()


def cost(prof, text, name="module.hlo"):
    flags = *ON_H100S, "--export-op-costs=format=json", "-o", prof.annotated
    return json.loads(run_tool("prof-opt", prof.write(name, text), *flags).stdout)


def count_dot_flops(costs):
    dots = (row for row in costs["ops"] if row["op"].endswith(("dot", "dot_general")))
    return sum(row["flops"] * row["executions"] for row in dots)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_unoptimised_hlo_gives_the_values_of_jax(prof, name):
    function, *shapes = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    args = [rng.standard_normal(shape, np.float32) for shape in shapes]
    lowered = jax.jit(function).lower(*args)
    expected = jax.device_get(lowered.compile()(*args))
    actual = prof.run(lowered.as_text("hlo"), args, expected)
    for ours, theirs in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_flops_are_the_same_before_and_after_optimisation(prof):
    args = (jax.ShapeDtypeStruct(shape, "float32") for shape in ((64, 32), (5, 32, 32)))
    lowered = jax.jit(with_gradient(loop)).lower(*args)
    for text in lowered.as_text("hlo"), lowered.compile().as_text():
        costs = cost(prof, text)
        assert count_dot_flops(costs) == 5 * 3 * 2 * 64 * 32 * 32
        assert costs["unknown_ops"] == 0


def read_groups(text):
    return json.loads(re.search(r"replica_groups = dense<(\[.*?\])>", text)[1])


def read_own_groups(prof, text):
    return read_groups(run_tool("prof-opt", prof.write("groups.hlo", text)).stdout)


@pytest.mark.parametrize("seed", range(8))
def test_iota_groups_are_those_of_xla(prof, seed):
    rng = random.Random(seed)
    sizes = [rng.choice((2, 2, 3, 4)) for _ in range(3)]
    order, count, size = rng.sample(range(3), 3), math.prod(sizes), rng.choice(sizes)
    groups = f"[{count // size},{size}]<={sizes}T{tuple(order)}".replace(" ", "")
    text = GATHER.format(count=count, size=size, groups=groups)
    with make_ir_context():
        assert read_own_groups(prof, text) == read_groups(str(convert_hlo(text)))


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ("{{0,3},{1,2}}", [[0, 3], [1, 2]]),
        ("mesh['x'=2,'y'=2] {'x'}", [[0, 2], [1, 3]]),
        ("mesh['x'=2,'y'=2] {'y','x'}", [[0, 2, 1, 3]]),
        ("mesh['x'=4] {'x':(1)2}", [[0, 2], [1, 3]]),
        ("mesh['x'=2,'y'=2], device_ids=(3,2,1,0) {'y'}", [[3, 2], [1, 0]]),
        ("mesh['x'=2,'y'=2], device_ids=([2,2]T(1,0)) {'y'}", [[0, 2], [1, 3]]),
    ],
)
def test_other_forms_of_groups(prof, groups, expected):
    text = GATHER.format(count=4, size=len(expected[0]), groups=groups)
    assert read_own_groups(prof, text) == expected


def test_a_scheduled_module_keeps_its_fusions_and_names(prof):
    rows = {row["scope"].rpartition("/")[2]: row for row in cost(prof, SCHEDULED)["ops"]}
    dot = rows["dot_general"]
    assert (dot["flops"], dot["executions"]) == (2 * 4096**3, 3)
    assert dot["loc"].startswith("model.py:7")
    assert (rows["mul"]["source"], rows["tanh"]["source"]) == ("fused", "modelled")


def test_a_scheduled_module_keeps_its_order(prof):
    lines = SCHEDULED.splitlines(keepends=True)
    done = next(number for number, line in enumerate(lines) if "all-reduce-done(" in line)
    lines.insert(done - 2, lines.pop(done))
    steps = []
    for text in SCHEDULED, "".join(lines):
        cost(prof, text)
        steps.append(estimate(prof.annotated))
    hidden, exposed = steps
    assert hidden["exposed_communication_us"] < 0.01 * hidden["communication_us"]
    assert exposed["exposed_communication_us"] == pytest.approx(exposed["communication_us"])
    assert hidden["step_time_us"] < exposed["step_time_us"]


def test_the_spellings_of_newer_releases(prof):
    """A tuple's element as `#N`, and an `async-start` under its op's name."""
    newer = re.sub(r"  %(product|output) = .*\n", "\n", SCHEDULED)
    newer = newer.replace("(%product)", "(%gemm#0)").replace("(%output,", "(%while#1,")
    array = "f32[4096,4096]{1,0}"
    newer = newer.replace(f"{array} all-reduce-start", f"(({array}), {array}) all-reduce-start")
    times = ([row["run_time_us"] for row in cost(prof, x)["ops"]] for x in (newer, SCHEDULED))
    assert next(times) == next(times)


def test_tiles_do_not_change_a_time(prof):
    plain = """HloModule m, is_scheduled=true
    product {
      a = bf16[2048,1024]{1,0} parameter(0)
      ROOT dot = bf16[2048,2048]{1,0} dot(a, a), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    }
    ENTRY main {
      x = bf16[2048,1024]{1,0} parameter(0)
      ROOT gemm = bf16[2048,2048]{1,0} fusion(x), kind=kCustom, calls=product, backend_config={
        "fusion_backend_config":{"kind":"__triton_gemm","triton_gemm_config":{"block_m":"TILE"}}}
    }"""
    small, large = (cost(prof, plain.replace("TILE", tile)) for tile in ("16", "128"))
    assert small["total_us"] == large["total_us"] > 0


def test_the_profile_has_one_run_of_each_instruction(prof):
    rows = {row["op"].partition(".")[2]: row for row in cost(prof, SCHEDULED)["ops"]}
    path = prof.folder / "profile.pbtxt"
    run_tool("prof-opt", prof.annotated, f"--export-xla-profile=file={path}")
    times = dict(re.findall(r'name: "(.*)" cost_us: (\S+)', path.read_text()))
    for name, op in ("gemm", "dot_general"), ("all-reduce-start", "all_reduce"):
        assert float(times[name]) == pytest.approx(rows[op]["run_time_us"], abs=1e-3)


@pytest.mark.parametrize(
    "view", ["report", "timeline", "workflow-graph", "layer-costs", "phase-breakdown"]
)
def test_views_of_a_scheduled_module(prof, view):
    cost(prof, SCHEDULED)
    printed = run_tool("prof-opt", prof.annotated, f"--export-{view}", "-o", "/dev/null").stdout
    assert ("forward" if view == "phase-breakdown" else "layer") in printed


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("multiply(%x, %x)", "multiply(%x, %y)", 11, "y"),
        ("calls=%fused_count", "calls=%absent", 40, "absent"),
        ("[1,8]<=[8]", "[2,8]<=[8]", 48, "groups"),
        ("[1,8]<=[8]", "{{7,99}}", 48, "device 99"),
        ("(%product)", "(%gemm#2)", 39, "no such element"),
        ("%one = s32[] constant", "%one = s32[2] constant", 17, "values"),
        ("%one = s32[]", "%one = s33[]", 17, "s33"),
        pytest.param('"DEFAULT"', "[" * 5000 + "]" * 5000, 37, "nest", id="deep"),
        ("{0}: (0, {}", "{0}: (9, {}", 1, "parameter"),
    ],
)
def test_errors_name_the_line(prof, old, new, line, cause):
    path = prof.write("bad.hlo", SCHEDULED.replace(old, new))
    assert re.search(f"line {line}: .*{cause}", run_tool("prof-opt", path, status=1).stderr)


def test_a_file_that_is_cut_short_is_refused(prof):
    data = SCHEDULED.encode()
    for end in random.Random(0).sample(range(20, len(data) - 3), 12):
        assert "line" in run_tool("prof-opt", prof.write("cut.hlo", data[:end]), status=1).stderr
    cut = prof.write("cut.hlo.gz", gzip.compress(data)[:-20])
    assert "gzip" in run_tool("prof-opt", cut, status=1).stderr


@pytest.mark.parametrize(
    ("name", "flops"),
    [
        ("llama31_70b_bf16_16x8", 8_528_430_660_321_280),
        ("llama31_70b_fp8_16x8", None),
        ("llama3_8b_bf16_activation_offloading_1x8", 386_083_200_172_032),
        ("llama3_8b_cp_bf16_1x4", None),
        ("mixtral_8x7b_bf16_1x8", 471_595_999_035_392),
        ("maxtext_1x1", 140_350_941_298_688),
    ],
)
def test_production_programs(prof, name, flops):
    costs = cost(prof, shared_file(f"hlo/{name}.hlo.gz").read_bytes(), "module.hlo.gz")
    assert costs["unknown_ops"] == 0
    assert flops in (None, count_dot_flops(costs))
