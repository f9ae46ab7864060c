"""CUDA graphs. What is captured is set aside, and is noted again at each replay."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from .. import internals
from .events import Event, Use
from .recorder import Recorder


@dataclass
class _Graph:
    stream: int
    storages: range
    """Those that it allocates."""
    events: list[Event] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    ends_step: bool = False


class Graphs:
    def __init__(self, recorder: Recorder, end_step: Callable[[], None]) -> None:
        self.capturing: _Graph | None = None
        self._recorder, self._end_step = recorder, end_step
        self._graphs: weakref.WeakKeyDictionary[Any, _Graph] = weakref.WeakKeyDictionary()
        self._has_replayed = False
        # Each replay allocates its storages anew. By their numbers at capture: the latest ones.
        self._latest: dict[int, int] = {}
        self._captured: dict[int, int] = {}
        internals.replace_cuda_graphs(
            self._begin, self._end, self._replay, lambda: bool(self.capturing)
        )

    @property
    def is_warming_up(self) -> bool:
        """Programs run a few steps as they are, on a side stream, before they capture one."""
        return not self._has_replayed and bool(self._graphs or self._recorder.get_stream())

    def _begin(self, graph: torch.cuda.CUDAGraph, *_: object, **__: object) -> None:
        recorder = self._recorder
        recorder.read_log()
        recorder.is_setting_up = False
        first = len(recorder.storages.facts)
        self.capturing = _Graph(recorder.get_stream(), range(first), recorder.step.events)
        self._graphs[graph], recorder.step.events = self.capturing, []

    def _end(self, graph: torch.cuda.CUDAGraph) -> None:
        recorder, own = self._recorder, self._graphs[graph]
        recorder.read_log()
        own.events, recorder.step.events = recorder.step.events, own.events
        own.storages = range(len(own.storages), len(recorder.storages.facts))
        own.notes, self.capturing = dict(recorder.step.notes), None

    def _find_latest(self, number: int) -> int:
        return self._latest.get(self._captured.get(number, number), number)

    def _allocate(self, own: _Graph) -> list[int]:
        """Returns the last replay's results, whose memory this one uses again."""
        storages, dead = self._recorder.storages, []
        live = storages.index_live()
        for number in own.storages:
            old = self._find_latest(number)
            new = storages.repeat(old)
            self._latest[number], self._captured[new] = new, number
            if old in live:
                live[old].number = new
                dead.append(old)
        return dead

    def _replay(self, graph: torch.cuda.CUDAGraph) -> None:
        recorder, own = self._recorder, self._graphs[graph]
        recorder.read_log()
        recorder.scopes.count("graph_launch")
        recorder.add("free").frees = self._allocate(own)
        stream, numbers = recorder.get_stream(), dict[int, int]()

        def move(uses: list[Use]) -> list[Use]:
            return [Use(self._find_latest(use.storage), *use[1:]) for use in uses]

        for event in own.events:
            attributes = event.attributes
            if "event" in attributes:
                number = numbers.setdefault(attributes["event"], recorder.new_event())
                attributes = attributes | {"event": number}
            elif "storage" in attributes:
                attributes = {"storage": self._find_latest(attributes["storage"])}
            again = replace(
                event,
                stream=stream if event.stream == own.stream else event.stream,
                operands=move(event.operands),
                results=move(event.results),
                attributes=attributes,
                host=None,
                frees=[self._latest[each] for each in event.frees or () if each in own.storages],
                is_replayed=True,
            )
            recorder.keep(again)
        recorder.step.notes |= own.notes
        self._has_replayed = True
        if own.ends_step:
            self._end_step()
