"""Replays of small traces, against times that are worked out by hand."""

import random
import re
import shlex

import pytest

import mlir_prof
from harness import run_tool, shared_file
from trace_builder import ALL_REDUCE, LOADER, Kineto, XProf, ask, columns

PAGEABLE = "Memcpy HtoD (Pageable -> Device)"
WORKERS = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


@pytest.fixture
def save(tmp_path):
    return lambda trace, name="trace.json": trace.save(tmp_path / name)


def predict(file, *flags):
    """In microseconds."""
    replay = ask("replay", file, *flags)
    assert replay["replayed_ms"] == pytest.approx(replay["recorded_ms"], abs=1e-5)
    return round(1e3 * replay["predicted_ms"], 2)


def causes(file):
    return {
        cause: round(1e3 * ms, 2)
        for cause, ms in ask("critical-path", file)["causes_ms"].items()
        if ms > 0
    }


def advice(file):
    return ask("steps", file)["advice"]


def loading_step():
    """400 us of loading, a launch, and a kernel of 500 us that `item` waits for."""
    trace = Kineto(deviceProperties=[{"name": "NVIDIA A100-SXM4-80GB"}]).step(0, 1000)
    trace.annotation(LOADER, 0, 400).op("aten::mm", 400, 450)
    trace.kernel("gemm", 460, 960, launch=430, launch_us=20)
    return trace.op("aten::item", 450, 1000).call("cudaStreamSynchronize", 455, 970)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", 1000),
        ("--without input", 600),
        ("--without launch", 970),
        ("--without input,launch", 570),
        ("--without host", 900),
        ("--without syncs", 960),
        ("--scale gemm=0.5", 750),
        ("--scale gemm=2", 1500),
        ("--scale aten::mm=0.5 --without input", 350),
        ("--scale gem=0.5 --scale mm=0.5", 625),
        ("--scale-host aten::item=0", 960),
    ],
)
def test_what_ifs(save, flags, expected):
    assert predict(save(loading_step()), *flags.split()) == expected


def test_the_path_names_each_part_and_the_gaps_their_causes(save):
    report = ask("critical-path", save(loading_step()))
    assert [(row["cause"], row["name"], row["op"], row["ms"]) for row in report["path"][:2]] == [
        ("kernel", "gemm", "aten::mm", 0.5),
        ("input", LOADER, None, 0.4),
    ]
    assert sum(row["ms"] for row in report["path"]) == pytest.approx(1)
    assert [(g["cause"], g["ms"], g["blocking_call"]) for g in report["idle"]["gaps"]] == [
        ("input", 0.46, None),
        ("host", 0.04, "cudaStreamSynchronize in aten::item"),
    ]


def test_the_path_names_the_users_source_and_not_pytorchs(save):
    trace = Kineto().step(0, 1000).op("aten::mm", 700, 1000).kernel("gemm", 990, 1000, 985, 5)
    for name, start in ("train.py(3): step", 0), ("torch/nn/linear.py(9): forward", 690):
        trace.add(name, start, 1000, 4000, 1, {}, cat="python_function")
    trace.add("data.py(7): tokenize", 0, 690, 4000, 1, {}, cat="python_function")
    assert ask("critical-path", save(trace))["sources"] == [
        {"ms": 0.7, "source": "data.py(7): tokenize"},
        {"ms": 0.3, "source": "train.py(3): step"},
    ]


def test_a_host_bound_step_gains_nothing_from_faster_kernels(save):
    trace = Kineto().step(0, 1000)
    for start in range(0, 1000, 100):
        trace.op("aten::add", start, start + 100)
        trace.kernel("add", start + 25, start + 65, start + 10, 10)
    file = save(trace)
    assert predict(file, "--scale", ".*=0.5") == 1000
    assert predict(file, "--scale", "add=5") == 2025
    assert "led by aten::add" in advice(file)[0]["finding"]


@pytest.mark.parametrize("what", ["Stream", "Event", "Device"])
def test_a_synchronisation_that_did_not_wait_would_for_a_slower_kernel(save, what):
    trace = Kineto().step(0, 300).kernel("gemm", 10, 60, 0, 10).op("aten::add", 10, 100)
    trace.call(f"cuda{what}Synchronize", 100, 105).op("aten::add", 105, 300)
    assert predict(save(trace), "--scale", "gemm=4") == 410


def test_a_trace_without_markers_ends_with_its_last_kernel(save):
    assert predict(save(Kineto().kernel("gemm", 10, 1010, 0, 10)), "--scale", "gemm=0.5") == 510


@pytest.mark.parametrize(
    "node", ["autograd::engine::evaluate_function: MmBackward0", "torch::autograd::AccumulateGrad"]
)
def test_the_main_thread_waits_for_autograds(save, node):
    trace = Kineto().step(0, 1000).op("aten::ones_like", 0, 100).op("aten::add_", 900, 1000)
    trace.op(node, 150, 850, thread=2)
    file = save(trace.kernel("gemm", 210, 220, 200, 10, thread=2))
    halved = "--scale-host", node.split(":")[-1].strip() + "=0.5"
    assert predict(file, *halved) == 650
    assert "no_event" not in causes(file)
    # However long it then takes to go on.
    trace = Kineto().step(0, 1000).op("aten::ones_like", 0, 100).op("aten::add_", 900, 1000)
    file = save(trace.op(node, 150, 750, thread=2).kernel("gemm", 210, 220, 200, 10, thread=2))
    assert predict(file, *halved) == 700


def test_a_launch_that_waits_for_room_in_the_queue_is_no_work(save):
    trace = Kineto().step(0, 20_005)
    for i in range(200):
        # From the hundredth on, each returns when an earlier kernel has ended.
        start, end = (5 * i, 5 * i + 5) if i < 100 else (max(500, 100 * i - 9490), 100 * i - 9390)
        trace.kernel("k", 5 + 100 * i, 105 + 100 * i, start, end - start)
    trace.call("cudaDeviceSynchronize", 10_510, 20_005)
    assert predict(save(trace), "--scale", "k=0.1") < 2200


@pytest.mark.parametrize("loader", [WORKERS, "load_batch"])
def test_workers_that_cannot_keep_up_set_the_pace(save, loader):
    trace = Kineto()
    for start in range(0, 100_000, 10_000):
        trace.step(start, start + 10_000).annotation(loader, start, start + 6000)
        if loader != WORKERS:
            trace.add("queue.py(154): get", start, start + 6000, 4000, 1, {}, cat="python_function")
        trace.op("aten::mm", start + 6000, start + 10_000)
    file = save(trace)
    assert predict(file, "--scale", "mm=0.5") == 9800
    assert predict(file, "--without", "input") == 4000


def overlapping_steps(**fields):
    """Four steps, each of whose kernels ends while the next loads its batch."""
    trace = Kineto(**fields)
    for start in range(0, 4000, 1000):
        trace.step(start, start + 1000).annotation(LOADER, start, start + 600)
        trace.op("aten::mm", start + 600, start + 1000)
        trace.kernel("gemm", start + 700, start + 1200, launch=start + 700)
    return trace


def test_kernels_that_end_under_the_next_load_are_not_on_the_path(save):
    file = save(overlapping_steps())
    # Only the last kernel is waited for.
    assert causes(file) == {"input": 600, "host": (3 * 400 + 100) / 4, "kernel": 500 / 4}
    assert predict(file, "--scale", "gemm=0.5") == 1000


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_steady_step_leaves_out_each_ranks_first(save, ranks):
    for rank in range(ranks):
        trace = overlapping_steps(rank=rank, world_size=ranks)
        folder = save(trace, f"rank{rank}.json").parent
    replay = ask("replay", folder, "--without", "host")
    # Only the first step's kernel follows its load in full.
    assert replay["predicted_ms"] == (1.1 + 3 * 0.6) / 4
    assert replay["steady"] == {"replayed_ms": 1, "predicted_ms": 0.6}
    text = run_tool("prof-trace", "replay", folder, "--without", "host").stdout
    assert re.search(r"steady +0.600 ms +40.0% less", text)


def test_one_step_has_no_steady_time(save):
    assert ask("replay", save(loading_step()), "--without", "host")["steady"] is None


def test_a_cpu_kernel_that_holds_a_step_is_no_work(save):
    trace = XProf("CPU").step(0, 100, 200)
    for name, start, end in ("outer", 0, 300), ("inner", 120, 150):
        trace.host(name, start, end, hlo_op=name, hlo_module="jit_f", run_id=1943428988)
    assert "outer" not in run_tool("prof-trace", "ops", save(trace)).stdout


def overlapped_step(records):
    """The optimizer waits for an all-reduce, which ended long before."""
    trace = Kineto().step(0, 1000).kernel("a", 10, 110, 0, 10)
    trace.kernel(ALL_REDUCE, 110, 310, 20, 10, stream=20).kernel("b", 110, 900, 40, 10)
    trace.kernel("side", 60, 70, 50, 10, stream=30)
    trace.call("cudaEventRecord", 60, 61, number=900).call(
        "cudaStreamWaitEvent", 62, 63, number=901
    )
    if records:
        links = {"wait_on_stream": 20, "wait_on_cuda_event_record_corr_id": 900}
        trace.add("Stream Wait Event", 62, 63, 0, 7, {"correlation": 901} | links, cat="cuda_sync")
    return trace.kernel("optimizer", 900, 1000, 70, 10).call("cudaDeviceSynchronize", 80, 1000)


@pytest.mark.parametrize("records", [False, True])
def test_streams_wait_for_each_other(save, records):
    file = save(overlapped_step(records))
    assert predict(file, "--network-speedup", "2") == 1000
    assert predict(file, "--network-speedup", "0.2") == 1210
    assert predict(file, "--network-speedup", "0.2", "--scale", "^a$=2") == 1310
    # Only CUPTI's records tell that it was not this stream that was waited for.
    assert predict(file, "--scale", "side=200") == (2060 if records else 2160)


def test_queued_work_that_does_not_start_is_not_blamed_on_the_host(save):
    trace = Kineto().step(0, 10_000).kernel("a", 20, 1020, 0, 5).kernel("b", 9000, 10_000, 10, 5)
    file = save(trace.call("cudaStreamSynchronize", 20, 10_000))
    first = advice(file)[0]
    assert (first["topic"], first["saves_ms"]) == ("queued", 7.98)
    assert "cudaStreamSynchronize blocks" in first["finding"]
    assert ask("replay", file)["unexplained_ms"] == 7.98


def test_a_small_copy_that_blocks_is_not_input(save):
    trace = Kineto().op("aten::copy_", 0, 50_020).kernel(PAGEABLE, 50_005, 50_010, 5, 50_010)
    report = ask("steps", save(trace.kernel("k", 50_040, 100_000, 50_030, 5)))
    assert columns(report["steps"][0])["input"] == 5
    assert report["bottlenecks"]["input"] == "device"
    assert report["advice"][0]["topic"] == "earlier_work"
    assert "cudaMemcpyAsync in aten::copy_" in report["bottlenecks"]["next_step"]


def test_a_device_that_runs_the_step_before_does_not_wait_for_the_host(save):
    trace = Kineto().step(0, 1000).kernel("old", 0, 400, None).kernel("new", 400, 1000, 5, 5)
    file = save(trace.call("cudaDeviceSynchronize", 10, 1000))
    assert {change["topic"] for change in advice(file)} == {"kernel"}


def test_time_with_no_event_has_no_known_cause(save):
    trace = XProf()
    for number in range(3):
        trace.step(number, 1000 * number, 1000 * number + 1000)
        trace.kernel("tanh", 1000 * number, 1000 * number + 960)
    found = ask("steps", file := save(trace))["bottlenecks"]
    assert found["input"] == "both"
    assert "unknown" in found["advice"]["input"]
    assert [(c["topic"], c["saves_ms"]) for c in advice(file)] == [
        ("kernel", 0.096),
        ("no_event", 0.04),
    ]


def test_the_first_step_of_a_devices_markers_starts_with_its_work(save):
    trace = XProf().host("prepare", 0, 5000).lane("Steps", "0", 5000, 6000)
    assert predict(save(trace.kernel("gemm", 5000, 6000)), "--without", "host") == 1000


def save_ranks(save, delays, skew=0, **message):
    """Each computes for 100 us and its delay. The all-reduce then takes 200 us."""
    length = 300 + max(delays)
    for rank, delay in enumerate(delays):
        trace = Kineto(rank, len(delays), deviceProperties=[{"name": "NVIDIA H100 80GB HBM3"}])
        for start in range(skew * rank, skew * rank + 4 * length, length):
            trace.step(start, start + length).kernel("gemm", start, start + 100, start)
            if delay:
                trace.kernel("extra", start + 100, start + 100 + delay, start + 1)
            trace.kernel(ALL_REDUCE, start + 100 + delay, start + length, start + 2, stream=20)
            trace.events[-1]["args"] |= message
            trace.call("cudaDeviceSynchronize", start + 3, start + length)
        folder = save(trace, f"job/rank{rank}.json").parent
    return folder


@pytest.mark.parametrize("skew", [0, 40, 5_000_000])
def test_a_wait_for_a_late_rank_is_not_replayed_as_work(save, skew):
    job = save_ranks(save, [0, 700, 0], skew)
    assert predict(job, "--scale", "extra=0") == 300
    assert predict(job, "--without", "stragglers") == 300
    assert predict(job, "--network-speedup", "2") == 900
    assert "rank 1, which loses most in extra" in advice(job)[0]["finding"]


def test_a_stage_with_other_kernels_is_no_straggler(save):
    for rank in range(2):
        trace = (
            Kineto(rank, 2)
            .step(0, 1000)
            .kernel(f"stage{rank}", 400 * rank, 400 * rank + 400, 400 * rank)
        )
        trace.kernel(ALL_REDUCE, 400 * rank + 400, 1000, 400 * rank + 1, stream=20)
        job = save(trace.call("cudaDeviceSynchronize", 402, 1000), f"job/rank{rank}.json").parent
    assert predict(job, "--without", "stragglers") == 1000


def describe_message(ranks):
    return {
        "Collective name": "allreduce",
        "dtype": "BFloat16",
        "In msg nelems": 10**6,
        "Out msg nelems": 10**6,
        "Group size": len(ranks),
        "Process Group Name": "1",
        "Process Group Ranks": str(ranks),
    }


def test_collectives_are_listed_against_the_cluster(save):
    job = save_ranks(save, [0, 0, 0, 400], **describe_message([0, 1, 2, 3]))
    report = ask("collectives", job)
    assert (report["cluster"], len(report["collectives"])) == ("dgx-h100", 4)
    row = report["collectives"][0]
    assert (row["collective"], row["bytes"], row["group_size"]) == ("all_reduce", 2 * 10**6, 4)
    assert (row["late_rank"], row["late_by_us"], row["transfer_us"]) == (3, 400, 200)
    assert (row["exposed_us"], row["bus_gb_per_s"]) == (500, 15)
    assert row["cluster_bus_gb_per_s"] == pytest.approx(3000 / row["cluster_us"], rel=2e-3)
    slower = ask("collectives", job, "--cluster", "dgx-a100")["collectives"][0]
    assert slower["cluster_us"] > row["cluster_us"]


def test_a_rank_waits_only_for_its_own_group(save):
    for rank, ready in enumerate((100, 200, 100, 700)):
        trace = Kineto(rank, 4).step(0, 1000).kernel("gemm", 0, ready, 0)
        trace.kernel(ALL_REDUCE, ready, 1000, 1, stream=20)
        trace.events[-1]["args"] |= describe_message([0, 1] if rank < 2 else [2, 3])
        job = save(trace, f"job/rank{rank}.json").parent
    rows = ask("collectives", job)["collectives"]
    assert {(row["late_rank"], row["transfer_us"]) for row in rows} == {(1, 800), (3, 300)}


def test_the_rows_of_collectives_add_up_to_their_total():
    files = (shared_file(f"traces/kineto2023_128ranks_sampled_rank{n}.json.gz") for n in (0, 1))
    text = run_tool("prof-trace", "collectives", *files, "--top=0").stdout
    rows = re.findall(r"(?m)^ +(\d+\.\d+) ", text)
    assert sum(map(float, rows)) == pytest.approx(float(text.split()[1]), abs=0.01)


def test_one_ranks_wait_for_the_others_is_not_sped_up(save):
    trace, start = Kineto(0, 8), 0
    for length in 200, 600, 400:
        trace.step(start, start + length).kernel(ALL_REDUCE, start, start + length, start)
        trace.call("cudaDeviceSynchronize", start + 1, start := start + length)
    file = save(trace)
    assert causes(file) == {"collective": 200, "peers": 200}
    assert predict(file, "--network-speedup", "2") == 300


def test_gloos_threads_are_waited_for(save):
    for rank, ready in enumerate((1000, 8000)):
        trace = Kineto(rank, 2).step(0, 10_000).op("aten::mm", 0, 1000)
        trace.annotation("logging", 1000, ready).op("c10d::allreduce_", ready, ready + 50)
        trace.annotation("gloo:all_reduce", ready + 50, 9000, thread=2)
        job = save(trace.op("aten::add_", 9000, 10_000), f"job/rank{rank}.json").parent
    assert predict(job, "--scale", "logging=0") == 3000
    assert predict(job, "--without", "stragglers") == 3000
    assert predict(job, "--network-speedup", "2") == 9525
    assert ask("steps", job)["summary"]["straggler"]["rank"] == 1


def test_gloos_sends_meet_their_receives(save):
    sender = Kineto(0, 2).annotation(LOADER, 0, 7000).op("c10d::send", 7000, 7020)
    sender.annotation("gloo:send", 7010, 7500).op("aten::mm", 7500, 10_000)
    receiver = Kineto(1, 2).op("aten::mm", 0, 1000).op("c10d::recv_", 1000, 1020)
    receiver.annotation("gloo:recv", 1010, 7500).op("aten::mm", 7500, 10_000)
    for rank, trace in enumerate((sender, receiver)):
        job = save(trace.step(0, 10_000), f"job/rank{rank}.json").parent
    assert predict(job, "--without", "input") == 4000
    assert ask("collectives", job)["collectives"][0]["late_rank"] == 0


def test_what_follows_a_graphs_branches_waits_for_both(save):
    trace = Kineto().step(0, 1010).call("cudaGraphLaunch", 0, 10, number=5)
    for name, start, end, stream in (
        ("left", 10, 600, 7),
        ("right", 10, 500, 8),
        ("last", 600, 1010, 7),
    ):
        trace.add(name, start, end, 0, stream, {"correlation": 5}, cat="kernel")
    file = save(trace.call("cudaStreamSynchronize", 10, 1010))
    assert predict(file, "--scale", "left=0.1") == 910
    assert predict(file, "--scale", "right=2") == 1400


def test_jaxs_wait_shows_only_as_it_returns(save):
    trace = XProf().step(0, 0, 10_000).host("$train.py:9 main", 10, 10_000)
    trace.kernel("fusion", 0, 9000).host("CommonPjRtBuffer::Await", 9990, 9991)
    assert predict(save(trace), "--scale", "fusion=0.5") == 5500


def test_another_gpu_scales_a_kernel_by_the_two_models(save):
    def make(name):
        shapes = {"Input Dims": [[8192, 8192]] * 2, "Input type": ["c10::BFloat16"] * 2}
        trace = Kineto(deviceProperties=[{"name": name}]).op("aten::mm", 0, 1, args=shapes)
        return save(trace.kernel("gemm", 0, 10_000, 0))

    (h100,) = ask("ops", make("NVIDIA H100 80GB HBM3"))["against_model"]
    file = make("NVIDIA A100-SXM4-80GB")
    (a100,) = ask("ops", file)["against_model"]
    # 1.1 TFLOP, at somewhat under the A100's 312 TFLOP/s.
    assert 3524 < a100["expected_us"] < 5000
    assert a100["is_slow"]
    assert predict(file, "--device", "A100") == 10_000
    ratio = h100["expected_us"] / a100["expected_us"]
    assert predict(file, "--device", "h100") == pytest.approx(10_000 * ratio, rel=2e-3)
    file = make("AMD Instinct MI300X")
    assert "MI300X" in run_tool("prof-trace", "replay", file, "--device", "h100", status=1).stderr
    assert predict(file, "--device", "h100", "--recorded-device", "h100") == 10_000


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("replay --scale gemm", "gemm=0.5"),
        ("replay --scale gemm=-1", "factor"),
        ("replay --scale gemm=nan", "factor"),
        ("replay --scale (=1", "not a regular expression"),
        ("replay --network-speedup 0", "above 0"),
        ("replay --without lunch", "lunch"),
        ("replay --device h900", "h900"),
        ("steps --without input", "only replay"),
    ],
)
def test_bad_what_ifs(save, flags, message):
    command, *rest = flags.split()
    assert message in run_tool("prof-trace", command, *rest, save(loading_step()), status=1).stderr


def test_python_has_the_commands(save):
    trace = mlir_prof.Trace(save(loading_step()))
    assert trace.replay(without="input", scale={"gemm": 0.5})["predicted_ms"] == 0.35
    assert trace.critical_path()["causes_ms"]["input"] == 0.4
    assert trace.collectives(cluster="dgx-h100")["collectives"] == []


def test_a_pattern_that_matches_nothing_says_so(save):
    replay = ask("replay", save(loading_step()), "--scale", "conv=0.5")
    assert replay["predicted_ms"] == replay["replayed_ms"]
    assert "matches no kernel" in replay["warnings"][0]


def run_program(seed, slowdown, actions=40):
    """Records a random program as a host and two streams would run it."""
    choose = random.Random(seed)
    trace, host, ends, numbers = Kineto(), 0, {7: 0, 20: 0}, iter(range(10**6, 10**7))
    for _ in range(3):
        first = host
        for _ in range(actions):
            stream, length = choose.choice([7, 7, 20]), choose.randrange(1, 300)
            action = choose.choices(["fast", "slow", "op", "sync", "wait"], [4, 3, 3, 1, 2])[0]
            start, host = host, host + (length if action == "op" else 5)
            if action == "op":
                trace.op("aten::view", start, host)
            elif action == "sync":
                host = max(host - 5, ends[stream]) + 5
                trace.call("cudaStreamSynchronize", start, host, number := next(numbers))
                trace.add(
                    "Stream Sync", start, host, 0, stream, {"correlation": number}, cat="cuda_sync"
                )
            else:
                if action == "wait":
                    trace.call("cudaStreamWaitEvent", start, start, number := next(numbers))
                    links = {"correlation": number, "wait_on_stream": 27 - stream}
                    trace.add("Stream Wait Event", start, start, 0, stream, links, cat="cuda_sync")
                    ends[stream] = max(ends.values())
                ready = max(host, ends[stream])
                ends[stream] = ready + length * (slowdown if action == "slow" else 1)
                trace.kernel(action, ready, ends[stream], start, 5, stream=stream)
        trace.call("cudaDeviceSynchronize", host, host := max(host, *ends.values()) + 5)
        trace.step(first, host)
    return trace


@pytest.mark.parametrize("seed", range(12))
def test_a_what_if_is_what_running_the_changed_program_gives(save, seed):
    file = save(run_program(seed, 1))
    for slowdown in 0.25, 3:
        real = ask("steps", save(run_program(seed, slowdown), "real.json"))["steps"]
        expected = 1e3 * sum(step["step_ms"] for step in real) / 3
        assert predict(file, "--scale", f"slow={slowdown}") == pytest.approx(expected, abs=0.01)
    assert sum(causes(file).values()) == pytest.approx(predict(file), abs=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_each_piece_of_advice_saves_what_its_replay_does(save, seed):
    file = save(run_program(seed, 1))
    changes = advice(file)
    savings = [change["saves_ms"] for change in changes]
    assert len(savings) > 2
    assert savings == sorted(savings, reverse=True)
    for change in changes:
        saved = predict(file) - predict(file, *shlex.split(change["replay_options"]))
        assert saved == pytest.approx(1e3 * change["saves_ms"], abs=0.02)


@pytest.mark.parametrize("command", ["steps", "replay", "critical-path", "collectives"])
def test_names_cannot_steer_the_terminal(save, command):
    trace = Kineto().step(0, 100).op("op\x1b[2J", 0, 50).kernel("k\x1b[2J", 50, 90, 45, 5)
    trace.kernel(ALL_REDUCE, 90, 100, 50)
    trace.events[-1]["args"] |= describe_message([0, 1]) | {"Process Group Name": "\x1b[2J"}
    assert "\x1b" not in run_tool("prof-trace", command, save(trace)).stdout
