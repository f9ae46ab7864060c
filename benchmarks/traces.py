"""Compares prof-trace with HolisticTraceAnalysis (HTA) and XProf, and prints Markdown tables.

Needs the build (`PROF_BIN`, default `build/bin`), requirements-peers.txt, and the `shared` folder
beside the checkout. `speed` needs an idle Linux machine with ten times the largest size in memory.
"""

import argparse
import gzip
import json
import logging
import multiprocessing
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from common import SHARED_DATA, measure, print_cells, print_titles, run

TRACES = SHARED_DATA / "traces"
# Its times are whole microseconds, so shifting them loses nothing.
REPEATED_TRACE = TRACES / "kineto_a100_16ranks_cudagraph_rank0.json.gz"
ID_ARGUMENTS = "correlation", "External id", "external id"
MB = 10**6
JSON_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
HTA_BREAKDOWN = "import sys, traces; traces.ask_hta(traces.Path(sys.argv[1]))"

T = TypeVar("T")


def in_child(function: Callable[..., T], *arguments: object) -> T:
    """So that the gigabytes that a peer takes are given back."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def ask_prof(command: str, *arguments: str | Path) -> dict[str, Any]:
    return dict(json.loads(run("prof-trace", command, *arguments, "--format", "json")))


def ask_hta(trace: Path) -> dict[str, float]:
    """The same keys as in prof's summary."""
    from hta.trace_analysis import TraceAnalysis

    logging.disable(logging.WARNING)
    analysis = TraceAnalysis({0: str(trace)}, str(trace.parent), include_last_profiler_step=True)
    times = analysis.get_temporal_breakdown(visualize=False).iloc[0]
    overlap = analysis.get_comm_comp_overlap(visualize=False).iloc[0]
    return {
        "device_span_ms": float(times["kernel_time(us)"]) / 1e3,
        "idle_ms": float(times["idle_time(us)"]) / 1e3,
        "overlap_percent": float(overlap["comp_comm_overlap_pctg"]),
    }


def ask_xprof(xplane: Path) -> dict[str, Any]:
    """Its Google Charts table of steps."""
    from xprof.convert import raw_to_tool_data

    # XProf writes its results beside the file.
    with tempfile.TemporaryDirectory() as folder:
        copy = str(shutil.copyfile(xplane, Path(folder) / xplane.name))
        text, _ = raw_to_tool_data.xspace_to_tool_data([copy], "input_pipeline_analyzer", {})
    return dict(json.loads(text)[1])


def compare(ours: float | None, theirs: float | None) -> str:
    if ours is None or theirs is None:
        return f"{'-' if ours is None else ours} | {'-' if theirs is None else theirs} | -"
    difference = f"{ours / theirs - 1:+.1%}" if theirs else "-"
    return f"{ours:.3f} | {theirs:.3f} | {difference}"


def compare_with_hta(traces: Sequence[Path], rounds_times: bool) -> None:
    """By default, HTA rounds each start up and each end down to whole microseconds."""
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "0" if rounds_times else "1"
    titles = "HTA" if rounds_times else "HTA, not rounding", "Difference"
    print_titles("Trace", "Idle ms", *titles, "Overlap %", *titles)
    for trace in traces:
        ours, name = ask_prof("steps", trace)["summary"], trace.name.split(".")[0]
        if ours["device_span_ms"] == 0:
            continue
        try:
            theirs = in_child(ask_hta, trace)
        except Exception as error:
            print_cells(name, f"{ours['idle_ms']:.3f}", f"fails: {type(error).__name__}", *"----")
            continue
        # With no communication, HTA divides by zero.
        overlap = theirs["overlap_percent"] if theirs["overlap_percent"] >= 0 else None
        print_cells(
            name,
            compare(ours["idle_ms"], theirs["idle_ms"]),
            compare(ours["overlap_percent"], overlap),
        )


def read_verdicts(properties: dict[str, str]) -> str:
    """XProf gives its verdict on input only as a sentence."""
    sentence = properties["input_conclusion"]
    level = "host" if "HIGHLY" in sentence else "device" if "NOT" in sentence else "both"
    topics = "kernel_launch", "device_collectives", "all_other"
    return ", ".join([level, *(properties.get(f"{topic}_bottleneck", "-") for topic in topics)])


def compare_with_xprof(xplanes: Sequence[Path]) -> None:
    titles = "XProf", "Difference"
    verdicts = "Input, launch, collectives, other"
    print_titles("XPlane", "Step ms", *titles, "Device compute ms", *titles, verdicts, "XProf")
    for xplane in xplanes:
        theirs = in_child(ask_xprof, xplane)
        rows = [[cell["v"] for cell in row["c"]] for row in theirs.get("rows", [])]
        if not rows:
            print(f"skipped {xplane}: XProf finds no steps", file=sys.stderr)
            continue
        ours = ask_prof("steps", xplane)
        columns = [column["id"] for column in theirs["cols"]]
        times = [row[1 : columns.index("tooltip")] for row in rows]
        topics = "input", "kernel_launch", "device_collectives", "all_other"
        print_cells(
            os.path.relpath(xplane, os.path.commonpath([path.parent for path in xplanes])),
            compare(ours["summary"]["step_ms"]["mean"], sum(map(sum, times)) / len(times)),
            compare(
                ours["summary"]["device_compute_ms"]["mean"],
                sum(row[0] for row in times) / len(times),
            ),
            ", ".join(ours["bottlenecks"][topic] for topic in topics),
            read_verdicts(theirs["p"]),
        )


def shift(event: dict[str, Any], microseconds: int, ids: int, steps: int) -> dict[str, Any]:
    event = event | {"ts": event["ts"] + microseconds}
    if arguments := event.get("args"):
        moved = {key: arguments[key] + ids for key in ID_ARGUMENTS if arguments.get(key)}
        event["args"] = arguments | moved
    if "id" in event:
        event["id"] += ids
    if event["name"].startswith("ProfilerStep#"):
        event["name"] = f"ProfilerStep#{int(event['name'].split('#')[1]) + steps}"
    return event


def repeat_trace(source: Path, target: Path, size: int) -> int:
    """Writes at least `size` bytes, as if the job had run on. Returns the number of steps."""
    header = json.loads(gzip.decompress(source.read_bytes()))
    events = header.pop("traceEvents")
    once = [event for event in events if event["ph"] == "M"]
    timed = [event for event in events if event["ph"] != "M" and event.get("cat") != "Trace"]
    first, last = min(e["ts"] for e in timed), max(e["ts"] + e.get("dur", 0) for e in timed)
    ids = max(e.get("args", {}).get(key, 0) for e in timed for key in ID_ARGUMENTS)
    steps = len({e["name"] for e in timed if e["name"].startswith("ProfilerStep#")})
    copies = 0
    with target.open("w") as out:
        out.write(json.dumps(header | {"traceEvents": once}).removesuffix("]}"))
        while out.tell() < size:
            offsets = copies * (last - first + 1), copies * ids, copies * steps
            out.writelines(",\n" + json.dumps(shift(event, *offsets)) for event in timed)
            copies += 1
        out.write("]}")
    return copies * steps


def measure_speed(sizes: Sequence[int], rounds: int) -> None:
    print_titles(
        "MB",
        "Steps",
        "prof-trace",
        "s per GB (target: level)",
        "Memory / size (target 0.25)",
        "`json.load`",
        "Ratio (target 4)",
        "HTA",
        "Ratio (target 10)",
    )
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            trace = Path(folder) / "repeated.json"
            steps = in_child(repeat_trace, REPEATED_TRACE, trace, size * MB)
            # This also brings the file into the page cache, for all three alike.
            if (found := len(ask_prof("steps", trace)["steps"])) != steps:
                sys.exit(f"error: prof-trace finds {found} of {steps} steps")
            commands: list[tuple[str | Path, ...]] = [
                ("prof-trace", "steps"),
                (sys.executable, "-c", JSON_LOAD),
                (sys.executable, "-c", HTA_BREAKDOWN),
            ]
            environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
            ours, *peers = (
                min(measure(*command, trace, environment=environment) for _ in range(rounds))
                for command in commands
            )
            written = trace.stat().st_size
        cells = [f"{cost.seconds:.2f} s, {cost.peak_bytes / MB:.0f} MB" for cost in (ours, *peers)]
        print_cells(
            round(written / MB),
            steps,
            cells[0],
            f"{ours.seconds / written * 1e9:.2f}",
            f"{ours.peak_bytes / written:.2f}",
            *(
                f"{cell} | {peer.seconds / ours.seconds:.1f}"
                for cell, peer in zip(cells[1:], peers, strict=True)
            ),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = parser.add_subparsers(dest="part", required=True)
    agreement = parts.add_parser("agreement", help="idle time, overlap, step times and verdicts")
    agreement.add_argument("folders", nargs="*", type=Path, help="folders with more XPlanes")
    speed = parts.add_parser("speed", help="time and memory on large traces")
    speed.add_argument("--sizes", nargs="+", type=int, default=[100, 300, 1100], metavar="MB")
    speed.add_argument("--rounds", type=int, default=1, help="take the fastest of so many runs")
    options = parser.parse_args()
    if not TRACES.is_dir():
        sys.exit(f"error: {TRACES} is absent")
    if options.part == "speed":
        measure_speed(options.sizes, options.rounds)
        return
    for rounds_times in True, False:
        compare_with_hta(sorted(TRACES.glob("kineto*")), rounds_times)
    for folder in (TRACES, *options.folders):
        compare_with_xprof(sorted(folder.rglob("*.xplane.pb")))


if __name__ == "__main__":
    main()
