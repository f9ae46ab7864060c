"""Writes recorded steps as MLIR, in the form that docs/pytorch.md describes."""

import math
import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from ..element_types import name_dtype
from .calls import Operand
from .events import Event, Layout, Site, Step, StorageFacts, Use

FORMAT_VERSION = 1


@dataclass
class RankStep:
    rank: int
    step: Step
    facts: list[StorageFacts]
    threads: int
    startup_bytes: int = 0
    """The GPU's peak before the step, if that is above the step's own."""


def _quote(text: str) -> str:
    data = text.encode(errors="replace")
    return (
        '"' + re.sub(rb'[^ -~]|["\\]', lambda found: b"\\%02X" % found[0][0], data).decode() + '"'
    )


@cache
def _format_type(layout: Layout) -> str:
    shape, strides = layout.shape, list(layout.strides)
    dense = [math.prod(shape[dim + 1 :]) for dim in range(len(shape))]
    parts = ["".join(f"{size}x" for size in shape) + name_dtype(layout.dtype)]
    if strides != dense or layout.misalignment:
        offset = f", offset: {layout.misalignment}" if layout.misalignment else ""
        parts.append(f"strided<{strides}{offset}>")
    return f"memref<{', '.join(parts + [_quote(layout.place)] * bool(layout.place))}>"


def _format_value(value: Any) -> str:
    if isinstance(value, Operand):
        return f'"%{value.position}"'
    if value is None or isinstance(value, bool):
        return "unit" if value is None else str(value).lower()
    if isinstance(value, int):
        return str(max(min(value, 2**63 - 1), -(2**63)))
    if isinstance(value, float):
        bits = struct.pack(">d", value).hex()
        return f"{value:.16e}" if math.isfinite(value) else f"0x{bits} : f64"
    if isinstance(value, dict):
        return "{" + _format_fields(value) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_format_value, value))}]"
    return _quote(value.type if isinstance(value, torch.device) else str(value))


def _format_fields(fields: dict[str, Any]) -> str:
    return ", ".join(f"{_quote(name)} = {_format_value(value)}" for name, value in fields.items())


def _tile(group: tuple[int, ...], world_size: int) -> list[list[int]]:
    """A mesh's other groups are this one, shifted. They run at the same time, on the same links."""
    offsets = [rank - min(group) for rank in group]
    taken: set[int] = set()
    rows = []
    for first in range(world_size):
        if first not in taken:
            rows.append([first + offset for offset in offsets])
            taken.update(rows[-1])
    is_tiled = taken == set(range(world_size)) and len(rows) * len(group) == world_size
    return rows if is_tiled and list(group) in rows else [list(group)]


def _tile_pair(pair: tuple[int, ...], recorded: list[int], world_size: int) -> list[list[int]]:
    """The ranks that a recorded one stands for send as it does."""
    step, count = recorded[1] if len(recorded) > 1 else 1, world_size // len(recorded)
    if recorded != list(range(0, step * len(recorded), step)) or world_size % len(recorded):
        return [list(pair)]
    span = step * len(recorded)
    shifts = (each // step * span + each % step for each in range(count))
    return [[rank + shift for rank in pair] for shift in shifts if max(pair) + shift < world_size]


class _Writer:
    def __init__(self, steps: list[RankStep], world_size: int) -> None:
        self.arguments: list[str] = []
        self.lines: list[str] = []
        self.locations: dict[Site, str] = {}
        # By whether it is a sender and its receiver, and its ranks.
        self.groups: dict[tuple[bool, tuple[int, ...]], int] = {}
        self._steps, self._world_size = steps, world_size
        self._trains = any(
            each.site.scope.startswith("backward") for own in steps for each in own.step.events
        )
        self._attributes: dict[int, str] = {}
        self._count = 0
        # Storages, streams and events are numbered in the order of their first use.
        self._storages: dict[tuple[int, int], int] = {}
        self._numbers: dict[tuple[str, int], int] = {}
        # By storage: the latest value that is in it, and those that no write has outdated.
        self._latest: dict[int, tuple[str, Layout]] = {}
        self._views: dict[int, dict[Use, str]] = {}
        self._own = steps[0]
        for self._own in steps:
            self._write_rank()

    def _locate(self, site: Site, name: str) -> str:
        scope = site.scope if self._trains else site.scope.removeprefix("forward/")
        scope = "/".join(filter(None, [*scope.split("/"), name.rpartition(".")[2]]))
        key = Site(scope, site.file, site.line)
        return self.locations.setdefault(key, f"#loc{len(self.locations)}")

    def _number(self, kind: str, handle: int) -> int:
        return self._numbers.setdefault((kind, handle), len(self._numbers))

    def _describe_storage(self, storage: int, layout: Layout) -> dict[str, Any]:
        """Numbers a storage that is new."""
        self._storages[self._own.rank, storage] = len(self._storages)
        facts = self._own.facts[storage]
        role = facts.role or facts.likely_role
        fields: dict[str, Any] = {"role": role} if role else {}
        if facts.nbytes != math.prod(layout.shape) * layout.dtype.itemsize:
            fields["bytes"] = facts.nbytes
        return fields

    def _write(
        self,
        name: str,
        event: Event,
        operands: list[tuple[str, Layout]],
        results: list[Use],
        fields: dict[str, Any],
        shared: str = "",
        frees: Iterable[int] = (),
    ) -> None:
        rank, value = self._own.rank, f"%{self._count}"
        self._count += bool(results)
        new = [
            {}
            if (rank, use.storage) in self._storages
            else self._describe_storage(use.storage, use.layout)
            for use in results
        ]
        if dead := [self._storages[rank, each] for each in frees if (rank, each) in self._storages]:
            fields["frees"] = dead
        own = [_format_fields(fields | ({"allocations": new} if any(new) else {})), shared]
        if results:
            numbers = ", ".join(str(self._storages[rank, use.storage]) for use in results)
            own.append(f"storages = array<i64: {numbers}>")
        for position, use in enumerate(results):
            named = f"{value}#{position}" if len(results) > 1 else value
            self._latest[use.storage] = named, use.layout
            self._views.setdefault(use.storage, {})[use] = named
        start = f"{value}{f':{len(results)}' * (len(results) > 1)} = " * bool(results)
        self.lines.append(
            f"    {start}{_quote('pytorch.' + name)}({', '.join(each for each, _ in operands)})"
            f" {{{', '.join(filter(None, own))}}}"
            f" : ({', '.join(_format_type(each) for _, each in operands)})"
            f" -> ({', '.join(_format_type(use.layout) for use in results)})"
            f" loc({self._locate(event.site, name)})"
        )

    def _find_value(self, use: Use, event: Event) -> tuple[str, Layout]:
        if use not in self._views.get(use.storage, ()):
            # C++ can make storages and views with no op.
            source = [self._latest[use.storage]] if use.storage in self._latest else []
            self._write("alias" if source else "allocate", event, source, [use], {})
        return self._views[use.storage][use], use.layout

    def _get_own_fields(self, event: Event) -> tuple[dict[str, Any], str]:
        """Also the text of those that it shares with other events."""
        fields: dict[str, Any] = {}
        if event.stream and "view" not in event.attributes:
            fields["stream"] = self._number("stream", event.stream)
        if event.writes:
            fields["writes"] = event.writes
        if event.host:
            fields["host"] = event.host
        if event.is_replayed:
            fields["replayed"] = True
        if event.site.is_after_backward:
            fields["after_backward"] = True
        if "event" not in event.attributes and "group" not in event.attributes:
            if (own := id(event.attributes)) not in self._attributes:
                self._attributes[own] = _format_fields(event.attributes)
            return fields, self._attributes[own]
        fields |= event.attributes
        for name, kind in (("event", "event"), ("own_stream", "stream")):
            if name in fields:
                fields[name] = self._number(kind, fields[name])
        if "group" in fields:
            key = fields["collective"] in ("send", "recv"), fields["group"]
            fields["group"] = self.groups.setdefault(key, len(self.groups))
        return fields, ""

    def _write_event(self, event: Event) -> None:
        operands = [self._find_value(use, event) for use in event.operands]
        results = [*(event.operands[each] for each in event.writes), *event.results]
        for position in event.writes:
            self._views.pop(event.operands[position].storage, None)
        fields, shared = self._get_own_fields(event)
        if event.name == "allocate":
            results, shared = [self._get_whole(event.attributes["storage"])], ""
        self._write(event.name, event, operands, results, fields, shared, event.frees or ())

    def _get_whole(self, storage: int) -> Use:
        facts = self._own.facts[storage]
        layout = facts.layout
        if facts.nbytes != math.prod(layout.shape) * layout.dtype.itemsize:
            layout = Layout(
                layout.dtype, (facts.nbytes // layout.dtype.itemsize,), (1,), 0, layout.place
            )
        return Use(storage, 0, layout)

    def _write_rank(self) -> None:
        self._latest, self._views, self._numbers = {}, {}, {("stream", 0): 0}
        step = self._own.step
        used = {use.storage for event in step.events for use in event.operands}
        held = []
        for storage in step.held:
            use, facts = self._get_whole(storage), self._own.facts[storage]
            if storage not in used and (use.layout.place or not facts.nbytes):
                continue
            name = f"%arg{len(self.arguments)}"
            fields = self._describe_storage(storage, use.layout)
            fields["storage"] = self._storages[self._own.rank, storage]
            self.arguments.append(
                f"{name}: {_format_type(use.layout)}"
                f" {{{_format_fields({f'pytorch.{key}': value for key, value in fields.items()})}}}"
                + f" loc({_quote(facts.name)})"
                * bool(facts.name)
            )
            self._latest[storage], self._views[storage] = (name, use.layout), {use: name}
            held.append(self._latest[storage])
        count = max(self._world_size // len(self._steps), 1)
        self._write(
            "rank", Event("", Site(), 0), held, [], {"number": self._own.rank, "count": count}
        )
        for event in _drop_idle_events(step.events):
            self._write_event(event)


def _drop_idle_events(events: list[Event]) -> Iterator[Event]:
    """A wait for an event of the step before is one for work that has long been done."""
    recorded: set[int] = set()
    for event in events:
        if (number := event.attributes.get("event")) is not None:
            if event.name not in ("wait", "synchronize"):
                recorded.add(number)
            elif number not in recorded:
                event = Event("free", event.site, 0, host=event.host, frees=event.frees)
        yield event


def _format_location(site: Site, alias: str) -> str:
    position = f"({_quote(site.file)}:{site.line}:0)" if site.file else ""
    return f"{alias} = loc({_quote(site.scope)}{position})"


def _merge_notes(notes: Iterable[str]) -> list[str]:
    """Each is said once, with its first few places."""
    places: dict[str, list[str]] = {}
    for note in dict.fromkeys(notes):
        found = re.fullmatch(r"(.*?) \(([^()]*:\d+)\)", note)
        places.setdefault(found[1] if found else note, []).extend([found[2]] if found else [])
    return [text + f" ({', '.join(own[:3])})" * bool(own) for text, own in places.items()]


def write_module(name: str, steps: list[RankStep], facts: dict[str, Any]) -> str:
    """`facts` go into the module's attribute."""
    writer = _Writer(steps, facts["world_size"])
    notes = _merge_notes(note for own in steps for note in own.step.notes)
    if startup := max(own.startup_bytes for own in steps):
        facts = facts | {"startup_bytes": startup}
    fields = _format_fields({"version": FORMAT_VERSION, "notes": notes} | facts)
    tables, size = [], facts["world_size"]
    for is_pair, group in writer.groups:
        rows = (
            _tile_pair(group, [own.rank for own in steps], size) if is_pair else _tile(group, size)
        )
        tables.append(f"dense<{rows}> : tensor<{len(rows)}x{len(group)}xi64>")
    return "\n".join(
        [
            *(_format_location(*each) for each in writer.locations.items()),
            f"module @{_quote(name)} attributes {{pytorch.recording = {{{fields}}},",
            f"                   pytorch.groups = [{', '.join(tables)}]}} {{",
            "  func.func @main(" + ",\n    ".join(writer.arguments) + ") {",
            *writer.lines,
            "    return\n  }\n}\n",
        ]
    )
