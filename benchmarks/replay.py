"""Checks replays against recordings and HolisticTraceAnalysis (HTA), and prints Markdown tables.

Needs the build (`PROF_BIN`, default `build/bin`), requirements-peers.txt, and an idle machine.
All parts but `pairs` need the `shared` folder beside the checkout.
"""

import argparse
import logging
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import measure, print_cells, print_titles
from traces import TRACES, ask_prof, in_child

STEPS = 20
# HTA's name for each kind of time on the path, and prof's.
KINDS = {
    "gpu_compute_bound": ("kernel", "copy"),
    "gpu_communication_bound": ("collective", "peers"),
    "gpu_kernel_kernel_overhead": ("kernel_gap", "queued", "earlier_work"),
}


def time_command(command: str, trace: Path) -> float:
    return min(measure("prof-trace", command, trace).seconds for _ in range(5))


def replay_shared_traces() -> None:
    titles = "Recorded ms", "Error (target 2%)", "Unexplained, worst step (target 10%)"
    print_titles("Trace", *titles, "Time / that of `steps` (target 3)", "First advice")
    for trace in sorted(TRACES.glob("*.*")):
        replay, steps = ask_prof("replay", trace), ask_prof("steps", trace)
        worst = max(step["unexplained_ms"] / step["recorded_ms"] for step in replay["steps"])
        print_cells(
            trace.name,
            f"{replay['recorded_ms']:.3f}",
            f"{replay['replayed_ms'] / steps['summary']['step_ms']['mean'] - 1:+.3%}",
            f"{worst:.1%}",
            f"{time_command('replay', trace) / time_command('steps', trace):.2f}",
            steps["advice"][0]["topic"],
        )


@dataclass(frozen=True)
class Job:
    loading_s: float = 0
    workers: int = 0
    sorted_rows: int = 0
    ranks: int = 1
    # Only the last rank's.
    delay_s: float = 0


class Batches:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def __len__(self) -> int:
        return 1000

    def __getitem__(self, index: int) -> object:
        import torch

        time.sleep(self.seconds)
        return torch.ones(256, 512)


def record_rank(rank: int, job: Job, folder: Path) -> None:
    import torch

    torch.set_num_threads(1)
    model: Any = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(6)))
    if job.ranks > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group(
            "gloo", (folder / "store").as_uri(), rank=rank, world_size=job.ranks
        )
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    data: Any = Batches(job.loading_s)
    batches: Iterator[Any] = iter(
        torch.utils.data.DataLoader(data, batch_size=None, num_workers=job.workers)
    )
    keys = torch.rand(job.sorted_rows, 4096)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU],
        schedule=torch.profiler.schedule(wait=4, warmup=2, active=STEPS),
        on_trace_ready=lambda done: done.export_chrome_trace(str(folder / f"rank{rank}.json")),
    ) as profiler:
        for _ in range(STEPS + 6):
            batch = next(batches)
            if rank == job.ranks - 1 and job.delay_s:
                with torch.profiler.record_function("logging"):
                    time.sleep(job.delay_s)
            keys.sort()
            model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            profiler.step()


def record(job: Job, folder: Path) -> Path:
    import torch

    folder.mkdir()
    # Otherwise the largest tensor so far decides whether the others' pages are faulted in anew.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = os.environ["MALLOC_TRIM_THRESHOLD_"] = str(2**30)
    torch.multiprocessing.spawn(record_rank, (job, folder), job.ranks)
    return folder


def compare_pairs(rounds: int) -> None:
    slow_op, late = Job(sorted_rows=256), Job(ranks=2, delay_s=0.04)
    starved = Job(loading_s=0.12, workers=1, sorted_rows=128)
    pairs = [
        ("A slow loader, then none", Job(loading_s=0.04), Job(), "--without=input"),
        ("A slow worker, then none", starved, Job(workers=1, sorted_rows=128), "--without=input"),
        ("A sort, then a quarter of it", slow_op, Job(sorted_rows=64), "--scale=aten::sort=0.25"),
        (
            "The same behind a slow worker",
            starved,
            Job(loading_s=0.12, workers=1, sorted_rows=32),
            "--scale=aten::sort=0.25",
        ),
        ("A straggler on gloo, by its name", late, Job(ranks=2), "--scale=logging=0"),
        ("The same, found by prof", late, Job(ranks=2), "--without=stragglers"),
    ]
    print_titles(
        "Change", "Before, ms", "Predicted", "After", "Median error (target 10%)", "Errors"
    )
    for title, before, after, option in pairs:
        rows = []
        for _ in range(rounds):
            with tempfile.TemporaryDirectory() as folder:
                replay = ask_prof("replay", record(before, Path(folder, "before")), option)
                real = ask_prof("replay", record(after, Path(folder, "after")))["recorded_ms"]
            rows.append((replay["recorded_ms"], replay["predicted_ms"], real))
        errors = [predicted / real - 1 for _, predicted, real in rows]
        print_cells(
            title,
            *(f"{statistics.median(times):.1f}" for times in zip(*rows, strict=True)),
            f"{statistics.median(errors):+.1%}",
            ", ".join(f"{error:+.0%}" for error in errors),
        )


def ask_hta(trace: Path, first: int, last: int) -> tuple[dict[str, float], float]:
    """Milliseconds by kind over those steps, and the seconds that HTA takes for it."""
    os.environ["CRITICAL_PATH_ADD_ZERO_WEIGHT_LAUNCH_EDGE"] = "1"
    from hta.trace_analysis import TraceAnalysis

    logging.disable(logging.CRITICAL)
    start = time.perf_counter()
    analysis = TraceAnalysis({0: str(trace)}, str(trace.parent), include_last_profiler_step=True)
    graph, _ = analysis.critical_path_analysis(0, "ProfilerStep", (first, last))
    times = graph.get_critical_path_breakdown().groupby("bound_by")["duration"].sum()
    return {kind: us / 1e3 for kind, us in times.items()}, time.perf_counter() - start


def compare_with_hta() -> None:
    kinds = "Compute", "Communication", "Gaps between kernels", "Host and launches"
    print_titles("Trace: % of the step, prof / HTA", *kinds, "HTA's total", "Faster (target 10)")
    for trace in sorted(TRACES.glob("kineto*")):
        steps = ask_prof("steps", trace)["steps"]
        counted = [number for number, step in enumerate(steps) if not step["flag"]]
        if not steps[0]["name"].startswith("ProfilerStep"):
            continue
        name, ours = trace.name.split(".")[0], ask_prof("critical-path", trace)
        try:
            theirs, seconds = in_child(ask_hta, trace, counted[0], counted[-1])
        except Exception as error:
            print_cells(name, f"HTA fails: {type(error).__name__}", *"-----")
            continue
        whole_ms = ours["step_ms"] * len(counted)
        shares = [
            (
                sum(ours["causes_ms"][cause] for cause in causes) / ours["step_ms"],
                theirs.get(kind, 0) / whole_ms,
            )
            for kind, causes in KINDS.items()
        ]
        total = sum(theirs.values()) / whole_ms
        shares.append(
            (1 - sum(own for own, _ in shares), total - sum(other for _, other in shares))
        )
        print_cells(
            name,
            *(f"{100 * own:.1f} / {100 * other:.1f}" for own, other in shares),
            f"{100 * total:.1f}",
            f"{seconds / time_command('critical-path', trace):.0f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=["shared", "pairs", "hta"], help="only this one")
    parser.add_argument("--rounds", type=int, default=5, help="recordings of each pair")
    options = parser.parse_args()
    if options.part in (None, "pairs"):
        compare_pairs(options.rounds)
    if not TRACES.is_dir():
        print(f"skipped the shared traces: {TRACES} is absent")
        return
    if options.part in (None, "shared"):
        replay_shared_traces()
    if options.part in (None, "hta"):
        compare_with_hta()


if __name__ == "__main__":
    main()
