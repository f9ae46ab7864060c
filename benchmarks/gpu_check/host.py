"""What the sections share: the bundle, the built worker, the peers, and times already taken."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .bundle import Bundle
from .peers import Peers
from .processes import Child, Deadline, Scratch
from .programs import Json
from .worker import Worker, describe_result


@dataclass(frozen=True)
class Measurement:
    label: Json
    result: Json

    @property
    def timing(self) -> Json | None:
        return self.result["timings"][0] if self.result["status"] == "ok" else None

    @property
    def total_us(self) -> float:
        return float(self.label["executions"] * self.timing["medianUs"]) if self.timing else 0


def explain_missing(measurements: Sequence[Measurement]) -> str | None:
    """Says why they do not add up to a time, if so."""
    for each in measurements:
        if not each.timing:
            return f"{each.label['summary']}: {describe_result(each.result)}"
    return None if measurements else "it has no kernels in the bundle"


def list_kernel_names(measurements: Sequence[Measurement]) -> list[str]:
    return [name for each in measurements if each.timing for name in each.timing["kernelNames"]]


@dataclass
class Host:
    bundle: Bundle
    scratch: Scratch
    peers: Peers
    command: list[str]
    tools_folder: Path | None = None
    """Where prof-opt is, if this host has it."""
    device_kind: str = "cuda"
    measured: dict[str, list[Measurement]] = field(default_factory=dict)
    program_timings: dict[tuple[str, str], list[Json]] = field(default_factory=dict)
    """By the model's name and the job's `timing`."""

    def start_worker(self, deadline: Deadline, *flags: str) -> Worker:
        return Worker([*self.command, *flags], self.scratch.make_path("worker.log"), deadline)

    def write_jobs(self, entries: Sequence[Json]) -> Path:
        path = self.scratch.make_path("jobs.jsonl")
        lines = self.bundle.manifest.jobs_header, *entries
        path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return path

    def run_entries(self, entries: Sequence[Json], deadline: Deadline) -> list[Measurement]:
        """Runs them in a new worker. Those that it does not reach get a failed result."""
        if not entries:
            return []
        jobs, results = self.write_jobs(entries), self.scratch.make_path("results.jsonl")
        command = [*self.command, "--jobs", str(jobs), "--results", str(results)]
        with Child(command, self.scratch.make_path("worker.log")) as child:
            child.wait(deadline)
        # The first line is the header, and the last is empty or unfinished.
        lines = results.read_bytes().split(b"\n")[1:-1] if results.exists() else []
        found = [Measurement(line["label"], line["result"]) for line in map(json.loads, lines)]
        failure = {"status": "failed", "message": f"the worker {child.describe_end()}"}
        unreached = [entry["attempts"][0]["label"] for entry in entries[len(found) :]]
        return found + [Measurement(label, failure) for label in unreached]

    def measure_afresh(
        self, modules: Mapping[str, Sequence[Json]], deadline: Deadline
    ) -> dict[str, list[Measurement]]:
        everything = [entry for entries in modules.values() for entry in entries]
        results = iter(self.run_entries(everything, deadline))
        return {name: [next(results) for _ in entries] for name, entries in modules.items()}

    def measure(
        self, modules: Mapping[str, Sequence[Json]], deadline: Deadline
    ) -> dict[str, list[Measurement]]:
        """Reuses the times of modules that an earlier section measured."""
        new = {name: entries for name, entries in modules.items() if name not in self.measured}
        self.measured |= self.measure_afresh(new, deadline)
        return {name: self.measured[name] for name in modules}
