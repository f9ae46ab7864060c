"""Starts the process that records, which alone loads the stand-in CUDA runtime."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from ..errors import ExportError
from ..programs import PACKAGE, find_program
from ..progress import Progress
from .job import Job

STAND_IN = "../lib/prof/libProfCudaStandIn.so"


def make_python_path() -> str:
    """For a process that must find this package."""
    # What is beside a wheel's package may be another Python's.
    folder = own if (own := PACKAGE / "_native/share/prof").is_dir() else PACKAGE.parent
    return os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(folder)]))


def _make_environment(job: Job, folder: Path) -> dict[str, str]:
    own = {
        "PYTHONPATH": make_python_path(),
        # Real GPUs stay out of it, and nothing is reported as if it had been trained.
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(job.local_size if job.gpu else 0))),
        "WANDB_MODE": "disabled",
        "COMET_MODE": "disabled",
        # No kernel that was not really compiled may land in the user's caches.
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "TRITON_CACHE_DIR": str(folder / "triton"),
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        # The other allocators map their memory through the driver.
        "PYTORCH_ALLOC_CONF": "backend:native",
        "PYTORCH_CUDA_ALLOC_CONF": "backend:native",
    }
    # As under torchrun.
    threads = {"OMP_NUM_THREADS": "1"} if job.local_size > 1 or job.gpu else {}
    return threads | dict(os.environ) | own


def record(job: Job) -> str:
    """Returns the steady step as MLIR. What the program prints is passed on."""
    stand_in = find_program("prof-opt").parent / STAND_IN
    with tempfile.TemporaryDirectory(prefix="prof-", ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        paths = [] if job.command else [str(Path(each).absolute()) for each in sys.path]
        (folder / "job").write_bytes(pickle.dumps(replace(job, search_path=paths)))
        sys.stdout.flush()
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.recording", folder, stand_in],
            stdin=subprocess.DEVNULL,
            env=_make_environment(job, folder),
            start_new_session=True,
        )
        try:
            with Progress("recording PyTorch's step"):
                status = process.wait()
        finally:
            # Other ranks and data loaders' workers go with it.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if (folder / "error").exists():
            raise ExportError((folder / "error").read_text(errors="replace"))
        if status:
            raise ExportError(f"the process that records PyTorch ended with status {status}")
        return (folder / "module.mlir").read_text()
