"""A Llama under FSDP, as MaxText trains it, and ResNet-50 with data parallelism."""

from dataclasses import asdict

import jax
from jax.sharding import PartitionSpec as P

import mlir_prof
from gpu_check.tables.case import Case
from gpu_check.tables.models.jax_step import Step, build, build_llama

from .notes import UnknownRun
from .run import Run


def make_step(run: Run) -> tuple[Step, mlir_prof.Plan]:
    if run.gpus not in (run.dp, run.fsdp) or run.microbatches > 1:
        raise UnknownRun("the programs for JAX have one microbatch, and data parallelism or FSDP")
    batch = run.micro_batch * run.gpus
    if run.family == "resnet":
        sizes = {"side": run.image, "width": 64, "classes": 1000, "batch": batch}
        step = build(Case("resnet50", "nhwc", "train", "bf16", sizes), "cuda")
    else:
        sizes = {name: size for name, size in asdict(run).items() if isinstance(size, int)}
        sizes |= {
            "vocabulary": -(-run.vocab // run.fsdp) * run.fsdp,
            "batch": batch,
            "sequence": run.seq,
        }
        sizes["recomputes"] = run.recompute != "none"
        sizes["saves_products"] = run.recompute == "selective"
        step = build_llama(sizes, is_scanned=False, is_fused=True)
    state = jax.tree.map(lambda x: P("data") if x.shape and run.fsdp > 1 else P(), step.state)
    return step, mlir_prof.Plan({"data": run.gpus}, (state, P("data")), (state, P()), (0,))
