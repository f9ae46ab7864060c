import contextlib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
    shapes: list[str] = field(default_factory=list)
    """For `arg-shapes`, where the module's own are dynamic."""
    is_bound: bool = False
    """Whether an exporter has made every size static."""
