"""Builds the CUDA worker from a bundle's sources."""

import os
import shutil
import tarfile
from pathlib import Path

from .bundle import Bundle
from .processes import CheckError, Child, Deadline, Scratch
from .report import Section


def _unpack(bundle: Bundle, folder: Path) -> None:
    """Leaves unchanged files alone, so that a kept build folder rebuilds only what it must."""
    with tarfile.open(bundle.sources) as archive:
        for member in archive:
            if not member.isfile() or not (file := archive.extractfile(member)):
                continue
            path, data = folder / member.name, file.read()
            if not path.exists() or path.read_bytes() != data:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)


def _list_errors(log: str) -> str:
    errors = [line for line in log.splitlines() if "error" in line.lower() and len(line) < 500]
    return "\n".join(errors[:40]) + "\n...\n" + log[-3000:]


def build_worker(
    bundle: Bundle, folder: Path, scratch: Scratch, section: Section, deadline: Deadline
) -> Path:
    sources, build = folder / "sources", folder / "build"
    _unpack(bundle, sources)
    ninja = bool(shutil.which("ninja"))
    frontend = sources / "third-party/cudnn-frontend/include"

    def attempt(name: str, *options: str) -> bool:
        configure = [
            *("cmake", "-S", str(sources), "-B", str(build), *("-G", "Ninja") * ninja),
            "-DPROF_WORKER_ONLY=ON",
            "-DPROF_ENABLE_OPENCL=OFF",
            f"-DPROF_JSON_INCLUDE_DIR={sources / 'third-party/json'}",
            *options,
        ]
        # Going on after an error shows all of them in one run.
        keep_going = ("-k", "0") if ninja else ("-k",)
        make = ["cmake", "--build", str(build), "-j", str(os.cpu_count() or 1), "--", *keep_going]
        for command in (configure, make):
            child = Child(command, scratch.make_path("cmake.log"))
            if not child.wait(deadline):
                section.add(name, "failed", f"cmake {child.describe_end()}")
                section.blocks.append(f"### {name}\n\n```\n{_list_errors(child.read_log())}\n```")
                return False
        section.add(name, "passed")
        return True

    built = frontend.is_dir() and attempt("Build", f"-DPROF_CUDNN_FRONTEND_DIR={frontend}")
    if not built and not attempt("Build without attention", "-DPROF_CUDNN_FRONTEND_DIR=OFF"):
        raise CheckError("the worker did not build")
    return build / "bin/prof-worker-cuda"
