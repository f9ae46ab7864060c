"""From a PyTorch model, a `setup` function or a script to its costs."""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..cluster import Cluster
from ..errors import ExportError, ProfError
from ..exporters.request import Request
from ..gpus import Gpu, find_gpu
from ..programs import PathLike, find_program, format_pass, run_program, warn
from ..result import Result, take_step_options
from .job import Job
from .launching import make_python_path, record
from .op_costs import REGISTERED

_CLUSTERS = "a100", "h100", "h200", "b200"


def _pack(value: object, *, moves_tensors: bool) -> bytes:
    if not importlib.util.find_spec("cloudpickle"):
        # A checkout's build has one.
        sys.path.append(str(find_program("prof-opt").parents[1] / "lib/prof/python"))
    from .packing import pack

    return pack(value, moves_tensors=moves_tensors)


def _pack_setup(setup: Callable[[], Any], *, moves_tensors: bool) -> bytes:
    if not importlib.util.find_spec("torch"):
        raise ExportError("this needs PyTorch: pip install 'mlir-prof[torch]'")
    from .settings import SetupWithSettings

    return _pack(SetupWithSettings.make(setup), moves_tensors=moves_tensors)


def _with_op_costs(job: Job) -> Job:
    return replace(job, op_costs=_pack(REGISTERED, moves_tensors=False)) if REGISTERED else job


def record_model(model: Any, request: Request, options: dict[str, object]) -> str:
    from .model_step import ModelStep

    step = _pack_setup(ModelStep.make(model, request), moves_tensors=True)
    name = getattr(model, "__name__", type(model).__name__)
    job = Job(find_gpu(request.device, options, "pytorch"), setup=step, name=name)
    return record(_with_op_costs(job))


def sweep_gloo(ranks: int) -> Cluster:
    """Times gloo's collectives between so many ranks on this host."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "gloo.jsonl")
        done = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.gloo", str(ranks), path],
            env=os.environ | {"PYTHONPATH": make_python_path()},
            capture_output=True,
        )
        if done.returncode:
            raise ProfError(
                f"the sweep of gloo failed: {done.stderr.decode(errors='replace')[-2000:]}"
            )
        return Cluster(Cluster.fit(path).text)


def _choose_cluster(gpu: Gpu | None, world_size: int) -> Cluster | None:
    if world_size == 1:
        return None
    if not gpu:
        return sweep_gloo(world_size) if world_size <= len(os.sched_getaffinity(0)) else None
    if found := re.search(rf"\b({'|'.join(_CLUSTERS)})\b", gpu.model.lower()):
        warn(f"no cluster was given, so it is taken to be dgx-{found[1]}")
        return Cluster.load(f"dgx-{found[1]}")
    return None


def predict(
    job: Job,
    device: str | Path,
    cluster: Cluster | PathLike | None,
    options: dict[str, object],
    exports: Sequence[str] = (),
) -> Result:
    """Gives the job its GPU and its hosts, records it, and costs it. Then `exports` run."""
    if not 1 <= job.world_size <= 1 << 20:
        raise ProfError(f"the world size is {job.world_size}, and must be from 1 to 2^20")
    gpu = find_gpu(device, options, "pytorch")
    cluster = _choose_cluster(gpu, job.world_size) if cluster is None else Cluster.load(cluster)
    passes = [format_pass("measure-op-cost", device=device, **options)]
    # Recording can take minutes, so what is wrong with the options comes first.
    run_program(
        "prof-opt",
        format_pass("measure-op-cost", **options | {"device": "h100", "db": None, "worker": None}),
        text=_EMPTY,
    )
    if cluster:
        job = replace(job, ranks_per_host=cluster.ranks_per_host)
    module = record(_with_op_costs(replace(job, gpu=gpu)))
    if not cluster:
        return Result(run_program("prof-opt", *passes, *exports, text=module))
    with cluster.as_file() as path:
        passes.append(format_pass("fit-comm-cost", cluster=path))
        return Result(run_program("prof-opt", *passes, *exports, text=module))


_EMPTY = "func.func @main() { return }"


def measure_torch(
    setup: Callable[[], Callable[[], object]],
    /,
    *,
    world_size: int = 1,
    device: str | Path = "auto",
    cluster: Cluster | PathLike | None = None,
    **options: object,
) -> Result:
    """Predicts a PyTorch job's steady step, as `prof-torch` does a script's.

    `setup` runs in a process of its own, with the process group ready. It builds the model on
    "cuda", or for a CPU on "cpu", and returns a function that takes one step. `options` are those
    of `--measure-op-cost` or of `with_step`.
    """
    job = Job(None, world_size, setup=_pack_setup(setup, moves_tensors=False), joins_group=True)
    step_options = take_step_options(options)
    return predict(job, device, cluster, options).with_step(**step_options)
