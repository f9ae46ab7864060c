"""What the process that compiles is asked to do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..gpus import Gpu


@dataclass(frozen=True)
class Program:
    text: str
    """StableHLO, or HLO from before optimisation."""
    callbacks: bytes = b""
    """The pickled functions of its custom partitioning."""
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    """Its arguments', for a module whose own are dynamic."""
    options: dict[str, Any] = field(default_factory=dict)
    """`jax.jit`'s compiler options."""
    device_order: list[int] = field(default_factory=list)
    """Each device's place in the cluster, if its mesh has them out of order."""
    batch_size: int | None = None
    """In place of `shapes`, for dynamic leading dimensions."""


@dataclass(frozen=True)
class Job:
    program: Program
    gpu: Gpu | None
    """None for XLA's CPU compiler."""
    is_local: bool
    """Whether that GPU is this machine's."""
    ranks_per_host: int
    only_partitions: bool
    config: dict[str, Any]
    """The caller's settings of JAX."""
    folder: Path
    """For XLA's dumps."""
