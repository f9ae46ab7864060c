"""Compares the times of matmuls and convolutions with those of PyTorch's profiler."""

import statistics
from dataclasses import asdict

from ..host import Host, explain_missing, list_kernel_names
from ..processes import Deadline
from ..report import Section, list_names

TARGET = 0.05


def run(host: Host, section: Section, deadline: Deadline) -> None:
    modules = host.measure(host.bundle.read_kernels("libraries"), deadline)
    section.data["prof"] = {name: [*map(asdict, each)] for name, each in modules.items()}
    peer = host.peers.collect("torch_calls", section)
    rows, differences = [], []
    for module, measurements in modules.items():
        name = module.partition("/")[2]
        theirs = peer.get(name, {})
        if reason := explain_missing(measurements):
            section.add(name, "failed", reason)
            continue
        ours = sum(each.total_us for each in measurements)
        rate = sum(each.label["flops"] for each in measurements) / ours / 1e6
        timings = [each.timing for each in measurements if each.timing]
        flags = [flag for flag in ("throttled", "noisy") if any(t[flag] for t in timings)]
        detail = ", ".join([f"{ours:.1f} µs", f"{rate:.0f} TFLOP/s", *flags])
        if "us" in theirs:
            differences.append(difference := ours / theirs["us"] - 1)
            detail = f"{difference:+.1%}: {detail}, against {theirs['us']:.1f} µs"
            section.aim(name, abs(difference) <= TARGET, detail)
        else:
            section.add(name, "noted", f"{detail}; from PyTorch, {theirs.get('error', 'no time')}")
        names = list_kernel_names(measurements), theirs.get("kernels", [])
        rows.append((name, *map(list_names, names)))
    if differences:
        slower, faster = (sum(sign * d > TARGET for d in differences) for sign in (1, -1))
        detail = f"of {len(differences)}, {slower} are over {TARGET:.0%} slower than PyTorch's and "
        detail += f"{faster} as much faster; median {statistics.median(differences):+.1%}"
        section.add("All calls", "noted", detail)
    elif peer:
        section.add("All calls", "failed", "none has a time from both sides")
    section.add_table("Kernels", "Call | prof | PyTorch", rows)
