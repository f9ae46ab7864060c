"""What to try first on a new GPU: the timers, cuDNN's engines, faults and NCCL."""

import json
from pathlib import Path

from ..host import Host, Measurement
from ..jobs import make_buffer, make_entry, make_job
from ..processes import CheckError, Child, Deadline
from ..programs import Json
from ..report import Section, list_names
from ..worker import Worker, describe_result
from ..workloads import CONVS, GEMMS
from .nccl_sweep import sweep_nccl

H100 = Path(__file__).resolve().parents[1] / "h100.json"
SPIN_US = (20, 200)
# How much longer than its spin a kernel may seem, and how coarsely %globaltimer may tick.
OVERHEAD_US = {"cupti": 5, "events": 10}
TICK_US = 1.1

PTX = """
.version 7.8
.target sm_75
.address_size 64

// Counts its turns too, so that it ends even if the clock stands still.
.visible .entry spin(.param .u64 nanoseconds, .param .u64 unused) {
  .reg .u64 %end, %now;
  .reg .u32 %turns;
  .reg .pred %again;
  mov.u64 %now, %globaltimer;
  ld.param.u64 %end, [nanoseconds];
  add.u64 %end, %end, %now;
  mov.u32 %turns, 0;
again:
  mov.u64 %now, %globaltimer;
  add.u32 %turns, %turns, 1;
  setp.lt.u64 %again, %now, %end;
  setp.lt.and.u32 %again, %turns, 1000000, %again;
  @%again bra again;
  ret;
}

.visible .entry store(.param .u64 address, .param .u64 unused) {
  .reg .u64 %address;
  ld.param.u64 %address, [address];
  st.volatile.global.u32 [%address], 1;
  ret;
}
"""


def _make_ptx_job(function: str, argument: int) -> Json:
    call = {"function": function, "blocks": 1, "threads": 1, "arguments": [argument]}
    return make_job("ptx", call, [make_buffer(256)], PTX)


def _make_copy_job(size: int = 1 << 20) -> Json:
    call = {"direction": "on-device", "bytes": size}
    return make_job("copy", call, [make_buffer(size), make_buffer(size)])


def _time(worker: Worker, job: Json, deadline: Deadline) -> Json:
    result, _ = worker.run(job, deadline)
    if result["status"] != "ok":
        raise CheckError(describe_result(result))
    timing: Json = result["timings"][0]
    return timing


def _check_records(host: Host, section: Section, worker: Worker, deadline: Deadline) -> None:
    modules = host.bundle.read_kernels("libraries")
    for kind, call in (("gemm", GEMMS[0]), ("conv", CONVS[0]), ("copy", None)):
        with section.attempt(name := f"CUPTI records of a {kind}"):
            entries = modules[f"libraries/{call.name}"] if call else []
            job = entries[-1]["attempts"][0]["job"] if call else _make_copy_job()
            timing = section.data[kind] = _time(worker, job, deadline)
            recorded = timing["timer"] == "cupti" and timing["medianUs"] > 0
            names = list_names(timing["kernelNames"])
            detail = f"{timing['medianUs']:.2f} µs by {timing['timer']}: {names}"
            section.require(name, recorded and bool(names), detail)


def _check_timer(section: Section, worker: Worker, timer: str, deadline: Deadline) -> None:
    for length in SPIN_US:
        with section.attempt(name := f"A spin of {length} µs, by {timer}"):
            timing = _time(worker, _make_ptx_job("spin", 1000 * length), deadline)
            section.data[f"spin {length} {timer}"] = timing
            near = -TICK_US <= timing["medianUs"] - length <= OVERHEAD_US[timer]
            detail = f"{timing['medianUs']:.2f} µs by {timing['timer']}, "
            detail += (
                f"spread {timing['spread']:.1%}; up to {OVERHEAD_US[timer]} µs more is allowed"
            )
            section.require(name, near and timing["timer"] == timer, detail)


def _check_out_of_memory(section: Section, worker: Worker, deadline: Deadline) -> None:
    result, _ = worker.run(_make_copy_job(2 * worker.device["availableBytes"]), deadline)
    section.require("Out of memory", result["status"] == "out-of-memory", describe_result(result))
    result, _ = worker.run(_make_copy_job(), deadline)
    section.require("A copy after it", result["status"] == "ok", describe_result(result))


def _check_fatal(section: Section, worker: Worker, deadline: Deadline) -> None:
    result, _ = worker.run(_make_ptx_job("store", 8), deadline)
    section.require("Illegal address", result["status"] == "fatal", describe_result(result))
    worker.wait(deadline.within(10))
    section.require("The worker exits after it", not worker.timed_out, worker.describe_end())


def _check_restart(host: Host, section: Section, deadline: Deadline) -> None:
    jobs = {"fault": _make_ptx_job("store", 8), "copy": _make_copy_job()}
    fault, copy = host.run_entries([make_entry(*pair) for pair in jobs.items()], deadline)

    def describe(measurement: Measurement) -> str:
        return f"{measurement.label['kernel']}: {describe_result(measurement.result)}"

    survived = fault.timing is None and copy.timing is not None
    section.require("A job file outlives a fault", survived, f"{describe(fault)}; {describe(copy)}")


def _compare_engines(host: Host, section: Section, deadline: Deadline) -> None:
    modules = host.bundle.read_kernels("libraries") | host.bundle.read_kernels("models")
    convolutions = [
        entry
        for entries in modules.values()
        for entry in entries
        if any("conv" in stage for stage in entry["attempts"][0]["job"]["kernels"][0]["stages"])
    ]
    jobs = host.write_jobs(convolutions)

    def start(*flags: str | Path) -> tuple[Child, Path]:
        path = host.scratch.make_path("printed")
        with path.open("wb") as output:
            log = host.scratch.make_path("worker.log")
            return Child([*host.command, *flags], log, stdout=output), path

    def finish(child: Child, path: Path) -> str:
        # A convolution with no engine gives status 1 too, but no message.
        if not child.wait(deadline) and (child.process.returncode != 1 or child.read_log()):
            raise CheckError(f"the worker {child.describe_end()}")
        return path.read_text()

    printing = start("--print-cudnn-device")
    planning = [start("--jobs", jobs, "--plan", target) for target in ("local", H100)]
    with printing[0], planning[0][0], planning[1][0]:
        with section.attempt(name := "cuDNN's description of the GPU"):
            real = section.data["cudnn device"] = json.loads(finish(*printing))
            written = json.loads(H100.read_text())
            rows = [(key, real.get(key, "-"), written.get(key, "-")) for key in real | written]
            rows = [row for row in rows if row[1] != row[2]]
            section.add(name, "noted", f"{len(rows)} keys differ from {H100.name}")
            section.add_table(name, f"Key | This GPU | {H100.name}", rows)
        local, described = ([*map(json.loads, finish(*run).splitlines())] for run in planning)

    pairs = [(a["engines"], b["engines"]) for a, b in zip(local, described, strict=True)]
    section.data["engines"] = {"local": local, "described": described}
    planned = sum(bool(ours) for ours, _ in pairs)
    detail = f"{planned} of {len(pairs)} have one"
    section.require("Engines for every convolution", 0 < planned == len(pairs), detail)
    same_first, same = sum(a[:1] == b[:1] for a, b in pairs), sum(a == b for a, b in pairs)
    detail = f"of {len(pairs)}, {same_first} have the same first engine and {same} the same list"
    section.add(f"Engines against {H100.name}", "noted", detail)


def run(host: Host, section: Section, deadline: Deadline) -> None:
    with section.attempt("CUPTI"), host.start_worker(deadline) as worker:
        _check_records(host, section, worker, deadline.within(30))
        _check_timer(section, worker, "cupti", deadline.within(10))
    with section.attempt("Events"), host.start_worker(deadline, "--timer", "events") as worker:
        _check_timer(section, worker, "events", deadline.within(10))
    section.add("Each type of matmul, convolutions and attention", "noted", "see `correctness`")
    with section.attempt("Engines"):
        _compare_engines(host, section, deadline.within(25))
    with section.attempt("Faults"), host.start_worker(deadline) as worker:
        _check_out_of_memory(section, worker, deadline.within(10))
        _check_fatal(section, worker, deadline.within(20))
    with section.attempt("A job file outlives a fault"):
        _check_restart(host, section, deadline.within(25))
    with section.attempt("NCCL sweep"):
        sweep_nccl(host, section, deadline.within(40))
    for name, row in host.peers.collect("nccl", section).items():
        section.add(f"NCCL, {name}", "noted", row["outcome"])
