"""From `device=` to the GPU, if any, that a framework is to choose its kernels for."""

import contextlib
import json
import logging
import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import ProfError
from .programs import find_program, make_environment, run_program

# For a description that does not give them.
_USUAL = {"compute_capability": 90, "memory_bytes": 80 << 30, "cache_bytes": 50 << 20}


@dataclass(frozen=True)
class Gpu:
    """What a framework looks at when it chooses kernels."""

    model: str
    compute_capability: int
    multiprocessors: int
    memory_bytes: int
    cache_bytes: int
    memory_gb_per_s: float = 3350
    f32_tflop_per_s: float = 67


def has_gpu() -> bool:
    return Path("/dev/nvidiactl").exists() and os.environ.get("CUDA_VISIBLE_DEVICES") != ""


@contextlib.contextmanager
def ignoring_absent_driver() -> Iterator[None]:
    """With no GPU, JAX's CUDA plugin logs a traceback as JAX starts. It is there to compile."""

    def is_news(record: logging.LogRecord) -> bool:
        return has_gpu() or "jax_plugins.xla_cuda" not in record.getMessage()

    logger = logging.getLogger("jax._src.xla_bridge")
    logger.addFilter(is_news)
    try:
        yield
    finally:
        logger.removeFilter(is_news)


def is_local(device: str | Path, options: dict[str, Any]) -> bool:
    """Whether it names this machine's own GPU, if it has one."""
    return bool(re.fullmatch(r"auto|cuda(:\d+)?", os.fspath(device))) and not options.get("worker")


def _describe(name: str) -> Gpu | None:
    figures = _USUAL | json.loads(run_program("prof-db", "describe", "--", name))
    if figures["kind"] == "cpu":
        return None
    return Gpu(
        "NVIDIA " + (figures.get("model") or figures["name"]).removeprefix("NVIDIA "),
        multiprocessors=figures["multiprocessors"],
        **{name: figures[name] or usual for name, usual in _USUAL.items()},
        memory_gb_per_s=figures["memory_gb_per_s"],
        f32_tflop_per_s=figures["tflop_per_s"].get("f32", Gpu.f32_tflop_per_s),
    )


def _ask_worker(device: str, worker: str | None, runtime: str) -> Gpu | None:
    command = worker or shlex.quote(str(find_program(f"prof-worker-{runtime}")))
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
    if "cacheBytes" not in greeting:
        # JAX knows neither a GPU's cache nor its rates.
        with contextlib.suppress(ProfError):
            return _describe(own["name"])
    cache_bytes = greeting.get("cacheBytes", _USUAL["cache_bytes"])
    figures = own["computeCapability"], own["threads"], own["totalBytes"], cache_bytes
    return Gpu(own["model"], *figures)


def find_gpu(device: str | Path, options: dict[str, Any], runtime: str) -> Gpu | None:
    """`options` are those of `--measure-op-cost`."""
    name, worker = os.fspath(device), options.get("worker")
    if re.match(r"cpu($|-)", name) or (name == "auto" and not worker and not has_gpu()):
        return None
    if re.fullmatch(r"auto|cuda(:\d+)?", name):
        return _ask_worker(name, worker, runtime)
    if re.fullmatch(r"\w+:\d+", name):
        raise ProfError(
            f"PyTorch's and XLA's own kernels are for cpu and cuda, not for device '{name}';"
            ' for prof\'s kernels, use runtime="prof"'
        )
    return _describe(name)
