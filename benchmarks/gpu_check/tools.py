"""Runs prof's own programs, on a GPU host that has them."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from .host import Host
from .processes import CheckError, Child, Deadline
from .programs import Json
from .report import Section


@dataclass(frozen=True)
class Tools:
    host: Host
    folder: Path
    deadline: Deadline
    environment: Mapping[str, str] = field(default_factory=dict)

    def run(self, name: str, *arguments: str | Path) -> Json:
        """Returns the JSON that the program prints."""
        found: Json = json.loads(self.run_for_text(name, *arguments))
        return found

    def run_for_text(self, name: str, *arguments: str | Path) -> str:
        # The worker that was just built serves programs that have none beside them.
        path = os.pathsep.join([os.environ["PATH"], str(Path(self.host.command[0]).parent)])
        environment = {"PATH": path, "PROF_PYTHON": self.host.peers.python, **self.environment}
        if (libdevice := self.folder.parent / "lib/libdevice.10.bc").exists():
            environment["PROF_LIBDEVICE"] = str(libdevice)
        printed, log = (self.host.scratch.make_path(f"{name}.{end}") for end in ("json", "log"))
        with printed.open("wb") as output:
            command = self.folder / name, *arguments
            child = Child(command, log, stdout=output, environment=environment)
        if not child.wait(self.deadline):
            raise CheckError(f"{name} {child.describe_end()}")
        return printed.read_text()

    def unpack_module(self, name: str) -> Path:
        path = self.host.scratch.make_path(f"{name}.mlir")
        path.write_bytes(self.host.bundle.read(f"modules/{name}"))
        return path


def find_tools(host: Host, section: Section, deadline: Deadline) -> Tools | None:
    if host.tools_folder:
        return Tools(host, host.tools_folder, deadline)
    section.add(
        section.title, "skipped", "prof-opt is not here; pack for this section, or use --bin"
    )
    return None
