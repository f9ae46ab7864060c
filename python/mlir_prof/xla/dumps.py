"""Takes a module from the middle of a compilation, which need then not finish.

Generating code would take most of the time, and needs every custom call's library.
"""

import os
import re
from pathlib import Path
from typing import Any

from .job import Job


def choose_options(job: Job) -> dict[str, Any]:
    """Those that have XLA dump what is wanted. With none, it compiles to the end."""
    dumping = {"xla_dump_to": str(job.folder), "xla_dump_hlo_as_text": True}
    if not job.only_partitions:
        is_taken = "xla_dump" in os.environ.get("XLA_FLAGS", "") + str(job.program.options)
        return dumping if job.gpu and not is_taken else {}
    if not job.gpu:
        return dumping | {"xla_dump_hlo_pass_re": "spmd-partition.*"}
    # The pipeline between the partitioner and the passes on collectives would spell ops out, and
    # merge the matmuls of different scopes.
    return dumping | {
        "xla_dump_hlo_pipeline_re": "^conv_canonicalization$",
        "xla_dump_hlo_pass_re": "pipeline-start",
        "xla_disable_hlo_passes": "optimization",
    }


def _read_module(folder: Path, pattern: str) -> str | None:
    for dump in folder.glob(pattern):
        # The entry computation comes last.
        if re.search(r"^ENTRY .*^}$", hlo := dump.read_text(), re.MULTILINE | re.DOTALL):
            return hlo
    return None


def add_notes(hlo: str, job: Job, peak_bytes: int) -> str:
    """Among the module's frontend attributes, where prof-opt reads them."""
    header, rest = hlo.split("\n", 1)
    platform = "cuda" if job.gpu else "cpu"
    notes = f'prof.platform="{platform}",prof.peak_memory_bytes="{peak_bytes}"'
    if order := job.program.device_order:
        notes += f',prof.devices="{" ".join(map(str, order))}"'
    if (mark := ", frontend_attributes={") in header:
        return f"{header.replace(mark, f'{mark}{notes},', 1)}\n{rest}"
    return f"{header}{mark}{notes}}}\n{rest}"


def _sum_allocations(assignment: str) -> int:
    """The device's bytes, as `memory_analysis()` counts them."""
    return sum(
        int(size)
        for size, traits in re.findall(r"^allocation \d+: size (\d+)(.*)", assignment, re.MULTILINE)
        if re.search("parameter|live-out|temp", traits) and not re.search(r"color 5\b", traits)
    )


def read(job: Job) -> str | None:
    """None until all of it is written."""
    if job.only_partitions:
        stage = (
            "conv_canonicalization.after_pipeline-start" if job.gpu else "after_spmd-partitioning"
        )
        return _read_module(job.folder, f"*{stage}*.txt")
    # The options are written anew with each dump, after its other files.
    for report in job.folder.glob("*_after_optimizations-memory-usage-report.txt"):
        stem = str(report).removesuffix("-memory-usage-report.txt")
        options = job.folder.glob(f"{report.name.partition('.')[0]}.*.debug_options")
        if not any(each.stat().st_mtime_ns >= report.stat().st_mtime_ns for each in options):
            continue
        peak_bytes = _sum_allocations(Path(f"{stem}-buffer-assignment.txt").read_text())
        return add_notes(Path(f"{stem}.txt").read_text(), job, peak_bytes)
    return None
