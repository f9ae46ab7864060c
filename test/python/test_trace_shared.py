"""The shared traces, against what other tools and plain Python find in them."""

import gzip
import json
import re
import shutil

import pytest

from harness import run_tool, shared_file
from trace_builder import COLUMNS, ask, read_csv

BERT = "kineto_h100_bert_small_shapes"
RESNET = "kineto2021_v100_resnet50_workers0"
MI300X = "kineto_mi300x_resnet_ddp8_rank0"
CONV = "jax08_mi300x_x8_conv"
ORIGINS = {
    f"{CONV}.trace.json.gz": "jax GPU",
    f"{CONV}.xplane.pb": "jax GPU",
    "jax_tpu_v6e_x4.trace.json.gz": "jax TPU",
    "jax_tpu_v6e_x4.xplane.pb": "jax TPU",
    f"{RESNET}.pt.trace.json.gz": "pytorch GPU",
    "kineto2023_128ranks_sampled_rank0.json.gz": "pytorch GPU",
    "kineto2023_128ranks_sampled_rank1.json.gz": "pytorch GPU",
    "kineto2024_v100_ns_resolution.json.gz": "pytorch GPU",
    "kineto_a100_16ranks_cudagraph_rank0.json.gz": "pytorch GPU",
    "kineto_a100_ddp2_nccl_args_rank0.json.gz": "pytorch GPU",
    "kineto_b200_eager_rank0.json.gz": "pytorch GPU",
    "kineto_cpu_only_rank34.json.gz": "pytorch CPU",
    f"{BERT}.json.gz": "pytorch GPU",
    "kineto_mi250_rocm62_minitoy.json.gz": "pytorch GPU",
    f"{MI300X}.json.gz": "pytorch GPU",
    "tf1_gpu_timeline_merged_runs.json": "tensorflow1 GPU",
    "tf2_v100x8_bert_multiworker.xplane.pb": "tensorflow GPU",
}


def trace(name):
    return shared_file(f"traces/{name}")


def expected(name):
    return read_csv(trace(f"expected/{name}.csv").read_text())


def load_events(name):
    return json.loads(gzip.decompress(trace(name).read_bytes()))["traceEvents"]


def total(report, column):
    return sum(step[f"{column}_ms"] for step in report["steps"])


def expected_compute_ms(name):
    rows = expected(f"{name}.gpu_timeline")
    return sum(float(row["time ms"]) for row in rows if row["type"] == "computation_time")


@pytest.mark.parametrize("name", ORIGINS)
def test_columns_add_up_to_the_step(name, tmp_path):
    # The name must not be what tells the producer.
    report = ask("steps", shutil.copyfile(trace(name), tmp_path / "recording"))
    (rank,) = report["runs"][0]["ranks"]
    assert f"{rank['producer']} {rank['hardware']}" == ORIGINS[name]
    assert report["summary"]["step_ms"]["min"] > 0
    assert (total(report, "device_compute") > 0) == (rank["hardware"] != "CPU")
    for step in report["steps"]:
        times = [step[f"{column}_ms"] for column in COLUMNS]
        assert min(times) >= 0
        assert sum(times) == pytest.approx(step["step_ms"], abs=1e-6)


def test_steps_match_pytorchs_tensorboard_plugin():
    steps = ask("steps", trace(f"{RESNET}.pt.trace.json.gz"))["steps"]
    for step, row in zip(steps, expected(f"{RESNET}.steps_us"), strict=True):
        ms = {name: int(value) / 1e3 for name, value in row.items()}
        assert step["name"] == f"ProfilerStep#{row['Step']}"
        assert step["step_ms"] == pytest.approx(ms["Total"])
        assert step["device_compute_ms"] == pytest.approx(ms["Kernel"] + ms["Memset"])
        assert step["other_ms"] == pytest.approx(ms["Other"])
        assert step["input_ms"] == pytest.approx(ms["DataLoader"] + ms["Memcpy"], rel=0.01)


def test_compute_and_idle_time_on_an_h100():
    report = ask("steps", trace(f"{BERT}.json.gz"))
    ms = {row["type"]: float(row["time ms"]) for row in expected(f"{BERT}.gpu_timeline")}
    assert total(report, "device_compute") == pytest.approx(ms["computation_time"], rel=1e-3)
    assert total(report, "output") == pytest.approx(ms["exposed_memcpy_time"], rel=1e-3)
    assert report["summary"]["idle_ms"] == pytest.approx(ms["idle_time"], rel=1e-3)


def test_compute_on_an_mi300x():
    events = load_events(f"{MI300X}.json.gz")
    launched = {e["args"]["correlation"] for e in events if e.get("cat") == "cuda_runtime"}
    work = [e for e in events if e.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    own = [e for e in work if e["args"]["correlation"] in launched]
    memset_ms = sum(e["dur"] for e in own if e["cat"] == "gpu_memset") / 1e3
    report = ask("steps", trace(f"{MI300X}.json.gz"))
    compute_ms = total(report, "device_compute") - memset_ms
    assert compute_ms == pytest.approx(expected_compute_ms(MI300X), rel=1e-3)
    assert report["runs"][0]["ranks"][0]["excluded_events"] == len(work) - len(own)
    assert [bool(step["flag"]) for step in report["steps"]] == [True, False, False]


@pytest.mark.parametrize("through_pass", [False, True])
def test_matmuls_reach_the_database(prof, through_pass):
    rows = {
        tuple(int(row[f"param: {size}"]) for size in "BMNK"): row
        for row in expected(f"{BERT}.GEMM")
    }
    medians = {shape: float(row["Kernel Time (µs)_median"]) for shape, row in rows.items()}
    file = trace(f"{BERT}.json.gz")
    if through_pass:
        module = prof.write("empty.mlir", "module {}")
        run_tool("prof-opt", module, f"--import-trace=files={file} db={prof.db}")
    else:
        products = ask("ops", file, "--db", prof.db)["products"]
        found = {(p["batch"], p["m"], p["n"], p["k"]): p for p in products}
        assert {s: p["run_time_us"] for s, p in found.items()} == pytest.approx(medians, abs=1e-3)
        assert all(found[shape]["calls"] == int(row["name_count"]) for shape, row in rows.items())
    listing = run_tool("prof-db", "list", "--db", prof.db).stdout
    assert "NVIDIA H100 80GB HBM3" in listing
    stored = {
        tuple(map(int, shape.split("x"))): float(us)
        for shape, us in re.findall(r"gemm:bf16:(\S+) +(\S+) us", listing)
    }
    assert stored == pytest.approx(medians, abs=1e-3)


def test_a_folder_groups_ranks_and_counts_a_recording_once():
    runs = ask("steps", shared_file("traces"))["runs"]
    files = [[rank["file"].rsplit("/")[-1] for rank in run["ranks"]] for run in runs]
    pair = [name for name in ORIGINS if "128ranks" in name]
    copies = f"{CONV}.trace.json.gz", "jax_tpu_v6e_x4.trace.json.gz"
    traces = [path.name for path in shared_file("traces").glob("*.*")]
    alone = [
        [name] * (1 + name.endswith(".sqlite")) for name in traces if name not in (*pair, *copies)
    ]
    assert sorted(files) == sorted([pair, *alone])


def test_whole_recordings_are_not_taken_for_incomplete():
    for run in ask("steps", shared_file("traces"))["runs"]:
        assert not run["summary"]["incomplete"], run["ranks"][0]["file"]


def test_a_renamed_copy_counts_once(tmp_path):
    shutil.copyfile(trace(f"{CONV}.trace.json.gz"), tmp_path / "a.json.gz")
    shutil.copyfile(trace(f"{CONV}.xplane.pb"), tmp_path / "b.xplane.pb")
    (run,) = ask("steps", tmp_path)["runs"]
    assert [rank["file"] for rank in run["ranks"]] == [str(tmp_path / "b.xplane.pb")]


def test_another_run_with_the_same_kernels_is_no_copy(prof):
    """Kernel times repeat from run to run, even where the host is ten times slower."""
    events = [
        event | {"ts": 10 * event["ts"]} if "ts" in event else event
        for event in load_events(f"{CONV}.trace.json.gz")
    ]
    slow = prof.write("slow.json", json.dumps({"traceEvents": events}))
    assert len(ask("steps", trace(f"{CONV}.xplane.pb"), slow)["runs"]) == 2


@pytest.mark.parametrize("name", [CONV, "jax_tpu_v6e_x4"])
def test_json_and_xplane_agree(name, tmp_path):
    # Beside its XPlane, the JSON would borrow from it.
    files = shutil.copy(trace(f"{name}.trace.json.gz"), tmp_path), trace(f"{name}.xplane.pb")
    from_json, from_xplane = (ask("steps", file)["steps"] for file in files)
    for first, second in zip(from_json, from_xplane, strict=True):
        assert first | {"run": ""} == pytest.approx(second | {"run": ""}, abs=1e-3)
    from_json, from_xplane = (ask("phases", file) for file in files)
    assert from_json["total_ms"] == pytest.approx(from_xplane["total_ms"], rel=1e-5)


def test_steps_match_xprofs():
    """The figures are from XProf 2.24's `input_pipeline_analyzer`."""
    report = ask("steps", trace("tf2_v100x8_bert_multiworker.xplane.pb"))
    (step,) = report["steps"]
    assert step["step_ms"] == pytest.approx(14.875539 + 6.434813)
    assert step["device_compute_ms"] == pytest.approx(14.875539, rel=0.01)
    assert report["bottlenecks"]["input"] == "both"


@pytest.mark.parametrize(
    ("view", "form"),
    [("step", form) for form in ("text", "json", "csv", "gviz")]
    + [("phase", form) for form in ("text", "json", "csv")],
)
def test_the_passes_print_what_prof_trace_does(prof, view, form):
    files = [str(trace(name)) for name in ORIGINS if "128ranks" in name or name.endswith(".pb")]
    flags = f"--import-trace=files={','.join(files)}", f"--export-{view}-breakdown=format={form}"
    exported = run_tool("prof-opt", prof.write("empty.mlir", "module {}"), *flags).stdout
    assert exported == run_tool("prof-trace", f"{view}s", *files, "--format", form).stdout
    assert "128ranks" in exported


@pytest.mark.parametrize("name", ORIGINS)
def test_a_replay_and_the_critical_path_give_the_recorded_step(name):
    recorded_ms = ask("steps", trace(name))["summary"]["step_ms"]["mean"]
    assert ask("replay", trace(name))["replayed_ms"] == pytest.approx(recorded_ms, rel=1e-4)
    path = ask("critical-path", trace(name))["path"]
    assert sum(row["ms"] for row in path) == pytest.approx(recorded_ms, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "topic", "named"),
    [
        ("kineto_a100_ddp2_nccl_args_rank0.json.gz", "host", "aten::batch_norm"),
        ("kineto_a100_16ranks_cudagraph_rank0.json.gz", "queued", "cudaMemcpyAsync in aten::to"),
        ("kineto_sglang_decode.json.gz", "earlier_work", "cuda_graph_runner.py(276)"),
        ("kineto_sglang_prefill.json.gz", "earlier_work", "hipMemcpyWithStream in aten::to"),
        (f"{RESNET}.pt.trace.json.gz", "input", "DataLoader"),
        ("kineto2024_v100_ns_resolution.json.gz", "kernel", "aten::convolution_backward"),
    ],
)
def test_the_first_advice_is_what_the_trace_shows(name, topic, named):
    first = ask("steps", trace(name))["advice"][0]
    assert first["topic"] == topic
    assert named in first["finding"]


def test_matmuls_on_an_older_gpus_kernels_stand_out():
    rows = ask("ops", trace("kineto_h100_owlv2_shapes.json.gz"))["against_model"]
    assert all(row["is_slow"] and "cutlass_75" in row["kernel"] for row in rows[:2])
