import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..gpus import Gpu, find_gpu
from ..plans import Plan

# A constant with more elements is taken for weights, whose values do not change a time.
MAX_CONSTANT_ELEMENTS = 1 << 16


@dataclass(frozen=True)
class Request:
    """All that an exporter gets besides the model."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    device: str | Path = "auto"
    train: bool = False
    loss: Callable[..., Any] | None = None
    optimizer: Any = None
    batch_size: int | None = None
    plan: Plan | None = None
    is_for_xla: bool = False
    """Whether XLA will compile it for `target`, which is None for a CPU."""
    target: Gpu | None = None

    @cached_property
    def gpu(self) -> Gpu | None:
        """For an op that asks which it is lowered for. Few do, and finding it takes a process."""
        if self.is_for_xla:
            return self.target
        return find_gpu("auto" if self.device == "xla" else self.device, {}, "xla")

    @property
    def trains(self) -> bool:
        return self.train or self.loss is not None or self.optimizer is not None

    @property
    def platform(self) -> str | None:
        """JAX's name for the kind of device; None for whichever it has."""
        if self.device in ("auto", "xla"):
            return None
        name = str(self.device)
        if name.lower().endswith(".json"):
            # prof-opt says what is wrong with a description.
            with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
                name = str(json.loads(Path(name).read_bytes())["kind"])
        return "cpu" if re.match(r"cpu($|-)", name) else "cuda"


@dataclass(frozen=True)
class Exported:
    module: str | Path
    """MLIR text, or a file that prof-opt reads."""
    shapes: list[tuple[int, ...]] = field(default_factory=list)
    """The example arguments', for a module whose own are dynamic."""
    is_bound: bool = False
    """Whether an exporter has made every size static."""
    callbacks: bytes = b""
    compiler_options: dict[str, Any] = field(default_factory=dict)
    device_order: list[int] = field(default_factory=list)
    """These three are for XLA; see `xla.job.Program`."""
