"""Reads traces that this host's JAX and PyTorch have just written, and checks the figures."""

from ..host import Host
from ..processes import Deadline
from ..programs import Json
from ..report import Section
from ..tools import Tools, find_tools
from ..workloads import RECORDED_STEPS

TOLERANCE = 0.03
LEAST_MATCHED_SHARE = 0.5


def _check(tools: Tools, section: Section, name: str, row: Json) -> None:
    def compare(what: str, ours: float, theirs: float) -> None:
        detail = f"{ours:.3f} ms against {theirs:.3f} ms"
        section.require(f"{name}, {what}", abs(ours / theirs - 1) <= TOLERANCE, detail)

    steps = tools.run("prof-trace", "steps", row["trace"], "--format", "json")["steps"]
    section.require(f"{name}, steps", len(steps) == RECORDED_STEPS, f"{len(steps)} found")
    compare("against the host's clock", sum(step["step_ms"] for step in steps), row["steps_ms"])
    device_ms = sum(step["device_compute_ms"] + step["device_to_device_ms"] for step in steps)
    if "kernels_ms" in row:
        compare("against the profiler's own sum", device_ms, row["kernels_ms"])
    phases = tools.run("prof-trace", "phases", row["trace"], "--format", "json")["phases"]
    detail = ", ".join(f"{phase} {ms:.2f} ms" for phase, ms in phases.items())
    section.add(f"{name}, phases", "noted", detail)
    if "module" in row:
        flags = f"--import-trace=files='{row['trace']}'", "--export-op-costs=format=json"
        costs = tools.run("prof-opt", row["module"], *flags)
        share = costs["total_us"] * len(steps) / 1e3 / device_ms
        section.aim(f"{name}, op times", share >= LEAST_MATCHED_SHARE, f"{share:.1%} is on ops")


def run(host: Host, section: Section, deadline: Deadline) -> None:
    if not (tools := find_tools(host, section, deadline)):
        return
    peers = "jax_recording", "torch_recording"
    for peer in peers:
        host.peers.start(peer)
    host.peers.wait(deadline)
    for peer in peers:
        for name, row in host.peers.collect(peer, section).items():
            with section.attempt(name):
                _check(tools, section, name, row)
