"""Costs that users give for their own ops."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class OpCost:
    """One call's work, from which the device's model gives a time; or else the time itself."""

    flops: int = 0
    """Of matmuls, in the type of its first floating-point tensor."""
    bytes: int | None = None
    """Read and written. By default, each of its tensors once."""
    time_us: float | None = None

    def __post_init__(self) -> None:
        if not all(0 <= (each or 0) < 2**62 for each in (self.flops, self.bytes, self.time_us)):
            raise ValueError(f"{self} is out of range")


REGISTERED: dict[str, Callable[..., OpCost]] = {}


def register_op_cost(name: str, cost: Callable[..., OpCost]) -> None:
    """Gives the cost of a PyTorch op such as "mylib::scan", or of "triton::my_kernel".

    `cost` takes the op's own arguments. Their shapes and types are real, and their values are not.
    """
    if "::" not in name:
        raise ValueError(f"'{name}' is no op's name, such as mylib::scan")
    REGISTERED[name] = cost
