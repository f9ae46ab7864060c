from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Plan:
    """A way to spread a JAX function over devices.

    A jitted function keeps its own shardings and donations, where the plan has none.
    """

    mesh: Mapping[str, int]
    """The axes and their sizes. Neighbours along the last axis are neighbours in the cluster."""
    in_shardings: Any = None
    """`PartitionSpec`s for the arguments, or a prefix, as for `jax.jit`. None replicates."""
    out_shardings: Any = None
    """The same for the results. None leaves them to the partitioner."""
    donate_argnums: int | tuple[int, ...] = ()
    name: str = ""

    def __str__(self) -> str:
        return self.name or " x ".join(f"{axis}={size}" for axis, size in self.mesh.items())
