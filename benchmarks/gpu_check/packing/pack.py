"""Packs a bundle.

The tests are run for their results only the first time, or on request. The jobs are written again
only if prof's programs have changed.
"""

import hashlib
import json
import lzma
import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from common import BIN, ROOT, SHARED_DATA

from ..bundle import Bundle, Manifest
from ..jobs import split_request
from ..programs import Json
from ..workloads import MODELS

PACKAGE = Path(__file__).resolve().parents[1]
SHARED_MODELS = SHARED_DATA / "models"
TESTS = sorted(ROOT.glob("test/python/test_ops_*.py"))
WORKER_SOURCES = (
    "CMakeLists.txt",
    "cmake",
    "include/prof/Support",
    "include/prof/Worker",
    "lib/Support",
    "lib/Worker",
    "include/prof/Comm",
    "lib/Comm",
    "tools/prof-comm",
    "tools/prof-worker-cuda",
)
# The cache state that each suite's peer meets too.
CACHE_STATES = {"libraries": "warm", "bandwidth": "cold"}
SIZE_LIMIT = 40_000_000
PROCESSES = 2


class PackError(Exception):
    pass


def _run(*command: str | Path) -> None:
    folders = os.pathsep.join(map(str, (PACKAGE.parent, ROOT / "python")))
    paths = {"PYTHONPATH": folders, "PROF_BIN": str(BIN), "JAX_PLATFORMS": "cpu"}
    result = subprocess.run(
        command, cwd=ROOT, env=os.environ | paths, capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        output = (result.stdout + result.stderr).strip()[-2000:]
        raise PackError(f"{Path(command[0]).name} ended with status {result.returncode}: {output}")


def _record(folder: Path) -> None:
    print("Running the tests on the CPU for their results; this takes minutes.", flush=True)
    unfinished = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    plugin = "-p", f"{__package__}.recorder", f"--record-to={unfinished}"
    _run(sys.executable, "-m", "pytest", "-q", "--tb=line", *plugin, *TESTS)
    shutil.rmtree(folder, ignore_errors=True)
    unfinished.rename(folder)


def _find_headers() -> Iterator[tuple[Path, str]]:
    prefixes = os.environ.get("CONDA_PREFIX", "/usr"), "/usr/local", "/usr"
    folders = [Path(prefix, "include/nlohmann") for prefix in prefixes]
    found = next((folder for folder in folders if folder.is_dir()), None)
    if not found:
        raise PackError("the nlohmann/json headers are missing; run scripts/setup")
    yield found, "third-party/json/nlohmann"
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
        self.bundle, self.manifest, self.scratch = bundle, manifest, scratch
        self.written: set[Path] = set()
        self.suites: dict[str, dict[str, list[Json]]] = {
            suite: {} for suite in (*CACHE_STATES, "ceilings", "models")
        }

    def write(self, member: str, data: bytes) -> None:
        path = self.bundle.get_path(member)
        self.written.add(path)
        # Checking is many times quicker than compressing, and most of the bytes seldom change.
        try:
            if self.bundle.read(member) == data:
                return
        except (FileNotFoundError, lzma.LZMAError):
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(lzma.compress(data, preset=3))

    def make_path(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch)) / name

    def write_request(self, module: Path, *flags: str | Path) -> bytes:
        path = self.make_path("job")
        target = "--device", "cuda", "--gpu-arch", self.manifest.arch
        _run(BIN / "prof-run", module, *target, *flags, "--write-job", path)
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
        _run(BIN / "prof-opt", module, flag, "-o", os.devnull)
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
            self.write(f"programs/{folder.name}.{part}", data)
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
        self.write(f"models/{name}", self.write_request(module, "--time"))
        self.write(f"modules/{name}", module.read_bytes())
        self.manifest.models.append(name)
        path = self.make_path("request")
        worker = shlex.join([sys.executable, "-m", f"{__package__}.capture", str(path)])
        try:
            _run(BIN / "prof-opt", module, f'--measure-op-cost=device=xla worker="{worker}"')
        except PackError:
            # The stand-in never answers.
            if not path.exists():
                raise
        self.write(f"xla/{name}", path.read_bytes())

    def list_tasks(self, recordings: Path) -> Iterator[tuple[str, Callable[[], None]]]:
        for name in MODELS:
            if (module := SHARED_MODELS / f"{name}_train.mlir").exists():
                yield f"models/{name}", partial(self.add_model, name, module)
        for folder in sorted(recordings.iterdir()):
            yield f"programs/{folder.name}", partial(self.add_program, folder)
        path = self.make_path("modules.json")
        _run(sys.executable, "-m", f"{__package__}.export", path)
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
            self.write(f"kernels/{suite}", json.dumps(modules).encode())
        for stale in set(self.bundle.folder.glob("*/*.xz")) - self.written:
            stale.unlink()
        self.manifest.programs.sort()


def pack(bundle: Bundle, arch: str, record: bool) -> bool:
    """Returns whether everything went in. What did not is printed, and fails when it is run."""
    for tool in ("prof-opt", "prof-run"):
        if not (BIN / tool).exists():
            raise PackError(f"{BIN / tool} is missing; build first, or set PROF_BIN")
    # Packing deletes stale files, which must not be someone else's.
    marker = bundle.folder / "check.py"
    if not marker.exists() and any(bundle.folder.glob("*")):
        raise PackError(f"{bundle.folder} is neither empty nor a bundle")
    bundle.folder.mkdir(parents=True, exist_ok=True)
    marker.touch()
    recordings = bundle.folder.with_name(f"{bundle.folder.name}.recorded")
    if record or not recordings.exists():
        _record(recordings)
    _add_sources(bundle)
    _add_runner(bundle)
    origin = _digest_origin(arch, recordings)
    manifest = Bundle(bundle.folder).manifest if bundle.manifest_path.exists() else None
    if not manifest or manifest.origin != origin or manifest.errors:
        bundle.manifest_path.unlink(missing_ok=True)
        manifest = Manifest(arch, origin=origin)
        with tempfile.TemporaryDirectory() as scratch:
            _JobPacker(bundle, manifest, Path(scratch)).pack(recordings)
    manifest.packed_at = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime())
    bundle.manifest_path.write_text(json.dumps(asdict(manifest), indent=1))

    for name, error in manifest.errors.items():
        print(f"error: {name}: {error}", file=sys.stderr)
    size = sum(path.stat().st_size for path in bundle.folder.rglob("*") if path.is_file())
    print(f"Packed {size / 1e6:.1f} MB for {arch} in {bundle.folder}", flush=True)
    if size > SIZE_LIMIT:
        print(f"error: that is over {SIZE_LIMIT / 1e6:.0f} MB", file=sys.stderr)
    return size <= SIZE_LIMIT and not manifest.errors
