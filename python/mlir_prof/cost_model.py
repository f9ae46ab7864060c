"""A compiler's questions about a module, answered in this process. See docs/embedding.md."""

import ctypes
import json
import os
import re
import weakref
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from . import library
from .cluster import Cluster
from .errors import ProfError
from .exporters import export
from .programs import PathLike
from .result import Result
from .views import Json

Axes = str | Sequence[str] | None
_TRANSFERS = "on_device", "to_device", "to_host"
_MOST_ANSWERS = 1 << 20


class Cost(NamedTuple):
    time_us: float | None
    source: str
    """Such as "measured", "modelled" or "unknown"."""
    detail: str
    """What an estimate rests on, or why there is no time."""


class Step(NamedTuple):
    step_time_us: float
    lower_bound: bool
    exposed_communication_us: float
    critical_path_us: float
    peak_memory_bytes: int


class Op(NamedTuple):
    number: int
    name: str
    scope: str
    type: str
    sharding_rule: str
    """In Shardy's notation; empty if it has none."""
    parent: int | None


def _list_axes(axes: Axes) -> tuple[str, ...]:
    return (axes,) if isinstance(axes, str) else tuple(axes or ())


def _find_axes(mesh: Iterable[str], axes: Axes) -> list[int]:
    names = list(mesh)
    if unknown := set(_list_axes(axes)) - set(names):
        raise ProfError(f"the mesh has no axis {min(unknown)!r}")
    return [names.index(each) for each in _list_axes(axes)]


def _make_array(kind: Any, values: Sequence[object]) -> Any:
    return (kind * len(values))(*values)


def _check_size(number: int) -> int:
    """ctypes would wrap it around."""
    if abs(number) >> 63:
        raise ProfError(f"{number} is out of range")
    return number


def _make_mesh(sizes: Iterable[int]) -> library.Mesh:
    checked = list(map(_check_size, sizes))
    return library.Mesh(len(checked), _make_array(ctypes.c_int64, checked))


@dataclass(frozen=True, init=False)
class Sharding:
    """For each dimension, the axes that split it, as in a `PartitionSpec`."""

    sizes: tuple[int, ...]
    uses: tuple[int, ...]

    def __init__(self, mesh: Mapping[str, int], *dims: Axes, partial: Axes = None) -> None:
        uses = [library.REPLICATED] * len(mesh)
        for use, axes in (*enumerate(dims), (library.PARTIAL, partial)):
            found = _find_axes(mesh, axes)
            if use >= 0 and found != sorted(found):
                raise ProfError(f"the axes {axes} must be in the mesh's order")
            for axis in found:
                if uses[axis] != library.REPLICATED:
                    raise ProfError(f"axis {list(mesh)[axis]!r} is used twice")
                uses[axis] = use
        vars(self).update(sizes=tuple(mesh.values()), uses=tuple(uses))

    def _to_c(self) -> library.Sharding:
        return library.Sharding(_make_mesh(self.sizes), _make_array(ctypes.c_int, self.uses))


def _make_sharded_op(
    op: int, operands: Sequence[Sharding], results: Sequence[Sharding]
) -> library.ShardedOp:
    lists = (_make_array(library.Sharding, [x._to_c() for x in own]) for own in (operands, results))
    return library.ShardedOp(_check_size(op), len(operands), len(results), *lists)


def _decode(text: bytes) -> str:
    return text.decode(errors="replace")


def _read_module(module: object, device: str) -> bytes:
    if isinstance(module, str) and not re.search(r"[{\n]", module):
        module = Path(module)
    if isinstance(module, os.PathLike):
        try:
            return Path(module).read_bytes()
        except OSError as error:
            raise ProfError(f"cannot read the module: {error}") from error
    if isinstance(module, bytes):
        return module
    if isinstance(module, Result):
        module = module.module
    elif hasattr(module, "operation"):
        # Another MLIR's module, such as jaxlib's or torch-mlir's.
        module = module.operation.get_asm(enable_debug_info=True)
    return (module if isinstance(module, str) else export(module, device=device)).encode()


class CostModel:
    """`module` is MLIR or HLO, as text, bytes or a path, a `Result`, or another MLIR's module.

    Queries run no kernel, and their answers are remembered. `device` and `cluster` default to
    those that the module was measured with.
    """

    def __init__(
        self,
        module: object,
        /,
        *,
        device: PathLike | None = None,
        cluster: Cluster | PathLike | None = None,
        db: PathLike | None = None,
        worker: str | None = None,
        ranks_per_host: int = 0,
        hosts: int = 0,
    ) -> None:
        self._library = library.load()
        self._answers: dict[Hashable, Cost] = {}
        held = ExitStack()
        weakref.finalize(self, held.close)
        if isinstance(cluster, Cluster):
            cluster = held.enter_context(cluster.as_file())
        texts = (each and os.fsencode(each) for each in (device, db, worker, cluster))
        data = _read_module(module, str(device or "auto"))
        options = library.Options(*(each or None for each in texts), ranks_per_host, hosts)
        self._module = self._library.profModuleCreate(data, len(data), options)
        if not self._module:
            raise library.get_error()
        held.callback(self._library.profModuleDestroy, self._module)

    def __reduce__(self) -> str:
        raise TypeError("a CostModel cannot be copied or pickled; make another from its module")

    def _call(self, name: str, *arguments: object) -> Any:
        return getattr(self._library, f"profModule{name}")(self._module, *arguments)

    def _ask(self, key: Hashable, name: str, *arguments: object) -> Cost:
        own = self._call(name, *arguments)
        cost = Cost(own.time_us if own.is_known else None, *map(_decode, (own.source, own.detail)))
        if len(self._answers) >= _MOST_ANSWERS:
            self._answers.clear()
        self._answers[key] = cost
        return cost

    def _collect(self, call: Callable[[Any], object]) -> list[str]:
        """`call` gets the callback that takes each output."""
        outputs: list[bytes] = []
        if not call(library.Output(lambda at, size, _: outputs.append(ctypes.string_at(at, size)))):
            raise library.get_error()
        return list(map(_decode, outputs))

    @cached_property
    def ops(self) -> list[Op]:
        """In the order of the text, functions among them."""
        return list(map(self._describe, range(self._call("GetNumOps"))))

    def _describe(self, number: int) -> Op:
        own = self._call("GetOp", number)
        name, scope, types, rule = map(_decode, (own.name, own.scope, own.type, own.sharding_rule))
        return Op(number, name, scope, types, rule, None if own.parent < 0 else own.parent)

    def op_cost(
        self, op: Op | int, operands: Sequence[Sharding] = (), results: Sequence[Sharding] = ()
    ) -> Cost:
        """One execution within the fused program. With shardings, alone and at local shapes."""
        number = op.number if isinstance(op, Op) else op
        if not operands and not results:
            return self._answers.get(number) or self._ask(number, "GetOpCost", _check_size(number))
        key = number, tuple(operands), tuple(results)
        return self._answers.get(key) or self._ask(key, "GetShardedOpCost", _make_sharded_op(*key))

    def collective_cost(
        self, collective: str, size: int, mesh: Mapping[str, int], axes: Axes
    ) -> Cost:
        """`size` is the larger of the bytes that a device sends and receives."""
        key = collective, size, tuple(mesh.items()), _list_axes(axes)
        if known := self._answers.get(key):
            return known
        found = _find_axes(mesh, axes)
        arguments = _make_mesh(mesh.values()), len(found), _make_array(ctypes.c_int, found)
        return self._ask(
            key, "GetCollectiveCost", collective.encode(), _check_size(size), *arguments
        )

    def reshard_cost(self, tensor: str, source: Sharding, target: Sharding) -> Cost:
        """`tensor` is a type, such as "tensor<8x16xf32>"."""
        key = tensor, source, target
        return self._answers.get(key) or self._ask(
            key, "GetReshardCost", tensor.encode(), source._to_c(), target._to_c()
        )

    def transfer_cost(self, transfer: str | tuple[int, int], size: int) -> Cost:
        """`transfer` is "on_device", "to_device", "to_host", or two devices' numbers."""
        key = transfer, _check_size(size)
        if known := self._answers.get(key):
            return known
        if not isinstance(transfer, str):
            return self._ask(key, "GetPeerTransferCost", *map(_check_size, transfer), size)
        if transfer not in _TRANSFERS:
            raise ProfError(f"the transfer {transfer!r} is none of {', '.join(_TRANSFERS)}")
        return self._ask(key, "GetTransferCost", _TRANSFERS.index(transfer), size)

    def bytes_per_device(self, tensor: str, sharding: Sharding) -> int:
        size: int = self._call("GetBytesPerDevice", tensor.encode(), sharding._to_c())
        if size < 0:
            raise library.get_error()
        return size

    @property
    def device_memory_bytes(self) -> int | None:
        size: int = self._call("GetDeviceMemoryBytes")
        return None if size < 0 else size

    def step(self, overlap: str = "auto") -> Step:
        own = self._call("EstimateStep", overlap.encode())
        if not own.cost.is_known:
            raise ProfError(_decode(own.cost.detail))
        times = own.exposed_communication_us, own.critical_path_us
        return Step(own.cost.time_us, own.is_lower_bound, *times, own.peak_memory_bytes)

    def measure(
        self, candidates: Iterable[tuple[Op | int, Sequence[Sharding], Sequence[Sharding]]]
    ) -> None:
        """Times these on the device and stores them. Each is the arguments of `op_cost`."""
        ops = [
            _make_sharded_op(op.number if isinstance(op, Op) else op, operands, results)
            for op, operands, results in candidates
        ]
        if not self._call("Measure", len(ops), _make_array(library.ShardedOp, ops)):
            raise library.get_error()
        self._answers.clear()

    def annotate(self, measures: bool = False) -> str:
        """The module's text with its costs and its step. Unless it `measures`, nothing is run."""
        return self._collect(lambda output: self._call("Annotate", measures, 0, output, None))[0]

    def auto_shard(
        self, mesh: Mapping[str, int] | None = None, devices: int = 0, memory_bytes: int = 0
    ) -> tuple[str, Json]:
        """The module's text with `sdy` annotations, and the report of `--auto-shard`."""
        text = ",".join(f"{name}:{size}" for name, size in (mesh or {}).items()).encode()
        options = library.SearchOptions(text or None, *map(_check_size, (devices, memory_bytes)))
        module, report = self._collect(
            lambda out: self._call("AutoShard", options, 0, out, out, None)
        )
        return module, json.loads(report)

    @property
    def diagnostics(self) -> list[str]:
        """The notes and warnings so far. It prints none."""
        return self._collect(lambda output: self._call("GetDiagnostics", output, None))
