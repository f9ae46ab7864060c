"""Works out an op's results without running it. Layers repeat, so each call is done once."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from .. import internals
from ..op_costs import REGISTERED, OpCost
from .events import Layout
from .ops import OpInfo
from .storages import Storages

# What a float stands as, where its value does not matter.
ANY_FLOAT = 0.5
# Those that say that an op only streams its tensors through the device.
_TAGS = "pointwise", "reduction", "view_copy"


class NoShapesError(Exception):
    """The op cannot say what its results would be."""


class Scalar(NamedTuple):
    """As keys, 1, 1.0 and True would be the same."""

    kind: type
    value: Any


@dataclass(frozen=True, slots=True)
class Blank:
    """A tensor that is yet to be made."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def like(tensor: torch.Tensor) -> "Blank":
        return Blank(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device)

    def make(self, *, is_pinned: bool = False) -> torch.Tensor:
        return torch.empty_strided(
            self.shape, self.strides, dtype=self.dtype, device=self.device, pin_memory=is_pinned
        )


@dataclass(frozen=True, slots=True)
class Call:
    attributes: dict[str, Any]
    writes: tuple[int, ...]
    """Positions among its tensors."""
    results: Any
    """With a `Blank` for each tensor."""
    has_results: bool
    """False if their shapes depend on values."""


class Operand(NamedTuple):
    """Stands for a tensor among a call's arguments."""

    position: int


def _number_operands(value: Any, layouts: list[Layout]) -> Any:
    if isinstance(value, Layout):
        layouts.append(value)
        return Operand(len(layouts) - 1)
    if isinstance(value, Scalar):
        return value.value
    return [_number_operands(each, layouts) for each in value] if type(value) is tuple else value


def describe_given_cost(name: str, args: Any, kwargs: Any) -> dict[str, Any]:
    if not (formula := REGISTERED.get(name)):
        return {}
    cost = formula(*args, **kwargs)
    if not isinstance(cost, OpCost):
        raise TypeError(f"the cost that is registered for {name} returned {cost!r}, and no OpCost")
    if cost.time_us is not None:
        return {"prof.given_us": float(cost.time_us)}
    return {"flops": int(cost.flops)} | ({} if cost.bytes is None else {"bytes": int(cost.bytes)})


class Calls:
    def __init__(self, storages: Storages, device: str) -> None:
        self._get_layout = storages.get_layout
        self._is_on_gpu = device == "cuda"
        self._known: dict[object, Call] = {}
        self._fake_mode = internals.FakeTensorMode(allow_fallback_kernels=False)

    def _freeze(self, value: Any, tensors: list[torch.Tensor], info: OpInfo) -> Any:
        kind = type(value)
        if kind is int or value is None:
            return value
        if isinstance(value, torch.Tensor):
            tensors.append(value)
            return self._get_layout(value)
        if isinstance(value, list | tuple):
            return tuple([self._freeze(each, tensors, info) for each in value])
        if kind is float and info.ignores_scalars and value not in (0, 1):
            value = ANY_FLOAT
        return None if kind is torch.Generator else Scalar(kind, value)

    def find(
        self, op: internals.Op, info: OpInfo, args: Any, kwargs: Any
    ) -> tuple[Call, list[torch.Tensor]]:
        """Also returns the call's tensors."""
        tensors: list[torch.Tensor] = []
        frozen = self._freeze((*args, *kwargs.values()), tensors, info)
        tf32 = self._is_on_gpu and info.precision and internals.is_tf32_allowed(info.precision)
        library = "flash" in info.name and torch.nn.attention.current_flash_attention_impl()
        key = op, frozen, tuple(kwargs), tf32, library, torch.get_default_dtype()
        if not (call := self._known.get(key)):
            names = [*info.arguments[: len(args)], *kwargs]
            call = self._describe(op, info, args, kwargs, dict(zip(names, frozen, strict=True)))
            if tf32 and any(each.dtype == torch.float32 for each in tensors[:2]):
                call.attributes["tf32"] = True
            if library:
                call.attributes["arguments"]["library"] = library
            self._known[key] = call
        return call, tensors

    def _describe(
        self, op: internals.Op, info: OpInfo, args: Any, kwargs: Any, frozen: dict[str, Any]
    ) -> Call:
        layouts: list[Layout] = []
        writes: list[int] = []
        named = dict(info.defaults)
        for name, value in frozen.items():
            first = len(layouts)
            named[name] = _number_operands(value, layouts)
            writes += range(first, len(layouts)) if name in info.written else ()
        if not layouts and "dtype" in named and named["dtype"] is None:
            del named["dtype"]
        attributes = {
            "overload": info.overload,
            "arguments": {name: value for name, value in named.items() if value is not None},
        }
        results, has_results = None, True
        # An `out` with no elements is resized.
        if None in info.returned or any(0 in layouts[each].shape for each in writes):
            results, has_results = self._infer(op, info, args, kwargs)
        if tags := [tag for tag in _TAGS if tag in info.tags]:
            attributes["tags"] = tags
        given = describe_given_cost(info.qualified_name, args, kwargs)
        if not given and op.namespace != "aten" and (formula := internals.find_flop_formula(op)):
            outputs = internals.tree_map_only(Blank, Blank.make, results)
            given = {"flops": int(formula(*args, **kwargs, out_val=outputs))}
        return Call(attributes | given, tuple(writes), results, has_results)

    def _infer(self, op: internals.Op, info: OpInfo, args: Any, kwargs: Any) -> tuple[Any, bool]:
        try:
            with self._fake_mode, torch.no_grad():
                fakes = internals.tree_map_only(
                    torch.Tensor, lambda each: Blank.like(each).make(), (args, kwargs)
                )
                if "pin_memory" in kwargs:
                    fakes[1]["pin_memory"] = None
                results = op(*fakes[0], **fakes[1])
                return internals.tree_map_only(torch.Tensor, Blank.like, results), True
        except internals.NEEDS_VALUES:
            return None, False
        except Exception as error:
            if internals.has_no_shapes(error):
                raise NoShapesError(info.qualified_name) from error
            raise
