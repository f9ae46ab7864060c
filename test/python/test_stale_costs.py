"""After any change, a module's costs equal a fresh run's, or say that they are stale."""

import json
import random
import re

import pytest

from harness import run_tool
from modules import (
    H100,
    SCALAR,
    SQUARE,
    all_reduce,
    constant,
    costs,
    function,
    loop,
    matmul,
    opt,
    rows,
    step,
    write_cluster,
)
from trace_builder import XProf

VECTOR = "tensor<262144xf32>"
TANH = function(
    "%x: tensor<?x1024xf32>",
    "tensor<?x1024xf32>",
    '%0 = stablehlo.tanh %x : tensor<?x1024xf32> loc("jit(f)/a/tanh")',
    "return %0 : tensor<?x1024xf32>",
)
AT_8 = f"{H100} batch-size=8"


def is_stale(report):
    stale = any((row["reason"] or "").startswith("stale") for row in report["ops"])
    assert report["lower_bound"] or not stale
    return stale


def make_random_module(rng):
    body, names = [constant("%n", 3)], ["%a", "%b"]
    for number in range(8):
        name, (lhs, rhs) = f"%v{number}", rng.choices(names, k=2)
        kind = rng.choice(["tanh", "negate", "add", "multiply", "matmul", "loop"])
        if kind == "loop":
            body.append(loop(name, "%n", lhs, matmul(f"{name}_y", f"{name}_x", rhs)))
            name += "#1"
        elif kind == "matmul":
            body.append(matmul(name, lhs, rhs))
        else:
            operands = lhs if kind in ("tanh", "negate") else f"{lhs}, {rhs}"
            body.append(f"{name} = stablehlo.{kind} {operands} : {SQUARE}")
        names.append(name)
    body.append(f"return {names[-1]}, {rng.choice(names)} : {SQUARE}, {SQUARE}")
    return function(f"%a: {SQUARE}, %b: {SQUARE}", f"{SQUARE}, {SQUARE}", *body)


EDITS = [
    (r"(?<=[a-z,] )%(\d+(#1)?|arg\d)(?=[, ].* : .?tensor<4096)", ["%arg0", "%arg1"]),
    (r"stablehlo\.(tanh|negate)", ["stablehlo.exponential", "stablehlo.abs"]),
    (r"stablehlo\.(add|multiply)(?=.* : tensor<4096)", ["stablehlo.subtract"]),
    (r"dense<3>", ["dense<0>", "dense<50>"]),
    (r"(?<=%arg0: tensor<4096x4096xbf16>)", [" {jax.buffer_donor = true}"]),
    (r"x \[0\]", ["x [1]"]),
]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_edit_is_stale_or_equals_a_fresh_run(seed):
    rng = random.Random(seed)
    costed = opt(make_random_module(rng), H100, "--estimate-step=quiet=true").stdout
    assert not is_stale(costs(costed))
    for pattern, replacements in EDITS * 2:
        if not (places := list(re.finditer(pattern, costed))):
            continue
        place = rng.choice(places)
        edited = costed[: place.start()] + rng.choice(replacements) + costed[place.end() :]
        kept, fresh = costs(edited), costs(edited, "--strip-op-cost", H100)
        assert costs(edited, H100)["total_us"] == fresh["total_us"]
        assert is_stale(kept) or kept["total_us"] == pytest.approx(fresh["total_us"]), edited
        kept, fresh = step(edited), step(edited, "--strip-op-cost", H100)
        assert kept["lower_bound"] or kept["step_time_us"] == pytest.approx(fresh["step_time_us"])


def test_a_dead_matmul_that_comes_to_life_is_stale():
    module = function(
        f"%a: {SQUARE}",
        SQUARE,
        matmul("%0", "%a", "%a"),
        f"%1 = stablehlo.negate %a : {SQUARE}",
        f"return %1 : {SQUARE}",
    )
    edited = opt(module, H100).stdout.replace("negate %arg0", "negate %0")
    version_1 = re.sub(r'(context|program) = "\w+"(, )?', "", edited).replace(", }", "}")
    for each in edited, version_1:
        assert rows(costs(each), "dot_general")[0]["reason"].startswith("stale")
        assert step(each)["lower_bound"]


def test_a_new_bound_gives_new_trips():
    module = function(
        f"%a: {SQUARE}",
        SQUARE,
        constant("%n", 10),
        loop("%l", "%n", "%a", matmul("%l_y", "%l_x", "%a")),
        f"return %l#1 : {SQUARE}",
    )
    edited = opt(module, H100).stdout.replace("dense<10>", "dense<1000>")
    assert rows(costs(edited), "dot_general")[0]["executions"] == 1000
    assert "prof.trips = 1000 " in opt(edited, "--estimate-step=quiet=true").stdout


def test_trips_given_late_do_not_multiply_the_copy_before_the_loop():
    cache, row = "tensor<65536x8192xbf16>", "tensor<1x8192xbf16>"
    update = "%l_y = stablehlo.dynamic_update_slice %l_x, %row, %l_i, %l_0"
    module = function(
        f"%cache: {cache}, %row: {row}, %n: {SCALAR}",
        cache,
        loop(
            "%l",
            "%n",
            "%cache",
            f"{update} : ({cache}, {row}, {SCALAR}, {SCALAR}) -> {cache}",
            kind=cache,
        ),
        f"return %l#1 : {cache}",
    )
    early = step(module, f"{H100} trip-count=1000")["step_time_us"]
    assert step(module, H100, options="trip-count=1000")["step_time_us"] == pytest.approx(early)
    # 2 GiB at 88% of 3,350 GB/s, once.
    (copy,) = rows(costs(module, f"{H100} trip-count=1000"), "while")
    assert (copy["run_time_us"], copy["executions"]) == (pytest.approx(729.7, rel=0.01), 1)


def test_edited_groups_are_stale_and_are_costed_again(tmp_path):
    cluster = write_cluster(tmp_path)
    within = [list(range(8 * group, 8 * group + 8)) for group in range(16)]
    across = [list(range(group, 128, 16)) for group in range(16)]

    def make(groups):
        return function(
            f"%x: {VECTOR}", VECTOR, all_reduce("%0", "%x", groups), f"return %0 : {VECTOR}"
        )

    costed = opt(make(within), H100, cluster).stdout
    edited = re.sub("replica_groups = dense<[^>]*>", f"replica_groups = dense<{across}>", costed)
    assert is_stale(costs(edited))
    fresh = costs(make(across), H100, cluster)["total_us"]
    assert costs(edited, H100)["total_us"] == fresh > 2 * costs(costed)["total_us"]


def test_a_given_time_goes_with_its_attribute(tmp_path):
    cluster = write_cluster(tmp_path)
    op = all_reduce("%0", "%x", [list(range(8))], extra="{prof.given_us = 5000.0}")
    costed = opt(
        function(f"%x: {VECTOR}", VECTOR, op, f"return %0 : {VECTOR}"), H100, cluster
    ).stdout
    edited = re.sub(r"prof.given_us = \S+ : f64, ", "", costed)
    assert is_stale(costs(edited))
    assert costs(edited, H100, cluster)["total_us"] == pytest.approx(20 + 2**20 / 1e5, rel=1e-5)


def test_another_grid_is_costed_again(tmp_path):
    cluster = write_cluster(tmp_path)
    op = f"%0 = shard.all_reduce %x on @grid grid_axes = [0] : {VECTOR} -> {VECTOR}"
    module = "shard.grid @grid(shape = 8)\n" + function(
        f"%x: {VECTOR}", VECTOR, op, f"return %0 : {VECTOR}"
    )
    edited = opt(module, H100, cluster).stdout.replace("shape = 8", "shape = 16")
    assert is_stale(costs(edited))
    assert costs(edited, H100)["total_us"] == pytest.approx(20 + 2**20 / 2.5e4)


def record(path, kernel_us=7):
    trace = XProf().step(0, 0, 100)
    return trace.kernel("tanh", 10, 10 + kernel_us, name="jit(f)/a/tanh").save(path)


@pytest.mark.parametrize("other", ["device=h100 batch-size=65536", "device=b200 batch-size=8"])
def test_a_traced_time_is_for_one_size_and_one_device(tmp_path, other):
    traced = opt(TANH, AT_8, f"--import-trace=files={record(tmp_path / 't.json')}").stdout
    assert costs(traced, AT_8)["total_us"] == 7
    assert costs(traced, f"--measure-op-cost={other}") == costs(TANH, f"--measure-op-cost={other}")


def test_a_module_knows_its_trace_by_its_content(tmp_path):
    trace = record(tmp_path / "run/t.json")
    traced = opt(TANH, AT_8, f"--import-trace=files={trace}").stdout
    assert "/t.json" not in traced
    breakdown = "--export-step-breakdown=format=json"
    for folder in tmp_path, trace.parent:
        assert json.loads(opt(traced, breakdown, cwd=folder).stdout)["steps"][0]["step_ms"] == 0.1
    record(trace, kernel_us=50)
    assert "has changed since it was imported" in opt(traced, breakdown, status=1).stderr
    trace.unlink()
    assert "is not found" in opt(traced, breakdown, status=1).stderr
    assert step(traced)["compute_us"] == 7


def test_times_of_a_cpu_and_a_gpu_make_no_total(prof, tmp_path):
    module = function(
        f"%x: {VECTOR}",
        VECTOR,
        f"%t = stablehlo.tanh %x : {VECTOR}",
        all_reduce("%0", "%t", [list(range(8))]),
        f"return %0 : {VECTOR}",
    )
    report = costs(module, prof.measure_flag(), write_cluster(tmp_path))
    assert rows(report, "all_reduce")[0]["run_time_us"] == pytest.approx(20 + 2**20 / 1e5, rel=1e-5)
    assert report["total_us"] == rows(report, "tanh")[0]["run_time_us"]
    assert report["lower_bound"]


def test_a_diff_fails_a_loop_that_lost_its_trips(prof):
    paths = []
    for bound in "%ten", "%n":
        module = function(
            f"%a: {SQUARE}, %n: {SCALAR}",
            SQUARE,
            constant("%ten", 10),
            loop("%l", bound, "%a", matmul("%l_y", "%l_x", "%a")),
            f"return %l#1 : {SQUARE}",
        )
        paths.append(prof.write(f"{bound[1:]}.mlir", opt(module, H100, "--estimate-step").stdout))
    report = json.loads(run_tool("prof-diff", *paths, "--format", "json", status=1).stdout)
    [step] = (row for row in report["changes"] if row["op"] == "predicted step")
    assert report["total"]["verdict"] == step["verdict"] == "unknown"
