"""Compares large generated kernels with the device's copy, and with JAX's kernels."""

from collections.abc import Sequence
from dataclasses import asdict

from ..host import Host, Measurement, explain_missing, list_kernel_names
from ..processes import Deadline
from ..programs import Json
from ..report import Section, list_names
from ..worker import describe_result

TARGET = 0.8
# Of a softmax's or a norm's time to that of XLA's kernels.
NORM_TARGET = 1.15


def _report_ceilings(section: Section, ceilings: Sequence[Measurement]) -> float | None:
    """Returns the copy's bytes per microsecond."""
    rows, copy = [], None
    for each in ceilings:
        name, flops, size = (each.label[key] for key in ("kernel", "flops", "bytes"))
        if not each.timing:
            refused = each.result["status"] == "refused"
            section.add(name, "refused" if refused else "failed", describe_result(each.result))
            continue
        us = each.timing["medianUs"]
        rate = f"{flops / us / 1e6:.1f} TFLOP/s" if flops else f"{size / us / 1e3:.1f} GB/s"
        rows.append((name, f"{us:.2f}", rate if flops or size else "-"))
        if name == "ceiling:copy":
            copy = size / us
    section.add_table("Ceilings", "Ceiling | µs | Rate", rows)
    section.require("Copy bandwidth", bool(copy), f"{copy / 1e3:.0f} GB/s" if copy else "no time")
    return copy


def _describe_peer(row: Json, ours: float) -> str:
    if "us" in row:
        return f"{ours / row['us']:.2f} times JAX's {row['us']:.1f} µs"
    if "host_us" in row:
        return (
            f"{ours / row['host_us']:.2f} times JAX's {row['host_us']:.1f} µs by the host's clock"
        )
    return f"from JAX, {row.get('error', 'no time')}"


def run(host: Host, section: Section, deadline: Deadline) -> None:
    kernels = host.bundle.read_kernels("ceilings") | host.bundle.read_kernels("bandwidth")
    modules = host.measure(kernels, deadline)
    section.data["prof"] = {name: [*map(asdict, each)] for name, each in modules.items()}
    copy = _report_ceilings(section, modules.pop("ceilings/all", []))
    peer = host.peers.collect("jax_functions", section)
    rows = []
    for module, measurements in modules.items():
        name = module.partition("/")[2]
        if reason := explain_missing(measurements):
            section.add(name, "failed", reason)
            continue
        ours, theirs = sum(each.total_us for each in measurements), peer.get(name, {})
        rate = sum(each.label["bytes"] * each.label["executions"] for each in measurements) / ours
        detail = f"{rate / 1e3:.0f} GB/s; {ours:.1f} µs, {_describe_peer(theirs, ours)}"
        if ("softmax" in name or "norm" in name) and "us" in theirs:
            section.aim(name, ours <= NORM_TARGET * theirs["us"], detail)
        elif copy:
            section.aim(name, rate >= TARGET * copy, f"{rate / copy:.0%} of a copy, {detail}")
        else:
            section.add(name, "noted", detail)
        times = " + ".join(f"{each.total_us:.1f}" for each in measurements)
        names = list_kernel_names(measurements), theirs.get("kernels", [])
        rows.append((name, times, *map(list_names, names)))
    section.add_table("Kernels", "Function | µs | prof | JAX", rows)
