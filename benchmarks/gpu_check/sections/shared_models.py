"""Costs every shared model with prof-opt, and checks that no op is left without a time."""

import re
import shlex
import time
from dataclasses import replace

from ..host import Host
from ..processes import Deadline
from ..report import Section
from ..tools import Tools, find_tools

# One GPU cannot time these.
COLLECTIVE = re.compile(r"\w+\.(all_(gather|reduce|to_all)|reduce_scatter|collective_\w+)")
ROWS = 20


def _check(tools: Tools, section: Section, name: str) -> None:
    host = tools.host
    options = f"device={host.device_kind} db='{host.scratch.folder / 'shared-models.db'}'"
    options += f' worker="{shlex.join(host.command)}"'
    flags = f"--measure-op-cost={options}", "--export-op-costs=format=json"
    start = time.monotonic()
    costs = tools.run("prof-opt", tools.unpack_module(name), *flags, "-o", "/dev/null")
    # Most ops are fused into another, and would only make the report large.
    section.data[name] = costs | {"ops": [row for row in costs["ops"] if row["run_time_us"]]}
    ops = [row for row in costs["ops"] if not COLLECTIVE.fullmatch(row["op"])]
    unknown = [row for row in ops if row["run_time_us"] is None]
    detail = f"{len(ops) - len(unknown)} of {len(ops)} ops, {costs['total_us']:.1f} µs on "
    detail += f"{costs['device']}, in {time.monotonic() - start:.0f} s"
    section.require(name, not unknown, detail)
    rows = [(row["op"], row["scope"], row["reason"]) for row in unknown[:ROWS]]
    section.add_table(f"{name}: ops with no time", "Op | Scope | Reason", rows)


def run(host: Host, section: Section, deadline: Deadline) -> None:
    if not (tools := find_tools(host, section, deadline)):
        return
    members = host.bundle.list_members("modules")
    if not members:
        section.add(section.title, "skipped", "the bundle was packed without the shared models")
    members.sort(key=lambda member: len(host.bundle.read(member)))
    for member in members:
        # The smallest come first, and one that hangs leaves time for the rest.
        share = 1 if member == members[-1] else 0.5
        allowed = deadline.within(share * deadline.remaining)
        name = member.removeprefix("modules/")
        with section.attempt(name):
            _check(replace(tools, deadline=allowed), section, name)
