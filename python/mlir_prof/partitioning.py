"""Per-device programs, from XLA's own partitioner."""

import re
from dataclasses import replace

from .exporters import Request
from .gpus import Gpu, find_gpu, has_gpu
from .plans import Plan
from .programs import format_pass, run_program, warn
from .xla.compiling import INSTALL_PLUGIN, has_plugin
from .xla.runtime import run_partitioner


def _choose_gpu(request: Request) -> Gpu | None:
    """Collectives do not depend on the chip, so a real GPU is not asked, and need not be there."""
    if request.platform == "cpu" or (request.platform is None and not has_gpu()):
        return None
    is_real = re.fullmatch(r"auto|xla|cuda(-.*)?|\w+:\d+", str(request.device))
    return find_gpu("h100" if is_real else request.device, {}, "xla")


def partition_request(model: object, request: Request, combine: bool | int) -> str:
    gpu = _choose_gpu(request)
    request = replace(request, is_for_xla=True, target=gpu)
    if gpu and not has_plugin():
        gpu = None
        warn(
            "XLA's GPU plugin is missing, so these are the collectives of its CPU compiler, and"
            f" the step has prof's own rewrites of them. For a GPU's: {INSTALL_PLUGIN}"
        )
    module = run_partitioner(model, request, gpu)
    if not combine:
        return module
    flag = format_pass("combine-all-reduces", max_bytes=None if combine is True else combine)
    return run_program("prof-opt", flag, text=module)


def partition(
    model: object,
    /,
    *example_args: object,
    plan: Plan | None = None,
    device: str = "cuda",
    combine: bool | int = False,
) -> str:
    """Returns the program that each device runs, with local shapes and explicit collectives.

    `model` is StableHLO with shardings, or a JAX function that has them or gets them from `plan`.
    `device` is what the function is lowered for, which need not be present. `combine` merges
    all-reduces as XLA later would: up to its default size, or to that many bytes.
    """
    return partition_request(model, Request(example_args, {}, device, plan=plan), combine)
