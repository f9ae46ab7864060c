"""Checks the profiles of `device=xla`, and the steps of `runtime="xla"`."""

from ..host import Host
from ..processes import Deadline
from ..report import Section
from ..tools import find_tools

TARGET = 0.05
DESCRIBED_TARGET = 0.1
LEAST_NAMED_SHARE = 0.98


def run(host: Host, section: Section, deadline: Deadline) -> None:
    host.peers.start("xla_worker")
    host.peers.wait(deadline)
    for name, row in host.peers.collect("xla_worker", section).items():
        if "error" in row:
            section.add(name, "failed", row["error"])
            continue
        share, error = row["named_us"] / row["kernels_us"], row["kernels_us"] / row["wall_us"] - 1
        detail = f"{share:.1%} of kernel time names an instruction of the module"
        section.require(f"{name}, names", share >= LEAST_NAMED_SHARE, detail)
        detail = f"kernels {row['kernels_us']:.1f} µs, step {row['wall_us']:.1f} µs"
        section.aim(
            name, abs(error) <= TARGET, f"{error:+.1%}: {detail}, in {row['seconds']:.0f} s"
        )


def run_steps(host: Host, section: Section, deadline: Deadline) -> None:
    if not (tools := find_tools(host, section, deadline)):
        return
    host.peers.environment["PROF_BIN"] = str(tools.folder)
    host.peers.start("xla_steps")
    host.peers.wait(deadline)
    for name, row in host.peers.collect("xla_steps", section).items():
        if "error" in row:
            section.add(name, "failed", row["error"])
            continue
        for kind, target in ("measured", TARGET), ("described", DESCRIBED_TARGET):
            error = row[f"{kind}_ms"] / row["real_ms"] - 1
            detail = f"{error:+.1%} against {row['real_ms']:.2f} ms"
            section.aim(f"{name}, {kind}", abs(error) <= target, detail)
