"""`python -m mlir_prof.pytorch.recording FOLDER STAND_IN` records the job that is in the folder.

It leaves `module.mlir` there, or `error`. Each rank is a process of its own, forked from this one
once it has loaded PyTorch.
"""

import gc
import os
import pickle
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import NoReturn

from ..job import Job
from ..stand_in import StandIn
from .peers import POLL_SECONDS, publish

MOST_RANKS = 64


def _fail(folder: Path, message: str) -> NoReturn:
    publish(folder / "error", message.encode(errors="replace"))
    sys.stdout.flush()
    os._exit(1)


def _describe_error(error: BaseException) -> str:
    from .recorder import RecordingError

    package = str(Path(__file__).parents[2])
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [each for each in frames if not each.filename.startswith((package, "<frozen"))]
    if isinstance(error, RecordingError):
        own = [each for each in theirs if "/torch/" not in each.filename]
        return f"{error}" + (f" ({own[-1].filename}:{own[-1].lineno})" if own else "")
    if frames[-1].filename.startswith(package) or os.environ.get("PROF_DEBUG"):
        theirs = frames
    lines = [*traceback.format_list(theirs), *traceback.format_exception_only(error)]
    return "the program failed while it was recorded:\n" + "".join(lines).rstrip()


def _start_rank(job: Job, rank: int, stand_in: StandIn | None, folder: Path) -> int:
    from ..internals import load_fake_tensors
    from .rank import record_rank

    load_fake_tensors()
    gc.freeze()
    if process := os.fork():
        return process
    if rank:
        quiet = os.open(os.devnull, os.O_WRONLY)
        os.dup2(quiet, 1)
        os.dup2(quiet, 2)
    try:
        record_rank(job, rank, stand_in, folder)
    except BaseException as error:
        _fail(folder, f"on rank {rank}, " * bool(rank) + _describe_error(error))


def _record_ranks(job: Job, stand_in: StandIn | None, folder: Path) -> list[int]:
    """Rank 0, and each rank that a recorded one sends to or receives from."""
    ranks = [0]
    running = {_start_rank(job, 0, stand_in, folder): 0}
    while running:
        time.sleep(POLL_SECONDS)
        process, status = os.waitpid(-1, os.WNOHANG)
        if process:
            rank = running.pop(process)
            (folder / f"ended-{rank}").touch()
            if (folder / "error").exists():
                os._exit(1)
            if not (folder / f"step-{rank}").exists():
                code = os.waitstatus_to_exitcode(status)
                _fail(
                    folder,
                    f"rank {rank} ended with {'signal' if code < 0 else 'status'} {abs(code)}"
                    " before a step was recorded",
                )
        for path in folder.glob("wanted-*"):
            if (rank := int(path.name.partition("-")[2])) not in ranks:
                if len(ranks) == MOST_RANKS:
                    _fail(
                        folder,
                        f"more than the limit of {MOST_RANKS} ranks send to each other in a chain",
                    )
                ranks.append(rank)
                running[_start_rank(job, rank, stand_in, folder)] = rank
    return sorted(ranks)


def main() -> None:
    folder = Path(sys.argv[1])
    job: Job = pickle.loads((folder / "job").read_bytes())
    stand_in = StandIn(sys.argv[2], job.gpu, job.local_size) if job.gpu else None
    sys.path[:] = [*job.search_path, *sys.path]
    tempfile.tempdir = os.environ["TMPDIR"] = tempfile.mkdtemp(dir=folder)
    # Collecting garbage among PyTorch's modules and a step's events would take a third of the time.
    gc.disable()
    try:
        import torch
    except ImportError as error:
        _fail(
            folder,
            f"{sys.executable} cannot load PyTorch ({error}): pip install 'mlir-prof[torch]'",
        )
    from .self_test import find_obstacle

    if obstacle := find_obstacle(job, stand_in, folder):
        _fail(folder, obstacle)
    from .writer import write_module

    ranks = _record_ranks(job, stand_in, folder)
    steps = [pickle.loads((folder / f"step-{rank}").read_bytes()) for rank in ranks]
    facts = {"torch": str(torch.__version__), "world_size": job.world_size}
    facts |= (
        {"device": "cuda", "compute_capability": job.gpu.compute_capability}
        if job.gpu
        else {"device": "cpu", "threads": steps[0].threads}
    )
    (folder / "module.mlir").write_text(write_module(job.name, steps, facts), encoding="ascii")
    os._exit(0)


if __name__ == "__main__":
    main()
