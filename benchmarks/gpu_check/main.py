"""Checks prof's results and times on an NVIDIA GPU, and writes a report.

Packs a bundle first if there is none. The bundle needs no MLIR: copy it to a GPU host with Python
3.11, NumPy, CMake, a C++ compiler and the CUDA libraries, and run `python3 check.py` in it. The
tables need only PyTorch and JAX. Exits with status 1 if a check fails or a target is missed.
"""

import argparse
import contextlib
import shlex
import shutil
import signal
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from .build import build_worker
from .bundle import Bundle, Part
from .host import Host
from .peers import Peers
from .processes import CheckError, Deadline, Scratch, end_children
from .report import Report, Section
from .sections import SECTIONS
from .tables import TABLES
from .tables.supervisor import Settings, fill

# Of the time limit, for building and for the peers.
SETUP_SHARE = 0.45
PEER_WAIT_SECONDS = 120
NAMES = [*SECTIONS, *TABLES]
BUILD = Path(__file__).resolve().parents[2] / "build"


def _parse_sections(text: str) -> list[str]:
    groups = {"all": NAMES, "tables": list(TABLES)}
    names = [name for word in text.split(",") for name in groups.get(word, [word])]
    if unknown := [name for name in names if name not in NAMES]:
        raise argparse.ArgumentTypeError(f"no section '{unknown[0]}' among {', '.join(NAMES)}")
    return [name for name in NAMES if name in names]


def _parse_options(packed: Path | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    add("--report", type=Path, metavar="FILE", help="default: gpu-report.md, beside the bundle")
    usual = [name for name, plan in SECTIONS.items() if not plan.optional]
    add(
        "--only",
        type=_parse_sections,
        default=",".join(Bundle(packed).manifest.sections if packed else usual),
        metavar="SECTION,...",
        help=f"`all`, `tables`, or some of {', '.join(NAMES)} (default: %(default)s)",
    )
    add("--tables", type=Path, metavar="DIR", help="default: gpu-tables, beside the bundle")
    add(
        "--cpu",
        action="store_true",
        help="try the tables at tiny sizes, prof-opt or opencl, with no GPU",
    )
    add("--time-limit", type=float, default=580, metavar="SECONDS", help="default: %(default)s")
    add("--build-dir", type=Path, metavar="DIR", help="build the worker here, and keep it")
    add("--worker", type=shlex.split, metavar="COMMAND", help="use this worker, and build none")
    add("--python", default="python3", help="the one that has PyTorch and JAX (default: python3)")
    add(
        "--bin",
        type=Path,
        metavar="DIR",
        help="where prof-opt is (default: the bundle, or build/bin)",
    )
    if packed:
        parser.set_defaults(bundle=packed)
    else:
        # Not those of an earlier packing, which may be older.
        parser.set_defaults(bin=BUILD / "bin")
        default = BUILD / "gpu-bundle"
        add("--bundle", type=Path, default=default, metavar="DIR", help="default: build/gpu-bundle")
        add("--repack", action="store_true", help="pack the jobs and sources again first")
        add("--pack-only", action="store_true", help="the same, and then stop")
        add("--record", action="store_true", help="pack, and run the tests on the CPU again")
        add("--gpu-arch", default="sm_90", help="what to pack for (default: %(default)s)")
    options = parser.parse_args()
    if options.report and options.report.suffix in (".json", ".log", ".tgz"):
        parser.error("--report names the Markdown file; a .json, a .log and a .tgz go beside it")
    options.checks = [name for name in options.only if name in SECTIONS]
    needs_gpu = set(options.checks) - {"prof-opt", "opencl"} or not options.worker
    if options.cpu and options.checks and needs_gpu:
        parser.error(
            "--cpu takes --only tables, or prof-opt or opencl with --worker prof-worker-cpu"
        )
    if not shutil.which(options.python):
        parser.error(f"there is no program '{options.python}'; name one with --python")
    return options


def _list_parts(options: argparse.Namespace) -> set[Part]:
    parts = {SECTIONS[name].needs for name in options.checks}
    return parts | {"worker"} if parts else parts


def _find_tools(options: argparse.Namespace, bundle: Bundle, scratch: Scratch) -> Path | None:
    if "tools" not in _list_parts(options):
        return None
    if not options.bin and "tools" in bundle.manifest.parts:
        return bundle.unpack_tools(scratch.folder / "prof")
    folder: Path = options.bin or BUILD / "bin"
    return folder.resolve() if (folder / "prof-opt").exists() else None


def _set_up(
    options: argparse.Namespace, bundle: Bundle, peers: Peers, section: Section, deadline: Deadline
) -> Host:
    manifest, scratch = bundle.manifest, peers.scratch
    section.add("Bundle", "noted", f"for {manifest.arch}, packed {manifest.packed_at}")
    if missing := _list_parts(options) - {"tools", *manifest.parts}:
        raise CheckError(f"the bundle has no {min(missing)}; pack it with the same --only")
    for name, error in manifest.errors.items():
        section.add(f"Packing {name}", "failed", error)
    # They have the GPU to themselves while the worker builds.
    for name in options.checks:
        for peer in SECTIONS[name].peers:
            peers.start(peer)
    start = time.monotonic()
    folder = (options.build_dir or scratch.folder).resolve()
    command = options.worker or [str(build_worker(bundle, folder, scratch, section, deadline))]
    built = time.monotonic()
    peers.wait(deadline.within(PEER_WAIT_SECONDS))
    waits = f"{built - start:.0f} s to build, then {time.monotonic() - built:.0f} s for the peers"
    section.add("Time", "noted", waits)
    tools = _find_tools(options, bundle, scratch)
    return Host(bundle, scratch, peers, command, tools, "cpu" if options.cpu else "cuda")


def _describe_device(host: Host, section: Section, deadline: Deadline) -> None:
    with host.start_worker(deadline) as worker:
        device = section.data["device"] = worker.device
    libraries = ", ".join(f"{name} {version}" for name, version in device["libraries"].items())
    section.add("Device", "passed", f"{device['name']}; {libraries}")


@contextlib.contextmanager
def _add_section(report: Report, scratch: Scratch, name: str, title: str) -> Iterator[Section]:
    section, start = Section(name, title), time.monotonic()
    with section.attempt(title):
        yield section
    section.seconds = time.monotonic() - start
    report.sections.append(section)
    # After each section, so that a run that is cut short leaves what it has.
    report.write()
    report.write_logs(scratch.folder.glob("*.log"))
    print(f"done {section.summarize()}", flush=True)


def _run_checks(
    options: argparse.Namespace, bundle: Bundle, peers: Peers, report: Report, deadline: Deadline
) -> None:
    host = None
    with _add_section(report, peers.scratch, "setup", "Setup") as section:
        allowed = deadline.within(SETUP_SHARE * options.time_limit)
        built = _set_up(options, bundle, peers, section, allowed)
        _describe_device(built, section, deadline.within(60))
        host = built
    for name in options.checks:
        plan = SECTIONS[name]
        with _add_section(report, peers.scratch, name, plan.title) as section:
            if not host:
                section.add(plan.title, "skipped", "there is no working GPU worker")
            elif not deadline.remaining:
                section.add(plan.title, "failed", "the time limit was reached")
            else:
                plan.run(host, section, deadline.within(plan.seconds))


def _archive_tables(folder: Path, path: Path) -> None:
    """Makes one file to fetch from the host."""
    if devices := sorted(setup.parent for setup in folder.glob("*/setup.csv")):
        with tarfile.open(path, "w:gz") as archive:
            for device in devices:
                archive.add(device, device.name)


def _fill_tables(names: list[str], settings: Settings, report: Report, deadline: Deadline) -> None:
    for position, name in enumerate(names):
        table = TABLES[name]
        # What one table does not use goes to those after it.
        share = table.weight / sum(TABLES[later].weight for later in names[position:])
        with _add_section(report, settings.scratch, name, table.title) as section:
            try:
                fill(table, settings, section, deadline.within(share * deadline.remaining))
            finally:
                _archive_tables(settings.folder, report.path.with_suffix(".tgz"))


def _run(options: argparse.Namespace, bundle: Bundle, scratch: Scratch, report: Report) -> None:
    deadline = Deadline(options.time_limit)
    with Peers(options.python, bundle.folder, scratch) as peers:
        if options.checks:
            _run_checks(options, bundle, peers, report, deadline)
    folder = (options.tables or bundle.folder.with_name("gpu-tables")).resolve()
    device = "cpu" if options.cpu else "cuda"
    settings = Settings(folder, device, options.python, peers.environment, scratch)
    _fill_tables([name for name in options.only if name in TABLES], settings, report, deadline)


def _pack_if_needed(options: argparse.Namespace, bundle: Bundle) -> None:
    # A bundle leaves this part of the package out.
    from .packing.pack import pack
    from .packing.support import PackError

    parts = _list_parts(options)
    if not options.pack_only:
        # This machine has its own.
        parts.discard("tools")
    present = set(bundle.manifest.parts) if bundle.manifest_path.exists() else set()
    is_short = not parts <= present or (
        "opencl" in options.only and not bundle.get_path("pairs").exists()
    )
    if options.pack_only or options.repack or options.record or is_short:
        try:
            complete = pack(bundle, options.only, parts, options.gpu_arch, options.record)
        except PackError as error:
            sys.exit(f"error: {error}")
        if options.pack_only:
            sys.exit(0 if complete else 1)


def _stop(number: int, _: object) -> None:
    # Threads that wait for a child would otherwise delay the exit.
    end_children()
    sys.exit(128 + number)


def main(packed: Path | None = None) -> None:
    """`packed` is the bundle that this copy of the package lies in, if any."""
    options = _parse_options(packed)
    if not packed:
        _pack_if_needed(options, Bundle(options.bundle.resolve()))
    # A new one, since packing may have replaced the manifest.
    bundle = Bundle(options.bundle.resolve())
    report = Report(options.report or bundle.folder.with_name("gpu-report.md"))
    report.path.parent.mkdir(parents=True, exist_ok=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _stop)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _run(options, bundle, Scratch(Path(folder)), report)
    print(f"\n{report.summarize()}")
    sys.exit(0 if report.succeeded else 1)
