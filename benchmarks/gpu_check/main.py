"""Checks prof's results and times on an NVIDIA GPU, and writes a report.

Packs a bundle first if there is none. The bundle needs no MLIR: copy it to a GPU host with Python
3.11, NumPy, CMake, a C++ compiler and the CUDA libraries, and run `python3 check.py` in it. Exits
with status 1 if a check fails or a target is missed.
"""

import argparse
import shlex
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from .build import build_worker
from .bundle import Bundle
from .host import Host
from .peers import Peers
from .processes import Deadline, Scratch, end_children
from .report import Report, Section
from .sections import SECTIONS

# Of the time limit, for building and for the peers.
SETUP_SHARE = 0.45
PEER_WAIT_SECONDS = 120


def _parse_sections(text: str) -> list[str]:
    names = list(SECTIONS) if text == "all" else text.split(",")
    if unknown := [name for name in names if name not in SECTIONS]:
        raise argparse.ArgumentTypeError(f"no section '{unknown[0]}' among {', '.join(SECTIONS)}")
    return [name for name in SECTIONS if name in names]


def _parse_options(packed: Path | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    add = parser.add_argument
    add("--report", type=Path, metavar="FILE", help="default: gpu-report.md, beside the bundle")
    add(
        "--only",
        type=_parse_sections,
        default=[name for name, plan in SECTIONS.items() if not plan.optional],
        metavar="SECTION,...",
        help=f"`all`, or some of {', '.join(SECTIONS)} (default: those that need no prof-opt, "
        "but for jax-steps)",
    )
    add("--time-limit", type=float, default=580, metavar="SECONDS", help="default: %(default)s")
    add("--build-dir", type=Path, metavar="DIR", help="build the worker here, and keep it")
    add("--worker", type=shlex.split, metavar="COMMAND", help="use this worker, and build none")
    add("--python", default="python3", help="the one that has PyTorch and JAX (default: python3)")
    build = Path(__file__).resolve().parents[2] / "build"
    add("--bin", type=Path, default=build / "bin", metavar="DIR", help="where prof-opt is, if here")
    if packed:
        parser.set_defaults(bundle=packed)
    else:
        default = build / "gpu-bundle"
        add("--bundle", type=Path, default=default, metavar="DIR", help="default: build/gpu-bundle")
        add("--repack", action="store_true", help="pack the jobs and sources again first")
        add("--pack-only", action="store_true", help="the same, and then stop")
        add("--record", action="store_true", help="pack, and run the tests on the CPU again")
        add("--gpu-arch", default="sm_90", help="what to pack for (default: %(default)s)")
    options = parser.parse_args()
    if options.report and options.report.suffix in (".json", ".log"):
        parser.error("--report names the Markdown file; a .json and a .log go beside it")
    if not shutil.which(options.python):
        parser.error(f"there is no program '{options.python}'; name one with --python")
    return options


def _set_up(
    options: argparse.Namespace, bundle: Bundle, peers: Peers, section: Section, deadline: Deadline
) -> Host:
    manifest, scratch = bundle.manifest, peers.scratch
    section.add("Bundle", "noted", f"for {manifest.arch}, packed {manifest.packed_at}")
    for name, error in manifest.errors.items():
        section.add(f"Packing {name}", "failed", error)
    # They have the GPU to themselves while the worker builds.
    for name in options.only:
        for peer in SECTIONS[name].peers:
            peers.start(peer)
    start = time.monotonic()
    folder = (options.build_dir or scratch.folder).resolve()
    command = options.worker or [str(build_worker(bundle, folder, scratch, section, deadline))]
    built = time.monotonic()
    peers.wait(deadline.within(PEER_WAIT_SECONDS))
    waits = f"{built - start:.0f} s to build, then {time.monotonic() - built:.0f} s for the peers"
    section.add("Time", "noted", waits)
    has_tools = (options.bin / "prof-opt").exists()
    return Host(bundle, scratch, peers, command, options.bin.resolve() if has_tools else None)


def _describe_device(host: Host, section: Section, deadline: Deadline) -> None:
    with host.start_worker(deadline) as worker:
        device = section.data["device"] = worker.device
    libraries = ", ".join(f"{name} {version}" for name, version in device["libraries"].items())
    section.add("Device", "passed", f"{device['name']}; {libraries}")


def _run(options: argparse.Namespace, bundle: Bundle, scratch: Scratch, report: Report) -> None:
    deadline = Deadline(options.time_limit)

    def finish(section: Section, start: float) -> None:
        section.seconds = time.monotonic() - start
        report.sections.append(section)
        # After each section, so that a run that is cut short leaves what it has.
        report.write()
        report.write_logs(scratch.folder.glob("*.log"))
        print(f"done {section.summarize()}", flush=True)

    with Peers(options.python, bundle.folder, scratch) as peers:
        section, start, host = Section("setup", "Setup"), time.monotonic(), None
        with section.attempt("Starting the worker"):
            allowed = deadline.within(SETUP_SHARE * options.time_limit)
            built = _set_up(options, bundle, peers, section, allowed)
            _describe_device(built, section, deadline.within(60))
            host = built
        finish(section, start)

        for name in options.only:
            plan = SECTIONS[name]
            section, start = Section(name, plan.title), time.monotonic()
            if not host:
                section.add(plan.title, "skipped", "there is no working GPU worker")
            elif not deadline.remaining:
                section.add(plan.title, "failed", "the time limit was reached")
            else:
                with section.attempt(plan.title):
                    plan.run(host, section, deadline.within(plan.seconds))
            finish(section, start)


def _pack_if_needed(options: argparse.Namespace, bundle: Bundle) -> None:
    # A bundle leaves this part of the package out.
    from .packing.pack import PackError, pack

    if options.pack_only or options.repack or options.record or not bundle.manifest_path.exists():
        try:
            complete = pack(bundle, options.gpu_arch, options.record)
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
    bundle = Bundle(options.bundle.resolve())
    if not packed:
        _pack_if_needed(options, bundle)
    report = Report(options.report or bundle.folder.with_name("gpu-report.md"))
    report.path.parent.mkdir(parents=True, exist_ok=True)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, _stop)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _run(options, bundle, Scratch(Path(folder)), report)
    print(f"\n{report.summarize()}")
    sys.exit(0 if report.succeeded else 1)
