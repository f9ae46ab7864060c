"""Runs XLA's compiler in a process of its own, since JAX fixes its devices when it starts."""

import importlib.util
import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import ProfError
from ..gpus import Gpu
from ..programs import PACKAGE
from ..progress import Progress
from . import dumps
from .job import Job, Program

INSTALL_PLUGIN = "pip install 'mlir-prof[xla]', which brings jax-cuda13-plugin and jax-cuda13-pjrt"
POLL_SECONDS = 0.02
MAX_LINE = 600

# Those of JAX's settings that change what XLA makes, or what custom partitioning traces.
_SETTINGS = (
    "jax_default_matmul_precision",
    "jax_enable_x64",
    "jax_exec_time_optimization_effort",
    "jax_memory_fitting_effort",
    "jax_memory_fitting_level",
    "jax_optimization_level",
)


def has_plugin() -> bool:
    try:
        return any(importlib.util.find_spec(f"jax_plugins.xla_cuda{each}") for each in (13, 12))
    except ImportError:
        return False


def _make_environment(is_local: bool) -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not re.match("JAX_(PLATFORM|NUM_CPU|COMPILATION_CACHE)", name)
    }
    environment["PYTHONPATH"] = os.pathsep.join([str(PACKAGE.parent), *filter(None, sys.path)])
    environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return environment if is_local else environment | {"JAX_PLATFORMS": "cpu"}


def _await_module(process: subprocess.Popen[bytes], job: Job) -> str:
    # A process that has ended says why in its log.
    with suppress(BrokenPipeError):
        assert process.stdin
        with process.stdin:
            pickle.dump(job, process.stdin)
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(POLL_SECONDS)
        if (dumped := dumps.read(job)) is not None:
            return dumped
        if process.returncode == 0:
            return (job.folder / "output").read_text(encoding="utf-8")
        if process.returncode is not None:
            cause = (job.folder / "log").read_text(errors="replace").strip()
            # After a failed check comes XLA's own stack.
            cause = cause.partition("*** Check failure")[0].strip()
            # MLIR's errors quote whole functions.
            lines = [line[:MAX_LINE] for line in cause.splitlines()]
            cause = "\n".join(lines if len(lines) <= 20 else [*lines[:10], "...", *lines[-10:]])
            verb = "partitioned" if job.only_partitions else "compiled"
            raise ProfError(f"the module cannot be {verb}: {cause or process.returncode}")


@contextmanager
def start_compiler(
    gpu: Gpu | None, is_local: bool, ranks_per_host: int, only_partitions: bool
) -> Iterator[Callable[[Program], str]]:
    """Gives a function that compiles one program. The process gets ready while that is lowered."""
    if gpu and not has_plugin():
        raise ProfError(f"XLA's GPU compiler is in a plugin that is missing: {INSTALL_PLUGIN}")

    def compile_program(program: Program) -> str:
        values = sys.modules["jax"].config.values if "jax" in sys.modules else {}
        config = {name: values[name] for name in _SETTINGS if name in values}
        job = Job(program, gpu, is_local, ranks_per_host, only_partitions, config, Path(folder))
        with Progress("XLA is partitioning" if only_partitions else "XLA is compiling"):
            return _await_module(process, job)

    command = [sys.executable, "-m", f"{__package__}.compiler", *["--plugin"] * bool(gpu)]
    with (
        tempfile.TemporaryDirectory(prefix="prof-", ignore_cleanup_errors=True) as folder,
        Path(folder, "log").open("wb") as log,
    ):
        # What XLA leaves in the temporary folder goes with this one.
        environment = _make_environment(is_local) | {"TMPDIR": folder}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment
        ) as process:
            try:
                yield compile_program
            finally:
                process.kill()
