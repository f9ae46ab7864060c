"""Sees every op that PyTorch dispatches, and notes it in place of running it."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from .. import internals
from ..stand_in import Action, StandIn
from .calls import Blank, Call, Calls, NoShapesError
from .events import Event, Step, Use
from .masks import REWRITES
from .ops import Kind, OpInfo, describe_op
from .scopes import Scopes
from .storages import Storages
from .values import Values

# About 2 GB here, and as much again in prof-opt.
MOST_EVENTS = 2_000_000


class RecordingError(Exception):
    """The program does something that cannot be recorded."""


def list_tensors(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    if not isinstance(value, list | tuple):
        return []
    return [tensor for each in value for tensor in list_tensors(each)]


def _make(results: Any, is_pinned: bool) -> Any:
    if isinstance(results, Blank):
        return results.make(is_pinned=is_pinned and results.device.type == "cpu")
    if isinstance(results, list | tuple):
        return type(results)([_make(each, is_pinned) for each in results])
    return results


class Recorder(internals.DispatchMode):
    def __init__(self, stand_in: StandIn | None) -> None:
        super().__init__()
        self.device = "cuda" if stand_in else "cpu"
        self.storages = Storages(self.device, self._free)
        self.scopes = Scopes()
        self.values = Values(self.storages, self.note)
        self.step = Step({})
        self.assumptions: dict[str, None] = {}
        """The notes of the whole run, since what was assumed before a step may shape it."""
        self.is_setting_up = True
        """No steady step can have begun, so views, of which sharding makes many, are left out."""
        self.is_paused = False
        self._is_replaying = False
        self.communicate: Callable[..., Any] | None = None
        """Takes a c10d op, its description and its arguments."""
        self.pending: dict[int, Callable[[], None]] = {}
        """By storage, what waits for the collective that is using it."""
        self.new_event = itertools.count().__next__
        self._stand_in = stand_in
        self._calls = Calls(self.storages, self.device)
        self._infos: dict[internals.Op, OpInfo] = {}
        # By handle, the latest record of each CUDA event.
        self._events: dict[int, int] = {}

    def start_step(self) -> Step:
        """Returns the one that ends."""
        self.read_log()
        self.is_setting_up = False
        ended, self.step = self.step, Step(dict.fromkeys(self.storages.index_live()))
        ended.peak_bytes = self.storages.restart_peak()
        return ended

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Ops still get their results, but are not noted."""
        self.read_log()
        was, self.is_paused = self.is_paused, True
        try:
            yield
        finally:
            self.read_log()
            self.is_paused = was

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """A CUDA graph or a library launches the ops, so each costs the host nothing."""
        was, self._is_replaying = self._is_replaying, True
        try:
            yield
        finally:
            self._is_replaying = was

    def note(self, text: str) -> None:
        if not self.is_paused:
            site = self.scopes.find_site()
            text = f"{text} ({site.file}:{site.line})" if site.file else text
            self.step.notes[text] = self.assumptions[text] = None

    def get_stream(self) -> int:
        return internals.get_stream() if self._stand_in else 0

    def add(self, name: str, stream: int | None = None, **attributes: Any) -> Event:
        scopes = self.scopes
        own = self.get_stream() if stream is None else stream
        event = Event(name, scopes.find_site(), own, attributes=attributes)
        event.is_replayed = self._is_replaying
        if scopes.host:
            event.host, scopes.host = scopes.host, {}
        self.keep(event)
        return event

    def keep(self, event: Event) -> None:
        if not self.is_paused:
            self.step.events.append(event)
        if len(self.step.events) > MOST_EVENTS:
            raise RecordingError(f"a step has more than the limit of {MOST_EVENTS:,} ops")

    def add_op(self, name: str, inputs: list[torch.Tensor], results: list[torch.Tensor]) -> Event:
        operands = list(map(self.storages.use, inputs))
        self.wait_for(operands)
        event = self.add(name)
        event.operands, event.results = operands, list(map(self.storages.use, results))
        return event

    def wait_for(self, uses: list[Use]) -> None:
        """A program must wait for a collective before it uses its tensors. C++ does so unseen."""
        for use in uses if self.pending else ():
            if wait := self.pending.get(use.storage):
                wait()

    def _free(self, storage: int) -> None:
        if not (events := self.step.events):
            self.add("free")
        if events:
            events[-1].frees = [*(events[-1].frees or ()), storage]

    def note_resize(self, memory: torch.UntypedStorage) -> None:
        if (old := self.storages.renumber(memory)) is not None:
            self.add("allocate", storage=self.storages.get_number(memory))
            self._free(old)

    def read_log(self, *, has_own_launches: bool = False) -> None:
        """Notes what has been done with streams and events since the last op."""
        if not self._stand_in or not self._stand_in.log.size:
            return
        for action, stream, handle in self._stand_in.take_log():
            if action == Action.RECORD:
                self._events[handle] = self.new_event()
                self.add("record", stream, event=self._events[handle])
            elif action in (Action.WAIT, Action.SYNC_EVENT) and handle in self._events:
                name = "wait" if action == Action.WAIT else "synchronize"
                self.add(name, stream, event=self._events[handle])
            elif action == Action.SYNC_STREAM:
                self.add("record", stream, event=(event := self.new_event()))
                self.add("synchronize", event=event)
            elif action == Action.SYNC_ALL:
                self.add("synchronize")
            elif action == Action.LAUNCH and not has_own_launches:
                self.add("extension.kernel")

    def __torch_dispatch__(
        self, op: internals.Op, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        # DTensor and the compiler work out shapes with fake tensors.
        if internals.get_fake_mode() is not None:
            return op(*args, **kwargs)
        if types and any(map(internals.has_own_dispatch, types)):
            self.scopes.count("subclass")
            return NotImplemented
        if not (info := self._infos.get(op)):
            if body := internals.find_higher_order_body(op, self.device):
                return self._run_body(body, args, kwargs)
            info = self._infos[op] = describe_op(op, self.device)
        if info.kind is Kind.QUERY:
            return None if "_assert_async" in info.name else op(*args, **kwargs)
        self.read_log()
        if info.kind is Kind.VIEW:
            return self._run_view(op, info, args, kwargs)
        if info.kind is Kind.COLLECTIVE and self.communicate:
            return self.communicate(op, info, info.bind(args, kwargs))
        if info.kind is Kind.COMPOSITE:
            if info.name.startswith("_c10d_functional.wait_tensor"):
                self.wait_for(list(map(self.storages.use, list_tensors(args))))
            return self._run_body(info.body, args, kwargs)
        if (rewrite := REWRITES.get(op)) and (body := rewrite(*args, **kwargs)):
            return self._run_body(body, (), {})
        return self._run_kernel(op, info, args, kwargs)

    def _run_body(self, body: Any, args: Any, kwargs: Any) -> Any:
        with self:
            return body(*args, **kwargs)

    def _run_view(self, op: internals.Op, info: OpInfo, args: Any, kwargs: Any) -> Any:
        result = op(*args, **kwargs)
        if self.is_setting_up and op.is_view:
            return result
        results = list_tensors(result)
        if not results or results[0].is_meta or results[0].layout != torch.strided:
            return result
        event = self.add(info.name)
        if info.allocates:
            self.values.mark_blank(results[0])
        elif not args[0].is_meta and args[0].layout == torch.strided:
            if info.name.startswith(("aten.resize", "aten.set_")):
                self.read_log(has_own_launches=True)
                self.note_resize(results[0].untyped_storage())
            event.operands = [self.storages.use(args[0])]
        event.results = list(map(self.storages.use, results))
        event.attributes = _VIEW
        return result

    def _run_kernel(self, op: internals.Op, info: OpInfo, args: Any, kwargs: Any) -> Any:
        inputs = list_tensors((*args, *kwargs.values()))
        device = kwargs.get("device")
        if (device and device.type == "meta") or any(each.is_meta for each in inputs):
            return op(*args, **kwargs)
        if "sparse" in info.name or any(each.layout != torch.strided for each in inputs):
            raise RecordingError(
                f"{info.name} has a sparse or nested tensor, whose cost depends on values"
            )
        try:
            call, inputs = self._calls.find(op, info, args, kwargs)
        except NoShapesError as error:
            if info.body and op.namespace != "aten":
                return self._run_body(info.body, args, kwargs)
            raise RecordingError(
                f"{error} cannot give its results' shapes without running;"
                " see torch.library.register_fake"
            ) from error
        written = [inputs[each] for each in call.writes]
        if not call.has_results:
            result, made = self._run_on_values(op, info, args, kwargs, inputs)
        else:
            result, made = self._make_results(call, info, args, kwargs)
            self.values.update(op, info, (args, kwargs), inputs, written, made)
        event = self.add_op(info.name, inputs, made)
        if op is torch.ops.aten._to_copy.default:
            self.storages.label_cast(inputs[0], made[0])
        event.attributes, event.writes = call.attributes, call.writes
        if info.deciding:
            self._add_known_values(event, info, info.bind(args, kwargs))
        return result

    def _make_results(
        self, call: Call, info: OpInfo, args: Any, kwargs: Any
    ) -> tuple[Any, list[torch.Tensor]]:
        """Also returns those that are new."""
        if not any(info.returned):
            result = _make(
                call.results, bool(kwargs.get("pin_memory") or kwargs.get("non_blocking"))
            )
            return result, list_tensors(result)
        named = info.bind(args, kwargs)
        blanks = [call.results] if len(info.returned) == 1 else call.results
        results, made = [], []
        for position, name in enumerate(info.returned):
            blank = blanks[position] if call.results else None
            results.append(named[name] if name else _make(blank, False))
            if not name:
                made += list_tensors(results[-1])
            elif isinstance(blank, Blank) and named[name].shape != blank.shape:
                self.note_resize(named[name].resize_(blank.shape).untyped_storage())
        return results[0] if len(results) == 1 else tuple(results), made

    def _run_on_values(
        self, op: internals.Op, info: OpInfo, args: Any, kwargs: Any, inputs: list[torch.Tensor]
    ) -> tuple[Any, list[torch.Tensor]]:
        if op.namespace != "aten":
            raise RecordingError(f"the shapes of {info.qualified_name}'s results depend on values")

        def place(value: torch.Tensor) -> torch.Tensor:
            tensor = torch.empty_like(value, device=inputs[0].device)
            self.values.write(tensor, value)
            return tensor

        values = self.values.run_on_assumptions(op, info, args, kwargs)
        result = internals.tree_map_only(torch.Tensor, place, values)
        return result, list_tensors(result)

    def _add_known_values(self, event: Event, info: OpInfo, named: dict[str, Any]) -> None:
        given = (name for name in info.deciding if named[name] is not None)
        values = {name: self.values.read(named[name]) for name in given}
        if known := {name: own.tolist() for name, own in values.items() if own is not None}:
            event.attributes = event.attributes | {"known": known}
            if "cum_seq_q" in known:
                self.note("packed sequences have the lengths that this step's batch has")


_VIEW = {"view": True}
