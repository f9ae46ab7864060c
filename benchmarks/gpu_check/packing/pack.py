"""Packs a bundle, with what the chosen sections need and no more."""

import json
import os
import shutil
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np

from common import BIN, ROOT

from ..bundle import Bundle, Manifest, Part
from .portable import copy_with_libraries
from .support import (
    FOR_MACHINE_CODE,
    PACKAGE,
    PROCESSES,
    SHARED_MODELS,
    MemberWriter,
    PackError,
    run,
)
from .worker_jobs import JOB_FOLDERS, add_jobs

WORKER_SOURCES = (
    "CMakeLists.txt",
    "cmake",
    "include/prof/Support",
    "include/prof/Worker",
    "lib/Support",
    "lib/Worker",
    "include/prof/Targets/CUDA",
    "lib/Targets/CUDA/Worker",
    "include/prof/Comm",
    "lib/Comm",
    "python/mlir_prof/version.py",
    "tools/prof-comm",
    "tools/prof-worker-cuda",
)
TOOLS = "prof-db", "prof-opt", "prof-run", "prof-trace"
SIZE_LIMIT = 60_000_000


def _find_headers() -> Iterator[tuple[Path, str]]:
    prefixes = "/usr/local", "/usr"
    for name in ("nlohmann", "CLI"):
        folders = [Path(prefix, "include", name) for prefix in prefixes]
        found = next((folder for folder in folders if folder.is_dir()), None)
        if not found:
            raise PackError(f"the headers in include/{name} are missing; run scripts/setup")
        # The build looks for CLI11 beside nlohmann/json.
        yield found, f"third-party/json/{name}"
    # The nvidia-cudnn-frontend wheel puts them beside the packages.
    for path in sorted(Path(np.__file__).parents[1].glob("include/cudnn_*")):
        yield path, f"third-party/cudnn-frontend/include/{path.name}"


def _add_sources(bundle: Bundle) -> None:
    with tarfile.open(bundle.sources, "w:xz", preset=1) as archive:
        for path, name in (*((ROOT / name, name) for name in WORKER_SOURCES), *_find_headers()):
            archive.add(path, name)


def _add_runner(bundle: Bundle) -> None:
    folder = bundle.folder
    shutil.rmtree(folder / PACKAGE.name, ignore_errors=True)
    unneeded = shutil.ignore_patterns("__pycache__", "packing")
    shutil.copytree(PACKAGE, folder / PACKAGE.name, ignore=unneeded)
    shutil.rmtree(folder / "mlir_prof", ignore_errors=True)
    shutil.copytree(ROOT / "python/mlir_prof", folder / "mlir_prof", ignore=unneeded)
    (folder / "check.py").write_text(
        "from pathlib import Path\n\nfrom gpu_check.main import main\n\n"
        "main(Path(__file__).parent)\n"
    )
    if (SHARED_MODELS / "zoo.py").exists():
        shutil.copyfile(SHARED_MODELS / "zoo.py", folder / "zoo.py")


def _find_libdevice() -> Path | None:
    """The build's own, from its CMake cache, unless the variable that prof reads names another."""
    if chosen := os.environ.get("PROF_LIBDEVICE"):
        return Path(chosen)
    cache = ROOT / "build/CMakeCache.txt"
    for line in cache.read_text().splitlines() if cache.exists() else ():
        if line.startswith("PROF_LIBDEVICE:"):
            return Path(line.partition("=")[2])
    return None


def _add_tools(members: MemberWriter, sections: Sequence[str]) -> None:
    libdevice = _find_libdevice()
    if not libdevice or not libdevice.is_file():
        raise PackError("libdevice.10.bc is missing; name it in PROF_LIBDEVICE")
    members.write("lib/libdevice.10.bc", libdevice.read_bytes())
    members.write("bin/prof-worker-xla", (BIN / "prof-worker-xla").read_bytes())
    print("Compressing prof's programs; LLVM and MLIR take minutes the first time.", flush=True)
    programs = [BIN / tool for tool in TOOLS]
    # Few GPU hosts have CLBlast to build it with.
    if "opencl" in sections and (worker := BIN / "prof-worker-opencl").exists():
        programs.append(worker)
    with tempfile.TemporaryDirectory() as prefix, ThreadPoolExecutor(PROCESSES) as pool:
        copy_with_libraries(programs, Path(prefix))

        def add(path: Path) -> None:
            members.write(str(path.relative_to(prefix)), path.read_bytes(), FOR_MACHINE_CODE)

        list(pool.map(add, Path(prefix).glob("*/*")))


def _claim_folder(bundle: Bundle) -> None:
    # Packing deletes stale files, which must not be someone else's.
    marker = bundle.folder / "check.py"
    if not marker.exists() and any(bundle.folder.glob("*")):
        raise PackError(f"{bundle.folder} is neither empty nor a bundle")
    bundle.folder.mkdir(parents=True, exist_ok=True)
    marker.touch()


def pack(
    bundle: Bundle, sections: Sequence[str], parts: set[Part], arch: str, record: bool
) -> bool:
    """Returns whether everything went in. What did not is printed, and fails when it is run."""
    if parts & {"jobs", "tools"}:
        for tool in TOOLS:
            if not (BIN / tool).exists():
                raise PackError(f"{BIN / tool} is missing; build first, or set PROF_BIN")
    _claim_folder(bundle)
    _add_runner(bundle)
    members = MemberWriter(bundle)
    if "jobs" in parts:
        manifest = add_jobs(bundle, arch, record)
    else:
        manifest = Manifest(arch)
        bundle.manifest_path.unlink(missing_ok=True)
        members.delete_unwritten(*JOB_FOLDERS)
    bundle.sources.unlink(missing_ok=True)
    if "worker" in parts:
        _add_sources(bundle)
        for module in SHARED_MODELS.glob("*.mlir"):
            members.write(f"modules/{module.stem}", module.read_bytes())
    if "opencl" in sections:
        members.write("pairs", run(sys.executable, "-m", f"{__package__}.export_pairs").encode())
    if "tools" in parts:
        _add_tools(members, sections)
    members.delete_unwritten("modules", "bin", "lib")
    manifest.sections, manifest.parts = list(sections), sorted(parts)
    manifest.packed_at = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
    bundle.manifest_path.write_text(json.dumps(asdict(manifest), indent=1))

    for name, error in manifest.errors.items():
        print(f"error: {name}: {error}", file=sys.stderr)
    size = sum(path.stat().st_size for path in bundle.folder.rglob("*") if path.is_file())
    print(f"Packed {size / 1e6:.1f} MB for {arch} in {bundle.folder}", flush=True)
    if size > SIZE_LIMIT:
        advice = "pack the sections that need prof-opt apart from the others"
        advice = f"; {advice}" if {"jobs", "tools"} <= parts else ""
        print(f"error: that is over {SIZE_LIMIT / 1e6:.0f} MB{advice}", file=sys.stderr)
    return size <= SIZE_LIMIT and not manifest.errors
