"""Measures how well the communication models predict, and prints a Markdown table.

Needs the build (`PROF_BIN`, default `build/bin`). The logs' figures need the `shared` folder beside
the checkout, and the MPI figure an idle machine.
"""

import itertools
import json
import statistics
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from common import SHARED_DATA, run

LOGS = SHARED_DATA / "nccl"
MIB = 1 << 20
MPI_ROUNDS = 5
MPI_SWEEP = "prof-comm", "sweep", "--backend", "mpi", "--ranks", 2
# Logs whose bandwidths no built-in cluster was fitted on.
BUILT_IN_CHECKS = (
    ("dgx-h100", "h100_five_collectives_n001.log"),
    ("dgx-a100", "superbench_*"),
    ("dgx-a100", "abci_a100_all_reduce_*"),
    ("dgx-a100", "aws_p4d_*"),
)
UNSWEPT_SIZES = [11 << power for power in range(7, 23)]


def fit(logs: Iterable[Path], cluster: Path) -> list[dict[str, Any]]:
    """Returns the curves. The shared logs have their collectives in their names."""
    names = "all_reduce", "all_gather", "reduce_scatter", "alltoall", "broadcast"
    labelled = (next((f"{name}={log}" for name in names if name in log.name), log) for log in logs)
    run("prof-comm", "fit", *labelled, "-o", cluster)
    return list(json.loads(cluster.read_text())["curves"])


def predict(cluster: Path | str, curve: dict[str, Any], size: int) -> dict[str, Any]:
    shape = "--hosts", curve["hosts"], "--ranks-per-host", curve["ranks_per_host"]
    question = "--collective", curve["collective"], "--bytes", size, *shape
    return dict(json.loads(run("prof-comm", "query", cluster, *question, "--format", "json")))


def leave_one_out(folder: Path) -> tuple[list[float], list[float]]:
    """The errors of the default model and of the two-segment one, over all the shared logs."""
    curves = [curve for log in sorted(LOGS.iterdir()) for curve in fit([log], folder / "one.json")]
    return (
        [error for curve in curves for error in curve["errors"]],
        [error for curve in curves for error in curve["two_segment_errors"]],
    )


class Miss(NamedTuple):
    size: int
    error: float
    is_inside: bool
    # The range's high end over its low.
    width: float


def judge(cluster: Path | str, curve: dict[str, Any]) -> list[Miss]:
    misses = []
    for size, time in curve["points"]:
        answer = predict(cluster, curve, size)
        low, high = answer["low_us"], answer["high_us"]
        misses.append(
            Miss(size, abs(answer["time_us"] / time - 1), low <= time <= high, high / low)
        )
    return misses


def extrapolate_abci(hosts: int, folder: Path, fitted: Iterable[int] = (1, 2, 4)) -> list[Miss]:
    logs = {count: LOGS / f"abci_a100_all_reduce_n{count:03}.log" for count in (*fitted, hosts)}
    (real,) = fit([logs.pop(hosts)], folder / "real.json")
    fit(logs.values(), folder / "small.json")
    return judge(folder / "small.json", real)


def leave_hosts_out(folder: Path) -> list[Miss]:
    """Each of ABCI's sweeps across hosts, from every two and every three of the others."""
    counts = 2, 4, 8, 16
    return [
        miss
        for size in (2, 3)
        for fitted in itertools.combinations(counts, size)
        for hosts in counts
        if hosts not in fitted
        for miss in extrapolate_abci(hosts, folder, fitted)
    ]


def print_misses(figure: str, misses: Sequence[Miss], target: str = "") -> None:
    inside = statistics.mean(miss.is_inside for miss in misses)
    width = statistics.median(miss.width for miss in misses)
    detail = f"{inside:.0%} of {len(misses)} inside the range, high / low {width:.1f}"
    print_row(figure, [miss.error for miss in misses], target, detail)


def print_extrapolations(folder: Path) -> None:
    for hosts in (8, 16):
        print_misses(f"ABCI, {hosts} hosts", extrapolate_abci(hosts, folder), "median 4%")
    misses = leave_hosts_out(folder)
    print_misses("ABCI, hosts left out", misses, "80% inside, high / low 4")
    print_misses("The same, from 1 MiB", [own for own in misses if own.size >= MIB], "median 20%")
    for cluster, pattern in BUILT_IN_CHECKS:
        curves = fit(sorted(LOGS.glob(pattern)), folder / "real.json")
        misses = [miss for curve in curves for miss in judge(cluster, curve) if miss.size >= MIB]
        print_misses(f"`{cluster}` against `{pattern}`, from 1 MiB", misses)


def compare(cluster: Path, curves: Iterable[dict[str, Any]]) -> list[float]:
    return [
        abs(predict(cluster, curve, size)["time_us"] / time - 1)
        for curve in curves
        for size, time in curve["points"]
    ]


def predict_fresh_mpi_runs(folder: Path) -> tuple[list[float], list[float]]:
    """The errors at unswept sizes, and the differences between two fresh runs."""
    run(*MPI_SWEEP, "--max-bytes", "64M", "-o", folder / "sweep.jsonl")
    fit([folder / "sweep.jsonl"], folder / "mpi.json")
    fresh = []
    for _ in range(2):
        run(*MPI_SWEEP, "--sizes", ",".join(map(str, UNSWEPT_SIZES)), "-o", folder / "fresh.jsonl")
        fresh.append(fit([folder / "fresh.jsonl"], folder / "fresh.json"))
    times = ([time for curve in curves for _, time in curve["points"]] for curves in fresh)
    differences = [abs(second / first - 1) for first, second in zip(*times, strict=True)]
    return compare(folder / "mpi.json", fresh[0]), differences


def predict_within_one_launch(folder: Path) -> list[float]:
    """Leaves out what differs between launches, such as where a hypervisor puts the cores."""
    sizes = [*UNSWEPT_SIZES, *(1 << power for power in range(10, 27))]
    run(*MPI_SWEEP, "--sizes", ",".join(map(str, sizes)), "-o", folder / "both.jsonl")
    header, *points, end = (folder / "both.jsonl").read_text().splitlines(keepends=True)

    def fit_part(unswept: bool, cluster: Path) -> list[dict[str, Any]]:
        own = [line for line in points if (json.loads(line)["bytes"] in UNSWEPT_SIZES) == unswept]
        (folder / "part.jsonl").write_text("".join([header, *own, end]))
        return fit([folder / "part.jsonl"], cluster)

    fit_part(False, folder / "mpi.json")
    return compare(folder / "mpi.json", fit_part(True, folder / "fresh.json"))


def print_row(figure: str, errors: Sequence[float], target: str = "", detail: str = "") -> None:
    summary = f"{statistics.median(errors):.1%} | {statistics.mean(errors):.1%}"
    print(f"| {figure} | {summary} | {target} | {detail or f'{len(errors)} points'} |", flush=True)


def main() -> None:
    print("| Figure | Median error | Mean error | Target | Detail |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if LOGS.is_dir():
            ours, classic = leave_one_out(folder)
            print_row("One size left out", ours, "median 1.5%, mean 3.5%")
            print_row("The same, two segments", classic)
            print_extrapolations(folder)
        else:
            print(f"skipped the logs' figures: {LOGS} is absent", file=sys.stderr)
        errors, noise, within = [], [], []
        for _ in range(MPI_ROUNDS):
            own, differences = predict_fresh_mpi_runs(folder)
            errors += own
            noise += differences
            within += predict_within_one_launch(folder)
        print_row("Fresh MPI runs at unswept sizes", errors, "median 10%")
        print_row("One fresh run against the next", noise)
        print_row("Unswept sizes within the sweep's own launch", within)


if __name__ == "__main__":
    main()
