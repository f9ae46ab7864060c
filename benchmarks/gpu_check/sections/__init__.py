"""The report's sections, in the order in which they run."""

from collections.abc import Callable
from dataclasses import dataclass

from ..bundle import Part
from ..host import Host
from ..processes import Deadline
from ..report import Section
from . import (
    bandwidth,
    basics,
    correctness,
    end_to_end,
    libraries,
    models,
    opencl,
    recordings,
    repeat,
    shared_models,
    xla,
)


@dataclass(frozen=True)
class Plan:
    title: str
    run: Callable[[Host, Section, Deadline], None]
    seconds: float
    peers: tuple[str, ...] = ()
    """Those that run while the worker builds."""
    optional: bool = False
    needs: Part = "jobs"
    """Beside the worker."""


def _plan_tools(title: str, run: Callable[[Host, Section, Deadline], None], seconds: float) -> Plan:
    return Plan(title, run, seconds, optional=True, needs="tools")


SECTIONS = {
    "first-hour": Plan("Timers, engines and faults", basics.run, 80, ("nccl",)),
    "correctness": Plan("Results against the CPU", correctness.run, 120),
    "libraries": Plan("Library calls against PyTorch", libraries.run, 70, ("torch_calls",)),
    "bandwidth": Plan("Generated kernels against a copy", bandwidth.run, 50, ("jax_functions",)),
    "models": Plan("Isolated totals against whole programs", models.run, 160),
    "repeat": Plan("The same kernels twice", repeat.run, 60),
    "xla": Plan("XLA's worker", xla.run, 300),
    "jax-steps": Plan("Whole programs against JAX", models.run_beside_jax, 240, optional=True),
    "prof-opt": _plan_tools("prof-opt on every shared model", shared_models.run, 540),
    "end-to-end": _plan_tools("prof-opt and prof-run", end_to_end.run, 240),
    "end-to-end-xla": _plan_tools("prof-opt with device=xla", end_to_end.run_xla, 300),
    "opencl": _plan_tools("OpenCL beside CUDA", opencl.run, 540),
    "xla-steps": _plan_tools('Jitted steps with runtime="xla"', xla.run_steps, 540),
    "recordings": _plan_tools("Fresh traces of JAX and PyTorch", recordings.run, 120),
}
