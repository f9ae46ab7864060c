"""Carries PyTorch's global settings from the caller to the process that records."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ..errors import ExportError
from . import internals

_ATTENTION = "flash", "mem_efficient", "math", "cudnn"


def _find_autocast() -> torch.dtype | None:
    for device in ("cuda", "cpu"):
        if torch.is_autocast_enabled(device):
            return torch.get_autocast_dtype(device)
    depth = torch.autocast_increment_nesting()
    torch.autocast_decrement_nesting()
    if depth > 1 and not torch.cuda.is_available():
        raise ExportError(
            "this call is inside an autocast that is off, as PyTorch turns CUDA's off where there"
            ' is no GPU; put it inside the model or the step, or use torch.autocast("cpu") here'
        )
    return None


@dataclass(frozen=True)
class SetupWithSettings:
    setup: Callable[[], Any]
    autocast: torch.dtype | None
    default_dtype: torch.dtype
    tf32: dict[str, bool]
    attention: dict[str, bool]
    has_cudnn: bool
    is_deterministic: bool

    @staticmethod
    def make(setup: Callable[[], Any]) -> "SetupWithSettings":
        return SetupWithSettings(
            setup,
            _find_autocast(),
            torch.get_default_dtype(),
            {kind: internals.is_tf32_allowed(kind) for kind in ("matmul", "conv")},
            {name: getattr(torch.backends.cuda, f"{name}_sdp_enabled")() for name in _ATTENTION},
            torch.backends.cudnn.enabled,
            torch.are_deterministic_algorithms_enabled(),
        )

    def __call__(self) -> Any:
        torch.set_default_dtype(self.default_dtype)
        for kind, is_allowed in self.tf32.items():
            if is_allowed != internals.is_tf32_allowed(kind):
                owner: Any = torch.backends.cudnn if kind == "conv" else torch.backends.cuda.matmul
                owner.allow_tf32 = is_allowed
        for name, is_enabled in self.attention.items():
            getattr(torch.backends.cuda, f"enable_{name}_sdp")(is_enabled)
        torch.backends.cudnn.enabled = self.has_cudnn
        if self.is_deterministic:
            torch.use_deterministic_algorithms(True, warn_only=True)
        step = self.setup()
        if not self.autocast or not callable(step):
            return step
        return torch.autocast("cuda" if torch.cuda.is_available() else "cpu", self.autocast)(step)
