"""Traces that are not what they seem: with records lost, ranks missing or merged, and new names."""

import gzip
import json
import random

import pytest

from harness import run_tool
from trace_builder import ALL_REDUCE, LOADER, TO_DEVICE, Kineto, XProf, ask, columns, lengths

DEVICE_WORK = "kernel", "gpu_memcpy"


def make_busy(steps=10, origin=1000, markers=True):
    """The device computes for 90% of each step."""
    trace = Kineto()
    for start in range(origin, origin + 1000 * steps, 1000):
        if markers:
            trace.step(start, start + 1000)
        for number in range(3):
            at = start + 10 * number
            trace.op("aten::mm", at, at + 8)
            trace.kernel(
                f"k{number}", start + 50 + 300 * number, start + 350 + 300 * number, at + 2, 2
            )
        trace.op("aten::item", start + 40, start + 1000)
    return trace


def drop(trace, is_lost):
    trace.events = [event for event in trace.events if not is_lost(event)]
    return trace


def flagged(report):
    return [number for number, step in enumerate(report["steps"]) if step["flag"]]


def verdicts(report):
    return {
        topic: level
        for topic, level in report["bottlenecks"].items()
        if topic not in ("advice", "next_step")
    }


@pytest.mark.parametrize("kinds", [["kernel"], ["kernel", "cuda_runtime"]])
@pytest.mark.parametrize("end", [4000, 4015])
def test_records_that_stop(tmp_path, kinds, end):
    trace = make_busy()
    late = {
        event["args"]["correlation"]
        for event in trace.events
        if event["cat"] == "cuda_runtime" and event["ts"] > end
    }
    drop(trace, lambda event: event["cat"] in kinds and event["args"]["correlation"] in late)
    report = ask("steps", trace.save(tmp_path / "t.json"))
    assert flagged(report) == list(range(3, 10))
    assert report["summary"]["device_compute_ms"]["mean"] == 0.9
    assert report["runs"][0]["ranks"][0]["warnings"]


def test_records_that_stop_in_xprof(tmp_path):
    trace = XProf()
    for number in range(6):
        trace.step(number, 1000 * number, 1000 * number + 1000)
        if number < 2:
            trace.kernel("gemm", 1000 * number + 10, 1000 * number + 910)
    assert flagged(ask("steps", trace.save(tmp_path / "t.json"))) == [2, 3, 4, 5]


def test_no_advice_rests_on_an_incomplete_trace(tmp_path):
    lacking = drop(make_busy(), lambda event: event["name"] == "k1")
    reported = make_busy()
    reported.header["WARNING"] = ["Exceeded max GPU buffer count"]
    for trace in lacking, reported:
        report = ask("steps", trace.save(tmp_path / "t.json"))
        assert set(verdicts(report).values()) == {"unknown"}
        assert report["bottlenecks"]["advice"] == {}
        assert "incomplete" in report["bottlenecks"]["next_step"]


def test_ops_on_the_cpu_at_the_end_of_a_lone_step_are_not_lost(tmp_path):
    trace = make_busy(steps=1)
    trace.op("aten::mm", 1950, 1990)
    assert flagged(ask("steps", trace.save(tmp_path / "t.json"))) == []


def test_launches_into_a_graph_are_not_lost(tmp_path):
    trace = make_busy()
    for name, at in (
        ("cudaStreamBeginCapture", 1100),
        ("cudaLaunchKernel", 1110),
        ("cudaStreamEndCapture", 1120),
    ):
        trace.add(name, at, at + 2, 4000, 1, {"correlation": at}, cat="cuda_runtime")
    assert flagged(ask("steps", trace.save(tmp_path / "t.json"))) == []


@pytest.mark.parametrize("markers", [True, False])
@pytest.mark.parametrize("base", [0, -(10**15)])
@pytest.mark.parametrize("number", [12, 13, 14])
def test_a_kernel_that_could_not_be_timed(tmp_path, markers, base, number):
    trace = make_busy(origin=10**9, markers=markers)
    [event for event in trace.events if event["cat"] == "kernel"][number].update(ts=base, dur=0)
    report = ask("steps", trace.save(tmp_path / "t.json"))
    assert 4 in flagged(report)
    assert report["summary"]["step_ms"]["mean"] == pytest.approx(1, rel=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_dropped_records_never_change_a_verdict_silently(tmp_path, seed):
    rng = random.Random(seed)
    trace = Kineto()
    sizes = {name: rng.choice([5, 50, 400]) for name in (TO_DEVICE, "gemm", ALL_REDUCE, "add")}
    now, wait = 1000, rng.choice([1, 300])
    for _ in range(6):
        start = now
        trace.annotation(LOADER, now, now := now + wait)
        for name, length in sizes.items():
            trace.kernel(name, now + 4, now + 4 + length, launch=now, launch_us=3)
            now += 4 + length
        trace.step(start, now)
    whole = ask("steps", trace.save(tmp_path / "whole.json"))
    # With neither its launch nor its record, a kernel leaves nothing to go by.
    kinds, share = rng.choice([DEVICE_WORK, ["cuda_runtime"]]), rng.choice([0.05, 0.3, 0.8])
    count = len(trace.events)
    drop(trace, lambda event: event["cat"] in kinds and rng.random() < share)
    report = ask("steps", trace.save(tmp_path / "lossy.json"))
    assert bool(report["runs"][0]["ranks"][0]["warnings"]) == (len(trace.events) < count)
    assert verdicts(report) == verdicts(whole) or set(verdicts(report).values()) == {"unknown"}


def test_a_lost_marker(tmp_path):
    trace = drop(make_busy(), lambda event: event["name"] == "ProfilerStep#4")
    report = ask("steps", trace.save(tmp_path / "t.json"))
    assert (flagged(report), report["summary"]["step_ms"]["mean"]) == ([4], 1)


def test_a_marker_with_no_duration(tmp_path):
    trace = make_busy()
    next(event for event in trace.events if event["name"] == "ProfilerStep#4")["dur"] = None
    report = ask("steps", trace.save(tmp_path / "t.json"))
    assert (flagged(report), report["summary"]["step_ms"]["max"]) == ([4, 5], 1)


def make_rank(rank, world, compute_us, group=None, end=1000):
    trace = Kineto(rank, world).step(0, end).kernel("gemm", 10, compute_us, launch=2, device=rank)
    trace.kernel(ALL_REDUCE, compute_us, end, launch=4, device=rank, stream=9)
    trace.events[-1]["args"] |= {"Process Group Ranks": str(group)} if group else {}
    return trace


def test_a_missing_rank_may_be_the_straggler(tmp_path):
    for rank in range(3):
        make_rank(rank, 4, 100 + 100 * rank).save(tmp_path / f"rank{rank}.json")
    (tmp_path / "rank3.json").touch()
    done = run_tool("prof-trace", "steps", tmp_path)
    assert "1 of the job's 4 ranks have no trace, starting with rank 3" in done.stderr
    assert "Straggler: unknown" in done.stdout
    assert "The others wait for" not in done.stdout


def test_a_rank_waits_only_for_its_own_group(tmp_path):
    for rank in range(4):
        group, end = ([0, 1], 1100) if rank < 2 else ([2, 3], 200)
        make_rank(rank, 4, 100, group, end).save(tmp_path / f"rank{rank}.json")
    kernels = ask("ops", tmp_path)["ops"]
    (row,) = (kernel for kernel in kernels if kernel["kind"] == "collective")
    assert (row["step_ms"], row["waiting_ms"]) == (0.55, 0)


@pytest.mark.parametrize("label", ["[TP0{}] ", "rank{}_"])
def test_a_merged_file_is_its_ranks(tmp_path, label):
    ranks = [make_rank(rank, 2, 400 + 500 * rank) for rank in range(2)]
    merged = Kineto(0, 2)
    for rank, trace in enumerate(ranks):
        trace.save(tmp_path / f"TP-{rank}.json")
        merged.events += [
            event | {"pid": label.format(rank) + str(event["pid"])} for event in trace.events
        ]
    expected = ask("steps", tmp_path)["summary"]
    assert ask("steps", merged.save(tmp_path / "merged.json"))["summary"] == expected
    assert ask("steps", tmp_path)["summary"] == expected


def test_a_merged_file_with_no_labels_is_refused(tmp_path):
    trace = make_rank(0, 2, 400)
    trace.events += [event | {"pid": event["pid"] + 10**8} for event in make_rank(1, 2, 900).events]
    printed = run_tool("prof-trace", "steps", trace.save(tmp_path / "t.json"), status=1).stderr
    assert "give the ranks' own files" in printed


def test_files_with_one_stem_are_two_runs_unless_they_are_equal(tmp_path):
    plain, packed = make_busy(2).save(tmp_path / "run.json"), tmp_path / "run.json.gz"
    for steps, runs in (2, 1), (3, 2):
        packed.write_bytes(gzip.compress(make_busy(steps).text().encode()))
        assert len(ask("steps", plain, packed)["runs"]) == runs


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("void deep_ep::internode::combine<false, 8>(int4*)", "device_collectives"),
        ("void deep_ep::intranode::cached_notify_dispatch<8>(int*)", "device_collectives"),
        ("void deep_ep::internode_ll::dispatch<true>(void*)", "device_collectives"),
        ("void deep_ep::layout::get_dispatch_layout<256>(long*)", "device_compute"),
        ("void (anonymous namespace)::multimem_all_reduce_kernel<16>()", "device_collectives"),
    ],
)
def test_libraries_own_collectives(tmp_path, name, column):
    trace = Kineto().step(0, 100).kernel(name, 0, 100, launch=0)
    assert columns(ask("steps", trace.save(tmp_path / "t.json"))["steps"][0]) == {column: 100}


@pytest.mark.parametrize("name", ["RaggedKernel<8l>", "MemcpyP2P"])
def test_xla_s_own_collectives(tmp_path, name):
    trace = XProf().step(0, 0, 100).kernel(name, 0, 100, hlo_op="ragged-all-to-all-start.1")
    (step,) = ask("steps", trace.save(tmp_path / "t.json"))["steps"]
    assert columns(step) == {"device_collectives": 100}


def test_the_names_of_pytorch_2_15(tmp_path):
    trace = Kineto(deviceProperties=[{"name": "NVIDIA H100"}]).step(0, 100)
    trace.kernel("Memcpy", 0, 60, launch=0).events[-1]["args"]["copy kind"] = "HtoD"
    shapes = {"Input Dims": [[64, 32], [32, 16]], "Input type": ["c10::Float8_e4m3fn"] * 2}
    trace.op("aten::_scaled_mm_v2", 58, 62, args=shapes).kernel("gemm", 60, 100, launch=60)
    path, database = trace.save(tmp_path / "t.json"), tmp_path / "t.db"
    (step,) = ask("steps", path, "--db", database)["steps"]
    assert columns(step) == {"input": 60, "device_compute": 40}
    assert "gemm:f8E4M3FN:1x64x16x32" in run_tool("prof-db", "list", database).stdout


def test_each_device_sees_all_of_the_host(tmp_path):
    trace = Kineto().step(0, 100)
    for device, start in enumerate((0, 40)):
        trace.op("aten::mm", start, start + 20)
        trace.kernel("gemm", start + 20, start + 30, launch=start + 10, launch_us=5, device=device)
    report = ask("steps", trace.save(tmp_path / "t.json"), "--per-device")
    assert lengths(report) == [100, 100]
    expected = {"device_compute": 10, "host_compute": 30, "kernel_launch": 10, "other": 50}
    assert [columns(step) for step in report["steps"]] == [expected] * 2


def test_a_cpu_s_kernels_add_up_to_no_more_than_the_step(tmp_path):
    trace = XProf().step(0, 0, 100)
    kind, body = "tensor<8xf32>", ""
    for number in range(4):
        path = f"jit(f)/op{number}/tanh"
        trace.on(
            "/host:CPU",
            f"worker{number}",
            f"tanh.{number}",
            10,
            90,
            hlo_op=f"tanh.{number}",
            name=path,
        )
        body += f'%v{number + 1} = stablehlo.tanh %v{number} : {kind} loc("{path}")\n'
    module = tmp_path / "m.mlir"
    module.write_text(f"func.func @main(%v0: {kind}) -> {kind} {{\n{body}return %v4 : {kind}\n}}")
    flags = (
        f"--import-trace=files={trace.save(tmp_path / 't.json')}",
        "--export-op-costs=format=json",
    )
    assert json.loads(run_tool("prof-opt", module, *flags).stdout)["total_us"] == 80
