"""Notes collectives as NCCL would run them. Other ranks are taken to hold what this one does."""

import itertools
import zlib
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist

from .. import internals
from .ops import OpInfo
from .peers import Peers
from .recorder import Recorder, RecordingError, list_tensors
from .values import is_small

# For each op: its kind, and the arguments that it sends and receives.
_OPS = {
    "allreduce_": ("all_reduce", "tensors", "tensors"),
    "allreduce_coalesced_": ("all_reduce", "tensors", "tensors"),
    "allgather_": ("all_gather", "input_tensors", "output_tensors"),
    "_allgather_base_": ("all_gather", "input_tensor", "output_tensor"),
    "allgather_coalesced_": ("all_gather", "input_list", "output_lists"),
    "allgather_into_tensor_coalesced_": ("all_gather", "inputs", "outputs"),
    "reduce_scatter_": ("reduce_scatter", "input_tensors", "output_tensors"),
    "_reduce_scatter_base_": ("reduce_scatter", "input_tensor", "output_tensor"),
    "reduce_scatter_tensor_coalesced_": ("reduce_scatter", "inputs", "outputs"),
    "alltoall_": ("all_to_all", "input_tensors", "output_tensors"),
    "alltoall_base_": ("all_to_all", "input", "output"),
    "broadcast_": ("broadcast", "tensors", "tensors"),
    "reduce_": ("reduce", "tensors", "tensors"),
    "gather_": ("gather", "input_tensors", "output_tensors"),
    "gather_into_tensor_": ("gather", "input_tensor", "output_tensor"),
    "scatter_": ("scatter", "input_tensors", "output_tensors"),
    "barrier": ("all_reduce", "tensor", "tensor"),
    "send": ("send", "tensors", ""),
    "recv_": ("recv", "", "tensors"),
}


@dataclass
class _Pending:
    """NCCL keeps a collective's tensors alive until the program has waited for it."""

    event: int
    storages: list[int]
    kept: list[Any] = field(default_factory=list)


class Collectives:
    def __init__(
        self, recorder: Recorder, peers: Peers, rank: int, backends: dict[str, str]
    ) -> None:
        self._backends = backends
        self._recorder, self._peers, self._rank = recorder, peers, rank
        self._ranks: dict[str, tuple[int, ...]] = {}
        # Below zero, apart from CUDA's handles.
        self._streams: dict[object, int] = {}
        self._by_work: dict[int, list[_Pending]] = {}
        self._batch: list[_Pending] = []
        recorder.communicate = self._run
        internals.watch_works(self._wait_for_work, self._end_batch, self._start_batch)

    def _wait(self, pending: _Pending) -> None:
        recorder = self._recorder
        if pending.storages:
            recorder.read_log()
            recorder.add("wait", event=pending.event)
        for storage in pending.storages:
            recorder.pending.pop(storage, None)
        for each in pending.kept:
            if isinstance(each, dist.Work):
                self._by_work.pop(id(each), None)
        pending.storages, pending.kept = [], []

    def _wait_for_work(self, wait: Any, work: Any, *args: Any, **kwargs: Any) -> Any:
        for pending in self._by_work.pop(id(work), ()):
            self._wait(pending)
        return wait(work, *args, **kwargs)

    def _start_batch(self, start: Any, *args: Any, **kwargs: Any) -> Any:
        self._batch = []
        return start(*args, **kwargs)

    def _end_batch(self, end: Any, *args: Any, **kwargs: Any) -> Any:
        work = end(*args, **kwargs) or internals.make_work([])
        if self._batch:
            self._by_work[id(work)] = self._batch
            self._batch[-1].kept.append(work)
        self._batch = []
        return work

    def _get_ranks(self, group: Any) -> tuple[int, ...]:
        if (name := group.group_name) not in self._ranks:
            self._ranks[name] = tuple(dist.get_process_group_ranks(group))
        return self._ranks[name]

    def _run(self, op: internals.Op, info: OpInfo, named: dict[str, Any]) -> Any:
        short = info.name.removeprefix("c10d.")
        if short == "monitored_barrier_":
            return None
        if short not in _OPS:
            raise RecordingError(f"prof cannot tell which ranks {info.name} joins")
        kind, *names = _OPS[short]
        sent, received = (list_tensors(named.get(name)) for name in names)
        group = internals.get_group(named["process_group"])
        ranks = self._get_ranks(group)
        if kind in ("send", "recv"):
            peer = ranks[named["dst" if kind == "send" else "src"]]
            channel = str(zlib.crc32(repr(ranks).encode()))
            self._pass_values(channel, peer, sent, received)
            ranks = (self._rank, peer) if kind == "send" else (peer, self._rank)
        elif short != "barrier":
            self._combine_values(kind, named, ranks, sent, received)
        work = internals.make_work(received)
        if self._recorder.device == "cuda" and (sent + received)[0].is_cpu:
            self._recorder.note("a collective on the host's tensors is left out")
        elif self._recorder.device == "cuda" and self._backends.get(group.group_name) == "gloo":
            self._recorder.note("gloo's time on a GPU's tensors is not known; NCCL's is")
            self._recorder.add_op(f"gloo.{short}", sent + received, [])
        else:
            self._add(info, kind, named, ranks, sent, received, work)
        return work.boxed() if len(info.returned) == 1 else (named[names[1]], work.boxed())

    def _add(
        self,
        info: OpInfo,
        kind: str,
        named: dict[str, Any],
        ranks: tuple[int, ...],
        sent: list[torch.Tensor],
        received: list[torch.Tensor],
        work: Any,
    ) -> None:
        recorder = self._recorder
        is_in_place = all(a is b for a, b in itertools.zip_longest(sent, received))
        tensors = received if is_in_place else received + sent
        uses = list(map(recorder.storages.use, tensors))
        event = recorder.add(info.name)
        event.operands, event.writes = uses, tuple(range(len(received)))
        # DDP's buckets.
        if kind == "all_reduce" and event.site.scope.startswith("backward"):
            for tensor in tensors:
                if recorder.storages.find(tensor).number in recorder.step.held:
                    recorder.storages.label(tensor, "gradients")
        size = sum(each.nbytes for each in sent or received)
        # Only the root has all the parts.
        size *= len(ranks) if kind == "scatter" and not sent else 1
        event.attributes = {"collective": kind, "group": ranks, "bytes": size}
        if named.get("async_op", True):
            group = internals.get_group(named["process_group"]).group_name
            stream = self._streams.setdefault((group, ranks), -1 - len(self._streams))
            pending = _Pending(recorder.new_event(), [use.storage for use in uses], [tensors, work])
            event.attributes |= {"own_stream": stream, "event": pending.event}
            self._by_work[id(work)] = [pending]
            self._batch = [*(each for each in self._batch if each.storages), pending]
            self._watch(pending, [use.storage for use in uses[: len(received)]])
        if info.name == "c10d.barrier":
            recorder.add("synchronize")

    def _watch(self, pending: _Pending, storages: list[int]) -> None:
        for storage in storages:
            earlier = self._recorder.pending.get(storage)

            def wait(earlier: Any = earlier) -> None:
                if earlier:
                    earlier()
                self._wait(pending)

            self._recorder.pending[storage] = wait

    def _pass_values(
        self, channel: str, peer: int, sent: list[torch.Tensor], received: list[torch.Tensor]
    ) -> None:
        values, (tensor,) = self._recorder.values, sent + received
        passes = not tensor.is_floating_point() and is_small(tensor.dtype, tensor.numel())
        if sent:
            known = values.read(tensor) if passes else None
            data = b"" if known is None else known.contiguous().numpy().tobytes()
            self._peers.send(channel, peer, data if passes else None)
            return
        wait = self._peers.receive(channel, peer)
        values.forget([tensor])
        if passes:
            values.expect(tensor, wait)

    def _combine_values(
        self,
        kind: str,
        named: dict[str, Any],
        ranks: tuple[int, ...],
        sent: list[torch.Tensor],
        received: list[torch.Tensor],
    ) -> None:
        values, size = self._recorder.values, len(ranks)
        known = [value for each in sent if (value := values.read(each)) is not None]
        if kind == "broadcast":
            return
        if not sent or len(known) < len(sent) or len({each.dtype for each in sent}) > 1:
            values.forget(received)
            return
        whole, own = torch.cat([each.flatten() for each in known]), ranks.index(self._rank)
        if "reduce_op" in named and internals.is_sum(named["reduce_op"]):
            whole = (whole * size).to(whole.dtype)
        if kind in ("all_to_all", "reduce_scatter", "scatter"):
            splits = named.get("input_split_sizes")
            whole = (known[0].split(splits) if splits else whole.tensor_split(size))[own].flatten()
        if kind in ("all_to_all", "all_gather", "gather"):
            whole = whole.repeat(size)
        counts = [each.numel() for each in received]
        # Several tensors that travel as one would have to be unpacked each in its own way.
        if sum(counts) != len(whole) or (len(sent) > 1 and "inputs" in named):
            values.forget(received)
            return
        for tensor, part in zip(received, whole.split(counts), strict=True):
            values.write(tensor, part.view(tensor.shape))
