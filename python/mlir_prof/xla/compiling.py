"""Runs XLA's compiler in a process of its own, since JAX fixes its devices when it starts."""

import importlib.util
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..errors import ProfError
from ..gpus import Gpu
from ..programs import PACKAGE
from .job import Job, Program

INSTALL_PLUGIN = "pip install 'mlir-prof[xla]', which brings jax-cuda13-plugin and jax-cuda13-pjrt"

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


@contextmanager
def start_compiler(
    gpu: Gpu | None, is_local: bool, ranks_per_host: int, only_partitions: bool
) -> Iterator[Callable[[Program], str]]:
    """Gives a function that compiles one program. The process gets ready while that is lowered."""
    if gpu and not has_plugin():
        raise ProfError(f"XLA's GPU compiler is in a plugin that is missing: {INSTALL_PLUGIN}")
    environment = {
        name: value
        for name, value in os.environ.items()
        if not re.match("JAX_(PLATFORM|NUM_CPU|COMPILATION_CACHE)", name)
    }
    environment["PYTHONPATH"] = os.pathsep.join([str(PACKAGE.parent), *filter(None, sys.path)])
    environment["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if not is_local:
        environment["JAX_PLATFORMS"] = "cpu"
    process = subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.compiler"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
    )

    def compile_program(program: Program) -> str:
        values = sys.modules["jax"].config.values if "jax" in sys.modules else {}
        config = {name: values[name] for name in _SETTINGS if name in values}
        job = Job(program, gpu, is_local, ranks_per_host, only_partitions, config)
        output, errors = process.communicate(pickle.dumps(job))
        if process.returncode != 0:
            verb = "partitioned" if only_partitions else "compiled"
            cause = errors.decode(errors="replace").strip()[-4000:]
            raise ProfError(f"the module cannot be {verb}: {cause or process.returncode}")
        return output.decode(errors="replace")

    with process:
        try:
            yield compile_program
        finally:
            process.kill()
