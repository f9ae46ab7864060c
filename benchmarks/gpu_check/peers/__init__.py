"""Runs PyTorch, JAX and NCCL, each in a process of its own, one at a time on the GPU."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from ..processes import Child, Deadline, Scratch
from ..programs import Json
from ..report import Section


class PeerUnavailable(Exception):
    """Raised by a peer that has nothing to run on."""


@dataclass(frozen=True)
class _Run:
    child: Child
    results: Path


class Peers:
    def __init__(self, python: str, bundle: Path, scratch: Scratch) -> None:
        self.scratch = scratch
        self.python = python
        paths = Path(__file__).resolve().parents[2], bundle, os.environ.get("PYTHONPATH")
        self.environment = {
            "PYTHONPATH": os.pathsep.join(str(path) for path in paths if path),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PROF_GPU_BUNDLE": str(bundle),
            "TMPDIR": str(scratch.folder),
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            # PyTorch's profiler is started once per call, and need not detach CUPTI each time.
            "TEARDOWN_CUPTI": "0",
        }
        self._runs: dict[str, _Run] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for run in self._runs.values():
            run.child.kill()

    def start(self, name: str) -> None:
        """`name` is a module of this package, whose `measure` yields rows with a `name`."""
        results = self.scratch.make_path(f"{name}.jsonl")
        results.touch()
        command = self.python, "-m", __name__, name, self.scratch.folder / "gpu.lock", results
        log = self.scratch.make_path(f"{name}.log")
        self._runs[name] = _Run(Child(command, log, environment=self.environment), results)

    def wait(self, deadline: Deadline) -> None:
        for run in self._runs.values():
            run.child.wait(deadline)

    def collect(self, name: str, section: Section) -> dict[str, Json]:
        """An ended peer's rows by name. Later ones add to earlier ones."""
        run = self._runs[name]
        rows: dict[str, Json] = {}
        for row in map(json.loads, run.results.read_text().split("\n")[:-1]):
            if "unavailable" in row:
                section.add(name, "skipped", row["unavailable"])
            else:
                rows.setdefault(row["name"], {}).update(row)
        if run.child.process.returncode != 0:
            section.add(name, "failed", f"its process {run.child.describe_end()}")
        section.data[name] = rows
        return rows
