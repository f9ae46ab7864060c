"""Nsight Systems' SQLite export."""

import sqlite3
from contextlib import closing

import pytest

from harness import run_tool, shared_file
from trace_builder import ask, columns

DEVICE = "start, end, deviceId, streamId, correlationId, globalPid"
TABLES = {
    "StringIds": "id, value",
    "TARGET_INFO_GPU": "id, name",
    "NVTX_EVENTS": "start, end, eventType, text, textId, globalTid",
    "CUPTI_ACTIVITY_KIND_RUNTIME": "start, end, globalTid, correlationId, nameId",
    "CUPTI_ACTIVITY_KIND_KERNEL": f"{DEVICE}, demangledName",
    "CUPTI_ACTIVITY_KIND_MEMCPY": f"{DEVICE}, copyKind, srcKind, dstKind",
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": f"{DEVICE}, graphId",
}
NAMES = [
    "cudaLaunchKernel_v7000",
    "cudaMemcpyAsync_v3020",
    "cudaGraphLaunch_v10000",
    "cudaStreamSynchronize_v3020",
    "gemm",
    "forward",
]


def export(path, marker="step {}", without=(), page_size=4096):
    """Two processes, whose correlation ids are the same. The second is slower to launch."""
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"PRAGMA page_size = {page_size}")

        def add(table, *row):
            if table not in without:
                database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({TABLES[table]})")
                database.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)

        for row in enumerate(NAMES):
            add("StringIds", *row)
        add("TARGET_INFO_GPU", 0, "NVIDIA H100 80GB HBM3")
        for device in range(2):
            process = (1 << 48) + (100 + device << 24)
            for step in range(3):
                zero, number = 10**6 * step, 10 * step + 1

                def times(start, end, zero=zero):
                    return zero + 1000 * start, zero + 1000 * end

                add("NVTX_EVENTS", *times(0, 1000), 59, marker.format(step), None, process + 5)
                add("NVTX_EVENTS", *times(100, 200), 59, None, 5, process + 5)
                add("NVTX_EVENTS", *times(110, 190), 59, "aten::mm, op_id = 7", None, process + 5)
                for call, span in enumerate([(150, 160), (0, 10), (200, 210), (210, 1000)]):
                    add(
                        "CUPTI_ACTIVITY_KIND_RUNTIME",
                        *times(*span),
                        process + 5,
                        number + call,
                        call,
                    )
                for table, span, call, rest in (
                    ("KERNEL", (160 + 40 * device, 500), 0, [4]),
                    ("MEMCPY", (10, 60), 1, [1, 1, 2]),
                    ("GRAPH_TRACE", (500, 1000), 2, [3]),
                ):
                    where = device, 7, number + call, process
                    add(f"CUPTI_ACTIVITY_KIND_{table}", *times(*span), *where, *rest)
    return path


def test_processes_are_ranks_and_ranges_are_steps_and_scopes(tmp_path):
    file = export(tmp_path / "report.sqlite")
    report = ask("steps", file)
    assert [(s["rank"], s["name"], columns(s)["device_compute"]) for s in report["steps"]] == [
        (rank, f"step {step}", 840 - 40 * rank) for rank in range(2) for step in range(3)
    ]
    assert report["runs"][0]["ranks"][0]["device_model"] == "NVIDIA H100 80GB HBM3"
    assert ask("phases", file)["per_step_ms"]["forward"] == pytest.approx(0.32)
    gemm = next(row for row in ask("critical-path", file)["path"] if row["name"] == "gemm")
    assert (gemm["op"], gemm["scope"]) == ("aten::mm", "forward")
    assert ask("replay", file, "--scale", "CUDA graph=0.5")["predicted_ms"] == 0.75


def test_any_range_can_mark_the_steps(tmp_path):
    file = export(tmp_path / "report.sqlite", marker="my loop")
    assert len(ask("steps", file, "--step-marker", "my loop")["steps"]) == 6


@pytest.mark.parametrize("table", ["NVTX_EVENTS", "CUPTI_ACTIVITY_KIND_RUNTIME", "TARGET_INFO_GPU"])
def test_a_table_may_be_absent(tmp_path, table):
    ops = ask("ops", export(tmp_path / "report.sqlite", without=[table]))["ops"]
    assert {op["name"]: op["run_time_us"] for op in ops}["gemm"] == 320


def test_what_cannot_be_read_says_why(tmp_path):
    def refuse(path):
        return run_tool("prof-trace", "steps", path, status=1).stderr

    (report := tmp_path / "my run.nsys-rep").write_bytes(b"\0")
    assert f"nsys export --type sqlite '{report}'" in refuse(report)
    assert "not Nsight" in refuse(export(tmp_path / "other.db", without=["StringIds"]))
    work = [table for table in TABLES if "deviceId" in TABLES[table]]
    assert "no kernels" in refuse(export(tmp_path / "host.sqlite", without=work))
    file = export(tmp_path / "cut.sqlite")
    file.write_bytes(file.read_bytes()[:-5000])
    assert "must be whole" in refuse(file)


def test_a_real_export_gives_the_sums_of_its_tables():
    file = shared_file("traces/nsys_h100_2gpu.sqlite")
    with closing(sqlite3.connect(f"file:{file}?immutable=1", uri=True)) as database:
        total_ns = sum(
            database.execute(f"SELECT sum(end - start) FROM CUPTI_ACTIVITY_KIND_{kind}").fetchone()[
                0
            ]
            for kind in ("KERNEL", "MEMCPY", "MEMSET")
        )
    assert ask("phases", file)["total_ms"] == pytest.approx(total_ns / 1e6)
    assert "Memcpy HtoD" in ask("steps", file)["bottlenecks"]["next_step"]
