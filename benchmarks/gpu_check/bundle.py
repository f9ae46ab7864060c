"""The files of a bundle.

check.py, gpu_check/     this package
manifest.json            what the rest holds, and what could not be packed
sources.tar.xz           the worker's sources, and the headers that it needs
programs/NAME.*.xz       a job, its payload, its cases and their expected results
kernels/SUITE.xz         the job-file entries of each of a suite's modules
models/NAME.xz           a whole-program request
modules/NAME.xz          a shared model
pairs.xz                 the functions that OpenCL runs beside CUDA
bin/NAME.xz, lib/NAME.xz prof's programs, and all that they load
xla/NAME.xz              a request to XLA's worker
mlir_prof/               that worker
zoo.py                   the shared models in JAX
"""

import json
import lzma
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from .jobs import split_request
from .programs import Json, Program, parse_cases

# `worker` is the worker's sources and the shared models, and `tools` is prof's programs.
Part: TypeAlias = Literal["worker", "jobs", "tools"]


@dataclass
class Manifest:
    arch: str
    packed_at: str = ""
    sections: list[str] = field(default_factory=list)
    """Those that it was packed for."""
    parts: list[Part] = field(default_factory=list)
    origin: str = ""
    """A digest of all that the jobs were made from."""
    jobs_header: Json = field(default_factory=dict)
    programs: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)


class Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest_path = folder / "manifest.json"
        self.sources = folder / "sources.tar.xz"
        self._suites: dict[str, dict[str, list[Json]]] = {}

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest(**json.loads(self.manifest_path.read_text()))

    def get_path(self, member: str) -> Path:
        return self.folder / f"{member}.xz"

    def read(self, member: str) -> bytes:
        return lzma.decompress(self.get_path(member).read_bytes())

    def list_members(self, folder: str) -> list[str]:
        return sorted(f"{folder}/{path.stem}" for path in self.folder.glob(f"{folder}/*.xz"))

    def unpack_tools(self, prefix: Path) -> Path:
        """Lays them out as an installation does, and returns the programs' folder."""
        for member in self.list_members("bin") + self.list_members("lib"):
            path = prefix / member
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.read(member))
            path.chmod(0o755)
        (prefix / "share").mkdir()
        # prof-worker-xla imports mlir_prof from there.
        (prefix / "share/prof").symlink_to(self.folder)
        return prefix / "bin"

    def read_program(self, name: str) -> Program:
        job, payload, cases, expected = (
            self.read(f"programs/{name}.{part}") for part in ("job", "payload", "cases", "expected")
        )
        return Program(name, json.loads(job), payload, parse_cases(cases.decode()), expected)

    def read_kernels(self, suite: str) -> dict[str, list[Json]]:
        """Maps `SUITE/MODULE` to the module's entries."""
        if suite not in self._suites:
            modules = json.loads(self.read(f"kernels/{suite}"))
            self._suites[suite] = {f"{suite}/{name}": each for name, each in modules.items()}
        return self._suites[suite]

    def read_model(self, name: str) -> tuple[Json, bytes]:
        return split_request(self.read(f"models/{name}"))
