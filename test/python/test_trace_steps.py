"""The step breakdown of built traces, against figures worked out by hand."""

import json
import random
import statistics
from collections import Counter

import pytest

from harness import run_tool
from trace_builder import (
    ALL_REDUCE,
    COLUMNS,
    LOADER,
    ON_DEVICE,
    TO_DEVICE,
    TO_HOST,
    Kineto,
    XProf,
    ask,
    ask_csv,
    columns,
    lengths,
)

# Events and their columns, the one that wins an instant first.
PRIORITIES = [
    ("gemm", "device_compute"),
    ("Memset (Device)", "device_compute"),
    (TO_HOST, "output"),
    (ON_DEVICE, "device_to_device"),
    (LOADER, "input"),
    (ALL_REDUCE, "device_collectives"),
    ("cudaLaunchKernel", "kernel_launch"),
    (TO_DEVICE, "input"),
    ("backend_compile", "compile"),
    ("aten::add", "host_compute"),
]
ON_HOST = LOADER, "cudaLaunchKernel", "backend_compile", "aten::add"
EVENTS = {column: name for name, column in reversed(PRIORITIES)}


def place(trace, name, start, end, launch=0):
    lane = 100 + len(trace.events)
    if name not in ON_HOST:
        return trace.kernel(name, start, end, launch, stream=lane)
    category = {"cudaLaunchKernel": "cuda_runtime", "aten::add": "cpu_op"}.get(name)
    return trace.add(name, start, end, 4000, lane, {}, cat=category or "user_annotation")


@pytest.fixture
def steps(tmp_path):
    return lambda trace, *flags: ask("steps", trace.save(tmp_path / "trace.json"), *flags)


def basis(report):
    return report["runs"][0]["ranks"][0]["step_basis"]


def test_each_instant_goes_to_the_first_active_column(steps):
    trace = Kineto().step(0, 2000)
    for position, (name, _) in enumerate(PRIORITIES):
        place(trace, name, 0, 2 << position)
    (step,) = steps(trace)["steps"]
    assert columns(step) == {
        "device_compute": 4,
        "output": 4,
        "device_to_device": 8,
        "input": 16 + 128,
        "device_collectives": 32,
        "kernel_launch": 64,
        "compile": 256,
        "host_compute": 512,
        "other": 2000 - 1024,
    }


@pytest.mark.parametrize("seed", range(40))
def test_random_traces_match_a_model_of_each_microsecond(steps, seed):
    rng, trace, clock, spans, active = random.Random(seed), Kineto(), 0, [], []
    for _ in range(rng.randint(1, 4)):
        begin = clock + rng.choice([0, 0, 15])
        clock = reached = begin + rng.randint(20, 100)
        trace.step(begin, clock)
        for name in ["gemm", *rng.choices([name for name, _ in PRIORITIES], k=rng.randint(0, 9))]:
            launch = rng.randrange(begin, clock)
            start = launch + rng.randrange(60)
            end = start + rng.randint(1, 40)
            place(trace, name, start, end, launch)
            active.append((name, len(spans), set(range(start, end))))
            reached = reached if name in ON_HOST else max(reached, end)
        if rng.random() < 0.3:
            place(trace, "gemm", begin, begin + 50, launch=None)
        previous = spans[-1].stop if spans else begin
        spans.append(range(previous, max(previous, reached)))
    rng.shuffle(trace.events)

    def during(*names):
        return set().union(*(times for name, _, times in active if name in names))

    owners = {time: column for name, column in reversed(PRIORITIES) for time in during(name)}
    report = steps(trace)
    expected = [Counter(owners.get(time, "other") for time in span) for span in spans]
    assert [columns(step) for step in report["steps"]] == expected
    # Work that has lost its launch leaves a hole, so its step says nothing of idle time.
    lossy = {i for i, step in enumerate(report["steps"]) if "no record" in (step["flag"] or "")}
    lossy = lossy if len(lossy) < len(spans) else set()
    active = [event for event in active if event[1] not in lossy]
    busy = during(*(name for name, _ in PRIORITIES if name not in ON_HOST))
    idle = len(set(range(min(busy), max(busy))).difference(busy, *(spans[i] for i in lossy)))
    assert report["summary"]["idle_ms"] == pytest.approx(idle / 1e3)
    sending, computing = during(ALL_REDUCE), during("gemm", "Memset (Device)")
    overlap = 100 * len(sending & computing) / len(sending) if sending else None
    assert report["summary"]["overlap_percent"] == pytest.approx(overlap, abs=1e-4)


def test_a_step_ends_with_the_later_of_its_marker_and_its_work(steps):
    trace = Kineto().step(0, 100).step(100, 200).step(250, 400)
    trace.kernel("a", 50, 160, launch=10).kernel("b", 160, 180, launch=110)
    trace.kernel("c", 300, 450, launch=260)
    assert [columns(step) for step in steps(trace)["steps"]] == [
        {"device_compute": 110, "other": 50},
        {"device_compute": 20, "other": 20},
        {"device_compute": 150, "other": 100},
    ]


def test_a_graph_launch_owns_all_its_kernels(steps):
    trace = Kineto().step(0, 10).step(10, 20)
    for number, launch in (1, 2), (2, 12):
        link = {"correlation": number}
        trace.add("cudaGraphLaunch", launch, launch + 3, 4000, 1, link, cat="cuda_runtime")
        for start in range(100 * number, 100 * number + 90, 30):
            trace.add("gemm", start, start + 20, 0, 7, link, cat="kernel")
    assert [columns(step) for step in steps(trace)["steps"]] == [
        {"device_compute": 60, "kernel_launch": 6, "other": 114},
        {"device_compute": 60, "other": 40},
    ]


def test_what_only_repeats_the_steps_is_not_work(steps):
    trace = Kineto().step(0, 100).kernel("gemm", 20, 50, launch=10)
    trace.add("ProfilerStep#0", 20, 150, 0, 7, {}, cat="gpu_user_annotation")
    trace.add("nccl:all_reduce", 60, 90, 0, 20, {}, cat="gpu_user_annotation")
    trace.add("PyTorch Profiler (0)", 0, 200, "Spans", "PyTorch Profiler", {}, cat="Trace")
    assert [columns(s) for s in steps(trace)["steps"]] == [{"device_compute": 30, "other": 70}]


@pytest.mark.parametrize(("stray", "is_flagged"), [((0, 140), True), ((0, 90), False)])
def test_work_with_no_launch_is_excluded(steps, stray, is_flagged):
    trace = Kineto().step(100, 200).step(200, 260).step(260, 340).kernel("old", *stray, None)
    for launch, start in (110, 140), (210, 220), (270, 280):
        trace.kernel("gemm", start, start + 30, launch)
    report = steps(trace)
    assert [columns(step)["device_compute"] for step in report["steps"]] == [30, 30, 30]
    assert [bool(step["flag"]) for step in report["steps"]] == [is_flagged, False, False]
    (rank,) = report["runs"][0]["ranks"]
    assert (rank["excluded_events"], rank["excluded_ms"]) == (1, stray[1] / 1e3)
    assert "no launch" in rank["warnings"][0]
    counted = [0.06, 0.08] if is_flagged else [0.1, 0.06, 0.08]
    assert report["summary"]["step_ms"] == pytest.approx(
        {
            "mean": statistics.mean(counted),
            "stddev": statistics.stdev(counted),
            "min": min(counted),
            "max": max(counted),
            "median": statistics.median(counted),
        },
        abs=1e-6,
    )


def test_an_empty_last_step_is_left_out(steps):
    report = steps(Kineto().step(0, 100).step(100, 102).kernel("gemm", 20, 50, launch=10))
    assert [bool(step["flag"]) for step in report["steps"]] == [False, True]
    assert report["summary"]["step_ms"]["mean"] == 0.1


def test_options_name_markers_input_and_collectives(steps):
    trace = Kineto().annotation("iteration", 0, 100).annotation("iteration", 100, 250)
    trace.annotation("decode_jpegs", 0, 30).kernel("ring_exchange", 40, 60, launch=35)
    trace.kernel("gemm", 110, 120, launch=105)
    flags = "--step-marker", "^iter", "--input-events", "jpeg", "--collective-kernels", "ring_"
    assert [columns(step) for step in steps(trace, *flags)["steps"]] == [
        {"input": 30, "device_collectives": 20, "other": 50},
        {"device_compute": 10, "other": 140},
    ]


def test_tensorflows_host_events(steps):
    trace = XProf().host("TraceContext", 0, 200, step_num=7)
    trace.host("IteratorGetNext:IteratorGetNext", 0, 40).host("XlaCompiler::Compile", 40, 90)
    trace.kernel("volta_sgemm", 100, 130).kernel("MemcpyD2H", 130, 135, stream=14)
    trace.lane("Steps", "7", 100, 135).lane("TensorFlow Ops", "dense/MatMul:MatMul", 95, 140)
    (step,) = steps(trace)["steps"]
    expected = {"input": 40, "compile": 50, "device_compute": 30, "output": 5, "other": 75}
    assert columns(step) == expected


def run_kernels(names):
    trace = Kineto()
    for position, name in enumerate(names):
        trace.kernel(name, 10 * position, 10 * position + 10, launch=10 * position)
    return trace


@pytest.mark.parametrize("warm_up", [[], ["init", "fill"]])
def test_without_markers_the_repeat_is_the_step_and_not_the_layer(steps, warm_up):
    step = ["embed", *["attention", "mlp"] * 12, "head", "loss"]
    report = steps(run_kernels(warm_up + step * 4))
    assert lengths(report) == [270 + 10 * len(warm_up), 270, 270, 270]
    assert "repeats of 27" in basis(report)


def test_without_repeats_the_trace_is_one_step(steps):
    report = steps(run_kernels(["embed", *["attention", "mlp"] * 12, "head", "loss"]))
    assert lengths(report) == [270]
    assert "one step" in basis(report)


def test_without_markers_the_optimizer_ends_a_step(steps):
    trace = run_kernels(["forward", "backward", "forward", "backward", "adam"] * 3)
    for end in 50, 100, 150:
        trace.annotation("Optimizer.step#Adam.step", end - 11, end - 5)
    report = steps(trace)
    assert lengths(report) == [50, 50, 50]
    assert "Optimizer.step#Adam.step" in basis(report)


@pytest.mark.parametrize("main_op", ["fusion.2", "fusion.1"], ids=["own name", "shared name"])
def test_without_markers_the_main_module_gives_the_steps(steps, main_op):
    trace = XProf("TPU")
    for start in 0, 100, 220:
        for module, op, begin, end in (
            ("jit_split(1)", "fusion.1", 0, 5),
            ("jit_train(2)", main_op, 10, 80),
        ):
            trace.lane("XLA Modules", module, start + begin, start + end)
            trace.lane("XLA Ops", op, start + begin, start + end, hlo_category="fusion")
    report = steps(trace)
    assert [columns(step) for step in report["steps"][1:]] == [
        {"device_compute": 75, "other": 25},
        {"device_compute": 75, "other": 45},
    ]
    assert "jit_train" in basis(report)


def share_step(**microseconds):
    """One step of 10 ms, in which the device computes for the rest."""
    trace, clock = Kineto().step(0, 10_000), 0
    for column, length in microseconds.items():
        if column != "other":
            place(trace, EVENTS[column], clock, clock + length)
        clock += length
    return place(trace, "gemm", clock, 10_000)


@pytest.mark.parametrize(
    ("column", "middle", "top", "levels"),
    [(column, 500, 2000, ("device", "both", "host")) for column in ("input", "output")]
    + [
        (column, 300, 1500, ("no", "moderate", "high"))
        for column in ("kernel_launch", "device_collectives", "compile", "other")
    ],
)
def test_verdicts_at_their_thresholds(steps, column, middle, top, levels):
    # With less input, empty time would be blamed on it.
    topic, rest = ("all_other", {"input": 500}) if column == "other" else (column, {})
    for length, level in (middle - 1, 0), (middle, 1), (top - 1, 1), (top, 2):
        found = steps(share_step(**{column: length}, **rest))["bottlenecks"]
        assert found[topic] == levels[level], length
        if level > 0:
            assert f"{length / 100:.1f}%" in found["advice"][topic]


@pytest.mark.parametrize(("other", "verdict"), [(299, "device"), (300, "both"), (5000, "both")])
def test_empty_time_is_blamed_on_input(steps, other, verdict):
    found = steps(share_step(input=499, other=other))["bottlenecks"]
    assert (found["input"], found["all_other"]) == (verdict, "no")


def test_verdicts_weigh_steps_by_their_length(steps):
    trace = Kineto().step(0, 100).step(100, 2000).annotation(LOADER, 0, 90)
    trace.kernel("gemm", 90, 100, launch=90).kernel("gemm", 100, 2000, launch=100)
    assert steps(trace)["bottlenecks"]["input"] == "device"


def test_devices_share_a_timeline_unless_split(steps):
    trace = Kineto().step(0, 100).kernel("a", 10, 50, launch=1)
    trace.kernel("a", 30, 120, launch=2, device=1)
    assert [columns(s) for s in steps(trace)["steps"]] == [{"device_compute": 110, "other": 10}]
    assert {step["device"]: columns(step) for step in steps(trace, "--per-device")["steps"]} == {
        0: {"device_compute": 40, "other": 60},
        1: {"device_compute": 90, "other": 30},
    }


def test_csv_has_a_row_for_each_step(tmp_path):
    file = share_step(input=2500, output=100).save(tmp_path / 'a,"b".json')
    (row,) = ask_csv("steps", file)
    assert list(row)[:13] == ["name", "run", "rank", "step_ms", *(f"{c}_ms" for c in COLUMNS)]
    assert (row["name"], row["run"]) == ("ProfilerStep#0", str(file.with_suffix("")))
    assert columns(row) == {"input": 2500, "output": 100, "device_compute": 7400}


def test_the_chart_has_xprofs_columns_and_properties(tmp_path):
    times = dict(zip(COLUMNS[1:], range(200, 1800, 200), strict=True))
    trace = share_step(**times).step(10_000, 14_000).kernel("gemm", 10_000, 14_000, 10_000)
    file = trace.save(tmp_path / "trace.json")
    chart = json.loads(run_tool("prof-trace", "steps", file, "--format", "gviz").stdout)
    ids = "deviceCompute", "deviceToDevice", "deviceCollectives", "hostCompute", "kernelLaunch"
    ids += "infeed", "outfeed", "compile", "other"
    assert [c["id"] for c in chart["cols"]] == ["stepnum", *(f"{i}TimeMs" for i in ids), "tooltip"]
    assert chart["cols"][-1]["p"] == {"role": "tooltip"}
    name, *values, tooltip = (cell["v"] for cell in chart["rows"][0]["c"])
    assert (name, values) == ("ProfilerStep#0", [2.8, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.4, 1.6])
    assert all(f"{value:.2f} ms" in tooltip for value in [10, *values])
    expected = {
        "hardware_type": "GPU",
        "steptime_ms_average": "7.0",
        "steptime_ms_standard_deviation": "4.2",
        "steptime_ms_minimum": "4.0",
        "steptime_ms_maximum": "10.0",
        "device_collectives_bottleneck": "no",
        "kernel_launch_bottleneck": "moderate",
        "all_other_bottleneck": "moderate",
        "device_collectives_statement": "",
    }
    for column, pair in zip(COLUMNS, zip(values, [4] + [0] * 8, strict=True), strict=True):
        key = {"input": "infeed", "output": "outfeed"}.get(column, column)
        expected[f"{key}_time_ms_avg"] = f"{statistics.mean(pair):.1f}"
        expected[f"{key}_time_ms_sdv"] = f"{statistics.stdev(pair):.1f}"
    sentences = "input_conclusion", "summary_nextstep"
    sentences += "kernel_launch_statement", "all_other_statement"
    assert all(chart["p"].pop(key).endswith(".") for key in sentences)
    assert chart["p"] == expected


@pytest.mark.parametrize(
    ("lengths_us", "warm_ups"),
    [
        ([1000, 10, 10, 10], 1),
        ([1000, 300, 10, 11, 10, 12], 2),
        ([1000, 10], 1),
        ([30, 10], 0),
        ([49, 14, 27, 3, 46], 0),
        ([10, 10, 1000, 10], 0),
    ],
)
def test_warm_up_steps_are_left_out(steps, lengths_us, warm_ups):
    trace, start = Kineto(), 0
    for length in lengths_us:
        trace.step(start, start + length).kernel("gemm", start, start + length, launch=start)
        start += length
    report = steps(trace)
    assert sum("warm-up" in (step["flag"] or "") for step in report["steps"]) == warm_ups
    median = statistics.median(lengths_us[warm_ups:]) / 1e3
    assert report["summary"]["step_ms"]["median"] == pytest.approx(median)


@pytest.mark.parametrize(("first_us", "count"), [(900, 1), (1, 20)])
def test_work_before_the_repeats_is_counted_or_announced(steps, first_us, count):
    trace = Kineto()
    for i in range(3):
        trace.kernel(f"once{i}", 1000 * i, 1000 * i + first_us, launch=1000 * i)
    for i in range(60):
        trace.kernel("abc"[i % 3], 3000 + 10 * i, 3005 + 10 * i, launch=3000 + 10 * i)
    report = steps(trace)
    assert len(report["steps"]) == count
    assert any("3 kernels" in text for text in report["runs"][0]["ranks"][0]["warnings"]) == (
        count > 1
    )
