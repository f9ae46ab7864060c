"""Packs jobs for the CUDA worker, with the results that the CPU gives for them.

The tests are run for their results only the first time, or on request. The jobs are written again
only if prof's programs have changed.
"""

import hashlib
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from common import BIN, ROOT

from ..bundle import Bundle, Manifest
from ..jobs import split_request
from ..programs import Json
from ..workloads import MODELS
from .support import PACKAGE, PROCESSES, SHARED_MODELS, MemberWriter, PackError, run

TESTS = sorted(ROOT.glob("test/python/test_ops_*.py"))
JOB_FOLDERS = "programs", "kernels", "models", "xla"
# The cache state that each suite's peer meets too.
CACHE_STATES = {"libraries": "warm", "bandwidth": "cold"}


def _record(folder: Path) -> None:
    print("Running the tests on the CPU for their results; this takes minutes.", flush=True)
    unfinished = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    plugin = "-p", f"{__package__}.recorder", f"--record-to={unfinished}"
    run(sys.executable, "-m", "pytest", "-q", "--tb=line", *plugin, *TESTS)
    shutil.rmtree(folder, ignore_errors=True)
    unfinished.rename(folder)


def _digest_origin(arch: str, recordings: Path) -> str:
    digest = hashlib.sha256(f"{arch} {recordings.stat().st_mtime_ns}".encode())
    workloads = PACKAGE / "workloads.py", PACKAGE / "memory_bound.py"
    code = sorted(PACKAGE.glob("packing/*.py"))
    models = sorted(SHARED_MODELS.glob("*_train.mlir"))
    for path in (BIN / "prof-opt", BIN / "prof-run", *workloads, *code, *models):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _JobPacker:
    def __init__(self, bundle: Bundle, manifest: Manifest, scratch: Path) -> None:
        self.manifest, self.scratch = manifest, scratch
        self.members = MemberWriter(bundle)
        self.suites: dict[str, dict[str, list[Json]]] = {
            suite: {} for suite in (*CACHE_STATES, "ceilings", "models")
        }

    def make_path(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch)) / name

    def write_request(self, module: Path, *flags: str | Path) -> bytes:
        path = self.make_path("job")
        target = "--device", "cuda", "--gpu-arch", self.manifest.arch
        run(BIN / "prof-run", module, *target, *flags, "--write-job", path)
        request = path.read_bytes()
        path.unlink()
        return request

    def write_entries(self, module: Path | str, options: str) -> list[Json]:
        if isinstance(module, str):
            text, module = module, self.make_path("module.mlir")
            module.write_text(text)
        path = self.make_path("jobs")
        files = f"job-file='{path}' db='{path.with_name('empty.db')}'"
        flag = f"--measure-op-cost=device=cuda gpu-arch={self.manifest.arch} {files} {options}"
        run(BIN / "prof-opt", module, flag, "-o", os.devnull)
        self.manifest.jobs_header, *entries = map(json.loads, path.read_text().splitlines())
        return entries

    def add_program(self, folder: Path) -> None:
        files = "--inputs", folder / "inputs", "--outputs", self.make_path("outputs")
        job, payload = split_request(self.write_request(folder / "module.mlir", *files))
        outputs = sorted((folder / "outputs").iterdir(), key=lambda path: int(path.stem))
        for part, data in (
            ("job", json.dumps(job).encode()),
            ("payload", payload),
            ("cases", (folder / "cases.json").read_bytes()),
            ("expected", b"".join(np.load(path).tobytes() for path in outputs)),
        ):
            self.members.write(f"programs/{folder.name}.{part}", data)
        self.manifest.programs.append(folder.name)

    def add_function(self, suite: str, name: str, text: str) -> None:
        options = f"cache={CACHE_STATES[suite]} ceilings=false"
        self.suites[suite][name] = self.write_entries(text, options)

    def add_ceilings(self, text: str) -> None:
        self.suites["ceilings"]["all"] = [
            entry
            for entry in self.write_entries(text, "")
            if entry["attempts"][0]["label"]["kernel"].startswith("ceiling:")
        ]

    def add_model(self, name: str, module: Path) -> None:
        self.suites["models"][name] = self.write_entries(module, "ceilings=false")
        self.members.write(f"models/{name}", self.write_request(module, "--time"))
        self.manifest.models.append(name)
        path = self.make_path("request")
        worker = shlex.join([sys.executable, "-m", f"{__package__}.capture", str(path)])
        try:
            run(BIN / "prof-opt", module, f'--measure-op-cost=device=xla worker="{worker}"')
        except PackError:
            # The stand-in never answers.
            if not path.exists():
                raise
        self.members.write(f"xla/{name}", path.read_bytes())

    def list_tasks(self, recordings: Path) -> Iterator[tuple[str, Callable[[], None]]]:
        for name in MODELS:
            if (module := SHARED_MODELS / f"{name}_train.mlir").exists():
                yield f"models/{name}", partial(self.add_model, name, module)
        for folder in sorted(recordings.iterdir()):
            yield f"programs/{folder.name}", partial(self.add_program, folder)
        path = self.make_path("modules.json")
        run(sys.executable, "-m", f"{__package__}.export", path)
        modules = json.loads(path.read_text())
        for suite, texts in modules.items():
            for name, text in texts.items():
                # Holds its place, since tasks end in any order.
                self.suites[suite][name] = []
                yield f"{suite}/{name}", partial(self.add_function, suite, name, text)
        yield "ceilings", partial(self.add_ceilings, next(iter(modules["bandwidth"].values())))

    def pack(self, recordings: Path) -> None:
        with ThreadPoolExecutor(PROCESSES) as pool:
            futures = {name: pool.submit(task) for name, task in self.list_tasks(recordings)}
        for name, future in futures.items():
            if error := future.exception():
                self.manifest.errors[name] = str(error)
        for suite, modules in self.suites.items():
            self.members.write(f"kernels/{suite}", json.dumps(modules).encode())
        self.members.delete_unwritten(*JOB_FOLDERS)
        self.manifest.programs.sort()


def add_jobs(bundle: Bundle, arch: str, record: bool) -> Manifest:
    recordings = bundle.folder.with_name(f"{bundle.folder.name}.recorded")
    if record or not recordings.exists():
        _record(recordings)
    origin = _digest_origin(arch, recordings)
    manifest = Bundle(bundle.folder).manifest if bundle.manifest_path.exists() else None
    if not manifest or manifest.origin != origin or manifest.errors:
        bundle.manifest_path.unlink(missing_ok=True)
        manifest = Manifest(arch, origin=origin)
        with tempfile.TemporaryDirectory() as scratch:
            _JobPacker(bundle, manifest, Path(scratch)).pack(recordings)
    return manifest
