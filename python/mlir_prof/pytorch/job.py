"""What the process that records is asked to do."""

from dataclasses import dataclass, field

from ..gpus import Gpu


@dataclass(frozen=True)
class Job:
    gpu: Gpu | None
    """None for a program on the CPU."""
    world_size: int = 1
    ranks_per_host: int = 8
    command: list[str] = field(default_factory=list)
    """A script and its arguments, or `-m`, a module and its arguments."""
    setup: bytes = b""
    """In place of a command: a pickled function that returns the step."""
    joins_group: bool = False
    """Whether the process group is made before `setup` runs."""
    op_costs: bytes = b""
    """The pickled functions that `register_op_cost` was given."""
    preloads: list[str] = field(default_factory=list)
    """Python files to run first."""
    search_path: list[str] = field(default_factory=list)
    name: str = "step"
    """What the module, and so its report, is called."""

    @property
    def local_size(self) -> int:
        return min(self.world_size, self.ranks_per_host)
