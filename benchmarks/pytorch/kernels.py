"""Fits PyTorch's kernels, as in share/prof/runtimes/pytorch-kernels.json, on a GPU.

    list RECORDING CALLS       records the sweeps, and lists the calls that prof would time
    time CALLS TIMES           on the GPU's host: times them with prof's worker
    fit RECORDING TIMES OUT    gives prof those times, and calibrates a description from them

TIMES is gzipped JSON. A time is found by its call, so it outlasts changes to rules and models.
"""

import contextlib
import gzip
import hashlib
import json
import pickle
import random
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mlir_prof.programs import format_pass, run_program
from mlir_prof.workers.channel import Channel

Json = dict[str, Any]
SAMPLES = 5
# Any GPU's, where only the calls are wanted.
_GREETING = {
    "name": "cuda-h100",
    "kind": "cuda",
    "model": "H100",
    "threads": 132,
    "availableBytes": 0,
    "nativeBf16": True,
    "libraries": {"torch": ""},
    "files": [],
    "computeCapability": 90,
}


def _identify(call: Json) -> str:
    return hashlib.sha256(f"{call['text']} {call['cache']}".encode()).hexdigest()[:12]


def _set_up() -> Callable[[], None]:
    from .sweeps import run_all

    return run_all


def _act_as_worker(device: Json, find: Callable[[Json], Json | None]) -> None:
    channel = Channel()
    channel.send({"device": device})
    for message, _ in channel.receive():
        timing = find(message["call"])
        result = {
            "message": "it was not timed",
            "timings": [timing] if timing else [],
            "refusedKernels": [],
        }
        channel.send({"result": result | {"status": "ok" if timing else "failed"}})


def note_calls(path: str, *_: str) -> None:
    with Path(path).open("a", buffering=1) as file:
        _act_as_worker(_GREETING, lambda call: print(json.dumps(call), file=file))


def answer(path: str, *_: str) -> None:
    table = json.loads(gzip.decompress(Path(path).read_bytes()))

    def find(call: Json) -> Json | None:
        if not (row := table["times"].get(_identify(call))):
            return None
        rest = {
            "samples": call["samples"],
            "noisy": False,
            "timer": "cupti",
            "throttled": False,
            "spread": 0,
        }
        return rest | {"medianUs": row[0], "busyUs": row[0], "launchUs": 0, "kernelNames": row[1:]}

    _act_as_worker(table["device"], find)


def measure_through(role: str, path: str | Path, recording: str, database: Path) -> str:
    """`role` is `note_calls` or `answer`, which stands in for the GPU's worker."""
    worker = shlex.join([sys.executable, "-m", f"{__package__}.kernels", role, str(path)])
    options = {"worker": worker, "db": database, "run_iters": SAMPLES, "ceilings": False}
    return run_program(
        "prof-opt", format_pass("measure-op-cost", device="cuda", **options), text=recording
    )


def list_calls(recording: str, calls: str) -> None:
    from mlir_prof.gpus import find_gpu
    from mlir_prof.pytorch.job import Job
    from mlir_prof.pytorch.launching import record

    if not Path(recording).exists():
        job = Job(find_gpu("h100", {}, "pytorch"), setup=pickle.dumps(_set_up))
        Path(recording).write_text(record(job))
    with tempfile.TemporaryDirectory() as folder:
        measure_through("note_calls", calls, Path(recording).read_text(), Path(folder, "db"))


def time_calls(calls: str, times: str, seconds: str = "inf") -> None:
    """In a random order, so that a run that is cut short lacks no kind of op."""
    deadline, table = time.monotonic() + float(seconds), {}
    waiting = [json.loads(line) for line in dict.fromkeys(Path(calls).read_text().splitlines())]
    random.Random(0).shuffle(waiting)
    while waiting and time.monotonic() < deadline:
        command = [sys.executable, "-m", "mlir_prof.pytorch.worker", "--device", "cuda:0"]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        ) as worker:
            assert worker.stdin
            assert worker.stdout
            replies = (each for each in map(json.loads, worker.stdout) if "heartbeat" not in each)
            device = next(replies)["device"] | {"files": []}
            with contextlib.suppress(StopIteration, BrokenPipeError):
                while waiting and time.monotonic() < deadline:
                    call = waiting.pop()
                    print(json.dumps({"protocol": 1, "call": call}), file=worker.stdin)
                    result = next(replies)["result"]
                    for timing in result["timings"]:
                        names = [name[:48] for name in timing["kernelNames"]]
                        table[_identify(call)] = [round(timing["medianUs"], 2), *names]
                    if result["status"] != "ok":
                        print(call["text"][-200:], result["message"][:200], file=sys.stderr)
                    if result["status"] == "fatal":
                        break
    Path(times).write_bytes(
        gzip.compress(json.dumps({"device": device, "times": table}).encode(), mtime=0)
    )
    print(f"{len(table)} calls were timed, and {len(waiting)} were not reached")


def fit(recording: str, times: str, output: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        database, base = Path(folder, "PyTorch's ops"), Path(folder, "base.json")
        measure_through("answer", times, Path(recording).read_text(), database)
        name = json.loads(gzip.decompress(Path(times).read_bytes()))["device"]["name"]
        base.write_text(run_program("prof-db", "describe", name))
        own = json.loads(base.read_text())
        own.pop("borrows_from")
        base.write_text(json.dumps(own))
        print(
            run_program(
                "prof-db",
                "calibrate",
                database,
                "--device",
                name,
                "--base",
                base,
                "--name",
                own["name"],
                "-o",
                output,
            )
        )


if __name__ == "__main__":
    from . import kernels

    names = {"list": "list_calls", "time": "time_calls"}
    getattr(kernels, names.get(sys.argv[1], sys.argv[1]))(*sys.argv[2:])
