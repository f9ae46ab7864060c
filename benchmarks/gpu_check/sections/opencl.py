"""Runs the same functions and steps through OpenCL and through the host's own worker."""

import json
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..comparison import relative_error
from ..host import Host
from ..processes import CheckError, Deadline
from ..programs import Json
from ..report import Section
from ..tools import Tools, find_tools

WORKER = "prof-worker-opencl"
LEAST_SHARE_OF_COPY, MOST_STEP_ERROR, MOST_RESULT_ERROR = 0.6, 0.1, 1e-4
STEPS = "mlp", "dpsgd", "alexnet", "gpt2", "resnet50"


@dataclass(frozen=True)
class _Side:
    tools: Tools
    device: str
    worker: str

    def compute(self, module: Path, *flags: str) -> list[Path]:
        """The files of its results, on the synthetic inputs that every worker makes alike."""
        folder = self.tools.host.scratch.make_path("outputs")
        folder.mkdir()
        self.run(module, "--outputs", folder, *flags)
        return sorted(folder.iterdir())

    def run(self, module: Path, *flags: str | Path) -> str:
        where = "--device", self.device, "--worker", self.worker
        return self.tools.run_for_text("prof-run", module, *where, *flags)

    def measure(self, module: Path, options: str = "") -> Json:
        database = self.tools.host.scratch.folder / "pairs.db"
        options += f" device={self.device} db='{database}' worker=\"{self.worker}\""
        flags = f"--measure-op-cost={options.strip()}", "--export-op-costs=format=json"
        costs = self.tools.run("prof-opt", module, *flags, "-o", "/dev/null")
        if costs["unknown_ops"]:
            raise CheckError(f"{costs['unknown_ops']} ops have no time on {self.device}")
        return costs


def _find_device(tools: Tools, section: Section) -> _Side:
    # A container has NVIDIA's driver, but seldom the file that points the loader to it.
    if tools.host.device_kind == "cuda" and not Path("/etc/OpenCL/vendors/nvidia.icd").exists():
        tools = replace(tools, environment={"OCL_ICD_VENDORS": "libnvidia-opencl.so.1"})
    family = "cpu-" if tools.host.device_kind == "cpu" else "gpu-"
    for line in tools.run_for_text(WORKER, "--list").splitlines():
        if line.split()[-1].startswith(family):
            section.add("Device", "passed", line)
            return _Side(tools, line.split()[0], shlex.quote(str(tools.folder / WORKER)))
    raise CheckError(f"OpenCL lists no {family[:-1].upper()}")


def _check_results(section: Section, name: str, ours: list[Path], theirs: list[Path]) -> None:
    errors = []
    for files in zip(ours, theirs, strict=True):
        actual, expected = map(np.load, files)
        # NumPy has no bf16, whose bits must then be equal.
        is_raw = actual.dtype.kind == "V"
        errors.append(
            float(np.any(actual != expected)) if is_raw else relative_error(actual, expected)
        )
    section.require(name, max(errors) <= MOST_RESULT_ERROR, f"relative error {max(errors):.2g}")


def _check_bandwidth(section: Section, name: str, module: Path, ours: _Side, own: _Side) -> None:
    costs, theirs = (side.measure(module, "cache=cold") for side in (ours, own))
    share = sum((row["roofline_share"] or 0) * (row["run_time_us"] or 0) for row in costs["ops"])
    share /= costs["total_us"]
    detail = f"{share:.0%} of a copy; {costs['total_us']:.1f} µs"
    detail += f", and {theirs['total_us']:.1f} µs on {own.device}"
    section.aim(f"{name}, time", share >= LEAST_SHARE_OF_COPY, detail)


def _check_step(section: Section, name: str, ours: _Side, own: _Side) -> None:
    module = ours.tools.unpack_module(f"{name}_train")
    total = ours.measure(module)["total_us"]
    whole, theirs = (json.loads(side.run(module, "--time"))["median_us"] for side in (ours, own))
    detail = f"{total / whole - 1:+.1%}: isolated {total:.1f} µs, run {whole:.1f} µs"
    detail += f", and {theirs:.1f} µs on {own.device}"
    section.aim(name, abs(total / whole - 1) <= MOST_STEP_ERROR, detail)


def run(host: Host, section: Section, deadline: Deadline) -> None:
    if not (tools := find_tools(host, section, deadline)):
        return
    if not (tools.folder / WORKER).exists():
        section.add(section.title, "skipped", f"{WORKER} was not built")
        return
    ours = _find_device(tools, section)
    own = _Side(tools, host.device_kind, shlex.join(host.command))
    texts = json.loads(host.bundle.read("pairs"))

    def write(suite: str) -> dict[str, Path]:
        paths = {name: host.scratch.make_path("function.mlir") for name in texts[suite]}
        for name, path in paths.items():
            path.write_text(texts[suite][name])
        return paths

    calls = write("small calls")
    for name, module in (write("small functions") | calls).items():
        with section.attempt(name):
            expected = own.compute(module)
            _check_results(section, name, ours.compute(module), expected)
            if name in calls:
                generated = ours.compute(module, "--no-libraries")
                _check_results(section, f"{name}, generated", generated, expected)
    size = "small" if host.device_kind == "cpu" else "large"
    for name, module in write(f"{size} functions").items():
        with section.attempt(name):
            _check_bandwidth(section, name, module, ours, own)
    rows = []
    for name, module in write(f"{size} calls").items():
        with section.attempt(name):
            choices = [
                (side, f"libraries={uses}") for side in (ours, own) for uses in ("true", "false")
            ]
            rows.append((name, *(side.measure(module, uses)["total_us"] for side, uses in choices)))
    columns = f"Call | CLBlast | Generated | Library on {own.device} | Generated on {own.device}"
    section.add_table("Matmuls and convolutions, in µs", columns, rows)
    for name in STEPS[:1] if host.device_kind == "cpu" else STEPS:
        if host.bundle.get_path(f"modules/{name}_train").exists():
            with section.attempt(name):
                _check_step(section, name, ours, own)
