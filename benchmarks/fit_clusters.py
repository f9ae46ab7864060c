"""Fits the built-in clusters to public sweeps, and writes them to `share/prof/clusters`.

Needs the `shared` folder beside the checkout. Build afterwards, since they are compiled in.

Within a host, a collective takes the least time of a few lines, one for each of NCCL's protocols.
The network's figures are read off single sweeps, so they need none of the model across hosts.
"""

import csv
import gzip
import json
import re
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from common import ROOT, SHARED_DATA

Array = NDArray[np.float64]
Points = list[tuple[int, float]]

MIB = 1 << 20
# Each GPU's adapter in GB/s, and whether the host's switches can reduce (NVLS).
HOSTS = {"a100": (25, False), "h100": (50, True), "h200": (50, True), "b200": (50, True)}
LINE_FIELDS = "start_us", "hop_us", "gb_per_s"
# The search starts from NCCL's own figures, which keeps each line to its protocol.
RING_GUESS = [[6.6, 0.6, 80], [14, 1.9, 250], [20, 3.4, 350]]
SWITCH_GUESS = [[50, 0, 260]]
EXCHANGE_GUESS = [[8, 0.3, 100], [15, 0.5, 400]]
PAIR_GUESS = [[12, 0, 100], [500, 0, 400]]
H100_LOG = "h100_five_collectives_n010.log"


class Row(NamedTuple):
    collective: str
    ranks: int
    size: int
    time_us: float


def read_table(gpu: str) -> list[Row]:
    with (SHARED_DATA / "published/nccl.csv").open() as file:
        return [
            Row(row["collective"], int(row["ranks"]), int(row["bytes"]), float(row["time_us"]))
            for row in csv.DictReader(file)
            if row["gpu"] == gpu
        ]


def read_permutes(architecture: str) -> list[Row]:
    with gzip.open(SHARED_DATA / "published/xla_collectives.txtpb.gz", "rt") as file:
        (table,) = (part for part in file.read().split("key: ") if part.startswith(architecture))
    found = re.findall(r'(?s)opcode: "collective-permute".*?ions: (\d+).*?per_sec: (\d+)', table)
    return [Row("send_recv", 2, 4 * int(count), 4e6 * int(count) / int(r)) for count, r in found]


def read_log(name: str) -> list[Points]:
    """The out-of-place times of each run in an nccl-tests log."""
    row = r"(?m)^ *(\d+) +\d+ +(?:float|double) +[a-z]+ +(?:-?\d+ +)?(\d[\d.e+]*) "
    runs = (SHARED_DATA / "nccl" / name).read_text().split("# nThread")[1:]
    return [[(int(size), float(time)) for size, time in re.findall(row, run)] for run in runs]


def time_lines(lines: Array, hops: Array, loads: Array) -> Array:
    return np.asarray(np.min([a + hops * b + loads / (1e3 * c) for a, b, c in lines], axis=0))


def fit_lines(
    rows: Sequence[Row], guess: Sequence[Sequence[float]], has_switch: bool = False
) -> dict[str, Any]:
    """With `has_switch`, the last line is NVLS, which only all-reduces of over four ranks use."""
    names, ranks, sizes, times = map(np.array, zip(*rows, strict=True))
    passes = np.where(names == "all_reduce", 2, 1)
    is_pair = rows[0].collective == "send_recv"

    def get_errors(logarithms: Array) -> Array:
        copy, lines = np.exp(logarithms[0]), np.exp(logarithms[1:]).reshape(-1, 3)
        # Small groups get less of the links, as if a share of the time went to a local copy.
        loads = sizes if is_pair else sizes * ((1 - copy) * passes * (1 - 1 / ranks) + copy)
        ours = time_lines(lines[: len(lines) - has_switch], passes * (ranks - 1), loads)
        if has_switch:
            switched = np.minimum(ours, time_lines(lines[-1:], 0 * ranks, sizes))
            ours = np.where((passes == 2) & (ranks > 4), switched, ours)
        return np.asarray(np.log(ours / times))

    start = np.log(np.maximum([0.3, *np.ravel(guess)], 1e-9))
    # The weak pull to the guess settles the figures that no row depends on.
    best = least_squares(
        lambda x: np.append(get_errors(x), 0.2 * (x - start)), start, loss="soft_l1", f_scale=0.05
    ).x
    copy, *figures = (round(float(value), 2) for value in np.exp(best))
    return {
        "rows": len(rows),
        "error": round(float(np.median(np.abs(np.expm1(get_errors(best))))), 3),
        "copy_share": 0 if is_pair else copy,
        "lines": [
            dict(zip(LINE_FIELDS, figures[i : i + 3], strict=True))
            for i in range(0, len(figures), 3)
        ],
    }


def fit_host(rows: Sequence[Row], has_switch: bool) -> dict[str, Any]:
    source = {"fitted_on": "nccl.csv"}
    rings = [row for row in rows if row.collective != "alltoall"]
    exchanges = [row for row in rows if row.collective == "alltoall"]
    host: dict[str, Any] = {
        "ring": source | fit_lines(rings, RING_GUESS + SWITCH_GUESS * has_switch, has_switch),
        "all_to_all": source | fit_lines(exchanges, EXCHANGE_GUESS),
    }
    if has_switch:
        host["nvls"] = source | {"copy_share": 0, "lines": [host["ring"]["lines"].pop()]}
    return host


def fit_pairs(gpu: str) -> dict[str, Any]:
    rows = read_permutes('"sm_100_B200"' if gpu == "b200" else '"sm_90"')
    pairs = fit_lines(rows, PAIR_GUESS)
    if gpu != "a100":
        return {"fitted_on": "xla_collectives.txtpb.gz"} | pairs
    lines = [line | {"gb_per_s": round(line["gb_per_s"] * 2 / 3, 2)} for line in pairs["lines"]]
    return {"assumed": "H100's, at two thirds of its NVLink rate", "copy_share": 0, "lines": lines}


def fit_network(gpu: str) -> dict[str, Any]:
    def describe(value: float, log: str, own_gpu: str) -> dict[str, Any]:
        origin = {"fitted_on": log} if gpu == own_gpu else {"assumed": f"as in {log}"}
        return {"value": round(value, 2)} | origin

    def get_rate(points: Points) -> float:
        return 1e-3 / statistics.linear_regression(*zip(*points[-3:], strict=True)).slope

    # A tree gains a level, which is crossed twice, with each doubling of the hosts.
    levels = 1, 2, 3, 4
    logs = (read_log(f"abci_a100_all_reduce_n{1 << level:03}.log")[0] for level in levels)
    latencies = [statistics.median(time for size, time in log if size <= 64) for log in logs]
    hop_us = statistics.linear_regression(levels, latencies).slope / 2

    _, gathers, scatters, exchanges, pairs = read_log(H100_LOG)
    hosts, per_host, adapter = 10, 8, HOSTS["h100"][0]
    ranks = hosts * per_host
    rate = (get_rate(gathers) + get_rate(scatters)) / 2
    step_us = statistics.median(
        (time - size / rate / 1e3) / (ranks - 1)
        for size, time in gathers + scatters
        if size <= 512 * MIB
    )
    exchange_rate = get_rate(exchanges)
    peer_us = statistics.median(
        (time - size / exchange_rate / 1e3) / (ranks - per_host) for size, time in exchanges[:3]
    )
    figures = {
        "ring_step_us": step_us,
        "peer_us": peer_us,
        # A ring on these hosts is held back by NVLink, so it does not show what an adapter does.
        "adapter_share": exchange_rate * (1 - 1 / hosts) / adapter,
        "pair_gb_per_s": get_rate(pairs),
    }
    return {
        "adapter_gb_per_s": {"value": HOSTS[gpu][0], "assumed": "the datasheet's, one for a GPU"},
        "hop_us": describe(hop_us, "abci_a100_all_reduce_n*.log", "a100"),
    } | {name: describe(value, H100_LOG, "h100") for name, value in figures.items()}


def main() -> None:
    for gpu, (_, has_switch) in HOSTS.items():
        cluster = {
            "format": "prof-fabric",
            "version": 1,
            "name": f"dgx-{gpu}",
            "device": gpu,
            "ranks_per_host": 8,
            "host": fit_host(read_table(gpu), has_switch) | {"send_recv": fit_pairs(gpu)},
            "network": fit_network(gpu),
        }
        # An innermost object takes one line.
        text = re.sub(
            r"\{\s+([^{}]*?)\s+\}",
            lambda match: "{" + " ".join(match[1].split()) + "}",
            json.dumps(cluster, indent=1),
        )
        (ROOT / f"share/prof/clusters/dgx-{gpu}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
