"""Chooses a run's program, and refuses a run that it would get wrong."""

from dataclasses import dataclass

from .notes import UnknownRun
from .run import Run


@dataclass(frozen=True)
class Program:
    """A module of this package, and the values of each column that it heeds."""

    name: str
    modes: str
    types: str
    recomputes: str
    parallelisms: str
    """Those that may be above 1."""


MEGATRON = Program(
    "megatron.training",
    "train forward+backward inference",
    "bf16 f16 tf32 f32",
    "none selective full",
    "dp tp pp cp ep",
)
MPT = Program("mpt", "train", "bf16", "none full", "dp fsdp")
TITAN = Program("titan", "train", "bf16", "none selective full", "dp fsdp tp pp")
TRANSFORMERS = Program("hugging_face", MEGATRON.modes, MEGATRON.types, "none full", "")
DECODING = Program("decoding", "decode", "bf16 f16", "none", "tp")
RESNET = Program("resnet", "train", "f16 tf32", "none", "dp")
JAX = Program("jax_steps", "train", "bf16", "none selective full", "dp fsdp")


def _find(run: Run) -> Program:
    framework = run.framework.lower()
    if "jax" in framework:
        return JAX
    if run.family == "resnet":
        return RESNET
    if run.mode == "decode":
        return DECODING
    for word, program in (
        ("megatron", MEGATRON),
        ("transformers", TRANSFORMERS),
        ("composer", MPT),
        ("titan", TITAN),
        ("fsdp", TITAN),
    ):
        if word in framework:
            return program
    raise UnknownRun(f"there is no program for '{run.framework}'")


def choose_program(run: Run) -> Program:
    program = _find(run)
    splits = [each for each in ("dp", "fsdp", "tp", "pp", "cp", "ep") if getattr(run, each) > 1]
    asked = [(run.mode, program.modes), (run.type, program.types)]
    asked += [(run.recompute, program.recomputes), *((x, program.parallelisms) for x in splits)]
    lacks = [value for value, known in asked if value not in known.split()]
    if program != MEGATRON and (run.experts or run.latents):
        lacks.append("experts or latent attention")
    if run.family == "resnet":
        lacks += [run.model] * ("resnet50" not in run.model.lower().replace("-", ""))
    elif program in (TITAN, DECODING, JAX) and not run.is_gated:
        lacks.append("model that is not of Llama's kind")
    if lacks:
        raise UnknownRun(f"the program for '{run.framework}' has no {lacks[0]}")
    return program
