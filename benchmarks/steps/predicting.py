"""Chooses a run's program, and has prof predict it as a user would."""

import importlib
import logging
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import mlir_prof

from .machines import find_cluster, find_device
from .programs import JAX, MEGATRON, MPT, choose_program
from .run import Run


def _set_up(program: str, run: Run) -> Any:
    # PyTorch's advice is for whoever wrote the job.
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    return importlib.import_module(f"{__package__}.{program}").set_up(run)


def choose_step_options(run: Run) -> dict[str, object]:
    if run.pp == 1:
        return {"microbatches": run.microbatches}
    schedule = next((x for x in ("gpipe", "zero-bubble") if x in run.schedule.lower()), "1f1b")
    schedule = "interleaved" if run.virtual_stages > 1 else schedule
    options = {"pipeline_stages": run.pp, "pipeline_cuts": run.cuts, "schedule": schedule}
    return options | {"microbatches": run.microbatches, "virtual_stages": run.virtual_stages}


def choose_kernels(run: Run) -> str | None:
    """LLM Foundry's attention was FlashAttention's first kernel in Triton, unless one chose."""
    return "triton-flash" if choose_program(run) == MPT else None


def cost_microbatch(run: Run) -> mlir_prof.Result:
    """On one stage's ranks, with the update."""
    program, device, (cluster, _) = choose_program(run), find_device(run), find_cluster(run)
    if program == JAX:
        from .jax_steps import make_step

        step, plan = make_step(run)
        arguments = step.function, step.state, step.constants
        return mlir_prof.measure(
            *arguments, plan=plan, runtime="xla", device=device, cluster=cluster
        )
    from .kernels import register_costs

    register_costs()
    return mlir_prof.measure_torch(
        partial(_set_up, program.name, run),
        world_size=run.gpus // run.pp,
        device=device,
        cluster=cluster,
        kernels=choose_kernels(run),
    )


def predict(run: Run, microbatch: mlir_prof.Result) -> mlir_prof.Result:
    cluster, options = find_cluster(run)
    result = microbatch.with_cluster(cluster, **options) if cluster and options else microbatch
    framework = "megatron" if choose_program(run) == MEGATRON else None
    return result.with_step(**choose_step_options(run), framework=framework)


def cost_again(run: Run, module: str, device: str | Path) -> mlir_prof.Result:
    """A microbatch that was recorded or compiled before, on what `device` now describes."""
    cluster, _ = find_cluster(run)
    return mlir_prof.measure(module, device=device, cluster=cluster, kernels=choose_kernels(run))
