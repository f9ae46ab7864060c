"""Compares the sum of a model's isolated kernels with its whole program."""

import itertools
import json
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from ..host import Host, Measurement, list_kernel_names
from ..jobs import list_launches
from ..processes import CheckError, Deadline
from ..programs import Json
from ..report import Section, list_names
from ..worker import Worker, describe_result
from ..workloads import MODELS

TARGET = 0.05
ROWS = 10


@dataclass
class _KernelTotals:
    """Over a step. Different ops may give the same code, and are then one kernel here."""

    measurements: list[Measurement] = field(default_factory=list)
    in_place_us: float = 0

    @property
    def isolated_us(self) -> float:
        return sum(each.total_us for each in self.measurements)


def _run_programs(host: Host, section: Section, timings: Sequence[str], deadline: Deadline) -> None:
    worker: Worker | None = None
    names = [name for name in MODELS if name in host.bundle.manifest.models]
    for key in itertools.product(names, timings):
        if key in host.program_timings:
            continue
        with section.attempt(title := ", ".join(key)):
            if not deadline.remaining:
                raise CheckError("there was no time to run it")
            if not worker or worker.process.poll() is not None:
                worker = host.start_worker(deadline)
            job, payload = host.bundle.read_model(key[0])
            result, _ = worker.run(job | {"timing": key[1]}, deadline.within(45), payload)
            if result["status"] == "ok":
                host.program_timings[key] = result["timings"]
                continue
            refused = result["status"] == "refused"
            section.add(title, "refused" if refused else "failed", describe_result(result))
            if result["status"] == "fatal":
                worker.kill()
    if worker:
        worker.kill()


def _match_kernels(
    entries: Sequence[Json], measurements: Sequence[Measurement], job: Json, timings: Sequence[Json]
) -> list[_KernelTotals]:
    totals: dict[str, _KernelTotals] = defaultdict(_KernelTotals)
    for entry, measurement in zip(entries, measurements, strict=True):
        kernel = entry["attempts"][0]["job"]["kernels"][0]
        totals[json.dumps(kernel, sort_keys=True)].measurements.append(measurement)
    keys = [json.dumps(kernel, sort_keys=True) for kernel in job["kernels"]]
    for (kernel, executions), timing in zip(list_launches(job["steps"]), timings, strict=True):
        totals[keys[kernel]].in_place_us += executions * timing["medianUs"]
    return list(totals.values())


def _tabulate_differences(section: Section, name: str, totals: list[_KernelTotals]) -> None:
    totals.sort(key=lambda each: -abs(each.isolated_us - each.in_place_us))
    rows = []
    for each in totals:
        labels = [measurement.label for measurement in each.measurements]
        summary = labels[0]["summary"] if labels else "(only in the whole program)"
        settings = ", ".join(sorted({label["settings"] for label in labels}))
        executions = sum(label["executions"] for label in labels)
        times = round(each.isolated_us, 2), round(each.in_place_us, 2)
        rows.append((summary, settings, f"{executions:g}", *times))
    section.data[name]["isolated and in place"] = rows
    columns = "Kernel | Settings | Launches | Isolated µs | In place µs"
    section.add_table(f"{name}: largest differences per step", columns, rows[:ROWS])


def _tabulate_costliest(section: Section, name: str, measurements: Sequence[Measurement]) -> None:
    rows = []
    for each in sorted(measurements, key=lambda each: -each.total_us)[:ROWS]:
        if each.total_us:
            label, us = each.label, each.total_us / each.label["executions"]
            rates = f"{label['bytes'] / us / 1e3:.0f}", f"{label['flops'] / us / 1e6:.1f}"
            names = list_names(list_kernel_names([each]))
            rows.append((label["summary"], f"{label['executions']:g}", f"{us:.1f}", *rates, names))
    columns = "Kernel | Launches | µs each | GB/s | TFLOP/s | Names"
    section.add_table(f"{name}: costliest kernels", columns, rows)


def _check_model(host: Host, section: Section, name: str, deadline: Deadline) -> None:
    module = f"models/{name}"
    entries = host.bundle.read_kernels("models")[module]
    # In a worker of its own, so that the time is what a user would wait.
    start = time.monotonic()
    found = host.measure({module: entries}, deadline)[module]
    seconds = time.monotonic() - start
    whole = host.program_timings.get((name, "whole-program"))
    launches = host.program_timings.get((name, "each-launch"))
    section.data[name] = {"isolated": [*map(asdict, found)], "seconds": seconds, "whole": whole}
    untimed = [each for each in found if not each.timing]
    sliced = sum(each.label["fraction"] < 1 for each in found)
    detail = f"{len(found) - len(untimed)} of {len(found)} kernels, {sliced} of them sliced"
    section.require(f"{name}, measuring", not untimed, f"{detail}, in {seconds:.1f} s")
    rows = [(each.label["summary"], describe_result(each.result)) for each in untimed]
    section.add_table(f"{name}: kernels with no time", "Kernel | Reason", rows[: 3 * ROWS])

    isolated = sum(each.total_us for each in found)
    detail = f"isolated {'at least ' * bool(untimed)}{isolated:.1f} µs"
    if launches:
        totals = _match_kernels(entries, found, host.bundle.read_model(name)[0], launches)
        detail += f", in place {sum(each.in_place_us for each in totals):.1f} µs"
        _tabulate_differences(section, name, totals)
    _tabulate_costliest(section, name, found)
    if whole:
        detail += f", whole {whole[0]['medianUs']:.1f} µs by {whole[0]['timer']}"
        detail += f", {sum(each.label['executions'] for each in found):g} launches"
    if whole and not untimed:
        error = isolated / whole[0]["medianUs"] - 1
        section.aim(name, abs(error) <= TARGET, f"{error:+.1%}: {detail}")
    else:
        section.add(name, "noted", detail)


def run(host: Host, section: Section, deadline: Deadline) -> None:
    timings = "whole-program", "each-launch"
    _run_programs(host, section, timings, deadline.within(deadline.remaining / 2))
    for name in MODELS:
        if name not in host.bundle.manifest.models:
            section.add(name, "skipped", "it is not in the bundle")
            continue
        with section.attempt(name):
            _check_model(host, section, name, deadline)


def run_beside_jax(host: Host, section: Section, deadline: Deadline) -> None:
    _run_programs(host, section, ["whole-program"], deadline.within(60))
    host.peers.start("jax_steps")
    host.peers.wait(deadline)
    for name, row in host.peers.collect("jax_steps", section).items():
        detail = row.get("error") or f"{row['us']:.1f} µs, compiled in {row['compile_s']:.0f} s"
        if "us" in row and (whole := host.program_timings.get((name, "whole-program"))):
            ours = whole[0]["medianUs"]
            detail = f"{ours:.1f} µs, {ours / row['us']:.2f} times JAX's {detail}"
        section.add(name, "noted", detail)
