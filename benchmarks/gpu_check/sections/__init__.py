"""The report's sections, in the order in which they run."""

from collections.abc import Callable
from dataclasses import dataclass

from ..host import Host
from ..processes import Deadline
from ..report import Section
from . import bandwidth, basics, correctness, end_to_end, libraries, models, recordings, repeat, xla


@dataclass(frozen=True)
class Plan:
    title: str
    run: Callable[[Host, Section, Deadline], None]
    seconds: float
    peers: tuple[str, ...] = ()
    """Those that run while the worker builds."""
    optional: bool = False


SECTIONS = {
    "first-hour": Plan("Timers, engines and faults", basics.run, 80, ("nccl",)),
    "correctness": Plan("Results against the CPU", correctness.run, 120),
    "libraries": Plan("Library calls against PyTorch", libraries.run, 70, ("torch_calls",)),
    "bandwidth": Plan("Generated kernels against a copy", bandwidth.run, 50, ("jax_functions",)),
    "models": Plan("Isolated totals against whole programs", models.run, 160),
    "repeat": Plan("The same kernels twice", repeat.run, 60),
    "xla": Plan("XLA's worker", xla.run, 300),
    "jax-steps": Plan("Whole programs against JAX", models.run_beside_jax, 240, optional=True),
    "end-to-end": Plan("prof-opt and prof-run", end_to_end.run, 240, optional=True),
    "end-to-end-xla": Plan("prof-opt with device=xla", end_to_end.run_xla, 300, optional=True),
    "recordings": Plan("Fresh traces of JAX and PyTorch", recordings.run, 120, optional=True),
}
