"""From `device=` to the GPU, if any, that PyTorch is to choose its kernels for."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

from ..errors import ProfError
from ..programs import find_program, make_environment, run_program
from .job import Gpu

# For a description that does not give them.
_USUAL = {"compute_capability": 90, "memory_bytes": 80 << 30, "cache_bytes": 50 << 20}


def has_gpu() -> bool:
    return Path("/dev/nvidiactl").exists() and os.environ.get("CUDA_VISIBLE_DEVICES") != ""


def _ask_worker(device: str, worker: str | None) -> Gpu | None:
    command = worker or shlex.quote(str(find_program("prof-worker-pytorch")))
    done = subprocess.run(
        f"{command} --device {shlex.quote(device)}",
        shell=True,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=make_environment(),
    )
    try:
        greeting = json.loads(done.stdout.partition(b"\n")[0])
    except ValueError:
        greeting = {"error": done.stderr.decode(errors="replace")[-2000:]}
    if "error" in greeting:
        raise ProfError(f"device '{device}' is not available: {greeting['error']}")
    own = greeting["device"]
    if own["kind"] == "cpu":
        return None
    figures = own["computeCapability"], own["threads"], own["totalBytes"], greeting["cacheBytes"]
    return Gpu(own["model"], *figures)


def find_gpu(device: str | Path, options: dict[str, Any]) -> Gpu | None:
    """`options` are those of `--measure-op-cost`."""
    name, worker = os.fspath(device), options.get("worker")
    if re.match(r"cpu($|-)", name) or (name == "auto" and not worker and not has_gpu()):
        return None
    if re.fullmatch(r"auto|cuda(:\d+)?", name):
        return _ask_worker(name, worker)
    figures = _USUAL | json.loads(run_program("prof-db", "describe", "--", name))
    if figures["kind"] == "cpu":
        return None
    return Gpu(
        "NVIDIA " + (figures.get("model") or figures["name"]).removeprefix("NVIDIA "),
        *(
            figures[each] or _USUAL[each]
            for each in ("compute_capability", "multiprocessors", "memory_bytes", "cache_bytes")
        ),
    )
