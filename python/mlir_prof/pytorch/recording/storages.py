"""Follows each storage from its first tensor to its death."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch

from .. import internals
from .events import ALIGNMENT, Layout, StorageFacts, Use


@dataclass(slots=True)
class Storage:
    number: int
    watcher: object
    contents: Any = None
    """None if they are unknown. `values` says what else they can be."""


class Storages:
    def __init__(self, device: str, on_free: Callable[[int], None]) -> None:
        self.facts: list[StorageFacts] = []
        """By number. A storage that is resized gets a new one."""
        self.peak_bytes = self._bytes = 0
        """On the device, over the whole run."""
        self._recent_peak_bytes = 0
        self.is_in_backward = False
        self._is_on_gpu = device == "cuda"
        self._on_free = on_free
        self._live: dict[int, Storage] = {}

    def get_layout(self, tensor: torch.Tensor) -> Layout:
        place = ""
        if self._is_on_gpu and tensor.is_cpu:
            place = "pinned" if tensor.is_pinned() else "host"
        offset = int(tensor.storage_offset())
        misalignment = offset and offset % max(ALIGNMENT // tensor.element_size(), 1)
        return Layout(tensor.dtype, tuple(tensor.shape), tensor.stride(), misalignment, place)

    def find(self, tensor: torch.Tensor) -> Storage:
        memory = tensor.untyped_storage()
        if storage := self._live.get(key := id(memory)):
            return storage
        watcher = weakref.ref(memory, lambda _: self._drop(key))
        # No op made it, so on the host it holds real data, as from NumPy or from a file.
        storage = self._live[key] = Storage(len(self.facts), watcher, tensor.is_cpu or None)
        layout = self.get_layout(tensor)
        self.facts.append(
            StorageFacts(memory.nbytes(), layout, is_from_backward=self.is_in_backward)
        )
        self._count(storage.number, 1)
        return storage

    def _count(self, number: int, sign: int) -> None:
        facts = self.facts[number]
        self._bytes += 0 if facts.layout.place else sign * facts.nbytes
        self.peak_bytes = max(self.peak_bytes, self._bytes)
        self._recent_peak_bytes = max(self._recent_peak_bytes, self._bytes)

    def restart_peak(self) -> int:
        """Returns the peak since the last call."""
        peak, self._recent_peak_bytes = self._recent_peak_bytes, self._bytes
        return peak

    def _drop(self, key: int) -> None:
        number = self._live.pop(key).number
        self._count(number, -1)
        self._on_free(number)

    def use(self, tensor: torch.Tensor) -> Use:
        return Use(self.find(tensor).number, int(tensor.storage_offset()), self.get_layout(tensor))

    def renumber(self, memory: torch.UntypedStorage) -> int | None:
        """If the storage's size has changed, returns the number that it had."""
        storage = self._live.get(id(memory))
        if not storage or self.facts[storage.number].nbytes == memory.nbytes():
            return None
        old, storage.number = storage.number, self.repeat(storage.number)
        if storage.contents is not True:
            storage.contents = None
        facts = self.facts[storage.number]
        # FSDP keeps a gathered weight's storage, and empties it between uses.
        if not facts.nbytes:
            facts.likely_role = "communication"
        facts.nbytes = memory.nbytes()
        self._count(storage.number, 1)
        self._count(old, -1)
        return old

    def repeat(self, number: int) -> int:
        """A new number for a storage that is allocated again."""
        self.facts.append(replace(self.facts[number]))
        return len(self.facts) - 1

    def index_live(self) -> dict[int, Storage]:
        return {storage.number: storage for storage in list(self._live.values())}

    def get_number(self, memory: torch.UntypedStorage) -> int:
        return self._live[id(memory)].number

    def label(self, tensor: torch.Tensor, role: str, name: str = "") -> None:
        for inner in internals.list_inner_tensors(tensor):
            if not inner.is_meta and inner.layout == torch.strided:
                facts = self.facts[self.find(inner).number]
                facts.role, facts.name = facts.role or role, facts.name or name

    def label_cast(self, source: torch.Tensor, cast: torch.Tensor) -> None:
        """A weight's copy, as autocast makes, does not shrink with the batch."""
        if self.facts[self.find(source).number].role == "parameters":
            self.facts[self.find(cast).number].likely_role = "parameters"

    def label_results_of_backward(self) -> None:
        """Such as the whole gradients that FSDP accumulates, which are no parameter's `grad`."""
        for number in self.index_live():
            if (facts := self.facts[number]).is_from_backward:
                facts.likely_role = facts.likely_role or "gradients"
