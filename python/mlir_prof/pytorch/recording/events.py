"""What a recording is made of. Nothing here holds a tensor, which would prolong its life."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

# Kernels load this many bytes at once, from addresses that are multiples of it.
ALIGNMENT = 16


class Layout(NamedTuple):
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    misalignment: int
    """In elements."""
    place: str
    """Empty on the program's device, and otherwise "host" or "pinned"."""


class Use(NamedTuple):
    """A tensor, as an operand or a result."""

    storage: int
    offset: int
    layout: Layout


class Site(NamedTuple):
    """Where in the model and in its source something happens."""

    scope: str = ""
    file: str = ""
    line: int = 0
    is_after_backward: bool = False
    """Whether it is counted in the backward pass, though the call of `backward` has returned."""
    follows_optimizer: bool = False
    """Whether no module has been called, and no autograd node made, since an optimizer's step."""


@dataclass(slots=True)
class Event:
    name: str
    """Such as "aten.mm", or "wait"."""
    site: Site
    stream: int
    operands: list[Use] = field(default_factory=list)
    results: list[Use] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    """Events of one kind of call share this."""
    writes: tuple[int, ...] = ()
    """Positions in `operands`."""
    host: dict[str, int] | None = None
    """What else the host has done since the last event, as counts."""
    frees: list[int] | None = None
    """The storages that die after it."""
    is_replayed: bool = False


@dataclass(slots=True)
class StorageFacts:
    nbytes: int
    layout: Layout
    """Of the first tensor in it."""
    role: str = ""
    name: str = ""
    likely_role: str = ""
    """From how it came to be, for one that no model or optimizer is found to hold."""
    is_from_backward: bool = False


@dataclass
class Step:
    """One rank's."""

    held: dict[int, None]
    """The storages that it starts with."""
    events: list[Event] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    """What was assumed in it, in order."""
    peak_bytes: int = 0

    def is_like(self, other: "Step") -> bool:
        own, others = (
            [(each.name, each.is_replayed) for each in step.events] for step in (self, other)
        )
        return own == others
