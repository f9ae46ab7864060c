"""The values of small tensors, and stated defaults for the others.

Programs branch on values: whether a mask has padding, how many tokens an expert gets, what shape a
peer will send. So what follows from known values is computed, on the CPU. Weights are unknown, and
so is all that is made from them.

A storage's `contents` are None if they are unknown, `BLANK` if nothing has written them, True if
the storage is the host's and holds them itself, a copy on the host, or a function that waits for
that copy.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

import torch

from .. import internals
from .ops import OpInfo
from .storages import Storages

BLANK = False
MOST_FLOATS, MOST_INTEGER_BYTES = 1 << 18, 1 << 27
# An unknown tensor of up to this many elements, such as a loss, may be compared.
MOST_ASSUMED = 16
# Larger tensors on the host, such as a data set, are computed up to so many bytes in all.
HOST_FLOAT_BYTES, HOST_INTEGER_BYTES = 1 << 27, 1 << 31

_HEAVY = re.compile(r"mm$|mm_$|convolution|attention|_norm|_rnn|embedding|_foreach|_fused")
_OVERWRITING = {"aten.copy_", "aten.fill_", "aten.zero_"}
_CHOOSING = {"aten.topk", "aten.argmax", "aten.argmin", "aten.max", "aten.min", "aten.multinomial"}


def is_small(dtype: torch.dtype, elements: int) -> bool:
    if dtype.is_floating_point or dtype.is_complex:
        return elements <= MOST_FLOATS
    return elements * dtype.itemsize <= MOST_INTEGER_BYTES


def _is_float(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _run_on_host(op: internals.Op, args: Any, kwargs: Any) -> Any:
    on_host = {"device": torch.device("cpu"), "generator": None, "pin_memory": None}
    kwargs = {name: on_host.get(name, value) for name, value in kwargs.items()}
    # The CPU counts only floats.
    if op is torch.ops.aten.histc.default:
        return op(args[0].double(), *args[1:], **kwargs).to(args[0].dtype)
    return op(*args, **kwargs)


class Values:
    def __init__(self, storages: Storages, note: Callable[[str], None]) -> None:
        self._storages = storages
        self._note = note
        self._budgets = {True: HOST_FLOAT_BYTES, False: HOST_INTEGER_BYTES}

    def is_known(self, tensor: torch.Tensor) -> bool:
        storage = self._storages.find(tensor)
        if callable(storage.contents):
            storage.contents = storage.contents()
        return storage.contents is not None and storage.contents is not BLANK

    def _open(self, tensor: torch.Tensor) -> torch.Tensor:
        """The tensor on the host, to read and to write. Its storage counts as known from now on."""
        storage = self._storages.find(tensor)
        if tensor.is_cpu:
            storage.contents = True
            return tensor
        if not self.is_known(tensor):
            size = tensor.untyped_storage().nbytes()
            storage.contents = torch.zeros(size, dtype=torch.uint8).untyped_storage()
        place = tensor.storage_offset(), tensor.shape, tensor.stride()
        return torch.empty(0, dtype=tensor.dtype).set_(storage.contents, *place)

    def read(self, tensor: torch.Tensor) -> torch.Tensor | None:
        return self._open(tensor) if self.is_known(tensor) else None

    def _can_write(self, tensor: torch.Tensor, *, is_overwritten: bool) -> bool:
        size = tensor.untyped_storage().nbytes()
        if self.is_known(tensor):
            return True
        return (tensor.is_cpu or is_small(tensor.dtype, size // tensor.element_size())) and (
            self._storages.find(tensor).contents is BLANK
            or (is_overwritten and tensor.nbytes == size)
        )

    def write(self, tensor: torch.Tensor, value: torch.Tensor | None) -> None:
        if value is not None and self._can_write(tensor, is_overwritten=True):
            self._open(tensor).copy_(value)
        else:
            self.forget([tensor])

    def forget(self, tensors: Iterable[torch.Tensor]) -> None:
        for tensor in tensors:
            self._storages.find(tensor).contents = None
            # NumPy and `tolist` read the host's memory with no op.
            if tensor.is_cpu and tensor.is_contiguous() and tensor.numel() <= MOST_FLOATS // 16:
                tensor.fill_(tensor.dtype != torch.bool)

    def expect(self, tensor: torch.Tensor, wait: Callable[[], bytes]) -> None:
        """The tensor's bytes will come from another process, which may not have sent them yet."""

        def fetch() -> torch.UntypedStorage | None:
            data = bytearray(wait())
            return (
                torch.frombuffer(data, dtype=torch.uint8).clone().untyped_storage()
                if data
                else None
            )

        if not tensor.is_contiguous() or tensor.nbytes != tensor.untyped_storage().nbytes():
            return
        if not tensor.is_cpu:
            self._storages.find(tensor).contents = fetch
        elif (memory := fetch()) is not None:
            self._open(tensor).untyped_storage().copy_(memory)

    def mark_blank(self, tensor: torch.Tensor) -> None:
        # C++ and NumPy fill the host's memory with no op.
        is_real = tensor.is_cpu and is_small(tensor.dtype, tensor.numel())
        self._storages.find(tensor).contents = is_real or BLANK

    def _assume(self, tensor: torch.Tensor) -> torch.Tensor:
        known = self.read(tensor)
        return torch.ones(tensor.shape, dtype=tensor.dtype) if known is None else known

    def run_on_assumptions(self, op: internals.Op, info: OpInfo, args: Any, kwargs: Any) -> Any:
        """For an op whose result is a number, or has a shape that depends on values."""
        tensors = [each for each in internals.tree_leaves((args, kwargs)) if torch.is_tensor(each)]
        if not all(map(self.is_known, tensors)):
            if info.name == "aten.equal":
                self._note("unknown tensors are taken to be equal")
                return bool(args[0].shape == args[1].shape)
            if info.name == "aten._local_scalar_dense" and args[0].dtype == torch.bool:
                self._note("an unknown condition is taken to be false")
                return False
            is_read = info.name == "aten._local_scalar_dense"
            self._note(
                "a value that the host reads is taken to be 1"
                if is_read
                else f"the unknown elements that {info.name} looks at are taken to be 1"
            )
        return _run_on_host(
            op, *internals.tree_map_only(torch.Tensor, self._assume, (args, kwargs))
        )

    def _choose_evenly(self, info: OpInfo, named: dict[str, Any], indices: torch.Tensor) -> None:
        source, dim = named["self"], named.get("dim", -1)
        choices = source.numel() if dim is None else source.shape[dim] if source.dim() else 1
        turns = torch.arange(indices.numel()) % max(choices, 1)
        if info.name == "aten.topk" and indices.dim():
            self._note("routing is taken to be even: topk picks each choice in turn")
            self.write(indices, turns.view(indices.movedim(dim, -1).shape).movedim(-1, dim))
        else:
            self.write(indices, turns.view(indices.shape))

    def _guess(self, info: OpInfo, named: dict[str, Any], results: list[torch.Tensor]) -> None:
        """What an op on unknown tensors is taken to give."""
        last = results[-1]
        if not is_small(last.dtype, last.numel()):
            return
        if info.name in _CHOOSING and last.dtype == torch.int64 and _is_float(named["self"]):
            self._choose_evenly(info, named, last)
        elif info.name in ("aten.any", "aten.all"):
            self._note("unknown tensors are taken to pass all(), and to fail any()")
            self.write(last, torch.tensor(info.name == "aten.all"))

    def update(
        self,
        op: internals.Op,
        info: OpInfo,
        call: tuple[Any, Any],
        inputs: list[torch.Tensor],
        written: list[torch.Tensor],
        made: list[torch.Tensor],
    ) -> None:
        """Gives the tensors that an op wrote and made their values, if those can be known."""
        outputs = written + made
        # Loss scaling skips the optimizer's step if this finds an overflow.
        if info.name == "aten._amp_foreach_non_finite_check_and_unscale_":
            self.forget(written[:-1])
            return
        unknown = [
            each
            for each in inputs
            if not self.is_known(each) and not any(each is other for other in written[:2])
        ]
        is_comparison = (
            bool(made)
            and made[0].dtype == torch.bool
            and "pointwise" in info.tags
            and all(each.numel() <= MOST_ASSUMED for each in unknown)
        )
        if (not unknown or is_comparison) and self._is_computable(info, inputs, written, made):
            if unknown:
                self._note("an unknown value that is compared is taken to be 1")
            if self._compute(op, call, written, made):
                return
        self.forget(outputs)
        if made and not _is_float(made[-1]):
            self._guess(info, info.bind(*call), made)

    def _is_computable(
        self,
        info: OpInfo,
        inputs: list[torch.Tensor],
        written: list[torch.Tensor],
        made: list[torch.Tensor],
    ) -> bool:
        outputs = written + made
        if not outputs or not info.name.startswith("aten."):
            return False
        # An optimizer counts its steps on the host, in lists of scalars.
        if _HEAVY.search(info.name) and not all(
            each.is_cpu and each.numel() <= 1 for each in inputs
        ):
            return False
        is_random = "nondeterministic_seeded" in info.tags and _is_float(outputs[0])
        is_overwritten = info.name in _OVERWRITING or "nondeterministic_seeded" in info.tags
        return (
            not (is_random and not outputs[0].is_cpu)
            and all(self._can_write(each, is_overwritten=is_overwritten) for each in written)
            and all(map(self._afford, outputs))
        )

    def _afford(self, tensor: torch.Tensor) -> bool:
        if is_small(tensor.dtype, tensor.numel()):
            return True
        if not tensor.is_cpu or tensor.nbytes > self._budgets[_is_float(tensor)]:
            return False
        self._budgets[_is_float(tensor)] -= tensor.nbytes
        return True

    def _compute(
        self,
        op: internals.Op,
        call: tuple[Any, Any],
        written: list[torch.Tensor],
        made: list[torch.Tensor],
    ) -> bool:
        for tensor in written:
            self._open(tensor)
        args, kwargs = internals.tree_map_only(torch.Tensor, self._assume, call)
        try:
            results = _run_on_host(op, args, kwargs)
        # The CPU lacks some ops and types, and assumed values can be out of range.
        except (RuntimeError, IndexError):
            return False
        values = [each for each in internals.tree_leaves(results) if torch.is_tensor(each)]
        if made and [each.shape for each in values] != [each.shape for each in made]:
            return False
        for tensor, value in zip(made, values, strict=False):
            self.write(tensor, value)
        return True
