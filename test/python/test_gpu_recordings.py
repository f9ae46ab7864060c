"""What `scripts/gpu-check` takes to a GPU host and records there, as far as a CPU can show."""

import csv
import gzip
import json
import math
import os
import re
import subprocess
import sys
import tarfile
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

from gpu_check.bundle import Bundle
from gpu_check.packing import pack as packing
from gpu_check.packing.portable import HOST_LIBRARY, copy_with_libraries
from gpu_check.processes import CheckError, Deadline, Scratch
from gpu_check.report import Section
from gpu_check.tables import TABLES, Table
from gpu_check.tables.case import Case
from gpu_check.tables.models import jax_llama, jax_step
from gpu_check.tables.op_cases import count_flops, list_host_cases, list_op_cases
from gpu_check.tables.recorders import jax_steps, torch_trace
from gpu_check.tables.step_cases import list_jax_steps, list_torch_steps
from gpu_check.tables.supervisor import Settings, fill
from harness import BIN, ROOT, SANITIZED, shared_file

EXAMPLE = ROOT / "examples/transformer_block.mlir"
# A case's name says what it does.
SCRIPTED_RECORDER = """
import os, time

is_poisoned = False

def describe(device):
    if is_poisoned:
        raise RuntimeError("an illegal memory access was encountered")
    return {"device": os.environ.get("DEVICE_NAME", "Test GPU"), "software": "none"}

def record(case, device, folder):
    global is_poisoned
    print("a library's chatter", flush=True)
    describe(device)
    is_poisoned = case.name == "poison"
    if case.name in ("raise", "poison"):
        raise ValueError("no such kernel")
    if case.name == "crash":
        os._exit(7)
    if case.name == "hang":
        time.sleep(600)
    return [{"process": os.getpid(), "us": case.sizes["n"] / 3}]
"""


def read_rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def name_case(case):
    return case.file_stem


@pytest.fixture
def run_script(tmp_path):
    """Fills a table of the named cases. Returns its rows, and the report's checks by name."""
    (tmp_path / "scripted.py").write_text(SCRIPTED_RECORDER)

    def run(names, seconds=60, device_name="Test GPU", **changes):
        cases = [Case(name, "v", "m", "f32", {"n": n}) for n, name in enumerate(names.split())]
        table = Table("Script", "script", "scripted", lambda _: cases, "process us", 1, 30)
        environment = {
            "PYTHONPATH": f"{ROOT / 'benchmarks'}:{tmp_path}",
            "DEVICE_NAME": device_name,
        }
        settings = Settings(tmp_path, "cuda", sys.executable, environment, Scratch(tmp_path))
        section = Section("script", "Script")
        fill(replace(table, **changes), settings, section, Deadline(seconds))
        path = tmp_path / device_name.lower().replace(" ", "-") / "script.csv"
        rows = read_rows(path) if path.exists() else []
        return rows, {check.name.split()[0]: check for check in section.checks}

    return run


def test_a_failing_case_loses_only_its_own_row(run_script):
    rows, checks = run_script("a raise b poison c crash d hang e", case_seconds=2)
    assert [(row["name"], row["us"]) for row in rows[:2]] == [("a", "0.0"), ("b", "0.66667")]
    assert [row["name"] for row in rows[2:]] == ["c", "d", "e"]
    # Only a plain exception leaves the process usable.
    assert rows[0]["process"] == rows[1]["process"]
    assert len({row["process"] for row in rows}) == 4
    assert "5 of 9 cases" in checks.pop("Script").detail
    assert {check.verdict for check in checks.values()} == {"failed"}
    assert "no such kernel" in checks["raise"].detail
    assert "no such kernel" in checks["poison"].detail
    assert "status 7" in checks["crash"].detail
    assert "ran out of time" in checks["hang"].detail


def test_sizes_of_a_case_that_crashed_wait_until_last(run_script):
    rows, _ = run_script("crash crash crash a crash b")
    assert [row["name"] for row in rows] == ["a", "b"]
    assert rows[0]["process"] == rows[1]["process"]


def test_the_deadline_keeps_what_is_done_and_a_later_run_goes_on(run_script):
    start = time.monotonic()
    first, checks = run_script("a b hang c", seconds=3)
    assert time.monotonic() - start < 10
    assert [row["name"] for row in first] == ["a", "b"]
    # The case that was cut short has not failed.
    assert [(name, check.verdict) for name, check in checks.items()] == [("Script", "missed")]
    assert "the 2 left" in checks["Script"].detail

    rows, checks = run_script("a b fixed c")
    assert rows[:2] == first
    assert [row["name"] for row in rows[2:]] == ["fixed", "c"]
    assert checks["Script"].verdict == "passed"


def test_isolated_cases_have_a_process_each_and_leave_none(run_script):
    rows, _ = run_script("a b c", isolated=True)
    assert len({row["process"] for row in rows}) == 3
    assert not any(Path("/proc", row["process"]).exists() for row in rows)


def test_each_device_has_its_own_tables_with_their_method(run_script, tmp_path):
    run_script("a b")
    run_script("a b c")
    rows, _ = run_script("a", device_name="Other GPU")
    assert [row["name"] for row in rows] == ["a"]
    (setup,) = read_rows(tmp_path / "test-gpu/setup.csv")
    assert (setup["table"], setup["device"]) == ("script", "Test GPU")
    method = (tmp_path / "test-gpu/README.md").read_text()
    assert all(f"`{table.stem}.csv`" in method for table in TABLES.values())


def test_a_table_with_other_columns_is_left_alone(run_script):
    before, _ = run_script("a")
    with pytest.raises(CheckError, match="other columns"):
        run_script("a b", columns="process us bytes")
    assert run_script("a")[0] == before


def test_a_missing_framework_skips_its_table(run_script):
    rows, checks = run_script("a", recorder="no_such_framework")
    assert not rows
    assert checks["Script"].verdict == "skipped"
    assert checks["Script"].detail == "no_such_framework is not installed"


@pytest.mark.parametrize("on_cpu", [False, True])
@pytest.mark.parametrize("name", TABLES)
def test_no_two_cases_share_a_key(name, on_cpu):
    cases = TABLES[name].list_cases(on_cpu)
    assert len({case.key for case in cases}) == len(cases) >= 5
    if TABLES[name].isolated:
        assert len({case.file_stem for case in cases}) == len(cases)


def test_every_series_has_a_turn_before_any_has_a_second():
    cases = list_op_cases(False)
    series = {case.series for case in cases}
    assert {case.series for case in cases[: len(series)]} == series
    assert series <= {case.series for case in list_host_cases(False)}


def test_flops():
    stem = {"batch": 1, "side": 224, "inputs": 3, "outputs": 64}
    stem |= {"window": 7, "stride": 2, "groups": 1}
    assert count_flops(Case("convolution", "nhwc", "forward", "bf16", stem)) == 2 * 118_013_952
    sizes = {"batch": 2, "queries": 3, "keys": 3, "heads": 4, "kv_heads": 1, "head_dim": 8}
    full = Case("attention", "flash-full", "forward", "bf16", sizes)
    assert count_flops(full) == 2 * 4 * 2 * (2 * 3 * 3 * 8)
    assert count_flops(replace(full, variant="flash-causal")) == count_flops(full) * 6 / 9
    assert count_flops(replace(full, mode="backward")) == count_flops(full) * 2.5


def make_gpu_trace(rounds):
    """Each round has two kernels of 5 and 3 µs when cold, and of 4 and 2 µs when warm."""
    gate = "at::cuda::(anonymous namespace)::spin_kernel(long)", 300
    flush = "void at::native::vectorized_elementwise_kernel<4, bitwise_not_kernel_cuda>", 40
    main, fold = "void at::native::(anonymous namespace)::norm<float>(int)", "fold"
    launches = [gate, flush, gate, (main, 5), (fold, 3), gate, (main, 4), (fold, 2)] * rounds
    events, now = [], 0
    for name, us in [*launches, gate]:
        events.append({"cat": "kernel", "name": name, "ts": now, "dur": us})
        now += us + 1
    return events


def summarize_gpu_trace(events):
    others = [{"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 700, "dur": 9}, {"ph": "M"}]
    work = torch_trace.list_work(others + events[::-1], "cuda")
    return torch_trace.summarize_op(torch_trace.split_at_gates(work))


def test_no_lost_record_changes_an_ops_times():
    events = make_gpu_trace(5)
    expected = {"cold_us": 8, "warm_us": 6, "warm_span_us": 7, "spread": 0, "launches": 2}
    expected["kernel"] = "norm<float>(int)"
    assert summarize_gpu_trace(events) == expected
    for lost in range(len(events)):
        assert summarize_gpu_trace(events[:lost] + events[lost + 1 :]) == expected, lost


@pytest.mark.parametrize("rounds", [0, 2])
def test_too_few_samples_are_refused(rounds):
    with pytest.raises(RuntimeError, match=f"only {rounds} complete samples"):
        summarize_gpu_trace(make_gpu_trace(rounds))


def test_a_real_gpu_profile_gives_kernels_with_their_instructions():
    trace = shared_file("traces/jax08_mi300x_x8_conv.xplane.pb")
    launches = list(jax_steps.list_launches(trace, "cuda"))
    assert ("cudnn-conv.1", "Im3d2Col.kd", pytest.approx(16.76)) in launches
    assert not any("hipModuleLaunchKernel" in kernel for _, kernel, _ in launches)


# Llama 3.2 1B has 1,235,814,400, and here a head of its own.
LLAMA_1B_PARAMETERS = 1_235_814_400 + 128256 * 2048
RESNET50_PARAMETERS = 25_557_032
MOE_PARAMETERS = 4 * 2048 * (2 + 2 * 2048 + 2 * 512 + 8 + 8 * 3 * 4096) + 2048 * (2 * 32000 + 1)


@pytest.mark.parametrize("case", list_jax_steps(False), ids=name_case)
def test_full_size_jax_steps_have_the_published_sizes(case):
    step = jax_step.build(case, "cpu")
    expected = {
        "llama": LLAMA_1B_PARAMETERS,
        "moe": MOE_PARAMETERS,
        "resnet50": RESNET50_PARAMETERS,
    }
    assert sum(math.prod(x.shape) for x in jax.tree.leaves(step.weights)) == expected[case.name]
    state, result = jax.eval_shape(step.function, step.state, step.constants)
    # Or it could not be donated.
    assert state == step.state
    assert result.shape == ((16, 1, 128256) if case.mode == "decode" else ())


def test_jax_experts_equal_a_dense_sum():
    rng = np.random.default_rng(0)
    shapes = {"router": (8, 4), "gate": (4, 8, 6), "up": (4, 8, 6), "down": (4, 6, 8)}
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    x = rng.standard_normal((2, 5, 8), np.float32)
    scores = x @ weights["router"]
    shares = np.exp(scores) * (scores >= np.sort(scores)[..., -2:-1])
    gate, up = (np.einsum("bsh,ehf->bsef", x, weights[name]) for name in ("gate", "up"))
    inner = gate / (1 + np.exp(-gate)) * up * (shares / shares.sum(-1, keepdims=True))[..., None]
    found = jax.jit(jax_llama.run_experts, static_argnums=2)(x, weights, 2)
    expected = np.einsum("bsef,efh->bsh", inner, weights["down"])
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("variant", ["decode", "scanned"])
def test_a_jax_step_is_recorded_with_its_program(tmp_path, variant):
    (case,) = (case for case in list_jax_steps(True) if variant in case.series)
    table = replace(TABLES["jax-step-table"], list_cases=lambda _: [case])
    environment = {"PYTHONPATH": str(ROOT / "benchmarks")}
    settings = Settings(tmp_path, "cpu", sys.executable, environment, Scratch(tmp_path))
    section = Section("steps", "Steps")
    fill(table, settings, section, Deadline(120))
    assert [check.verdict for check in section.checks] == ["passed"], section.checks

    (row,) = read_rows(tmp_path / "cpu/jax_steps.csv")
    assert int(row["planned_bytes"]) > 2 * int(row["parameters"]) == 2 * 19616
    assert float(row["step_ms"]) > 0
    stem = tmp_path / "cpu/jax_steps" / case.file_stem
    hlo = gzip.decompress(stem.with_suffix(".hlo.gz").read_bytes()).decode()
    assert "is_scheduled=true" in hlo
    assert (" while(" in hlo) == (variant == "scanned")
    assert str(ROOT) not in hlo
    kernels = read_rows(stem.with_suffix(".csv"))
    assert all(f"%{kernel['op']} = " in hlo for kernel in kernels)
    total_us = sum(float(kernel["total_us"]) for kernel in kernels)
    assert float(row["kernel_ms"]) == pytest.approx(total_us / 1e3, rel=1e-3)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers' runtime is not packed")
def test_copied_programs_load_nothing_of_the_build(tmp_path):
    copy_with_libraries([BIN / "prof-opt"], tmp_path)
    command = tmp_path / "bin/prof-opt", EXAMPLE, "--measure-op-cost=device=h100"
    environment = os.environ | {"LD_DEBUG": "libs", "LD_BIND_NOW": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "prof.run_time_us" in result.stdout
    loaded = [Path(path) for path in re.findall(r"calling init: (\S+)", result.stderr)]
    packed = {path.resolve() for path in loaded if not HOST_LIBRARY.match(path.name)}
    assert packed == set((tmp_path / "lib").iterdir())
    assert any(path.name.startswith("libMLIR") for path in packed)
    assert not any(path.name.startswith("libicu") for path in packed)


def test_packing_fails_over_the_limit(tmp_path, capsys):
    bundle = Bundle(tmp_path / "bundle")
    assert packing.SIZE_LIMIT == 60_000_000
    assert packing.pack(bundle, ["op-table"], set(), "sm_90", record=False)
    (bundle.folder / "ballast").touch()
    os.truncate(bundle.folder / "ballast", packing.SIZE_LIMIT)
    assert not packing.pack(bundle, ["op-table"], set(), "sm_90", record=False)
    assert "over 60 MB" in capsys.readouterr().err


def run_bundle(bundle, *flags):
    """Returns the report's JSON."""
    command = sys.executable, bundle.folder / "check.py", "--python", sys.executable, *flags
    result = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(bundle.folder.with_name("gpu-report.json").read_text())
    verdicts = {check["verdict"] for section in report.values() for check in section["checks"]}
    assert result.returncode == bool(verdicts & {"failed", "missed"}), result.stderr
    return report


@pytest.mark.parametrize(
    "has_tools", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["own", "packed"]
)
def test_one_command_costs_every_packed_model(tmp_path, monkeypatch, has_tools):
    (tmp_path / "broken.mlir").write_text("no module")
    (tmp_path / "good.mlir").write_text("""
        func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
          %0 = stablehlo.tanh %x : tensor<64xf32>
          return %0 : tensor<64xf32>
        }""")
    monkeypatch.setattr(packing, "SHARED_MODELS", tmp_path)
    bundle, parts = Bundle(tmp_path / "bundle"), {"worker", "tools"} if has_tools else {"worker"}
    assert packing.pack(bundle, ["prof-opt"], parts, "sm_90", record=False)
    flags = "--cpu", "--worker", BIN / "prof-worker-cpu", *(() if has_tools else ("--bin", BIN))
    section = run_bundle(bundle, *flags)["prof-opt"]
    verdicts = {check["name"]: check["verdict"] for check in section["checks"]}
    assert verdicts == {"broken": "failed", "good": "passed"}
    assert [(op["op"], op["source"]) for op in section["good"]["ops"]] == [
        ("stablehlo.tanh", "measured")
    ]


def test_a_section_that_was_not_packed_says_so(tmp_path):
    bundle = Bundle(tmp_path / "bundle")
    assert packing.pack(bundle, ["op-table"], set(), "sm_90", record=False)
    checks = run_bundle(bundle, "--only", "correctness")["setup"]["checks"]
    assert checks[-1]["detail"] == "the bundle has no jobs; pack it with the same --only"


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.slow
def test_a_bundle_records_every_table(tmp_path, torch):
    bundle = Bundle(tmp_path / "bundle")
    assert packing.pack(bundle, list(TABLES), set(), "sm_90", record=False)
    report = run_bundle(bundle, "--cpu", "--time-limit", "1500")
    assert list(report) == list(TABLES)
    with tarfile.open(tmp_path / "gpu-report.tgz") as archive:
        archived = archive.getnames()
    may_be_empty = {"clock_mhz", "power_w", "temperature_c", "flops"}
    may_be_empty |= {"peak_bytes", "resident_bytes", "reserved_bytes"}
    for name, table in TABLES.items():
        assert [check["verdict"] for check in report[name]["checks"]] == ["passed"]
        assert f"cpu/{table.stem}.csv" in archived
        rows = read_rows(tmp_path / f"gpu-tables/cpu/{table.stem}.csv")
        keys = {tuple(row.values())[:5] for row in rows}
        assert keys == {case.key for case in table.list_cases(True)}
        assert {column for row in rows for column in row if not row[column]} <= may_be_empty


@pytest.mark.slow
def test_full_size_ops_have_pytorchs_flops_and_the_stated_sizes(torch):
    from torch.utils.flop_counter import FlopCounterMode

    from gpu_check.tables.recorders.torch_ops import prepare

    for case in list_op_cases(False):
        # Fused optimizers take no meta tensors.
        if case.name == "optimizer":
            continue
        call = prepare(case, "meta")
        with FlopCounterMode(display=False) as counter:
            result = call()
        if case.name in ("elementwise", "cast", "copy", "norm", "softmax"):
            first = result[0] if case.mode == "backward" else result
            assert first.numel() == case.sizes["rows"] * case.sizes["columns"], case
            assert first.is_contiguous(), case
        # PyTorch's count knows no masks, and no groups in a filter's gradient. On meta tensors it
        # also sees unfused attention, and it has no formula for int8.
        is_masked, is_grouped = "causal" in case.variant, case.sizes.get("groups", 1) > 1
        is_comparable = case.mode == "forward" or (case.name == "convolution" and not is_grouped)
        if count_flops(case) and is_comparable and not is_masked and case.dtype != "int8":
            assert count_flops(case) == counter.get_total_flops(), case


@pytest.mark.slow
@pytest.mark.parametrize("case", list_torch_steps(False), ids=name_case)
def test_full_size_torch_models_have_the_published_sizes(torch, case):
    from gpu_check.tables.models.torch_step import build

    expected = {
        "llama": LLAMA_1B_PARAMETERS if case.mode == "train" else 8_030_261_248,
        "moe": MOE_PARAMETERS,
        "resnet50": RESNET50_PARAMETERS,
        "gpt2": 124_439_808,
        # Without the pooler and the two token types.
        "bert": 335_141_888 - 1024 * 1025 - 2 * 1024,
        "mlp": 1025 * (4 * 1024 + 10),
    }
    model, _ = build(case, "meta")
    assert sum(parameter.numel() for parameter in model.parameters()) == expected[case.name]


@pytest.mark.slow
def test_looped_and_grouped_experts_agree(torch):
    from gpu_check.tables.models.torch_llama import GroupedExperts, LoopedExperts

    sizes = {"hidden": 16, "ffn": 32, "experts": 4, "top_k": 2}
    looped, grouped = LoopedExperts(sizes), GroupedExperts(sizes)
    grouped.router = looped.router
    for name in ("gate", "up", "down"):
        matrices = [getattr(expert, name).weight for expert in looped.experts]
        getattr(grouped, name).data = torch.stack(matrices)
    x = torch.randn(2, 9, 16)
    torch.testing.assert_close(grouped(x), looped(x))
